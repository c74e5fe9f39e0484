package opensearch_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	"indexrelay/internal/apperror"
	. "indexrelay/tests/relaytest"
	"indexrelay/workers"
	"indexrelay/workers/opensearch"
)

// Each case depends on another member of a reply, so it fails if that member is not decoded.
func TestCheckAdoption(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ mappings, documentPath, source, expectedError string }{
		"UnlistedField":           {`{"dynamic":false}`, "1", `{"tags":"a","price":3}`, `would erase: ["price"]`},
		"FieldExcludedFromSource": {`{"_source":{"excludes":["rank"]}}`, "1", `{"rank":3}`, `would erase: ["rank"]`},
		"NonCanonicalID":          {`{}`, "AAAAAAAA-0000-4000-8000-000000000001", `{"tags":"a"}`, "lower case"},
		"IDIsNotProductID":        {`{}`, "1", `{"product_id":"2"}`, "_id is not their product_id"},
		"CustomRouting":           {`{}`, "1?routing=shop", `{"tags":"a"}`, "custom routing"},
		"VersionInNanoseconds":    {`{}`, "1?version_type=external&version=1800000000000000000", `{"tags":"a"}`, "external versions"},
		"AcceptsCopyToAndAliasFields": {
			`{"properties":{"tags":{"type":"keyword","copy_to":"all"},"all":{"type":"text"},"labels":{"type":"alias","path":"tags"}}}`, "1", `{"tags":"a"}`, "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "tags").adoptIndex(`{"mappings":` + c.mappings + `}`)
			f.sendRequest(http.MethodPut, "/"+f.name+"/_doc/"+c.documentPath, c.source)
			err := f.sink.CheckAdoption(t.Context())
			if c.expectedError == "" {
				Must(t, err)
				return
			}
			Equal(t, "is a ConfigError", errors.As(err, new(*apperror.ConfigError)), true)
			f.expectContains(fmt.Sprint(err), c.expectedError)

			f.configure(opensearch.Config{AcceptLoss: true}, "")
			Must(t, f.sink.CheckAdoption(t.Context()))
		})
	}
}

func TestExportEntries_RejectsFieldExcludedFromSource(t *testing.T) {
	t.Parallel()
	for _, filter := range []string{`{"enabled":false}`, `{"includes":["other"]}`, `{"excludes":["tags"]}`} {
		f := newFixture(t, "tags").adoptIndex(`{"mappings":{"_source":` + filter + `}}`)
		_, err := f.sink.ExportEntries(t.Context(), []workers.Entry{{ProductID: "1"}})
		f.expectContains(fmt.Sprint(err), `excludes "tags" from _source`)
	}
}

func TestResolveAlias_SelectsWriteIndex(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "tags").adoptIndex(`{}`)
	f.sendRequest(http.MethodPut, "/"+f.name+"_relay_2", fmt.Sprintf(`{"aliases":{%q:{"is_write_index":true}}}`, f.name))
	concrete, err := f.sink.ResolveAlias(t.Context())
	Must(t, err)
	Equal(t, "index", concrete, f.name+"_relay_2")
}
