package fakeqdrant_test

import (
	"math"
	"slices"
	"testing"

	"github.com/qdrant/go-client/qdrant"
	"google.golang.org/grpc/codes"
)

func TestScroll_PaginatesInIDOrder(t *testing.T) {
	f := newFixture(t, newDefaultConfig())
	for _, n := range []int{4, 1, 5, 3, 2} {
		f.requireNoError(f.upsert(nil, newFencedPoint(n, "a", fence)))
	}
	request := &qdrant.ScrollPoints{CollectionName: f.name, Limit: new(uint32(2)), WithPayload: qdrant.NewWithPayloadInclude("fence")}
	var pages [][]int
	for more := true; more; more = request.Offset != nil {
		points, next, err := f.client.ScrollAndOffset(t.Context(), request)
		f.requireNoError(err)
		var page []int
		for _, p := range points {
			page = append(page, parseIDNumber(p.GetId()))
			if len(p.GetPayload()) != 1 || p.GetPayload()["fence"].GetIntegerValue() != fence || p.GetVectors() != nil {
				t.Errorf("got %v, expected only the fence field", p)
			}
		}
		pages, request.Offset = append(pages, page), next
	}
	if !slices.EqualFunc(pages, [][]int{{1, 2}, {3, 4}, {5}}, slices.Equal) {
		t.Errorf("pages: %v", pages)
	}
}

func TestGet_OmitsMissingPointsAndCanonicalizesIDs(t *testing.T) {
	f := newFixture(t, newDefaultConfig())
	p := newPoint(0, "a", 1, 0)
	p.Id = qdrant.NewIDUUID("ABCDEF00000040008000000000000001")
	f.requireNoError(f.upsert(nil, p))
	const canonicalID = "abcdef00-0000-4000-8000-000000000001"
	points, err := f.client.Get(t.Context(), &qdrant.GetPoints{CollectionName: f.name, Ids: []*qdrant.PointId{newID(9), qdrant.NewIDUUID(canonicalID)}})
	f.requireNoError(err)
	if len(points) != 1 || points[0].GetId().GetUuid() != canonicalID || len(points[0].GetPayload()) != 0 {
		t.Errorf("got %v, expected one point, without payload", points)
	}
}

func TestCount_AppliesFilter(t *testing.T) {
	f := newFixture(t, newDefaultConfig())
	f.requireNoError(f.upsert(nil, newFencedPoint(1, "a", fence), newFencedPoint(2, "b", fence+1), newPoint(3, "c", 1, 0)))
	for filter, expected := range map[*qdrant.Filter]uint64{nil: 3, newFenceFilter(fence): 2} {
		got, err := f.client.Count(t.Context(), &qdrant.CountPoints{CollectionName: f.name, Filter: filter, Exact: new(true)})
		f.requireNoError(err)
		if got != expected {
			t.Errorf("count with filter %v: %d, expected %d", filter, got, expected)
		}
	}
}

func (f fixture) queryNearest(query *qdrant.Query) (order []int, topScore float32) {
	f.Helper()
	hits, err := f.client.Query(f.Context(), &qdrant.QueryPoints{CollectionName: f.name, Query: query})
	f.requireNoError(err)
	for _, hit := range hits {
		order = append(order, parseIDNumber(hit.GetId()))
	}
	return order, hits[0].GetScore()
}

func TestQuery_RanksByEachDistance(t *testing.T) {
	for distance, expected := range map[qdrant.Distance]struct {
		order    []int
		topScore float64
	}{
		qdrant.Distance_Cosine:    {[]int{1, 3, 2}, 1},
		qdrant.Distance_Dot:       {[]int{3, 1, 2}, 20},
		qdrant.Distance_Euclid:    {[]int{2, 1, 3}, math.Sqrt(8)},
		qdrant.Distance_Manhattan: {[]int{1, 2, 3}, 3},
	} {
		t.Run(distance.String(), func(t *testing.T) {
			f := newFixture(t, newVectorConfig(2, distance))
			f.requireNoError(f.upsert(nil, newPoint(1, "", 5, 0), newPoint(2, "", 4, 2), newPoint(3, "", 10, 1)))
			order, topScore := f.queryNearest(qdrant.NewQuery(2, 0))
			if !slices.Equal(order, expected.order) || math.Abs(float64(topScore)-expected.topScore) > 1e-4 {
				t.Errorf("order %v with best score %v, expected %v", order, topScore, expected)
			}
		})
	}
}

func TestQuery_ByIDExcludesThatPoint(t *testing.T) {
	f := newFixture(t, newDefaultConfig())
	f.requireNoError(f.upsert(nil, newPoint(1, "", 1, 0), newPoint(2, "", 0, 1), newPoint(3, "", 1, 1)))
	if order, _ := f.queryNearest(qdrant.NewQueryID(newID(1))); !slices.Equal(order, []int{3, 2}) {
		t.Errorf("order %v", order)
	}
	_, err := f.client.Query(t.Context(), &qdrant.QueryPoints{CollectionName: f.name, Query: qdrant.NewQueryID(newID(9))})
	f.assertError(err, codes.NotFound, "No point with id")
}
