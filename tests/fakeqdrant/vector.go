package fakeqdrant

import (
	"math"

	"github.com/qdrant/go-client/qdrant"
)

const maxFloat16 = 65504

// prepareVector checks a vector against the collection and returns it as it is stored.
func (c *collection) prepareVector(name string, data []float32) ([]float32, error) {
	params, ok := c.vectors[name]
	if !ok {
		return nil, newInvalidArgumentError("Not existing vector name error: %s", name)
	}
	if uint64(len(data)) != params.GetSize() {
		return nil, newInvalidArgumentError("Vector dimension error: expected dim: %d, got %d", params.GetSize(), len(data))
	}
	if params.GetDistance() == qdrant.Distance_Cosine && params.GetDatatype() != qdrant.Datatype_Uint8 {
		data = normalise(data)
	}
	return convertToDatatype(data, params.GetDatatype()), nil
}

// convertToDatatype rounds data to the values that datatype can represent.
func convertToDatatype(data []float32, datatype qdrant.Datatype) []float32 {
	if datatype == qdrant.Datatype_Turbo4 {
		return quantize(data)
	} else if datatype != qdrant.Datatype_Uint8 && datatype != qdrant.Datatype_Float16 {
		return data
	}
	converted := make([]float32, len(data))
	for i, x := range data {
		if datatype == qdrant.Datatype_Uint8 {
			converted[i] = float32(uint8(min(max(x, 0), math.MaxUint8)))
			continue
		}
		_, exponent := math.Frexp(float64(x))
		step := math.Ldexp(1, max(exponent-11, -24))
		if converted[i] = float32(math.RoundToEven(float64(x)/step) * step); math.Abs(float64(converted[i])) > maxFloat16 {
			converted[i] = float32(math.Copysign(math.Inf(1), float64(x)))
		}
	}
	return converted
}

// quantize imitates the size of turbo4's error, about a tenth of the vector's length, but not its values.
func quantize(data []float32) []float32 {
	step := 0.0
	for _, x := range data {
		step = math.Hypot(step, float64(x))
	}
	step /= 3 * math.Sqrt(float64(len(data)))
	if step == 0 {
		return data
	}
	quantized := make([]float32, len(data))
	for i, x := range data {
		quantized[i] = float32((math.Floor(float64(x)/step) + 0.5) * step)
	}
	return quantized
}

// normalise uses float32, as Qdrant does: a tiny vector is left unchanged, and
// one whose length overflows becomes zeros.
func normalise(data []float32) []float32 {
	const epsilon = 0x1p-23
	squared := dotProduct(data, data)
	if squared < epsilon || math.Abs(float64(squared-1)) <= 1e-6 {
		return data
	}
	length := float32(math.Sqrt(float64(squared)))
	unit := make([]float32, len(data))
	for i, x := range data {
		unit[i] = x / length
	}
	return unit
}

func dotProduct(a, b []float32) (sum float32) {
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}

// computeScore returns Qdrant's score for two stored vectors, and a sortKey that is lower for nearer ones.
func computeScore(distance qdrant.Distance, a, b []float32) (reported, sortKey float32) {
	var sum float64
	switch distance {
	case qdrant.Distance_Euclid:
		for i := range a {
			d := float64(a[i] - b[i])
			sum += d * d
		}
		sum = math.Sqrt(sum)
	case qdrant.Distance_Manhattan:
		for i := range a {
			sum += math.Abs(float64(a[i] - b[i]))
		}
	default:
		similarity := dotProduct(a, b)
		return similarity, -similarity
	}
	return float32(sum), float32(sum)
}
