package document

import (
	"math/rand/v2"
	"strconv"
	"testing"
)

func BenchmarkVector(b *testing.B) {
	const dimensions = 50_000 // too many for the branch predictor to learn
	for name, bits := range map[string]int{"printed as float32": 32, "printed as float64": 64} {
		random := rand.New(rand.NewPCG(1, 1))
		text := []byte("[")
		for range dimensions {
			text = append(strconv.AppendFloat(text, float64(float32(random.NormFloat64()/30)), 'g', -1, bits), ", "...)
		}
		text = append(text[:len(text)-2], ']')
		b.Run(name, func(b *testing.B) {
			var vector []byte
			for b.Loop() {
				vector, _, _ = appendVector(vector[:0], text)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*dimensions), "ns/number")
		})
	}
}
