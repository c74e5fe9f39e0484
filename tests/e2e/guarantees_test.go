package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/qdrant/go-client/qdrant"

	. "indexrelay/tests/relaytest"
)

func TestPipeline_DeliversUpsertsAndDeletesToBothSinks(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Start("ingest")
	f.Start("worker", "opensearch")
	f.Start("worker", "qdrant")
	first := f.Publish(Upsert(1, 0, "tent"), Upsert(2, 0, "stove"))
	f.WaitForDrain()

	Equal(t, "document", string(f.GetDocument(ID(1))), `{"product_name":"tent","description":"about tent","tags":["test"]}`)
	point := f.GetPoint(ID(1))
	Equal(t, "payload keys", len(point.GetPayload()), 2)
	Equal(t, "fence", point.GetPayload()["relay_fence"].GetIntegerValue(),
		Query[int64](t, f.DB, "SELECT fence FROM relay.outbox WHERE sink = 'qdrant' AND product_id = $1", ID(1)))
	Equal(t, "vector", fmt.Sprintf("%.4f", point.GetVectors().GetVector().GetDense().GetData()), "[0.2357 0.2357 0.0000 0.9428]")

	f.Publish(Upsert(1, 0, "larger tent"), Delete(2, 0), Delete(3, 0))
	f.WaitForDrain()
	f.ExpectName(1, "larger tent")
	f.ExpectName(2, Absent)
	const statuses = "SELECT string_agg(status, ' ') FROM relay.deliveries WHERE "
	Equal(t, "first messages", Query[string](t, f.DB, statuses+"message_id = ANY($1)", first), "superseded superseded superseded superseded")
	Equal(t, "later messages", Query[string](t, f.DB, statuses+"message_id <> ALL($1)", first), strings.Repeat("delivered ", 5)+"delivered")
}

func TestIngest_DoesNotAckBeforeCommit(t *testing.T) {
	t.Parallel()
	f := New(t, setShortAckDeadline)
	blocker, err := f.DB.Begin(t.Context())
	Must(t, err)
	_, err = blocker.Exec(t.Context(), "LOCK relay.events")
	Must(t, err)

	ingester := f.Start("ingest")
	ids := f.Topic.Publish(t, Upsert(1, 0, "tent").JSON())
	// After a second, a premature ack would have been sent: the client flushes acks every 100 ms.
	f.WaitForCondition(`EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database()
		AND wait_event_type = 'Lock' AND now() - query_start > interval '1 second')`)
	ingester.Kill()
	Must(t, blocker.Rollback(t.Context()))
	Equal(t, "events stored by the killed ingester", Query[int](t, f.DB, "SELECT count(*) FROM relay.events"), 0)

	f.Start("ingest")
	f.WaitForStored(ids)
}

func TestPipeline_SinkOutageDoesNotBlockOtherSink(t *testing.T) {
	t.Parallel()
	for down, up := range map[string]string{"opensearch": "qdrant", "qdrant": "opensearch"} {
		t.Run(down, func(t *testing.T) {
			t.Parallel()
			f := New(t)
			f.Env["MAX_ATTEMPTS"] = "1"
			proxy := f.AddProxy(strings.ToUpper(down) + "_URL")
			proxy.Down()
			f.Start("run")
			const stalled = "SELECT pending + processing = 30 AND dead = 0 AND lag > '0' AND last_error LIKE 'cannot reach%' FROM relay.sink_lag WHERE sink = $1"
			for version, name := range []string{"down from the start", "down while running"} {
				f.Publish(NewCatalogue(30, int64(version+1), name)...)
				f.WaitForDrain(up)
				f.WaitForCondition(stalled, down)
				proxy.Up()
				f.WaitForDrain()
				for n := range 30 {
					f.ExpectName(n, name)
				}
				f.WaitForCondition("SELECT bool_and(last_error IS NULL AND dead = 0 AND lag = '0') FROM relay.sink_lag")
				proxy.Down()
			}
		})
	}
}

