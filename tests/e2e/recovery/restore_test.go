package recovery

import (
	"encoding/json"
	"net/http"
	"testing"
	"time"

	"indexrelay/internal/verify"
	. "indexrelay/tests/relaytest"
	"indexrelay/tools/devserver"
	"indexrelay/workers"
)

// restoreBackup returns a fixture, with no process running, on a backup that lacks the lost events. In the
// backup, product 0 is pending, product 1 has just been deleted, and products 2 to 4 are delivered.
func restoreBackup(t *testing.T, lost ...Product) (f *Fixture, lostIDs []string) {
	t.Helper()
	f = New(t, devserver.RetainAcked)
	process := startWithProducts(f, 5)
	f.Publish(Delete(1, 2))
	f.WaitForDrain()
	Exec(t, f.DB, "UPDATE relay.sinks SET paused = true")
	f.Publish(Upsert(0, 2, "v2"))
	process.Kill()
	Exec(t, f.DB, "UPDATE relay.sinks SET paused = false")
	backupURL := copyDatabase(f)

	process = f.Start("run")
	lostIDs = f.Publish(lost...)
	f.WaitForDrain()
	process.Kill()
	useDatabase(f, backupURL)
	Exec(t, f.DB, "UPDATE relay.outbox SET due_at = now() WHERE due_at < 'infinity'") // the repeat of the delete
	// The killed process's last acks may be lost, which would replay its messages too early.
	f.Topic.Seek(t, time.Now().Add(time.Second))
	return f, lostIDs
}

var lostEvents = []Product{Upsert(0, 4, "v4"), Upsert(1, 3, "re-created"), Delete(2, 2), Upsert(3, 2, "v2"), Upsert(5, 1, "new")}

