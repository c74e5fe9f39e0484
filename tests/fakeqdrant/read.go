package fakeqdrant

import (
	"cmp"
	"context"
	"slices"

	"github.com/qdrant/go-client/qdrant"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const defaultLimit = 10

func (s pointService) Get(_ context.Context, r *qdrant.GetPoints) (*qdrant.GetResponse, error) {
	return withCollection(s.store, r, func(c *collection) (*qdrant.GetResponse, error) {
		found, err := c.findPoints(r.GetIds())
		return &qdrant.GetResponse{Result: toRetrievedPoints(found, r.GetWithPayload(), r.GetWithVectors())}, err
	})
}

func (s pointService) Count(_ context.Context, r *qdrant.CountPoints) (*qdrant.CountResponse, error) {
	return withCollection(s.store, r, func(c *collection) (*qdrant.CountResponse, error) {
		count := len(c.points)
		if r.GetFilter() != nil {
			found, err := c.filterPoints(r.GetFilter())
			if err != nil {
				return nil, err
			}
			count = len(found)
		}
		return &qdrant.CountResponse{Result: &qdrant.CountResult{Count: uint64(count)}}, nil
	})
}

func (s pointService) Scroll(_ context.Context, r *qdrant.ScrollPoints) (*qdrant.ScrollResponse, error) {
	if r.GetOrderBy() != nil {
		return nil, newUnsupportedError("order_by")
	}
	return withCollection(s.store, r, func(c *collection) (*qdrant.ScrollResponse, error) {
		if err := c.validateScroll(r.GetLimit()); err != nil {
			return nil, err
		}
		found, err := c.filterPoints(r.GetFilter())
		if err != nil {
			return nil, err
		}
		if r.GetOffset() != nil {
			first, err := parseID(r.GetOffset())
			if err != nil {
				return nil, err
			}
			found = slices.DeleteFunc(found, func(p point) bool { return p.id.compare(first) < 0 })
		}
		reply := &qdrant.ScrollResponse{}
		if limit := int(cmp.Or(r.GetLimit(), defaultLimit)); len(found) > limit {
			reply.NextPageOffset, found = found[limit].id.toProto(), found[:limit]
		}
		reply.Result = toRetrievedPoints(found, cmp.Or(r.GetWithPayload(), qdrant.NewWithPayload(true)), r.GetWithVectors())
		return reply, nil
	})
}

func toRetrievedPoints(points []point, payload *qdrant.WithPayloadSelector, vectors *qdrant.WithVectorsSelector) []*qdrant.RetrievedPoint {
	out := make([]*qdrant.RetrievedPoint, len(points))
	for i, p := range points {
		out[i] = &qdrant.RetrievedPoint{Id: p.id.toProto(), Payload: p.selectPayload(payload), Vectors: p.selectVectors(vectors)}
	}
	return out
}

func (s pointService) Query(_ context.Context, r *qdrant.QueryPoints) (*qdrant.QueryResponse, error) {
	if len(r.GetPrefetch()) > 0 || r.ScoreThreshold != nil || r.GetLookupFrom() != nil {
		return nil, newUnsupportedError("prefetch, score_threshold or lookup_from")
	}
	return withCollection(s.store, r, func(c *collection) (*qdrant.QueryResponse, error) {
		hits, err := c.findNearest(r)
		hits = hits[min(r.GetOffset(), uint64(len(hits))):]
		hits = hits[:min(cmp.Or(r.GetLimit(), defaultLimit), uint64(len(hits)))]
		reply := &qdrant.QueryResponse{}
		for _, h := range hits {
			reply.Result = append(reply.Result, &qdrant.ScoredPoint{
				Id: h.id.toProto(), Score: h.score,
				Payload: h.selectPayload(r.GetWithPayload()), Vectors: h.selectVectors(r.GetWithVectors()),
			})
		}
		return reply, err
	})
}

type hit struct {
	point
	score, sortKey float32
}

// findNearest scores every candidate, nearest first. A query by id excludes that point.
func (c *collection) findNearest(r *qdrant.QueryPoints) ([]hit, error) {
	input, name := r.GetQuery().GetNearest(), r.GetUsing()
	data, filter := input.GetDense().GetData(), r.GetFilter()
	if id := input.GetId(); id != nil {
		found, err := c.findPoints([]*qdrant.PointId{id})
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			return nil, status.Errorf(codes.NotFound, "Not found: No point with id %v found", id)
		}
		data = found[0].vectors[name]
		filter = &qdrant.Filter{
			Must:    []*qdrant.Condition{qdrant.NewFilterAsCondition(filter)},
			MustNot: []*qdrant.Condition{qdrant.NewHasID(id)},
		}
	} else if input.GetDense() == nil {
		return nil, newUnsupportedError("queries other than nearest to a dense vector or a point")
	}
	query, err := c.prepareVector(name, data)
	if err != nil {
		return nil, err
	}

	candidates, err := c.filterPoints(filter)
	var hits []hit
	for _, p := range candidates {
		if vector, ok := p.vectors[name]; ok {
			reported, sortKey := computeScore(c.vectors[name].GetDistance(), query, vector)
			hits = append(hits, hit{p, reported, sortKey})
		}
	}
	slices.SortStableFunc(hits, func(a, b hit) int { return cmp.Compare(a.sortKey, b.sortKey) })
	return hits, err
}
