package faults

import (
	"net/http"
	"slices"
	"testing"

	"github.com/qdrant/go-client/qdrant"

	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
)

func TestOutage_ConsumesNoAttempts(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		cause      string
		setFailing func(f *Fixture, proxy *interceptingProxy, isFailing bool)
	}{
		"WriteBlock": {"403 cluster_block_exception", func(f *Fixture, _ *interceptingProxy, isFailing bool) {
			f.CallOpenSearch(http.MethodPut, "/"+f.Name+"/_settings", map[bool]string{true: `{"blocks.write":true}`, false: `{"blocks.write":false}`}[isFailing])
		}},
		"WrongPassword": {"401 Unauthorized; check OPENSEARCH_USER", func(_ *Fixture, proxy *interceptingProxy, isFailing bool) {
			if proxy.setHandler(nil); isFailing {
				proxy.setHandler(respondWith(http.StatusUnauthorized, "Unauthorized"))
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := New(t)
			f.Env["MAX_ATTEMPTS"] = "1"
			proxy := startInterceptingProxy(f)
			startOpenSearchWorker(f)
			appendEvents(f, NewCatalogue(3, 1, "before")...)
			f.WaitForDrain("opensearch")

			c.setFailing(f, proxy, true)
			appendEvents(f, Upsert(0, 2, "during"), Delete(1, 2))
			waitForRetries(f, 0, 3)
			Equal(t, "undelivered rows with no attempt counted", countRows(f, "status <> 'delivered' AND attempts = 0"), 2)
			f.WaitForCondition("SELECT starts_with(last_error, $1) FROM relay.sink_lag", c.cause)
			c.setFailing(f, proxy, false)
			f.WaitForDrain("opensearch")
			for n, name := range []string{"during", Absent, "before"} {
				expectDocuments(f, n, n+1, name)
			}
		})
	}
}

// OpenSearch blocks a whole bulk request while it waits for one item's shard. That must not be
// classified as an item that times out while the sink is healthy.
func TestOutage_UnavailableShardCausesNoDeadRow(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Env = f.WithEnv(Env{"MAX_ATTEMPTS": "1", "OPENSEARCH_ACCEPT_LOSS": "true"})
	f.CallOpenSearch(http.MethodPut, "/"+f.Name+"?wait_for_active_shards=0",
		`{"settings":{"number_of_shards":2,"number_of_replicas":0,"routing.allocation.total_shards_per_node":1}}`)
	startOpenSearchWorker(f)
	appendEvents(f, NewCatalogue(8, 1, "tent")...)
	f.WaitForCondition("SELECT bool_or(status = 'delivered') AND bool_and(status IN ('delivered', 'dead') OR last_error LIKE '503 unavailable_shards%') FROM relay.outbox")
	Equal(t, "dead rows", formatDeadRows(f), "")
	Equal(t, "some rows are undelivered", countRows(f, "status <> 'delivered'") > 0, true)

	f.CallOpenSearch(http.MethodPut, "/"+f.Name+"/_settings", `{"routing.allocation.total_shards_per_node":2}`)
	f.WaitForDrain("opensearch")
	expectDocuments(f, 0, 8, "tent")
}

func TestWrite_DoesNotRecreateRemovedAlias(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Start("run")
	appendEvents(f, NewCatalogue(4, 1, "before")...)
	f.WaitForDrain()
	targetName := f.Name + "_relay_1"
	f.CallOpenSearch(http.MethodDelete, "/"+targetName+"/_alias/"+f.Name, "")
	Must(t, f.Qdrant.DeleteAlias(t.Context(), f.Name))
	// Until a worker detects the removal, it writes to the target by its concrete name.
	f.WaitForCondition("SELECT bool_and(coalesce(last_error, '') LIKE 'target % is missing%') FROM relay.sink_lag")

	for _, events := range [][]Product{{Delete(0, 2)}, {Upsert(1, 2, "during")}, {Delete(2, 2), Upsert(3, 2, "during")}} {
		appendEvents(f, events...)
		f.WaitForCondition("SELECT bool_and(status = 'pending' AND last_error LIKE 'target % is missing%') FROM relay.outbox WHERE product_id = $1", events[0].ID)
		expectNoIndex(f)
	}
	f.CallOpenSearch(http.MethodPut, "/"+targetName+"/_alias/"+f.Name, "")
	Must(t, f.Qdrant.UpdateAliases(t.Context(), []*qdrant.AliasOperations{qdrant.NewAliasCreate(f.Name, targetName)}))
	f.WaitForDrain()
	for n, name := range []string{Absent, "during", Absent, "during"} {
		f.ExpectName(n, name)
	}
}

func TestWrite_DoesNotRecreateRemovedIndex(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.CallOpenSearch(http.MethodPut, "/"+f.Name, "")
	startOpenSearchWorker(f)
	f.CallOpenSearch(http.MethodDelete, "/"+f.Name, "")
	for _, event := range []Product{Upsert(1, 1, "tent"), Delete(2, 1)} {
		appendEvents(f, event)
		f.WaitForCondition("SELECT status = 'pending' AND last_error LIKE 'target % is missing%' FROM relay.outbox WHERE product_id = $1", event.ID)
		expectNoIndex(f)
	}
}

func expectNoIndex(f *Fixture) {
	f.T.Helper()
	status, _ := testenv.CallOpenSearch(f.T, http.MethodGet, "/"+f.Name, "")
	Equal(f.T, "status of the index", status, http.StatusNotFound)
}

func TestWrite_OnlyItemThatAlwaysTimesOutIsDead(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Env = f.WithEnv(Env{"LEASE": "2s", "MAX_ATTEMPTS": "100"})
	proxy := startInterceptingProxy(f)
	startOpenSearchWorker(f)
	proxy.setHandler(func(w http.ResponseWriter, b bulkRequest) {
		if slices.Contains(b.ids, ID(0)) {
			<-b.Context().Done()
		} else {
			b.forward(w)
		}
	})
	appendEvents(f, NewCatalogue(40, 1, "tent")...)
	version := int64(0)
	testenv.WaitUntil(t, "one row is dead", func() bool {
		version++
		appendEvents(f, Upsert(40, version, "tent"))
		Exec(t, f.DB, "UPDATE relay.outbox SET attempts = 99 WHERE product_id = $1 AND attempts > 0", ID(0)) // to save time
		return formatDeadRows(f) != ""
	})
	f.WaitForDrain("opensearch")
	Equal(t, "dead rows", formatDeadRows(f), ID(0)+" OpenSearch did not answer in time")
	expectDocuments(f, 1, 41, "tent")
}
