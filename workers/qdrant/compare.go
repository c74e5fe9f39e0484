package qdrant

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/qdrant/go-client/qdrant"
	"google.golang.org/protobuf/proto"

	"indexrelay/outbox"
	"indexrelay/workers"
)

// CompareItems implements workers.Inspector. The expected point is decoded from the encoding that
// WriteItems sends, so the two cannot diverge.
func (s *Sink) CompareItems(ctx context.Context, items []outbox.Item) ([]workers.Comparison, error) {
	ids := make([]*qdrant.PointId, len(items))
	for i, item := range items {
		ids[i] = buildPointID(workers.Entry{ProductID: item.ProductID})
	}
	points, err := s.fetchPoints(ctx, ids)
	if err != nil {
		return nil, err
	}
	target := s.collection.Load()
	encoder := s.newPointEncoder(0, target)
	comparisons := make([]workers.Comparison, len(items))
	for i, point := range points {
		comparisons[i] = workers.Comparison{Present: point != nil, Fence: point.GetPayload()[FenceKey].GetIntegerValue()}
		if point == nil || items[i].Deleted {
			continue
		}
		var expected qdrant.UpsertPoints
		encoder.buffer = encoder.buffer[:0]
		if failure := encoder.encodePoint(items[i]); failure != nil {
			comparisons[i].Difference = failure.Cause
		} else if err := proto.Unmarshal(encoder.buffer, &expected); err != nil {
			return nil, err
		} else if comparisons[i].Difference = s.findDifference(expected.GetPoints()[0], point, target.vector); comparisons[i].Difference == "" && encoder.inexact != nil {
			comparisons[i].Difference = workers.DescribeInexactValue(encoder.inexact)
		}
	}
	return comparisons, nil
}

func (s *Sink) findDifference(expected *qdrant.PointStruct, stored *qdrant.RetrievedPoint, params *qdrant.VectorParams) string {
	for _, payload := range []map[string]*qdrant.Value{expected.GetPayload(), stored.GetPayload()} {
		for key := range payload {
			if key != FenceKey && !isSameValue(expected.GetPayload()[key], stored.GetPayload()[key]) {
				return "field " + key
			}
		}
	}
	sent := expected.GetVectors().GetVector()
	if sent == nil {
		sent = expected.GetVectors().GetVectors().GetVectors()[getVectorName(s.spec)]
	}
	if vector, count := s.getStoredVector(stored); count != 1 || !isSameVector(sent.GetDense().GetData(), vector, params) {
		return "vector"
	}
	return ""
}

// isSameValue treats null as absent, and a double with no fraction as equal to that integer.
func isSameValue(a, b *qdrant.Value) bool {
	switch x := a.GetKind().(type) {
	case *qdrant.Value_StringValue:
		y, ok := b.GetKind().(*qdrant.Value_StringValue)
		return ok && x.StringValue == y.StringValue
	case *qdrant.Value_ListValue:
		return b.GetListValue() != nil && slices.EqualFunc(x.ListValue.GetValues(), b.GetListValue().GetValues(), isSameValue)
	case *qdrant.Value_StructValue:
		return b.GetStructValue() != nil && maps.EqualFunc(x.StructValue.GetFields(), b.GetStructValue().GetFields(), isSameValue)
	case *qdrant.Value_IntegerValue:
		if _, ok := b.GetKind().(*qdrant.Value_DoubleValue); ok {
			return isSameValue(b, a)
		}
	case *qdrant.Value_DoubleValue:
		switch y := b.GetKind().(type) {
		case *qdrant.Value_IntegerValue:
			return x.DoubleValue == float64(y.IntegerValue)
		case *qdrant.Value_DoubleValue:
			// Qdrant keeps a payload as JSON text, and its parser may lose the last bits.
			return math.Abs(x.DoubleValue-y.DoubleValue) <= 0x1p-50*math.Abs(x.DoubleValue)
		}
	case nil, *qdrant.Value_NullValue:
		_, null := b.GetKind().(*qdrant.Value_NullValue)
		return null || b.GetKind() == nil
	}
	return proto.Equal(a, b)
}

// isSameVector tolerates the changes that Qdrant makes to a stored vector: it converts the components to
// the collection's datatype, and with cosine distance normalizes all but near-zero vectors.
func isSameVector(sent, stored []float32, params *qdrant.VectorParams) bool {
	isNear := func(scale, relative, absolute float64) bool {
		if params.GetDatatype() == qdrant.Datatype_Turbo4 {
			return isSameQuantizedVector(sent, stored, scale)
		} else if params.GetDatatype() == qdrant.Datatype_Float16 {
			relative, absolute = relative+0x1p-10, 0x1p-24
		}
		return slices.EqualFunc(sent, stored, func(a, b float32) bool {
			expected := float64(a) * scale
			if math.IsInf(float64(b), 0) {
				return expected*float64(b) > 0 && math.Abs(expected) >= float16Overflow
			}
			return math.Abs(expected-float64(b)) <= relative*math.Abs(expected)+absolute
		})
	}
	if params.GetDatatype() == qdrant.Datatype_Uint8 {
		return slices.EqualFunc(sent, stored, func(a, b float32) bool { return float32(uint8(min(max(a, 0), 255))) == b })
	} else if params.GetDistance() != qdrant.Distance_Cosine {
		return isNear(1, 0, 0)
	}
	var squaredLength float64
	for _, x := range sent {
		squaredLength += float64(x) * float64(x)
	}
	if params.GetDatatype() == qdrant.Datatype_Turbo4 && squaredLength < minNormalizedSquare {
		return true // its direction is not stored, which checkDatatype reports
	}
	// Qdrant sums the squares in float32: the error grows with their number, and an overflow gives zeros.
	rounding := 1e-5 + float64(len(sent))*0x1p-25
	return isNear(1/math.Sqrt(squaredLength), rounding, 1e-37) || isNear(1, 0, 0) || squaredLength > math.MaxFloat32/2 && isNear(0, 0, 0)
}
