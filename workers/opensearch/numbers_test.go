package opensearch_test

import (
	"fmt"
	"net/http"
	"testing"

	. "indexrelay/tests/relaytest"
	"indexrelay/workers/opensearch"
)

// releasedDefinition has the dynamic templates of the indices that version 1 created.
const releasedDefinition = `{"mappings":{"_meta":{"relay_owner_1":{"sink":"a"},"team":"search"},"dynamic_templates":[
	{"a_whole_price_may_later_have_cents":{"match_mapping_type":"long","mapping":{"type":"double"}}},
	{"decimals_keep_their_digits":{"match_mapping_type":"double","mapping":{"type":"double"}}}]}}`

func TestCheckNumbers(t *testing.T) {
	t.Parallel()
	t.Run("DefaultIndexKeepsLargeIntegersAndFractions", func(t *testing.T) {
		f := newFixture(t, "seller_id,price,offers,serial").createTarget()
		f.expectClasses(f.writeDocuments(`{"seller_id":7,"price":10}`), "ok")
		f.expectClasses(f.writeDocuments(
			`{"seller_id":1850000000000000001,"price":10,"offers":[{"code":3},{"code":-9007199254740993}],"serial":18446744073709551615}`,
			`{"seller_id":1850000000000000002,"price":10.99,"offers":{"code":-9007199254740992},"serial":18446744073709551614}`,
			`{"price":9007199254740993}`, `{"offers":{"huge":123456789012345678901234567890}}`), "ok ok refused refused")
		for query, expected := range map[string]string{
			`{"term":{"seller_id":1850000000000000001}}`: "0",
			`{"term":{"offers.code":-9007199254740992}}`: "1",
			`{"term":{"serial":"18446744073709551615"}}`: "0",
			`{"range":{"price":{"gt":10.5}}}`:            "1",
			`{"match_all":{}}`:                           "0 1",
		} {
			Equal(t, query, f.searchIDs(f.name, query), expected)
		}
	})
	t.Run("NewFieldUnderNestedParentAndUserTemplate", func(t *testing.T) {
		f := newFixture(t, "offers,ean")
		f.configure(opensearch.Config{}, `{"mappings":{"properties":{"offers":{"type":"nested"}},
			"dynamic_templates":[{"codes":{"match":"ean","mapping":{"type":"keyword"}}}]}}`)
		f.createTarget().expectClasses(f.writeDocuments(`{"offers":[{"code":1850000000000000001}],"ean":1850000000000000001}`), "ok")
		mapping := f.sendRequest(http.MethodGet, "/"+f.name+"/_mapping", "")
		f.expectContains(mapping, `"offers":{"type":"nested","properties":{"code":{"type":"long"}}}`)
		f.expectContains(mapping, `"ean":{"type":"keyword"}`)
	})
	t.Run("MappedFieldRejectsInexactValue", func(t *testing.T) {
		f := newFixture(t, "a").adoptIndex(`{"mappings":{"properties":{"a":{"dynamic":false,"properties":{
			"double":{"type":"double"},"float":{"type":"float"},"half":{"type":"half_float"},"scaled":{"type":"scaled_float","scaling_factor":100},
			"long":{"type":"long"},"byte":{"type":"byte"},"coerced":{"type":"long"},"keyword":{"type":"keyword"},
			"nested":{"type":"nested","properties":{"integer":{"type":"integer"}}}}}}}}`)
		f.sendRequest(http.MethodPut, "/"+f.name+"/_mapping", `{"properties":{"a":{"properties":{"coerced":{"type":"long","coerce":true}}}}}`)
		f.identifyTarget()
		for members, expected := range map[string]string{
			`"double":9007199254740992,"float":[16777216,0.1,20000000],"half":2048,"scaled":[10.999,5]`: "ok",
			`"long":[9223372036854775807,10.0,1e18,"12"],"coerced":10.99,"keyword":1.5,"unmapped":1.5`:  "ok",
			`"double":9007199254740993`: "refused", `"double":"9007199254740993"`: "refused", `"float":[1,16777217]`: "refused",
			`"half":2049`: "refused", `"scaled":1000000000000000000`: "refused", `"long":10.99`: "refused", `"long":"10.99"`: "refused",
			`"long":1850000000000000001.0`: "refused", `"byte":300`: "refused", `"long":9223372036854775808`: "refused",
			`"nested":[{"integer":1},{"integer":2.5}]`: "refused", `"nested.integer":2.5`: "refused",
		} {
			t.Log(members)
			f.expectClasses(f.writeDocuments(`{}`, fmt.Sprintf(`{"a":{%s}}`, members)), "ok "+expected)
		}
	})
	t.Run("FieldThatTheSameRequestMapsIsChecked", func(t *testing.T) {
		f := newFixture(t, "price").adoptIndex(`{"mappings":{"dynamic_templates":[{"all":{"match":"price","mapping":{"type":"long"}}}]}}`)
		failures := f.writeDocuments(`{"price":10}`, `{"price":10.99}`)
		f.expectClasses(failures, "ok refused")
		f.expectContains(failures[1].FormatDetail(), `field "price" has type long, which cannot hold 10.99`)
	})
	t.Run("RebuildCorrectsReleasedIndex", func(t *testing.T) {
		f := newFixture(t, "seller_id,price,offer").adoptIndex(releasedDefinition)
		const stored = `{"seller_id":7,"price":10,"offer":{"code":1850000000000000001}}`
		f.sendRequest(http.MethodPut, "/"+f.name+"/_doc/0?version=1&version_type=external", stored)
		f.fence = 1
		comparison := f.identifyTarget().compareDocument(stored)
		f.expectContains(comparison.Difference, "stored inexactly")
		Equal(t, "MatchesEvent", comparison.MatchesEvent(), true)
		documents := []string{stored, `{"seller_id":1850000000000000001,"price":10.99}`, `{"offer":{"code":1850000000000000002}}`}
		f.expectClasses(f.writeDocuments(documents...), "refused refused refused")

		f.rebuildTarget(2)
		f.expectClasses(f.writeDocuments(documents...), "ok ok ok")
		Equal(t, "term query", f.searchIDs(f.name, `{"term":{"offer.code":1850000000000000001}}`), "0")
		Equal(t, "range query", f.searchIDs(f.name, `{"range":{"price":{"gt":10.5}}}`), "1")
		f.expectContains(f.sendRequest(http.MethodGet, "/"+f.name+"/_mapping", ""), `"_meta":{"team":"search"}`)
	})
}
