package maintenance

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	"indexrelay/internal/postgres"
	"indexrelay/outbox"
	"indexrelay/outbox/registry"
	. "indexrelay/tests/relaytest"
)

func TestSinkSwitch_RequiresFlagsToLoseProducts(t *testing.T) {
	t.Parallel()
	f, _ := startFilledPipeline(t, 3, nil)
	// The new mapping rejects every description.
	strictMapping := writeFile(t, `{"mappings":{"properties":{"description":{"type":"integer"}}}}`)
	f.RunLine(0, "rebuild opensearch --no-switch --opensearch-mapping-file "+strictMapping, "still points to", "3 dead rows")
	putDocument(f, ID(9), `{"product_name":"theirs"}`)

	f.RunLine(3, "sink switch opensearch", "unknown to indexrelay", ID(9), "--accept-unknown")
	f.RunLine(3, "sink switch opensearch --accept-unknown", "dead", "--accept-dead")
	Exec(t, f.DB, "UPDATE relay.sinks SET paused = true WHERE name = 'opensearch'")
	f.RunLine(3, "sink switch opensearch --accept-unknown --accept-dead", "paused")
	f.RunLine(0, "resume")
	Equal(t, "alias target", resolveAlias(f, "opensearch"), "relay_1")

	f.RunLine(0, "sink switch opensearch --accept-unknown --accept-dead")
	Equal(t, "alias target", resolveAlias(f, "opensearch"), "relay_2")
	// The dead rows move to the sink that has their target.
	f.WaitForCondition("SELECT array_agg(dead + 10 * (pending + processing) ORDER BY sink) = '{3,0}' FROM relay.sink_lag WHERE sink LIKE 'opensearch%'")
}

func TestSinkSwitch_CompletesAfterAKill(t *testing.T) {
	t.Parallel()
	f, _ := startFilledPipeline(t, 3, nil)
	f.RunLine(0, "rebuild qdrant --no-switch --qdrant-payload-fields product_name,tags")
	Must(t, f.Qdrant.CreateAlias(t.Context(), f.Name, f.Name+"_relay_2")) // the first step of a switch
	enqueueProducts(f, Upsert(1, 2, "newer"), Delete(2, 2))
	waitForAllDrained(f)
	runVerify(f, 0, "qdrant qdrant:standby")
	Equal(t, "what readers get", f.GetQdrantName(ID(1)), "newer")

	f.RunLine(3, "sink remove qdrant:standby --drop-target", "sink switch qdrant --to")
	f.RunLine(2, "sink switch qdrant --to elsewhere", f.Name+"_relay_2")
	for range 2 {
		f.RunLine(0, "sink switch qdrant --to "+f.Name+"_relay_2")
		Equal(t, "the sink's target", Query[string](t, f.DB, "SELECT concrete FROM relay.sinks WHERE name = 'qdrant'"), f.Name+"_relay_2")
		Equal(t, "alias target", resolveAlias(f, "qdrant"), "relay_2")
	}
}

func TestSinkSwitch_WaitsForAWriteThroughTheAlias(t *testing.T) {
	t.Parallel()
	f, process := startFilledPipeline(t, 2, nil)
	process.Kill()
	Exec(t, f.DB, "UPDATE relay.outbox SET status = 'pending'")
	before, err := registry.GetSink(t.Context(), f.Postgres, "qdrant")
	Must(t, err)
	request := outbox.ClaimRequest{Sink: "qdrant", Identity: before.Identity, Limit: 1, Lease: 1 << 40}
	claim, err := outbox.ClaimRows(t.Context(), f.Postgres, request)
	Must(t, err)

	rebuild := f.Start("rebuild", "qdrant")
	f.WaitForCondition("SELECT count(*) = 2 FROM relay.outbox WHERE sink = 'qdrant:standby' AND status = 'delivered'")
	lateClaim, err := outbox.ClaimRows(t.Context(), f.Postgres, request)
	Must(t, err)
	Equal(t, "rows for a worker that still writes through the alias", len(lateClaim.Rows), 0)
	f.RunLine(0, "rebuild opensearch") // takes as long as the Qdrant rebuild would without the wait
	Equal(t, "alias target while the claim is leased", resolveAlias(f, "qdrant"), "relay_1")

	_, err = outbox.SettleRows(t.Context(), f.Postgres, "qdrant", claim.Fence, []outbox.Settlement{{ProductID: claim.Rows[0].ProductID, Status: outbox.StatusPending}})
	Must(t, err)
	Equal(t, "exit code", rebuild.Wait(), 0)
	Equal(t, "alias target", resolveAlias(f, "qdrant"), "relay_2")
}

