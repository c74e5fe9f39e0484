package fakeqdrant_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/qdrant/go-client/qdrant"
	"google.golang.org/grpc/codes"
)

func TestUpsert_SilentlySkipsOnlyHigherFence(t *testing.T) {
	f := newFixture(t, newDefaultConfig())
	f.requireNoError(f.upsert(nil, newPoint(2, "old", 1, 0), newFencedPoint(3, "old", fence), newFencedPoint(4, "old", fence-1), newFencedPoint(5, "old", fence+1)))
	var batch []*qdrant.PointStruct
	for n := 1; n <= 5; n++ {
		batch = append(batch, newFencedPoint(n, "new", fence))
	}
	f.requireNoError(f.upsert(newFenceFilter(fence), batch...))
	f.assertLabels(map[int]string{1: "new", 2: "new", 3: "new", 4: "new", 5: "old"})
}

func TestDelete_KeepsHigherFenceAndOtherPoints(t *testing.T) {
	f := newFixture(t, newDefaultConfig())
	f.requireNoError(f.upsert(nil, newPoint(1, "none", 1, 0), newFencedPoint(2, "equal", fence), newFencedPoint(3, "higher", fence+1), newFencedPoint(4, "other", fence-1)))
	f.requireNoError(f.deleteWithFence(fence, newID(1), newID(2), newID(3), newID(9)))
	f.requireNoError(f.deleteWithFence(fence))
	f.assertLabels(map[int]string{3: "higher", 4: "other"})
}

func TestDelete_ByIDs(t *testing.T) {
	f := newFixture(t, newDefaultConfig())
	f.requireNoError(f.upsert(nil, newPoint(1, "a", 1, 0), newPoint(2, "b", 1, 0)))
	f.requireNoError(f.delete(qdrant.NewPointsSelector(newID(1), newID(9))))
	f.assertLabels(map[int]string{2: "b"})
}

func TestDelete_DoesNotRetainFence(t *testing.T) {
	f := newFixture(t, newDefaultConfig())
	f.requireNoError(f.upsert(newFenceFilter(fence), newFencedPoint(1, "new", fence)))
	f.requireNoError(f.deleteWithFence(fence+1, newID(1)))
	f.requireNoError(f.upsert(newFenceFilter(fence-1), newFencedPoint(1, "old", fence-1)))
	f.assertLabels(map[int]string{1: "old"})
}

func TestUpsert_ReplacesWholePoint(t *testing.T) {
	f := newFixture(t, newNamedVectorsConfig("text", "image"))
	p := newFencedPoint(1, "full", fence)
	p.Vectors = qdrant.NewVectorsMap(map[string]*qdrant.Vector{"text": qdrant.NewVector(1, 2), "image": qdrant.NewVector(3, 4)})
	f.requireNoError(f.upsert(nil, p))
	p = newPoint(1, "bare")
	p.Vectors = qdrant.NewVectorsMap(map[string]*qdrant.Vector{"text": qdrant.NewVector(5, 6)})
	f.requireNoError(f.upsert(newFenceFilter(fence), p))

	got := f.getPoint(1)
	vectors := got.GetVectors().GetVectors().GetVectors()
	if len(got.GetPayload()) != 1 || len(vectors) != 1 || !slices.Equal(vectors["text"].GetDense().GetData(), []float32{5, 6}) {
		t.Errorf("got %v, expected only the label and the new text vector", got)
	}
}

func TestUpsert_LastDuplicateIDWins(t *testing.T) {
	f := newFixture(t, newDefaultConfig())
	f.requireNoError(f.upsert(newFenceFilter(fence), newFencedPoint(1, "first", fence), newFencedPoint(1, "last", fence)))
	f.assertLabels(map[int]string{1: "last"})
}

func TestUpsert_WrongDimensionFailsBatch(t *testing.T) {
	f := newFixture(t, newDefaultConfig())
	err := f.upsert(newFenceFilter(fence), newPoint(1, "good", 1, 0), newPoint(2, "bad", 1, 2, 3), newPoint(3, "good", 1, 0))
	f.assertError(err, codes.InvalidArgument, "Vector dimension error: expected dim: 2, got 3")
	f.assertLabels(nil)
}

func TestUpsert_RejectsMalformedRequests(t *testing.T) {
	f := newFixture(t, newDefaultConfig())
	f.assertError(f.upsert(newFenceFilter(fence)), codes.InvalidArgument, "Empty update request")
	f.assertError(f.upsert(newFenceFilter(fence), newPoint(1, "empty vector")), codes.InvalidArgument, "")

	p := newPoint(1, "no UUID", 1, 0)
	p.Id = qdrant.NewIDUUID("SKU-1")
	f.assertError(f.upsert(newFenceFilter(fence), p), codes.InvalidArgument, "Unable to parse UUID")

	p = newPoint(1, "unknown name")
	p.Vectors = qdrant.NewVectorsMap(map[string]*qdrant.Vector{"text": qdrant.NewVector(1, 0)})
	f.assertError(f.upsert(newFenceFilter(fence), p), codes.InvalidArgument, "Not existing vector name")
	f.assertLabels(nil)

	f = newFixture(t, newNamedVectorsConfig("text"))
	f.assertError(f.upsert(newFenceFilter(fence), newPoint(1, "no name", 1, 0)), codes.InvalidArgument, "Not existing vector name")
}

func TestWrite_DoesNotCreateCollection(t *testing.T) {
	f := newFixture(t, newDefaultConfig())
	f = f.withName(f.name + "_missing")
	f.assertError(f.upsert(newFenceFilter(fence), newFencedPoint(1, "a", fence)), codes.NotFound, "doesn't exist")
	f.assertError(f.deleteWithFence(fence, newID(1)), codes.NotFound, "doesn't exist")
	if f.collectionExists() {
		t.Error("a write created the collection")
	}
}

func TestUpsert_NormalisesCosineVectorsInFloat32(t *testing.T) {
	f := newFixture(t, newDefaultConfig())
	for _, c := range []struct{ written, read []float32 }{
		{[]float32{3, 4}, []float32{0.6, 0.8}},
		{[]float32{0, 0}, []float32{0, 0}},
		{[]float32{1e-5, 1e-5}, []float32{1e-5, 1e-5}},
		{[]float32{3e38, 3e38}, []float32{0, 0}},
	} {
		f.requireNoError(f.upsert(nil, newPoint(1, "", c.written...)))
		if got := f.getPoint(1).GetVectors().GetVector().GetDense().GetData(); !slices.Equal(got, c.read) {
			t.Errorf("%v reads back as %v, expected %v", c.written, got, c.read)
		}
	}
	f.requireNoError(f.upsert(nil, newPoint(1, "NaN", float32(math.NaN()), 1)))
	f.assertLabels(map[int]string{1: "NaN"})
}

func TestUpsert_AcceptsNULAndLargeRequest(t *testing.T) {
	f := newFixture(t, newDefaultConfig())
	f.requireNoError(f.upsert(nil, newPoint(1, "a\x00b", 1, 0)))
	f.assertLabels(map[int]string{1: "a\x00b"})

	label := strings.Repeat("x", 1_000_000)
	var batch []*qdrant.PointStruct
	for n := 1; n <= 49; n++ {
		batch = append(batch, newPoint(n, label, 1, 0))
	}
	f.requireNoError(f.upsert(newFenceFilter(fence), batch...))
	if f.getPoint(49).GetPayload()["label"].GetStringValue() != label {
		t.Error("the last point of a 49 MB request was not stored completely")
	}
}
