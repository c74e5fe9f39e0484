package qdrant_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	client "github.com/qdrant/go-client/qdrant"

	"indexrelay/outbox"
	. "indexrelay/tests/relaytest"
	"indexrelay/workers/qdrant"
)

func TestCheckDatatype(t *testing.T) {
	t.Parallel()
	const cosine, dot = client.Distance_Cosine, client.Distance_Dot
	for _, c := range []struct {
		datatype           client.Datatype
		distance           client.Distance
		accepted, rejected [][]float32
	}{
		{client.Datatype_Uint8, cosine, [][]float32{{0, 255}}, [][]float32{{0.12, -0.53}, {256, 1}, {-1, 1}, {4.9, 1}}},
		{client.Datatype_Float16, dot, [][]float32{{-65504, 1e-9}, {0, 0}}, [][]float32{{1, -65520}, {1e-9, 1e-9}}},
		{client.Datatype_Float16, cosine, [][]float32{{1e6, 1}}, [][]float32{{3e38, 3e38}, {1e-9, 0}}},
		{client.Datatype_Float32, cosine, [][]float32{{1e19, 1e19}, {0, 0}}, [][]float32{{2e19, 0}, {0, -2e19}}},
		{client.Datatype_Turbo4, cosine, [][]float32{{3, 4}}, [][]float32{{0, 0}, {1e-5, 1e-5}}},
		{client.Datatype_Turbo4, dot, [][]float32{{0, 0}, {1e-5, 1e-5}, {3e30, 4e30}}, nil},
		{client.Datatype_Float32, dot, [][]float32{{3e38, 3e38}}, nil},
	} {
		t.Run(c.datatype.String()+c.distance.String(), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, qdrant.Config{}).adoptCollection(&client.VectorParams{Size: 2, Distance: c.distance, Datatype: &c.datatype}, nil)
			for _, vector := range c.accepted {
				item := makeItem(0, `{}`, vector...)
				Equal(t, fmt.Sprint("outcome of ", vector), f.writeItems(item), "ok")
				Equal(t, fmt.Sprint("difference of ", vector), f.compareItems(item)[0].Difference, "")
			}
			for i, vector := range c.rejected {
				item, neighbor := makeItem(1+i, `{}`, vector...), makeItem(100+i, `{}`, c.accepted[0]...)
				Equal(t, fmt.Sprint("outcome of ", vector), f.writeItems(item, neighbor), "refused the vector does not fit the collection's datatype; ok")
				comparisons := f.compareItems(item, neighbor)
				Equal(t, "present", [2]bool{comparisons[0].Present, comparisons[1].Present}, [2]bool{false, true})

				f.putPoint(1+i, vector...) // as an earlier version wrote it
				f.expectContains(f.compareItems(item)[0].Difference, "stored inexactly")
			}
		})
	}
}

func TestPayload(t *testing.T) {
	t.Parallel()
	t.Run("IntegerOutsideInt64IsRejected", func(t *testing.T) {
		f := newFixture(t, qdrant.Config{VectorSize: 1, Fields: []string{"a"}}).createTarget()
		const rejected = "refused payload field a does not fit Qdrant"
		for value, expected := range map[string]string{
			`[9223372036854775807,-9223372036854775808,100000000000000000000,1.2345678901234567890123e30,"18446744073709551615"]`: "ok",
			`18446744073709551615`: rejected, `{"b":[1,-9223372036854775809]}`: rejected,
		} {
			Equal(t, value, f.writeItems(makeItem(0, `{"a":`+value+`}`, 1), makeItem(1, `{}`, 1)), expected+"; ok")
		}
	})
	t.Run("PathSelectsNestedField", func(t *testing.T) {
		f := newFixture(t, qdrant.Config{VectorSize: 1, Fields: []string{"attributes.color"}}).createTarget()
		item := makeItem(0, `{"attributes":{"color":"red","cost":3}}`, 1)
		Equal(t, "outcome", f.writeItems(item), "ok")
		points, err := f.client.Scroll(t.Context(), &client.ScrollPoints{CollectionName: f.name})
		Must(t, err)
		attributes := points[0].GetPayload()["attributes"].GetStructValue().GetFields()
		Equal(t, "attributes", fmt.Sprint(len(attributes), attributes["color"].GetStringValue()), "1red")
		Must(t, f.sink.CheckAdoption(t.Context()))

		f.configure(qdrant.Config{Fields: []string{"attributes.cost"}})
		f.expectContains(fmt.Sprint(f.sink.CheckAdoption(t.Context())), `would erase: ["attributes.color"]`)
	})
}

func TestCompareItems_Turbo4(t *testing.T) {
	t.Parallel()
	for size, distance := range map[int]client.Distance{
		3: client.Distance_Cosine, 20: client.Distance_Manhattan, 101: client.Distance_Euclid, 384: client.Distance_Dot, 1536: client.Distance_Cosine,
	} {
		t.Run(fmt.Sprint(distance, size), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, qdrant.Config{})
			f.adoptCollection(&client.VectorParams{Size: uint64(size), Distance: distance, Datatype: client.Datatype_Turbo4.Enum()}, nil)
			random := rand.New(rand.NewPCG(1, uint64(size)))
			var items, changed []outbox.Item
			for n := range 100 {
				vector := make([]float32, size)
				for i := range vector {
					vector[i] = float32(random.NormFloat64())
				}
				items = append(items, makeItem(n, `{}`, vector...))
				// Rotate the vector by an angle whose cosine is 0.97, or further in few dimensions.
				sine, cosine := math.Sincos(map[bool]float64{true: 0.245, false: 2}[size >= 384])
				for pair := range slices.Chunk(vector[:size&^1], 2) {
					x, y := float64(pair[0]), float64(pair[1])
					pair[0], pair[1] = float32(x*cosine-y*sine), float32(x*sine+y*cosine)
				}
				vector[size-1] *= float32(1 - 2*(size%2))
				changed = append(changed, makeItem(n, `{}`, vector...))
			}
			f.writeItems(items...)
			for i, comparison := range f.compareItems(slices.Concat(items, changed)...) {
				if comparison.MatchesEvent() != (i < len(items)) {
					t.Errorf("item %d of %d unchanged and %d changed: got %+v", i, len(items), len(changed), comparison)
				}
			}
		})
	}
}
