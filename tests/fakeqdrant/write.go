package fakeqdrant

import (
	"context"

	"github.com/qdrant/go-client/qdrant"
)

type pointService struct {
	qdrant.UnimplementedPointsServer
	*store
}

// pointWrite is a request that changes a collection's points.
type pointWrite interface {
	collectionRequest
	GetWait() bool
}

// write commits a request if validate, which applies the strict mode limits, accepts it.
func (s pointService) write(r pointWrite, validate func(*collection) error) (*qdrant.PointsOperationResponse, error) {
	return withCollection(s.store, r, func(c *collection) (*qdrant.PointsOperationResponse, error) {
		if err := validate(c); err != nil {
			return nil, err
		}
		result := &qdrant.UpdateResult{Status: qdrant.UpdateStatus_Acknowledged}
		if r.GetWait() {
			result.Status = qdrant.UpdateStatus_Completed
		}
		return &qdrant.PointsOperationResponse{Result: result}, s.commit(r)
	})
}

func (s pointService) Upsert(ctx context.Context, r *qdrant.UpsertPoints) (*qdrant.PointsOperationResponse, error) {
	return s.write(r, func(c *collection) error { return c.validateUpsert(ctx, len(r.GetPoints())) })
}

func (s pointService) Delete(ctx context.Context, r *qdrant.DeletePoints) (*qdrant.PointsOperationResponse, error) {
	return s.write(r, func(c *collection) error { return c.validateDelete(ctx, r) })
}

func (s pointService) CreateFieldIndex(_ context.Context, r *qdrant.CreateFieldIndexCollection) (*qdrant.PointsOperationResponse, error) {
	return s.write(r, func(*collection) error { return nil })
}

func (c *collection) createFieldIndex(r *qdrant.CreateFieldIndexCollection) error {
	c.indexes[r.GetFieldName()] = r.GetFieldType()
	return nil
}

func (c *collection) upsert(r *qdrant.UpsertPoints) error {
	if len(r.GetPoints()) == 0 {
		return newInvalidArgumentError("Empty update request")
	}
	mayReplace, err := compileFilter(r.GetUpdateFilter())
	if err != nil {
		return err
	}
	var accepted []point
	for _, input := range r.GetPoints() {
		p, err := c.newPoint(input)
		if err != nil {
			return err
		}
		old, exists := c.points[p.id]
		if exists && r.GetUpdateMode() != qdrant.UpdateMode_InsertOnly && mayReplace(old) ||
			!exists && r.GetUpdateMode() != qdrant.UpdateMode_UpdateOnly {
			accepted = append(accepted, p)
		}
	}
	for _, p := range accepted {
		c.points[p.id] = p
	}
	return nil
}

func (c *collection) delete(r *qdrant.DeletePoints) error {
	selected, err := c.selectPoints(r.GetPoints())
	for _, p := range selected {
		delete(c.points, p.id)
	}
	return err
}

func (c *collection) selectPoints(selector *qdrant.PointsSelector) ([]point, error) {
	if filter := selector.GetFilter(); filter != nil {
		return c.filterPoints(filter)
	}
	if len(selector.GetPoints().GetIds()) == 0 {
		return nil, newInvalidArgumentError("Empty update request")
	}
	return c.findPoints(selector.GetPoints().GetIds())
}
