package qdrant

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/qdrant/go-client/qdrant"

	"indexrelay/workers"
)

const (
	// float16Overflow is the lowest magnitude that float16 rounds to infinity.
	float16Overflow = 65520
	// float16Underflow is the highest magnitude that float16 rounds to zero.
	float16Underflow = 0x1p-25
	// minNormalizedSquare is the squared length below which Qdrant does not normalize a cosine vector.
	minNormalizedSquare = 0x1p-23
	// turbo4MaxLevel is the highest quantization level, in units of the components' root mean square.
	turbo4MaxLevel = 2.733
)

// checkDatatype rejects a little-endian float32 vector that Qdrant would accept and then store with other values.
func checkDatatype(vector []byte, params *qdrant.VectorParams) *workers.Failure {
	datatype, cosine := params.GetDatatype(), params.GetDistance() == qdrant.Distance_Cosine
	isFloat32 := datatype == qdrant.Datatype_Default || datatype == qdrant.Datatype_Float32
	if isFloat32 && (!cosine || hasOnlySmallComponents(vector)) {
		return nil
	}
	newFailure := func(format string, args ...any) *workers.Failure {
		return &workers.Failure{Class: workers.ErrorPermanent, Cause: "the vector does not fit the collection's datatype", Detail: fmt.Sprintf(format, args...)}
	}
	var squaredLength float64
	var largestBits uint32 // the bits of magnitudes are in the order of the magnitudes
	for offset := 0; offset+4 <= len(vector); offset += 4 {
		bits := binary.LittleEndian.Uint32(vector[offset:])
		x := float64(math.Float32frombits(bits))
		if datatype == qdrant.Datatype_Uint8 && (x < 0 || x > math.MaxUint8 || x != math.Trunc(x)) {
			return newFailure("component %d is %g, and uint8 holds only integers from 0 to 255", offset/4, float32(x))
		}
		squaredLength, largestBits = squaredLength+x*x, max(largestBits, bits&^(1<<31))
	}
	// Qdrant normalizes in float32, before it narrows.
	normalized := cosine && squaredLength >= minNormalizedSquare
	switch largest := math.Float32frombits(largestBits); {
	case squaredLength > math.MaxFloat32 && cosine:
		return newFailure("its squared length, %.3g, overflows float32", squaredLength)
	case datatype == qdrant.Datatype_Turbo4 && cosine && !normalized:
		return newFailure("its squared length, %.3g, is too small to normalize, and turbo4 stores an arbitrary direction for it", squaredLength)
	case datatype == qdrant.Datatype_Float16 && !normalized && largest >= float16Overflow:
		return newFailure("a component has magnitude %g, and float16 holds at most 65504", largest)
	case datatype == qdrant.Datatype_Float16 && largest > 0 && largest <= float16Underflow:
		return newFailure("its largest component has magnitude %g, which float16 stores as zero", largest)
	}
	return nil
}

// hasOnlySmallComponents reports whether every magnitude is below 2, as in most embeddings. It
// tests only the exponents' top bits, which keeps the usual write free of arithmetic.
func hasOnlySmallComponents(vector []byte) bool {
	var union uint64
	for ; len(vector) >= 8; vector = vector[8:] {
		union |= binary.LittleEndian.Uint64(vector)
	}
	if len(vector) >= 4 {
		union |= uint64(binary.LittleEndian.Uint32(vector))
	}
	return union&(1<<62|1<<30) == 0
}

// isSameQuantizedVector tolerates turbo4, whose 4 bits per rotated component leave an error of
// about a tenth of the vector's length. The error varies more in fewer dimensions, and is largest
// if one rotated component has the whole length and is clipped to turbo4MaxLevel.
func isSameQuantizedVector(sent, stored []float32, scale float64) bool {
	if len(sent) != len(stored) {
		return false
	}
	var squaredError, squaredLength float64
	for i, x := range sent {
		expected := float64(x) * scale
		squaredError += (expected - float64(stored[i])) * (expected - float64(stored[i]))
		squaredLength += expected * expected
	}
	size := float64(len(sent))
	clipped := max(0, 1-turbo4MaxLevel/math.Sqrt(size))
	return squaredError <= min(0.0144+10/size, 0.05+clipped*clipped)*squaredLength+1e-37
}
