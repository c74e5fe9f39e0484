package admin_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"indexrelay/internal/admin"
	"indexrelay/outbox/report"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
)

func waitForSinkState(f *Fixture, sink, expected string) {
	f.T.Helper()
	testenv.WaitUntil(f.T, sink+" is "+expected, func() bool { return describeSink(f, sink) == expected })
}

func TestStatus_ExplainsAStalledSink(t *testing.T) {
	t.Parallel()
	f := New(t)
	assertContainsWords(t, f.RunForOutput(3, "status", "--max-lag=1h"), "No sink is registered")
	f.Start("ingest")
	worker := f.Start("worker", "opensearch")
	f.Publish(NewCatalogue(20, 1, "first")...)
	testenv.WaitUntil(t, "a rate", func() bool { s := readStatus(f).Sinks; return len(s) == 1 && s[0].Rate > 0 && s[0].Workers == 1 })
	waitForSinkState(f, "opensearch", "ok:")

	assertContainsWords(t, f.RunForOutput(0, "pause", "opensearch"), "Paused opensearch")
	f.Publish(Upsert(1, 2, "second"))
	Exec(t, f.DB, "UPDATE relay.outbox SET changed_at = now() - interval '2 hours'")
	assertContainsWords(t, f.RunForOutput(3, "status", "--max-lag=1h"), "opensearch paused 1 1 0 0 2h 0m", "Next: indexrelay resume opensearch", "lags by 2h 0m")
	Equal(t, "a paused sink's product", f.GetOpenSearchName(ID(1)), "first")

	f.CallOpenSearch("PUT", "/"+f.Name+"/_settings", `{"index.blocks.write": true}`)
	Equal(t, "resumed", fmt.Sprint(f.RunJSON[[]admin.PauseResult](0, "resume")), "[Resumed opensearch.]")
	waitForSinkState(f, "opensearch", "stalled: sink_error")
	assertContainsWords(t, f.RunForOutput(0, "status"), "The sink fails: 403 cluster_block_exception")

	Must(t, worker.Signal(syscall.SIGTERM))
	worker.Wait()
	Exec(t, f.DB, "UPDATE relay.sinks SET last_heartbeat = now() - interval '5 minutes'")
	assertContainsWords(t, f.RunForOutput(0, "status"), "opensearch stalled 0", "No live worker. The last one was seen 5m", "Next: indexrelay worker opensearch")

	_, _, code := testenv.Run(t, f.WithEnv(Env{"OPENSEARCH_FIELDS": "product_name"}), "worker", "opensearch")
	Equal(t, "a worker with another field list exits", code, 2)
	Equal(t, "state", describeSink(f, "opensearch"), "stalled: settings_changed")
	assertContainsWords(t, f.RunForOutput(0, "status"), "with fields [product_name]", "indexrelay rebuild opensearch")

	f.CallOpenSearch("PUT", "/"+f.Name+"/_settings", `{"index.blocks.write": null}`)
	Exec(t, f.DB, "UPDATE relay.workers SET seen_at = now() - interval '1 minute'")
	Exec(t, f.DB, "UPDATE relay.outbox SET status = 'pending'")
	f.Start("worker", "opensearch")
	waitForSinkState(f, "opensearch", "ok:")
	f.RunForOutput(0, "status", "--max-lag=1h")
}

