package opensearch_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	. "indexrelay/tests/relaytest"
	"indexrelay/workers/opensearch"
)

func (f *fixture) setPipeline(processors string) {
	f.Helper()
	f.sendRequest(http.MethodPut, "/_ingest/pipeline/"+f.name, `{"processors":[`+processors+`]}`)
	f.Cleanup(func() { f.sendRequest(http.MethodDelete, "/_ingest/pipeline/"+f.name, "") })
	f.sendRequest(http.MethodPut, "/"+f.name+"/_settings", fmt.Sprintf(`{"default_pipeline":%q}`, f.name))
}

func TestClassifyError(t *testing.T) {
	t.Parallel()
	t.Run("MappingLimitsRejectOneItem", func(t *testing.T) {
		f := newFixture(t, "a").createTarget()
		var members []string
		for n := range 1001 {
			members = append(members, fmt.Sprintf(`"field%d":true`, n))
		}
		deep := strings.Repeat(`{"a":`, 25) + "true" + strings.Repeat("}", 25)
		failures := f.writeDocuments(`{"a":{`+strings.Join(members, ",")+`}}`, deep, `{"a":{"b":true}}`)
		f.expectClasses(failures, "refused refused ok")
		f.expectContains(failures[0].FormatDetail(), "Limit of total fields [1000]")
	})
	// OpenSearch lists these results in another order than the request's.
	t.Run("PipelineResultsAreMatchedByID", func(t *testing.T) {
		f := newFixture(t, "step,text").createTarget()
		f.setPipeline(`{"fail":{"if":"ctx.step=='fail'","message":"bad {{text}}"}},{"drop":{"if":"ctx.step=='drop'"}},
			{"pipeline":{"if":"ctx.step=='call'","name":"absent"}},{"convert":{"if":"ctx.step=='convert'","field":"text","type":"integer"}},
			{"dissect":{"if":"ctx.step=='dissect'","field":"text","pattern":"%{a}-%{b}"}}`)
		var documents []string
		for i, step := range []string{"pass", "fail", "call", "pass", "drop", "fail", "convert", "dissect"} {
			documents = append(documents, fmt.Sprintf(`{"step":%q,"text":"value%d"}`, step, i))
		}
		failures := f.writeDocuments(documents...)
		f.expectClasses(failures, "ok refused unavailable ok refused refused refused refused")
		Equal(t, "item 1", failures[1].FormatDetail(), "500 fail_processor_exception: bad value1")
		Equal(t, "item 4", failures[4].Cause, "an ingest pipeline dropped the document")
		Equal(t, "item 5", failures[5].FormatDetail(), "500 fail_processor_exception: bad value5")
	})
	t.Run("QuotedValueCannotImitateOutage", func(t *testing.T) {
		f := newFixture(t, "a").adoptIndex(`{"mappings":{"properties":{"a":{"type":"boolean"}}}}`)
		f.expectClasses(f.writeDocuments(`{"a":"pipeline with id [a] does not exist"}`), "refused")
	})
	t.Run("CircuitBreakerOfFakeKNNServerIsOutage", func(t *testing.T) {
		f := newFixture(t, "euclid")
		f.configure(opensearch.Config{URL: startFakeKNNServer(t)}, "")
		failures := f.writeDocuments(`{"euclid":[0.125,1]}`)
		f.expectClasses(failures, "unavailable")
		Equal(t, "summary", failures[0].Summarize(nil), "400 mapper_parsing_exception: the circuit breaker triggered")
	})
}
