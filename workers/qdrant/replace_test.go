package qdrant_test

import (
	"testing"

	client "github.com/qdrant/go-client/qdrant"

	"indexrelay/outbox/registry"
	"indexrelay/outbox/report"
	. "indexrelay/tests/relaytest"
	"indexrelay/workers/qdrant"
)

// newProvisionalFixture has two points of an inferred size of 3, and twenty products of size 8.
func newProvisionalFixture(t *testing.T, config qdrant.Config) *fixture {
	f := newFixture(t, config)
	f.sizes = []report.VectorSizeCount{{Size: 3, ProductCount: 2}}
	Equal(t, "outcomes", f.createTarget().writeItems(makeItem(0, `{"a":1}`, 1, 2, 3), makeItem(1, `{}`, 1, 2, 3)), "ok; ok")
	f.sizes = []report.VectorSizeCount{{Size: 8, ProductCount: 20}, {Size: 3, ProductCount: 2}}
	return f
}

func (f *fixture) expectReplacement(expected bool, expectedSize uint64, expectedCollections string) {
	f.Helper()
	replaced, err := f.sink.ReplaceProvisionalTarget(f.Context())
	Must(f, err)
	Equal(f, "replaced", replaced, expected)
	Equal(f, "vector size", f.readConfig(f.name).GetParams().GetVectorsConfig().GetParams().GetSize(), expectedSize)
	Equal(f, "collections", f.listCollections(), expectedCollections)
}

// createFromConfig creates a collection with the vectors and metadata of a config.
func (f *fixture) createFromConfig(name string, config *client.CollectionConfig) {
	f.Helper()
	Must(f, f.client.CreateCollection(f.Context(), &client.CreateCollection{
		CollectionName: name, VectorsConfig: config.GetParams().GetVectorsConfig(), Metadata: config.GetMetadata(),
	}))
}

func TestReplaceProvisionalTarget(t *testing.T) {
	t.Parallel()
	t.Run("ReplacesAtTenTimesAsManyProducts", func(t *testing.T) {
		t.Parallel()
		f := newProvisionalFixture(t, qdrant.Config{Distance: "dot"})
		Must(t, f.client.UpdateCollection(t.Context(), &client.UpdateCollection{
			CollectionName: f.name, Metadata: map[string]*client.Value{"relay_owner_1": client.NewValueString("a")},
		}))
		oldIdentity, err := f.sink.ReadTargetID(t.Context())
		Must(t, err)
		f.sizes[0].ProductCount = 19
		f.expectReplacement(false, 3, "_relay_1")
		f.sizes[0].ProductCount = 20
		f.expectReplacement(true, 8, "_relay_2")
		f.expectReplacement(false, 8, "_relay_2")

		identity, err := f.sink.ReadTargetID(t.Context())
		Must(t, err)
		Equal(t, "identity changed", identity != oldIdentity, true)
		Equal(t, "owner key", f.readConfig(f.name).GetMetadata()["relay_owner_1"], nil)
		Equal(t, "distance", f.readConfig(f.name).GetParams().GetVectorsConfig().GetParams().GetDistance(), client.Distance_Dot)
		Equal(t, "outcomes", f.writeItems(makeItem(0, `{}`, 1, 2, 3), makeItem(2, `{}`, 1, 2, 3, 4, 5, 6, 7, 8)), "refused wrong vector size; ok")
	})
	t.Run("ResumesAfterKillBetweenSteps", func(t *testing.T) {
		t.Parallel()
		f := newProvisionalFixture(t, qdrant.Config{})
		old := f.readConfig(f.name)
		f.expectReplacement(true, 8, "_relay_2")

		f.createFromConfig(f.name+"_relay_1", old) // the alias has moved
		f.expectReplacement(false, 8, "_relay_2")

		f.createFromConfig(f.name+"_relay_1", old) // only the successor has been created
		Must(t, f.sink.SetAlias(t.Context(), f.name+"_relay_1"))
		f.sizes[0].Size = 16
		f.expectReplacement(true, 16, "_relay_2")
	})
	t.Run("SkipsNameOfAnotherCollection", func(t *testing.T) {
		t.Parallel()
		f := newProvisionalFixture(t, qdrant.Config{})
		f.createFromConfig(f.name+"_relay_2", &client.CollectionConfig{Params: f.readConfig(f.name).GetParams()})
		f.expectReplacement(true, 8, "_relay_2 _relay_3")
	})
	for name, c := range map[string]struct {
		config qdrant.Config
		change func(*fixture)
	}{
		"KeepsSizeThatWasExplicit": {qdrant.Config{VectorSize: 3}, func(f *fixture) { f.configure(qdrant.Config{}) }},
		"KeepsSizeThatIsExplicit":  {change: func(f *fixture) { f.configure(qdrant.Config{VectorSize: 3}) }},
		"KeepsForeignPoint":        {change: func(f *fixture) { f.putPoint(9, 1, 2, 3) }},
		"KeepsForeignPayloadKey":   {qdrant.Config{Fields: []string{"a"}}, func(f *fixture) { f.configure(qdrant.Config{}) }},
		"KeepsSecondAlias":         {change: func(f *fixture) { Must(f, f.client.CreateAlias(f.Context(), f.name+"_other", f.name+"_relay_1")) }},
		"KeepsElevenPendingPoints": {change: func(f *fixture) { f.sizes[1].ProductCount = 11 }},
		"KeepsElevenPoints": {change: func(f *fixture) {
			for n := 2; n < 11; n++ {
				f.writeItems(makeItem(n, `{}`, 1, 2, 3))
			}
		}},
		"KeepsTargetThatIsNotAlias": {change: func(f *fixture) {
			f.sink = f.sink.OpenTarget(registry.SinkSpec{Target: f.name + "_relay_1"}).(*qdrant.Sink)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newProvisionalFixture(t, c.config)
			f.sizes[0].ProductCount = 1000
			c.change(f)
			f.expectReplacement(false, 3, "_relay_1")
		})
	}
}
