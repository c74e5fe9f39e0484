package qdrant

import (
	"context"
	"maps"
	"slices"

	"github.com/qdrant/go-client/qdrant"

	"indexrelay/document"
	"indexrelay/internal/apperror"
)

const sampleSize = 256

// CheckAdoption implements workers.Sink. A write replaces the whole point under the product's
// UUID, so it looks for other payload keys, other vectors and non-canonical ids.
func (s *Sink) CheckAdoption(ctx context.Context) error {
	if err := s.checkSupported(ctx); err != nil || s.config.AcceptLoss {
		return err
	}
	sample, err := s.samplePoints(ctx)
	if err != nil {
		return s.wrapError(err)
	}
	keys, vectors := map[string]bool{}, map[string]bool{}
	for _, point := range sample {
		productID := getProductID(point.GetPayload())
		id, _ := ComputePointID(productID)
		if point.GetId().GetUuid() == "" || productID != "" && id != point.GetId().GetUuid() {
			return apperror.NewConfigError("collection %q has point ids that are not its products' UUIDs, so indexrelay's writes would create duplicates. Use a new QDRANT_COLLECTION_NAME, or set QDRANT_ACCEPT_LOSS=true",
				s.spec.Target)
		}
		for _, key := range s.findUnlistedKeys(point) {
			keys[key] = true
		}
		for name := range point.GetVectors().GetVectors().GetVectors() {
			vectors[name] = true
		}
	}
	if delete(vectors, getVectorName(s.spec)); len(vectors) > 0 {
		return apperror.NewConfigError("collection %q has vectors that indexrelay's writes would erase: %q. Use a new QDRANT_COLLECTION_NAME, or set QDRANT_ACCEPT_LOSS=true",
			s.spec.Target, slices.Sorted(maps.Keys(vectors)))
	}
	if len(keys) > 0 {
		return apperror.NewConfigError("collection %q has payload keys that indexrelay's writes would erase: %q. Add them to QDRANT_PAYLOAD_FIELDS if the events carry them, or set QDRANT_ACCEPT_LOSS=true",
			s.spec.Target, slices.Sorted(maps.Keys(keys)))
	}
	return nil
}

// checkSupported rejects a collection that indexrelay cannot write correctly, regardless of its points.
func (s *Sink) checkSupported(ctx context.Context) error {
	info, err := s.readCollection(ctx, s.spec.Target)
	switch params := info.GetConfig().GetParams(); {
	case params.GetShardingMethod() == qdrant.ShardingMethod_Custom:
		return apperror.NewConfigError("collection %q uses custom sharding, so each write needs a shard key, and indexrelay sends none. Set QDRANT_COLLECTION_NAME to a collection with automatic sharding, or to a new name",
			s.spec.Target)
	case findVectorParams(params.GetVectorsConfig(), getVectorName(s.spec)).GetMultivectorConfig() != nil:
		return apperror.NewConfigError("collection %q stores a multivector where indexrelay writes one dense vector. Set QDRANT_VECTOR_NAME to a dense vector, or QDRANT_COLLECTION_NAME to a new name",
			s.spec.Target)
	}
	return err
}

// findUnlistedKeys returns the paths in a point's payload that a write would erase.
func (s *Sink) findUnlistedKeys(point *qdrant.RetrievedPoint) (paths []string) {
	_, derived := ComputePointID(getProductID(point.GetPayload()))
	for key, value := range point.GetPayload() {
		if key != FenceKey && (key != "product_id" || !derived) {
			paths = append(paths, document.FindUnlistedPaths(s.spec.Fields, key, appendJSON(nil, value))...)
		}
	}
	return paths
}

// samplePoints takes the first points by id: numeric ids come first, and UUIDs are effectively random.
func (s *Sink) samplePoints(ctx context.Context) (points []*qdrant.RetrievedPoint, err error) {
	request := &qdrant.ScrollPoints{
		CollectionName: s.spec.Target, Limit: new(uint32(32)), // strict mode limits the page size
		WithPayload: qdrant.NewWithPayload(true), WithVectors: qdrant.NewWithVectors(true),
	}
	for len(points) < sampleSize {
		page, err := s.client.Points().Scroll(ctx, request)
		if err != nil {
			return nil, err
		}
		if points, request.Offset = append(points, page.GetResult()...), page.GetNextPageOffset(); request.Offset == nil {
			break
		}
	}
	return points, nil
}
