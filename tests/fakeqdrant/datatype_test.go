package fakeqdrant_test

import (
	"slices"
	"testing"

	"github.com/qdrant/go-client/qdrant"
)

func TestUpsert_ConvertsVectorsToCollectionDatatype(t *testing.T) {
	t.Parallel()
	for datatype, c := range map[qdrant.Datatype]struct{ sent, expected []float32 }{
		qdrant.Datatype_Float16: {[]float32{3, 4, 5e-7}, []float32{0.60009765625, 0.7998046875, 0x1p-23}},
		qdrant.Datatype_Uint8:   {[]float32{-3, 4.9, 300}, []float32{0, 4, 255}},
	} {
		config := newVectorConfig(3, qdrant.Distance_Cosine)
		config.GetVectorsConfig().GetParams().Datatype = &datatype
		f := newFixture(t, config)
		f.requireNoError(f.upsert(nil, newPoint(1, "a", c.sent...)))
		if got := f.getPoint(1).GetVectors().GetVector().GetDenseVector().GetData(); !slices.Equal(got, c.expected) {
			t.Errorf("%s: got %v, expected %v", datatype, got, c.expected)
		}
	}
}
