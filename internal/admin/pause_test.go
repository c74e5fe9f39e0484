package admin_test

import (
	"testing"

	"indexrelay/internal/admin"
	"indexrelay/outbox/registry"
	. "indexrelay/tests/relaytest"
)

func TestPause_SinkNameIncludesItsStandby(t *testing.T) {
	t.Parallel()
	f := New(t)
	for _, sink := range []string{"qdrant", registry.StandbyName("qdrant"), "qdrant2"} {
		addDeadRows(f, sink, 1, 1, "refused")
	}
	assertContainsWords(t, f.RunForOutput(0, "pause", "qdrant"), "Paused qdrant. Paused qdrant:standby.")
	f.RunForOutput(0, "resume", "qdrant:standby")
	Equal(t, "paused", Query[string](t, f.DB, "SELECT string_agg(name, ' ') FROM relay.sinks WHERE paused"), "qdrant")
	Equal(t, "retried", f.RunJSON[admin.RetryResult](0, "retry", "--sink=qdrant").Retried, 2)
	Equal(t, "how to start the standby's worker", readStatus(f).Sinks[2].Problems[0].Next, "indexrelay worker qdrant")
}