func TestRestore(t *testing.T) {
	t.Parallel()
	const productCount = 7
	currentNames := []string{"v4", "re-created", Absent, "v2", "v1", "new"}

	t.Run("NothingIsWrittenUntilReplayAndResume", func(t *testing.T) {
		t.Parallel()
		f, lostIDs := restoreBackup(t, lostEvents...)
		versions := readVersions(f, productCount)
		Exec(t, f.DB, resetAllRows)
		f.Start("run")
		replayFrom := waitUntilBehind(f)
		f.Publish(Upsert(6, 1, "ingested while behind"))
		f.RunLine(3, "verify --repair --remove-unknown", "--rewind")
		f.RunLine(3, "status --max-lag 1h", "behind")
		f.RunLine(3, "rebuild opensearch", "behind")
		f.RunLine(0, "resume qdrant", "for every sink")
		waitUntilBehind(f)
		Equal(t, "the sinks' items", readVersions(f, productCount), versions)

		f.Topic.Seek(t, replayFrom)
		f.WaitForStored(lostIDs)
		f.RunLine(0, "resume")
		f.WaitForDrain()
		assertNames(f, append(currentNames, "ingested while behind")...)
		f.RunLine(0, "verify")

		// That clean verify ended the protection, so a missing item is no longer classified as a lost delete.
		Exec(t, f.DB, "UPDATE relay.outbox SET delivered_fence = (SELECT resumed_fence FROM relay.installation)")
		f.CallOpenSearch(http.MethodDelete, "/"+f.Name+"/_doc/"+ID(4), "")
		f.RunLine(0, "verify --repair")
		f.ExpectName(4, "v1")
	})

	t.Run("VerifyFollowsTheReplayOnPausedSinks", func(t *testing.T) {
		t.Parallel()
		f, lostIDs := restoreBackup(t, lostEvents...)
		f.RunLine(0, "pause")
		var results []verify.SinkResult
		Must(t, json.Unmarshal([]byte(f.RunLine(3, "verify --json")), &results))
		for _, result := range results {
			Equal(t, "items ahead", result.Ahead.Count, int64(len(lostEvents)))
			Equal(t, "all findings", result.CountAll(), int64(len(lostEvents)))
		}
		Equal(t, "sink results", len(results), 2)
		f.Start("run")
		f.Topic.Seek(t, waitUntilBehind(f))
		f.WaitForStored(lostIDs)
		f.RunLine(0, "verify", "indexrelay resume")
		f.RunLine(0, "resume")
		f.WaitForDrain()
		assertNames(f, currentNames...)
	})

	t.Run("RewindAcceptsTheLossWithNoWorker", func(t *testing.T) {
		t.Parallel()
		f, _ := restoreBackup(t, lostEvents...)
		f.RunLine(0, "verify --repair --rewind --remove-unknown")
		assertNames(f, "v2", Absent, "v1", "v1", "v1", Absent)
	})

	t.Run("OnlyDeletesLost", func(t *testing.T) {
		t.Parallel()
		f := New(t)
		// The backup is taken under a running worker, whose counter is recent enough for an upsert.
		process := startWithProducts(f, 2)
		counters := Query[[]int64](t, f.DB, "SELECT array_agg(counter ORDER BY sink) FROM relay.targets")
		Exec(t, f.DB, "CREATE TABLE backup AS TABLE relay.products")
		f.Publish(Delete(0, 2))
		f.WaitForDrain()
		process.Kill()
		Exec(t, f.DB, `DELETE FROM relay.events WHERE deleted; TRUNCATE relay.products; INSERT INTO relay.products TABLE backup`)
		Exec(t, f.DB, "UPDATE relay.targets SET counter = ($1::bigint[])[CASE sink WHEN 'opensearch' THEN 1 ELSE 2 END]", counters)
		useDatabase(f, copyDatabase(f))

		f.RunLine(3, "verify --repair", "--rewind")
		Exec(t, f.DB, resetAllRows)
		f.Start("run")
		waitUntilBehind(f)
		assertNames(f, Absent, "v1")
	})

	t.Run("IncompleteReplayRewindsNothing", func(t *testing.T) {
		t.Parallel()
		f, _ := restoreBackup(t, lostEvents...)
		f.Start("run")
		waitUntilBehind(f)
		f.Publish(Upsert(0, 3, "v3, published again"))
		Exec(t, f.DB, resetAllRows)
		f.RunLine(0, "resume")
		f.WaitForDrain()
		assertNames(f, currentNames...)
		Equal(t, "dead rows", Query[int](t, f.DB, "SELECT count(*) FROM relay.dead_rows WHERE cause = $1", workers.RewindCause), 2*4)
		f.RunLine(0, "status", "--repair --rewind")
		f.RunLine(3, "verify --repair", "--rewind")

		f.Publish(Upsert(0, 5, "v5"), Upsert(2, 3, "back by an event"))
		f.WaitForDrain()
		assertNames(f, "v5", "re-created", "back by an event", "v2")

		f.RunLine(0, "verify --repair --rewind --remove-unknown")
		assertNames(f, "v5", Absent, "back by an event", "v1", "v1", Absent)
		Equal(t, "dead rows after --rewind", Query[int](t, f.DB, "SELECT count(*) FROM relay.dead_rows"), 0)
	})

	t.Run("OldItemWhoseEventWasPrunedIsNoEvidence", func(t *testing.T) {
		t.Parallel()
		f := New(t)
		startWithProducts(f, 1).Kill()
		// Simulates a write that timed out but was applied hours ago, and whose event was superseded and pruned.
		Exec(t, f.DB, `UPDATE relay.outbox SET delivered_fence = NULL; UPDATE relay.events SET document = replace(document, 'v1', 'v2');
			UPDATE relay.targets SET replay_from = now() + interval '2 hours'`)
		useDatabase(f, copyDatabase(f))
		f.Start("run")
		waitUntilScanned(f)
	})

	t.Run("LosslessCopyNeedsNoOperator", func(t *testing.T) {
		t.Parallel()
		f := New(t)
		process := startWithProducts(f, 2)
		f.Publish(Delete(0, 2))
		f.WaitForDrain()
		process.Kill()
		useDatabase(f, copyDatabase(f))
		f.Start("run")
		f.Publish(Upsert(1, 2, "v2"))
		f.WaitForDrain()
		waitUntilScanned(f)
		assertNames(f, Absent, "v2")
	})
}
