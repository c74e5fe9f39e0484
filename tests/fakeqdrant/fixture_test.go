package fakeqdrant_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/qdrant/go-client/qdrant"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"indexrelay/tests/testenv"
)

// fence has the magnitude that indexrelay uses: microseconds since 1970.
const fence int64 = 1_800_000_000_000_000

// fixture is one collection on the stack's Qdrant, real or fake.
type fixture struct {
	*testing.T
	client *qdrant.Client
	name   string
}

func newFixture(t *testing.T, config *qdrant.CreateCollection) fixture {
	t.Helper()
	f := fixture{t, testenv.NewQdrantClient(t), testenv.NewTargetName(t)}
	f.requireNoError(f.createCollection(f.name, config))
	return f
}

// newDefaultConfig describes a collection with one unnamed cosine vector of two dimensions.
func newDefaultConfig() *qdrant.CreateCollection { return newVectorConfig(2, qdrant.Distance_Cosine) }

func newVectorConfig(size uint64, distance qdrant.Distance) *qdrant.CreateCollection {
	return &qdrant.CreateCollection{VectorsConfig: qdrant.NewVectorsConfig(&qdrant.VectorParams{Size: size, Distance: distance})}
}

func newNamedVectorsConfig(names ...string) *qdrant.CreateCollection {
	params := map[string]*qdrant.VectorParams{}
	for _, name := range names {
		params[name] = &qdrant.VectorParams{Size: 2, Distance: qdrant.Distance_Dot}
	}
	return &qdrant.CreateCollection{VectorsConfig: qdrant.NewVectorsConfigMap(params)}
}

func (f fixture) createCollection(name string, config *qdrant.CreateCollection) error {
	config.CollectionName = name
	return f.client.CreateCollection(f.Context(), config)
}

// withName returns a fixture for another collection or an alias.
func (f fixture) withName(name string) fixture {
	f.name = name
	return f
}

func newID(n int) *qdrant.PointId {
	return qdrant.NewIDUUID(fmt.Sprintf("00000000-0000-4000-8000-%012d", n))
}

func parseIDNumber(id *qdrant.PointId) (n int) {
	_, _ = fmt.Sscanf(id.GetUuid(), "00000000-0000-4000-8000-%d", &n) // no test uses id 0
	return n
}

func newPoint(n int, label string, vector ...float32) *qdrant.PointStruct {
	return &qdrant.PointStruct{
		Id: newID(n), Vectors: qdrant.NewVectorsDense(vector),
		Payload: map[string]*qdrant.Value{"label": qdrant.NewValueString(label)},
	}
}

func newFencedPoint(n int, label string, fence int64) *qdrant.PointStruct {
	p := newPoint(n, label, 1, 0)
	p.Payload["fence"] = qdrant.NewValueInt(fence)
	return p
}

func newFenceFilter(fence int64) *qdrant.Filter {
	return &qdrant.Filter{MustNot: []*qdrant.Condition{qdrant.NewRange("fence", &qdrant.Range{Gt: new(float64(fence))})}}
}

func (f fixture) upsert(filter *qdrant.Filter, points ...*qdrant.PointStruct) error {
	return checkCompleted(f.client.Upsert(f.Context(), &qdrant.UpsertPoints{
		CollectionName: f.name, Wait: new(true), Points: points, UpdateFilter: filter,
	}))
}

func (f fixture) delete(selector *qdrant.PointsSelector) error {
	return checkCompleted(f.client.Delete(f.Context(), &qdrant.DeletePoints{CollectionName: f.name, Wait: new(true), Points: selector}))
}

func (f fixture) deleteWithFence(fence int64, ids ...*qdrant.PointId) error {
	filter := newFenceFilter(fence)
	filter.Must = []*qdrant.Condition{qdrant.NewHasID(ids...)}
	return f.delete(qdrant.NewPointsSelectorFilter(filter))
}

func checkCompleted(result *qdrant.UpdateResult, err error) error {
	if err == nil && result.GetStatus() != qdrant.UpdateStatus_Completed {
		return fmt.Errorf("status %s", result.GetStatus())
	}
	return err
}

func (f fixture) getPoint(n int) *qdrant.RetrievedPoint {
	f.Helper()
	points, err := f.client.Get(f.Context(), &qdrant.GetPoints{
		CollectionName: f.name, Ids: []*qdrant.PointId{newID(n)},
		WithPayload: qdrant.NewWithPayload(true), WithVectors: qdrant.NewWithVectors(true),
	})
	f.requireNoError(err)
	if len(points) != 1 {
		f.Fatalf("got %d points for id %d", len(points), n)
	}
	return points[0]
}

// assertLabels checks the whole collection: each point's number and label.
func (f fixture) assertLabels(expected map[int]string) {
	f.Helper()
	points, err := f.client.Scroll(f.Context(), &qdrant.ScrollPoints{CollectionName: f.name})
	f.requireNoError(err)
	got := map[int]string{}
	for _, p := range points {
		got[parseIDNumber(p.GetId())] = p.GetPayload()["label"].GetStringValue()
	}
	if !maps.Equal(got, expected) {
		f.Errorf("the collection contains %v, expected %v", got, expected)
	}
}

func (f fixture) collectionExists() bool {
	f.Helper()
	exists, err := f.client.CollectionExists(f.Context(), f.name)
	f.requireNoError(err)
	return exists
}

func (f fixture) getCollectionInfo() *qdrant.CollectionInfo {
	f.Helper()
	info, err := f.client.GetCollectionInfo(f.Context(), f.name)
	f.requireNoError(err)
	return info
}

func (f fixture) requireNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) assertError(err error, code codes.Code, text string) {
	f.Helper()
	if err == nil || status.Code(err) != code || !strings.Contains(err.Error(), text) {
		f.Errorf("got %v, expected %s with %q", err, code, text)
	}
}