func TestSinkSwitch_DeliversPendingChangesToBothTargets(t *testing.T) {
	t.Parallel()
	f, process := startFilledPipeline(t, 3, nil)
	f.RunLine(0, "rebuild qdrant --no-switch")
	Exec(t, f.DB, "UPDATE relay.sinks SET paused = true WHERE name = 'qdrant'")
	enqueueProducts(f, Upsert(1, 2, "newer"), Delete(2, 2))
	f.WaitForDrain("qdrant:standby")
	process.Kill()
	f.RunLine(0, "resume")
	f.RunLine(0, "sink switch qdrant")

	f.Start("run")
	waitForAllDrained(f)
	for _, target := range []string{"relay_1", "relay_2"} {
		Equal(t, "in "+target, withTarget(f, target).GetQdrantName(ID(1))+" "+withTarget(f, target).GetQdrantName(ID(2)), "newer "+Absent)
	}
}

func TestSinkSwitch_ReplacesADeletedTarget(t *testing.T) {
	t.Parallel()
	f, _ := startFilledPipeline(t, 2, nil)
	for _, sink := range bothSinks {
		f.RunLine(0, "rebuild "+sink+" --no-switch")
	}
	f.CallOpenSearch(http.MethodDelete, "/"+f.Name+"_relay_1", "")
	Must(t, f.Qdrant.DeleteCollection(t.Context(), f.Name+"_relay_1"))
	f.WaitForCondition("SELECT count(*) = 2 FROM relay.sink_lag WHERE last_error LIKE '%sink switch%'")
	for _, sink := range bothSinks {
		f.RunLine(0, "sink switch "+sink)
		f.RunLine(0, "sink remove "+sink+":standby")
	}
	enqueueProducts(f, Upsert(1, 2, "newer"))
	f.WaitForDrain()
	f.ExpectName(0, "tent")
	f.ExpectName(1, "newer")
}

// newDatabaseWithStandby registers a sink and its standby, with no server and no backlog.
func newDatabaseWithStandby(t *testing.T) *postgres.DB {
	t.Helper()
	db, _ := NewDatabase(t)
	live, err := registry.RegisterSink(t.Context(), db, registry.SinkSpec{Name: "s", Kind: "k", Target: "alias"})
	Must(t, err)
	Must(t, registry.AddStandby(t.Context(), db, live, "old", registry.Sink{SinkSpec: registry.SinkSpec{Kind: "k", Target: "alias", Concrete: "new"}}))
	Exec(t, db.Pool(), "UPDATE relay.sinks SET backfill_after = NULL")
	return db
}

func TestSwapTargets_BackfillsBothSinksAboveTheRowLimit(t *testing.T) {
	t.Parallel()
	db := newDatabaseWithStandby(t)
	Exec(t, db.Pool(), "INSERT INTO relay.outbox (sink, product_id) SELECT 's', n FROM generate_series(1, 21000) n")
	Must(t, registry.SwapTargets(t.Context(), db, "s"))
	pair, err := registry.GetPair(t.Context(), db, "s")
	Must(t, err)
	Equal(t, "the pair", fmt.Sprint(pair.Live.Concrete, pair.Live.Backfilling, pair.Standby.Concrete, pair.Standby.Backfilling), "newtrueoldtrue")
}

func TestSwapTargets_TimesOutOnALongTransaction(t *testing.T) {
	t.Parallel()
	db := newDatabaseWithStandby(t)
	dump, err := db.Pool().Begin(t.Context())
	Must(t, err)
	_, err = dump.Exec(t.Context(), "TABLE relay.sinks")
	Must(t, err)
	Equal(t, "refused", errors.Is(registry.SwapTargets(t.Context(), db, "s"), registry.ErrSinksInUse), true)
	Must(t, dump.Rollback(t.Context()))
	Must(t, registry.SwapTargets(t.Context(), db, "s"))
}
