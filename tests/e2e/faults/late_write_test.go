package faults

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"indexrelay/outbox"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/workers"
	"indexrelay/workers/opensearch"
	"indexrelay/workers/qdrant"
)

func TestLease_KilledWorkersRowsAreClaimedAfterExpiry(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Env["LEASE"] = "3s"
	directEnv := f.WithEnv(nil)
	proxy := startInterceptingProxy(f)
	proxy.setHandler(func(_ http.ResponseWriter, b bulkRequest) {
		b.forward(httptest.NewRecorder())
		<-b.Context().Done()
	})
	killed := f.Start("worker", "opensearch")
	waitForTargets(f, 1)
	appendEvents(f, Upsert(1, 1, "tent"))
	testenv.WaitUntil(t, "the row is written and not settled", func() bool {
		return f.GetDocument(ID(1)) != nil && countRows(f, "status = 'processing'") == 1
	})
	killed.Kill()
	lease := Query[time.Duration](t, f.DB, "SELECT leased_until - to_timestamp(fence / 1e6) FROM relay.outbox")
	Equal(t, "lease", lease.Round(time.Second), 3*time.Second)
	leaseEnd := Query[time.Time](t, f.DB, "SELECT leased_until FROM relay.outbox")

	testenv.Start(t, directEnv, "worker", "opensearch")
	f.WaitForDrain("opensearch")
	Equal(t, "row", Query[string](t, f.DB, "SELECT concat_ws(' ', status, attempts, last_error) FROM relay.outbox"), "delivered 0")
	Equal(t, "claimed again after the lease", Query[int64](t, f.DB, "SELECT fence FROM relay.outbox") > leaseEnd.UnixMicro(), true)
}

// prepareLateWrite captures product n's current state and fences. send writes them to both sinks,
// like a request that the network delayed.
func prepareLateWrite(f *Fixture, n int) (send func()) {
	f.T.Helper()
	index, err := opensearch.New("opensearch", opensearch.Config{
		URL: f.Env["OPENSEARCH_URL"], Index: f.Name, Fields: []string{"product_name"}, Refresh: "false",
	})
	Must(f.T, err)
	collection, err := qdrant.Config{
		URL: f.Env["QDRANT_URL"], Collection: f.Name, Fields: []string{"product_name"}, VectorField: "embedding", Distance: "cosine",
	}.OpenSink("qdrant", f.Postgres)
	Must(f.T, err)
	f.T.Cleanup(func() { Must(f.T, collection.Close()) })
	items, err := outbox.ReadItems(f.T.Context(), f.Postgres, outbox.ReadRequest{ProductIDs: []string{ID(n)}, WithEmbedding: true})
	Must(f.T, err)
	fences := Query[map[string]int64](f.T, f.DB, "SELECT json_object_agg(sink, fence) FROM relay.outbox WHERE product_id = $1", ID(n))
	return func() {
		for name, sink := range map[string]workers.Sink{"opensearch": index, "qdrant": collection} {
			_, err := sink.ReadTargetID(f.T.Context())
			Must(f.T, err)
			if _, requestFailure := sink.WriteItems(f.T.Context(), fences[name], items); requestFailure != nil {
				f.T.Fatal(requestFailure.FormatDetail())
			}
		}
	}
}

func TestLateWrite_DoesNotOverwriteNewerWrite(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Start("run")
	appendEvents(f, Upsert(1, 1, "old"), Delete(2, 1))
	f.WaitForDrain()
	lateUpsert, lateDelete := prepareLateWrite(f, 1), prepareLateWrite(f, 2)
	appendEvents(f, Upsert(1, 2, "new"), Upsert(2, 2, "new"))
	f.WaitForDrain()

	lateUpsert()
	lateDelete()
	f.ExpectName(1, "new")
	f.ExpectName(2, "new")
}

func TestLateWrite_RepeatedDeleteUndoesUpsert(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Env["LEASE"] = "10m"
	f.Start("run")
	appendEvents(f, Upsert(1, 1, "tent"))
	f.WaitForDrain()
	f.CallOpenSearch(http.MethodPut, "/"+f.Name+"/_settings", `{"gc_deletes":"0s"}`)
	lateUpsert := prepareLateWrite(f, 1)
	appendEvents(f, Delete(1, 2))
	f.WaitForDrain()
	testenv.WaitUntil(t, "both sinks have discarded the delete's fence", func() bool {
		lateUpsert()
		return f.GetOpenSearchName(ID(1)) == "tent" && f.GetQdrantName(ID(1)) == "tent"
	})

	Equal(t, "repeats due in two leases", countRows(f, "status = 'delivered' AND due_at - now() BETWEEN '18 minutes' AND '20 minutes'"), 2)
	Exec(t, f.DB, "UPDATE relay.outbox SET due_at = now()")
	f.WaitForCondition("SELECT bool_and(status = 'delivered' AND due_at IS NULL) FROM relay.outbox")
	f.ExpectName(1, Absent)
}

func TestLease_ReadTimeoutReducesClaimSize(t *testing.T) {
	t.Parallel()
	f := New(t)
	appendEvents(f, NewCatalogue(20, 1, "tent")...)
	blocker, err := f.DB.Begin(t.Context())
	Must(t, err)
	defer func() { Must(t, blocker.Rollback(t.Context())) }()
	_, err = blocker.Exec(t.Context(), "LOCK relay.events")
	Must(t, err)
	f.Env["LEASE"] = "1s"
	f.Start("worker", "opensearch")
	f.WaitForCondition("SELECT count(DISTINCT fence) > 1 FROM relay.outbox")
}
