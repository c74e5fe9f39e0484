package maintenance

import (
	"testing"

	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
)

func TestSinkRemove_KeepsTheTargetAndOtherSinks(t *testing.T) {
	t.Parallel()
	f, _ := startFilledPipeline(t, 3, nil)
	second := withTarget(f, "second")
	worker := testenv.Start(t, f.WithEnv(Env{"SINK_NAME": "second", "QDRANT_COLLECTION_NAME": second.Name}), "worker", "qdrant")
	f.WaitForDrain("second")
	f.RunLine(0, "rebuild qdrant --no-switch")
	f.RunLine(2, "sink remove qdrant", "sink remove qdrant:standby")
	f.RunLine(2, "sink remove second --drop-target", "only for a standby")
	f.RunLine(3, "sink remove second", "running worker", "--stop-workers")

	f.RunLine(0, "sink remove second --stop-workers", "3 rows", "is kept")
	Equal(t, "the worker's exit code", worker.Wait(), 2)
	f.RunLine(0, "sink remove qdrant:standby", "3 rows", "is kept")
	f.RunLine(2, "sink remove second", "no such sink")
	enqueueProducts(f, Upsert(1, 2, "newer"))
	f.WaitForDrain()
	f.ExpectName(1, "newer")
	Equal(t, "in the removed sink", second.GetQdrantName(ID(1)), "tent")

	// The next rebuild does not reuse the target that was kept.
	f.RunLine(0, "rebuild qdrant")
	Equal(t, "alias target", resolveAlias(f, "qdrant"), "relay_3")
	Equal(t, "in the kept target", withTarget(f, "relay_2").GetQdrantName(ID(1)), "tent")
}

func TestSinkRemove_CompletesAnInterruptedRemoval(t *testing.T) {
	t.Parallel()
	f := New(t)
	Exec(t, f.DB, "INSERT INTO relay.outbox (sink, product_id) SELECT s, n FROM generate_series(1, 10500) n, unnest('{gone,other}'::text[]) s")
	Exec(t, f.DB, "INSERT INTO relay.deferred (sink, product_id) VALUES ('gone', '1'), ('gone', 'z'), ('other', '1')")
	f.RunLine(0, "sink remove gone", "10,500 rows")
	Equal(t, "remaining rows", Query[string](t, f.DB, `SELECT string_agg(sink || ' ' || n, ', ') FROM (
		SELECT sink, count(*) n FROM (SELECT sink FROM relay.outbox UNION ALL SELECT sink FROM relay.deferred) r GROUP BY sink) c`), "other 10501")
}
