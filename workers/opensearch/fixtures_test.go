package opensearch_test

import (
	"cmp"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"indexrelay/outbox"
	"indexrelay/outbox/registry"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/workers"
	"indexrelay/workers/opensearch"
)

// fixture is a sink with a unique target name on the shared OpenSearch.
type fixture struct {
	*testing.T
	name  string
	sink  *opensearch.Sink
	fence int64
}

// newFixture configures a sink, but creates no index.
func newFixture(t *testing.T, fields string) *fixture {
	f := &fixture{T: t, name: testenv.NewTargetName(t)}
	f.configure(opensearch.Config{Fields: strings.Split(fields, ",")}, "")
	return f
}

// configure replaces the sink. An empty field list keeps the current one.
func (f *fixture) configure(config opensearch.Config, mappingFile string) {
	f.Helper()
	config.URL, config.Index, config.Refresh = cmp.Or(config.URL, testenv.OpenSearchURL(f)), f.name, "true"
	if config.Fields == nil {
		config.Fields = f.sink.Spec().Fields
	}
	if mappingFile != "" {
		config.MappingFile = filepath.Join(f.TempDir(), "mapping.json")
		Must(f, os.WriteFile(config.MappingFile, []byte(mappingFile), 0o600))
	}
	sink, err := opensearch.New(opensearch.Kind, config)
	Must(f, err)
	f.Cleanup(func() { Must(f, sink.Close()) })
	f.sink = sink
}

func (f *fixture) createTarget() *fixture {
	f.Helper()
	Must(f, f.sink.CreateInitialTarget(f.Context()))
	return f.identifyTarget()
}

// adoptIndex creates the first index and its alias as another program would.
func (f *fixture) adoptIndex(definition string) *fixture {
	f.Helper()
	f.sendRequest(http.MethodPut, "/"+f.name+"_relay_1", definition)
	f.sendRequest(http.MethodPut, "/"+f.name+"_relay_1/_alias/"+f.name, "")
	return f.identifyTarget()
}

func (f *fixture) identifyTarget() *fixture {
	f.Helper()
	_, err := f.sink.ReadTargetID(f.Context())
	Must(f, err)
	return f
}

// rebuildTarget builds an empty index with that number, and moves the alias to it.
func (f *fixture) rebuildTarget(number int) {
	f.Helper()
	old, err := f.sink.ResolveAlias(f.Context())
	Must(f, err)
	Must(f, f.sink.CreateTarget(f.Context(), workers.FormatConcreteName(f.name, number), registry.SinkSpec{Concrete: old}))
	Must(f, f.sink.SetAlias(f.Context(), workers.FormatConcreteName(f.name, number)))
	f.identifyTarget()
}

func (f *fixture) sendRequest(method, path, body string) string {
	f.Helper()
	status, reply := testenv.CallOpenSearch(f, method, path, body)
	if status/100 != 2 {
		f.Fatalf("%s %s: %d %s", method, path, status, reply)
	}
	return string(reply)
}

// makeItems gives each document its index as the product id.
func makeItems(documents ...string) []outbox.Item {
	items := make([]outbox.Item, len(documents))
	for i, document := range documents {
		items[i] = outbox.Item{ProductID: fmt.Sprint(i), Document: []byte(document)}
	}
	return items
}

func (f *fixture) writeDocuments(documents ...string) (failures []*workers.Failure) {
	f.Helper()
	// A write waits one second for a mapping update. A busy server can exceed that, and a worker then retries.
	isMappingTimeout := func(failure *workers.Failure) bool {
		return failure != nil && failure.Class == workers.ErrorUnavailable && strings.Contains(failure.Detail, "mapping") &&
			(strings.Contains(failure.Detail, "timed out") || strings.Contains(failure.Cause, "timeout"))
	}
	testenv.WaitUntil(f, "a write whose mapping update does not time out", func() bool {
		f.fence++
		var requestFailure *workers.Failure
		if failures, requestFailure = f.sink.WriteItems(f.Context(), f.fence, makeItems(documents...)); requestFailure != nil {
			f.Fatal(requestFailure.FormatDetail())
		}
		return !slices.ContainsFunc(failures, isMappingTimeout)
	})
	return failures
}

// expectClasses takes each item's failure class, or "ok", with spaces between them.
func (f *fixture) expectClasses(failures []*workers.Failure, expected string) {
	f.Helper()
	var classes, explanations []string
	for _, failure := range failures {
		if failure == nil {
			classes = append(classes, "ok")
		} else {
			classes, explanations = append(classes, string(failure.Class)), append(explanations, failure.FormatDetail())
		}
	}
	if actual := strings.Join(classes, " "); actual != expected {
		f.Fatalf("classes: got %q, expected %q; failures: %q", actual, expected, explanations)
	}
}

// searchIDs returns the sorted ids that match a query, with spaces between them.
func (f *fixture) searchIDs(target, query string) string {
	f.Helper()
	var reply struct {
		Hits struct {
			Hits []struct {
				ID string `json:"_id"`
			} `json:"hits"`
		} `json:"hits"`
	}
	Must(f, json.Unmarshal([]byte(f.sendRequest(http.MethodPost, "/"+target+"/_search", `{"query":`+query+`}`)), &reply))
	var ids []string
	for _, hit := range reply.Hits.Hits {
		ids = append(ids, hit.ID)
	}
	slices.Sort(ids)
	return strings.Join(ids, " ")
}

// compareDocument compares the stored product 0 with a document.
func (f *fixture) compareDocument(document string) workers.Comparison {
	f.Helper()
	comparisons, err := f.sink.CompareItems(f.Context(), makeItems(document))
	Must(f, err)
	return comparisons[0]
}

func (f *fixture) expectContains(text, part string) {
	f.Helper()
	if !strings.Contains(text, part) {
		f.Errorf("%q is not in %s", part, text)
	}
}
