package faults

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/qdrant/go-client/qdrant"

	"indexrelay/outbox/report"
	. "indexrelay/tests/relaytest"
)

func putPipeline(f *Fixture, processors string) {
	f.T.Helper()
	f.CallOpenSearch(http.MethodPut, "/_ingest/pipeline/"+f.Name, `{"processors":[`+processors+`]}`)
	f.T.Cleanup(func() { f.CallOpenSearch(http.MethodDelete, "/_ingest/pipeline/"+f.Name, "") })
}

func readSinkError(f *Fixture) string {
	f.T.Helper()
	return Query[string](f.T, f.DB, "SELECT coalesce(last_error, '') FROM relay.sinks")
}

func TestIngestPipeline(t *testing.T) {
	t.Parallel()
	newFixture := func(t *testing.T) *Fixture {
		f := New(t)
		f.Env["MAX_ATTEMPTS"] = "1"
		f.CallOpenSearch(http.MethodPut, "/"+f.Name, fmt.Sprintf(`{"settings":{"default_pipeline":%q}}`, f.Name))
		startOpenSearchWorker(f)
		return f
	}
	t.Run("MissingPipelineCausesNoDeadRowWhileDeletesSucceed", func(t *testing.T) {
		t.Parallel()
		f := newFixture(t)
		appendEvents(f, Upsert(0, 1, "pipeline that does not exist"), Delete(1, 1))
		f.WaitForCondition("SELECT status = 'delivered' FROM relay.outbox WHERE product_id = $1", ID(1))
		waitForRetries(f, 0, 2)
		f.WaitForCondition("SELECT last_error IS NOT NULL FROM relay.sinks")
		Equal(t, "sink error", readSinkError(f), fmt.Sprintf("400 illegal_argument_exception: pipeline with id [%s] does not exist", f.Name))

		putPipeline(f, "")
		f.WaitForDrain("opensearch")
		expectDocuments(f, 0, 1, "pipeline that does not exist")
	})
	t.Run("UnknownErrorShowsReasonWithoutProductText", func(t *testing.T) {
		t.Parallel()
		f := newFixture(t)
		putPipeline(f, `{"script":{"source":"ctx.count = Integer.parseInt(ctx.product_name)"}}`)
		appendEvents(f, Upsert(0, 1, "Secret Prototype"), Delete(1, 1))
		waitForRetries(f, 0, 2)
		f.WaitForCondition("SELECT last_error IS NOT NULL FROM relay.sinks")
		Equal(t, "sink error", readSinkError(f), `400 script_exception: runtime error: For input string: "… …"`)
	})
	t.Run("OnlyFailedAndDroppedItemsAreDead", func(t *testing.T) {
		t.Parallel()
		f := newFixture(t)
		putPipeline(f, `{"fail":{"if":"ctx.product_name == 'fail'","message":"not for sale"}},{"drop":{"if":"ctx.product_name == 'drop'"}}`)
		appendEvents(f, Upsert(0, 1, "fail"), Upsert(1, 1, "tent"), Upsert(2, 1, "drop"))
		f.WaitForDrain("opensearch")
		for _, expected := range []string{ID(0) + " 500 fail_processor_exception: not for sale", ID(2) + " an ingest pipeline dropped the document"} {
			if !strings.Contains(formatDeadRows(f), expected) {
				t.Errorf("dead rows: got %q, expected %q among them", formatDeadRows(f), expected)
			}
		}
		expectDocuments(f, 1, 2, "tent")
		Equal(t, "sink error", readSinkError(f), "")
	})
}

func TestStrictMode_ConditionMaxSizeSplitsDeletes(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Env["MAX_ATTEMPTS"] = "1"
	Must(t, f.Qdrant.CreateCollection(t.Context(), &qdrant.CreateCollection{
		CollectionName:   f.Name,
		VectorsConfig:    qdrant.NewVectorsConfig(&qdrant.VectorParams{Size: 4, Distance: qdrant.Distance_Cosine}),
		StrictModeConfig: &qdrant.StrictModeConfig{Enabled: new(true), ConditionMaxSize: new(uint64(2))},
	}))
	f.Start("worker", "qdrant")
	waitForTargets(f, 1)
	appendEvents(f, NewCatalogue(20, 1, "tent")...)
	f.WaitForDrain("qdrant")

	events := []Product{Upsert(0, 2, "newer")}
	for n := 1; n < 20; n++ {
		events = append(events, Delete(n, 2))
	}
	appendEvents(f, events...)
	f.WaitForDrain("qdrant")
	Equal(t, "dead rows", formatDeadRows(f), "")
	pointCount, err := f.Qdrant.Count(t.Context(), &qdrant.CountPoints{CollectionName: f.Name})
	Must(t, err)
	Equal(t, "point count", pointCount, 1)

	sizes, err := report.CountVectorSizes(t.Context(), f.Postgres, "")
	Must(t, err)
	Equal(t, "vector sizes of the remaining products", fmt.Sprint(sizes), "[{4 1}]")
}
