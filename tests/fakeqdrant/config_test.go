package fakeqdrant_test

import (
	"math"
	"testing"

	"github.com/qdrant/go-client/qdrant"
	"google.golang.org/grpc/codes"
)

func TestCollectionConfig(t *testing.T) {
	t.Parallel()
	t.Run("NullRemovesMetadataKey", func(t *testing.T) {
		config := newDefaultConfig()
		config.Metadata = map[string]*qdrant.Value{"kept": qdrant.NewValueString("a"), "removed": qdrant.NewValueString("b")}
		f := newFixture(t, config)
		f.requireNoError(f.client.UpdateCollection(t.Context(), &qdrant.UpdateCollection{
			CollectionName: f.name, Metadata: map[string]*qdrant.Value{"removed": qdrant.NewValueNull(), "absent": qdrant.NewValueNull()},
		}))
		if metadata := f.getCollectionInfo().GetConfig().GetMetadata(); len(metadata) != 1 || metadata["kept"] == nil {
			t.Errorf("metadata: got %v, expected only the key \"kept\"", metadata)
		}
	})
	t.Run("FirstMetadataKeepsNull", func(t *testing.T) {
		f := newFixture(t, newDefaultConfig())
		f.requireNoError(f.client.UpdateCollection(t.Context(), &qdrant.UpdateCollection{
			CollectionName: f.name, Metadata: map[string]*qdrant.Value{"first": qdrant.NewValueNull()},
		}))
		if metadata := f.getCollectionInfo().GetConfig().GetMetadata(); metadata["first"] == nil {
			t.Errorf("metadata: got %v, expected a null for the key \"first\"", metadata)
		}
	})
	t.Run("StrictModeLimitsDeleteFilter", func(t *testing.T) {
		f := newStrictFixture(t, &qdrant.StrictModeConfig{ConditionMaxSize: new(uint64(2))})
		f.assertError(f.deleteWithFence(fence, newID(1), newID(2), newID(3)), codes.InvalidArgument, "Bad request: Condition size limit reached (3 > 2)")
		f.requireNoError(f.deleteWithFence(fence, newID(1), newID(2)))
	})
	t.Run("Float16OverflowsToInfinity", func(t *testing.T) {
		config := newVectorConfig(2, qdrant.Distance_Dot)
		config.GetVectorsConfig().GetParams().Datatype = qdrant.Datatype_Float16.Enum()
		f := newFixture(t, config)
		f.requireNoError(f.upsert(nil, newPoint(1, "a", 65519, 65520)))
		if stored := f.getPoint(1).GetVectors().GetVector().GetDenseVector().GetData(); stored[0] != 65504 || !math.IsInf(float64(stored[1]), 1) {
			t.Errorf("vector: got %v, expected [65504 +Inf]", stored)
		}
	})
}