func TestStatus_ReportsKilledWorkersStalledRowsAndInboxLag(t *testing.T) {
	t.Parallel()
	f := New(t)
	addDeadRows(f, "vectors", 1, 1, "")
	Exec(t, f.DB, "INSERT INTO relay.workers (id, sink) VALUES (gen_random_uuid(), 'vectors')")
	Exec(t, f.DB, "UPDATE relay.workers SET seen_at = now() + interval '1 hour'")
	Exec(t, f.DB, "UPDATE relay.outbox SET status = 'pending'")
	Exec(t, f.DB, "UPDATE relay.outbox SET changed_at = now() - interval '2 minutes'")
	Equal(t, "with a worker", describeSink(f, "vectors"), "stalled: not_moving")
	Exec(t, f.DB, "UPDATE relay.workers SET rate = 5")
	Equal(t, "with a busy worker", describeSink(f, "vectors"), "catching up:")
	Exec(t, f.DB, "UPDATE relay.workers SET seen_at = now() - interval '11 seconds'")
	Equal(t, "with a killed worker", describeSink(f, "vectors"), "stalled: no_worker")
	Exec(t, f.DB, "UPDATE relay.sinks SET last_heartbeat = now() + interval '1 hour'")
	Equal(t, "with only a sink heartbeat", describeSink(f, "vectors"), "stalled: not_moving")
	Exec(t, f.DB, "UPDATE relay.sinks SET last_heartbeat = now() - interval '3 seconds'")
	Equal(t, "with an expired sink heartbeat", describeSink(f, "vectors"), "stalled: no_worker")

	Exec(t, f.DB, "SELECT relay.enqueue('{}')")
	Exec(t, f.DB, "UPDATE relay.inbox SET enqueued_at = now() - interval '2 hours'")
	assertContainsWords(t, f.RunForOutput(3, "status", "--max-lag=1h"), "no ingester runs", "an enqueued event has waited 2h", "worker qdrant --sink-name vectors")
}

func TestListVacuumBlockers_ReportsAnOpenTransaction(t *testing.T) {
	t.Parallel()
	db, _ := NewDatabase(t)
	tx, err := db.Pool().Begin(t.Context())
	Must(t, err)
	defer func() { _ = tx.Rollback(t.Context()) }()
	var pid string
	Must(t, tx.QueryRow(t.Context(), "SELECT pg_backend_pid()::text, pg_current_xact_id()").Scan(&pid, nil))

	recent, err := report.ListVacuumBlockers(t.Context(), db, time.Hour)
	Must(t, err)
	Equal(t, "blockers of an hour", len(recent), 0)
	blockers, err := report.ListVacuumBlockers(t.Context(), db, 0)
	Must(t, err)
	var problems []admin.Problem
	for _, blocker := range blockers {
		problems = append(problems, admin.NewVacuumProblem(blocker))
	}
	assertContainsWords(t, fmt.Sprint(problems), "vacuum_blocked", "transaction "+pid, "has been open for", "pg_terminate_backend("+pid+")")
}

func TestStatus_GroupsDeadRowsByCauseAndEscapesControlCharacters(t *testing.T) {
	t.Parallel()
	f := New(t)
	addDeadRows(f, "qdrant", 1, 2, "wrong vector size: got 3")
	addDeadRows(f, "qdrant", 3, 3, "wrong vector size: got 5")
	addDeadRows(f, "qdrant", 4, 4, "it's \x1b[2Jodd")
	sink := f.RunJSON[admin.Status](0, "status").Sinks[0]
	Equal(t, "dead", sink.Dead, 4)
	Equal(t, "causes", len(sink.DeadCauses), 2)
	Equal(t, "most frequent cause", sink.DeadCauses[0], report.Cause{Cause: "wrong vector size", Count: 3, ExampleID: ID(1), Example: "wrong vector size: got 3"})
	text := f.RunForOutput(0, "status")
	assertContainsWords(t, text, `it's \x1b[2Jodd`, "indexrelay rebuild qdrant", `indexrelay retry --sink=qdrant --cause='it'\''s`)
	Equal(t, "contains an escape character", strings.Contains(text, "\x1b"), false)

	watch := f.Start("status", "--watch", "--interval=10ms", "--json")
	testenv.WaitUntil(t, "three reports", func() bool { return strings.Count(watch.Log(), `"dead":4`) >= 3 })
	Must(t, watch.Signal(syscall.SIGINT))
	Equal(t, "exit code of --watch", watch.Wait(), 0)
}