func TestPipeline_WrongVectorSizeIsDeadOnlyForQdrant(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Start("ingest")
	products := NewCatalogue(5, 1, "tent")
	products[0].Embedding = []float32{1, 2}
	f.Publish(products...)
	f.Start("run") // the collection gets the most frequent vector size, not the first
	f.WaitForDrain()

	Equal(t, "dead rows", Query[string](t, f.DB, "SELECT string_agg(concat_ws(' ', sink, product_id, last_error), '; ') FROM relay.outbox WHERE status = 'dead'"),
		"qdrant "+ID(0)+" wrong vector size: the vector has 2 dimensions and the collection takes 4")
	Equal(t, "in OpenSearch", f.GetOpenSearchName(ID(0)), "tent")
	Equal(t, "in Qdrant", f.GetQdrantName(ID(0)), Absent)
	f.ExpectName(1, "tent")

	f.Publish(Upsert(0, 2, "corrected"))
	f.WaitForDrain()
	f.ExpectName(0, "corrected")
}

func TestReset_RepairsBothSinks(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Start("run")
	f.Publish(Upsert(1, 1, "old"), Upsert(1, 2, "tent"), Upsert(2, 1, "stove"), Delete(3, 1))
	f.WaitForDrain()

	f.CallOpenSearch(http.MethodDelete, "/"+f.Name+"/_doc/"+ID(1), "")
	_, err := f.Qdrant.Delete(t.Context(), &qdrant.DeletePoints{CollectionName: f.Name, Wait: new(true), Points: qdrant.NewPointsSelector(qdrant.NewID(ID(1)))})
	Must(t, err)
	for _, n := range []int{2, 3} {
		f.CallOpenSearch(http.MethodPut, "/"+f.Name+"/_doc/"+ID(n), `{"product_name":"edited"}`)
		putPoint(f, qdrant.NewID(ID(n)), map[string]any{"product_name": "edited"})
		f.ExpectName(n, "edited")
	}
	f.ExpectName(1, Absent)

	Exec(t, f.DB, "UPDATE relay.outbox SET status = 'pending'")
	f.WaitForDrain()
	f.ExpectName(1, "tent")
	f.ExpectName(2, "stove")
	f.ExpectName(3, Absent)
}

func TestIngest_RejectsOnlyInvalidMessageAndStoresReason(t *testing.T) {
	t.Parallel()
	f := New(t)
	process := f.Start("run")
	invalid := `{"product_id":"` + ID(2) + `","product_name":"confidential","description":"","embedding":[]}`
	ids := f.PublishRaw(Upsert(1, 0, "confidential").JSON(), []byte(invalid), Upsert(3, 0, "stove").JSON())
	f.WaitForDrain()

	Equal(t, "rejected", Query[string](t, f.DB, "SELECT concat_ws(' ', source, message_id, reason, convert_from(body, 'UTF8')) FROM relay.rejected"),
		"pubsub "+ids[1]+" embedding: empty "+invalid)
	f.ExpectName(1, "confidential")
	f.ExpectName(2, Absent)
	f.ExpectName(3, "stove")
	Equal(t, "the log quotes a product", strings.Contains(process.Log(), "confidential"), false)
}

func TestWorker_ReleasesClaimedRowsOnSIGTERM(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Env["LEASE"] = "10m"
	proxy := f.AddProxy("QDRANT_URL")
	process := f.Start("run")
	f.Publish(Upsert(1, 1, "tent"))
	f.WaitForDrain()
	defer proxy.Hold()()
	f.Publish(Upsert(1, 2, "held"))
	f.WaitForCondition("SELECT processing = 1 FROM relay.sink_lag WHERE sink = 'qdrant'")

	Must(t, process.Signal(syscall.SIGTERM))
	Equal(t, "exit code", process.Wait(), 0)
	Equal(t, "row", Query[string](t, f.DB, "SELECT concat_ws(' ', status, attempts, leased_until) FROM relay.outbox WHERE sink = 'qdrant'"), "pending 0 -infinity")
}
