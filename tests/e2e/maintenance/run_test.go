package maintenance

import (
	"testing"

	"indexrelay/internal/admin"
	. "indexrelay/tests/relaytest"
)

func TestRun_StartsOnlyTheConfiguredSink(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		sink, unsetVariable string
		getName             func(*Fixture, string) string
	}{
		{"opensearch", "QDRANT_URL", (*Fixture).GetOpenSearchName},
		{"qdrant", "OPENSEARCH_URL", (*Fixture).GetQdrantName},
	} {
		t.Run(test.sink, func(t *testing.T) {
			t.Parallel()
			f := New(t)
			delete(f.Env, test.unsetVariable)
			f.Start("run")
			enqueueProducts(f, NewCatalogue(3, 1, "tent")...)
			f.WaitForDrain(test.sink)
			Equal(t, "delivered product", test.getName(f, ID(2)), "tent")
			Equal(t, "registered sinks", Query[string](t, f.DB, "SELECT string_agg(name, ' ') FROM relay.sinks"), test.sink)

			status := runJSON[admin.Status](f, 0, "status --max-lag 1h")
			Equal(t, "sinks in status", len(status.Sinks), 1)
			Equal(t, "state", status.Sinks[0].State, admin.StateOK)
			Equal(t, "problems", len(status.Problems)+len(status.Sinks[0].Problems), 0)

			results := runVerify(f, 0, "")
			Equal(t, "verified sinks", len(results), 1)
			Equal(t, "verified sink", results[0].Sink, test.sink)
			Equal(t, "compared products", results[0].Checked-results[0].Pending, 3)
		})
	}
}

func TestRun_RequiresASink(t *testing.T) {
	t.Parallel()
	f := New(t)
	delete(f.Env, "OPENSEARCH_URL")
	delete(f.Env, "QDRANT_URL")
	f.RunLine(2, "run", "OPENSEARCH_URL", "QDRANT_URL")
}
