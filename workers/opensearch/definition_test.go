package opensearch_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/zeebo/xxh3"

	. "indexrelay/tests/relaytest"
	"indexrelay/workers/opensearch"
)

func TestMappingFile(t *testing.T) {
	t.Parallel()
	t.Run("SettingsAloneKeepDefaultMappings", func(t *testing.T) {
		f := newFixture(t, "price,tags")
		f.configure(opensearch.Config{}, `{"settings":{"number_of_replicas":2}}`)
		f.createTarget().expectClasses(f.writeDocuments(`{"price":10}`), "ok")
		f.expectClasses(f.writeDocuments(`{"price":10}`, `{"price":10.99,"tags":["Two Words"]}`), "ok ok")
		Equal(t, "range query", f.searchIDs(f.name, `{"range":{"price":{"gt":10.5}}}`), "1")
		Equal(t, "term query", f.searchIDs(f.name, `{"term":{"tags":"Two Words"}}`), "1")
		f.expectContains(f.sendRequest(http.MethodGet, "/"+f.name+"/_settings", ""), `"number_of_replicas":"2"`)
	})
	t.Run("FileReplacesDefaultFieldAndDropsOwnerKeys", func(t *testing.T) {
		f := newFixture(t, "tags")
		f.configure(opensearch.Config{}, `{"settings":{"index":{"auto_expand_replicas":"0-2"}},
			"mappings":{"_meta":{"relay_owner_1":"a","team":"search"},"properties":{"tags":{"type":"text"},"description.en":{"type":"text"}}}}`)
		index := f.createTarget().sendRequest(http.MethodGet, "/"+f.name, "")
		for _, part := range []string{`"tags":{"type":"text"}`, `"product_id":{"type":"keyword"}`, `"_meta":{"team":"search"}`, `"0-2"`} {
			f.expectContains(index, part)
		}
	})
	t.Run("AliasesAreCreatedAndMoveWithEachSwitch", func(t *testing.T) {
		f := newFixture(t, "tags")
		const file = `{"aliases":{"%s":{"is_write_index":true},"%[1]s_sale":{"filter":{"term":{"tags":"%s"}}}}}`
		expectSale := func(expected string) {
			t.Helper()
			f.expectClasses(f.writeDocuments(`{"tags":"sale"}`, `{"tags":"outlet"}`), "ok ok")
			Equal(t, "documents behind the filtered alias", f.searchIDs(f.name+"_sale", `{"match_all":{}}`), expected)
			f.expectContains(f.sendRequest(http.MethodGet, "/_alias/"+f.name, ""), `"is_write_index":true`)
		}
		f.configure(opensearch.Config{}, fmt.Sprintf(file, f.name, "sale"))
		f.createTarget()
		expectSale("0")

		f.configure(opensearch.Config{}, "")
		f.rebuildTarget(2)
		Must(t, f.sink.DropTarget(t.Context(), f.name+"_relay_1"))
		expectSale("0")

		f.configure(opensearch.Config{}, fmt.Sprintf(file, f.name, "outlet"))
		f.rebuildTarget(3)
		expectSale("1")
		Must(t, f.sink.SetAlias(t.Context(), f.name+"_relay_2"))
		expectSale("0")
	})
}

// Postgres stores Definition, and rebuild compares it. The literals are the released binary's values.
func TestDefinition_MatchesReleasedValues(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "tags")
	Equal(t, "without a file", f.sink.Definition(), "the mapping in use")
	for name, c := range map[string]struct{ file, expectedHash string }{
		"member order":                   {`{"aliases": {"a": {"routing": "1"}}, "settings": {"b": 1, "a": 2}}`, fmt.Sprintf("%016x", xxh3.HashString(`{"settings":{"b":1,"a":2},"aliases":{"a":{}}}`))},
		"typical file":                   {`{"settings": {"number_of_shards": 2, "analysis": {}}, "mappings": {"properties": {"price": {"type": "scaled_float", "scaling_factor": 1.0e2}}}}`, "dbad23c614998c33"},
		"escapes":                        {`{"mappings": {"_meta": {"text": "<a> & \u00e9 é \/ ` + "\u2028 \xff" + `"}}}`, "7ec14a2f023d9fb9"},
		"empty members":                  {`{"settings": {}, "mappings": null, "aliases": {}}`, "10749f647bd696ac"},
		"alias order":                    {`{"aliases": {"c": {}, "a<": {"routing": "1"}, "b": null, "d": {}}, "mappings": {}, "comment": 1}`, "8bd54c9a628e99e1"},
		"BOM, upper case and duplicates": {"\uFEFF" + `{"Settings": {"a": 1, "a": 2}, "MAPPINGS": {"dynamic": false}, "mappings": {"dynamic": true}}`, "c3e83fbe79ba64f5"},
	} {
		f.configure(opensearch.Config{}, c.file)
		Equal(t, name, f.sink.Definition(), "mapping file "+c.expectedHash)
	}
}

func TestFieldPaths(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "attributes.color").createTarget()
	const document = `{"attributes":{"color":"red","cost":3}}`
	f.expectClasses(f.writeDocuments(document), "ok")
	Equal(t, "source", f.sendRequest(http.MethodGet, "/"+f.name+"/_source/0", ""), `{"attributes":{"color":"red"}}`)
	Equal(t, "difference", f.compareDocument(document).Difference, "")
	Must(t, f.sink.CheckAdoption(t.Context()))

	f.sendRequest(http.MethodPut, "/"+f.name+"/_doc/1", document)
	f.expectContains(fmt.Sprint(f.sink.CheckAdoption(t.Context())), `would erase: ["attributes.cost"]`)
}
