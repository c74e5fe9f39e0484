package opensearch_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"indexrelay/document"
	. "indexrelay/tests/relaytest"
	"indexrelay/workers/opensearch"
)

func TestCompareItems(t *testing.T) {
	t.Parallel()
	t.Run("DerivedSource", func(t *testing.T) {
		f := newFixture(t, "tags,description,a,variants,size.eu,seller_id")
		f.configure(opensearch.Config{}, `{"settings":{"index.derived_source.enabled":true},"mappings":{"properties":{"a":{"dynamic":false,"properties":{
			"date":{"type":"date"},"local":{"type":"date","format":"dd/MM/yyyy"},"float":{"type":"float"},"half":{"type":"half_float"},
			"scaled":{"type":"scaled_float","scaling_factor":100},"long":{"type":"long"},"point":{"type":"geo_point"},"ip":{"type":"ip"},
			"flag":{"type":"boolean"},"code":{"type":"keyword","null_value":"none"}}}}}}`)
		const source = `{"tags":["b","a","b",1.50],"description":["z","y"],"size.eu":[42],"seller_id":1850000000000000001,
			"variants":[{"stock":2,"sku":"x"},{"stock":1},{}],
			"a":{"date":["2024-01-02","2024-01-02T03:04:05.123456+02:00",1700000000000],"local":"03/02/2024","float":[10.99,3,3,-0.0],"half":10.99,
			"scaled":10.999,"long":["12",1e3],"point":"41.12,-71.34","ip":"::ffff:1.2.3.4","flag":"true","code":null,"unmapped":1,"empty":[]}}`
		compacted := strings.Join(strings.Fields(source), "")
		f.createTarget().expectClasses(f.writeDocuments(compacted), "ok")
		f.expectContains(f.sendRequest(http.MethodGet, "/"+f.name+"/_source/0", ""), `"tags":["1.50","a","b"]`)
		Equal(t, "difference", f.compareDocument(compacted).Difference, "")
		for _, change := range [][3]string{
			{`"a","b",1.50`, `"b",1.50`, "tags"}, {`"z","y"`, `"y","z"`, "description"}, {`[42]`, `43`, "size"}, {`0001,`, `0002,`, "seller_id"},
			{`,"sku":"x"`, ``, "variants"}, {`05.123456`, `05.124`, "a"}, {`10.99,3,3`, `10.99,3`, "a"}, {`10.999`, `10.99`, "a"},
			{`3.4"`, `3.5"`, "a"}, {`"true"`, `false`, "a"}, {`null`, `"x"`, "a"},
		} {
			Equal(t, "difference after changing "+change[0], f.compareDocument(strings.Replace(compacted, change[0], change[1], 1)).Difference, "field "+change[2])
		}
	})
	t.Run("NormalizedVectorsFromFakeKNNServer", func(t *testing.T) {
		f := newFixture(t, "embedding,image,euclid")
		f.configure(opensearch.Config{URL: startFakeKNNServer(t)}, "")
		const source = `{"image":[{"vector":[0,2],"url":"a"}],"euclid":[0.6,0.8]}`
		for _, c := range []struct{ embedding, old, replacement, expected string }{
			{"[3,4]", "", "", ""},
			{"[3,4.01]", "", "", "field embedding"},
			{"[3,4]", "[0,2]", "[2,0]", "field image"},
			{"[3,4]", `"a"`, `"b"`, "field image"},
			{"[3,4]", "[0.6,0.8]", "[3,4]", "field euclid"},
		} {
			items := makeItems(strings.Replace(source, c.old, c.replacement, 1))
			items[0].Embedding, _ = document.ParseVector([]byte(c.embedding))
			comparisons, err := f.sink.CompareItems(t.Context(), items)
			Must(t, err)
			Equal(t, "difference of "+c.embedding+" "+c.replacement, comparisons[0].Difference, c.expected)
		}
	})
	t.Run("RepeatedProductID", func(t *testing.T) {
		f := newFixture(t, "tags").createTarget()
		f.expectClasses(f.writeDocuments(`{"tags":"new"}`), "ok")
		comparisons, err := f.sink.CompareItems(t.Context(), append(makeItems(`{"tags":"old"}`), makeItems(`{"tags":"new"}`)...))
		Must(t, err)
		Equal(t, "matches", [2]bool{comparisons[0].MatchesEvent(), comparisons[1].MatchesEvent()}, [2]bool{false, true})
	})
}

// startFakeKNNServer imitates the k-NN plugin, which the test server lacks: it returns faiss cosine
// vectors normalized, and rejects every write as a tripped circuit breaker does.
func startFakeKNNServer(t *testing.T) (url string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		reply := `{"index":{"settings":{"index":{"uuid":"1"}},"mappings":{"properties":{
			"embedding":{"type":"knn_vector","dimension":2,"method":{"engine":"faiss","name":"hnsw","space_type":"cosinesimil"}},
			"image":{"type":"nested","properties":{"vector":{"type":"knn_vector","dimension":2,"space_type":"cosinesimil"}}},
			"euclid":{"type":"knn_vector","dimension":2,"space_type":"l2"}}}}}`
		if strings.HasSuffix(request.URL.Path, "/_mget") {
			reply = `{"docs":[{"_id":"0","found":true,"_source":{"embedding":[0.6,0.8],"image":[{"url":"a","vector":[0.0,1.0]}],"euclid":[0.6,0.8]}}]}`
		} else if strings.HasSuffix(request.URL.Path, "/_bulk") {
			reply = `{"items":[{"index":{"_id":"0","status":400,"error":{"type":"mapper_parsing_exception",
				"reason":"failed to parse field [euclid] of type [knn_vector] in document with id '0'. Preview of field's value: '0.125'",
				"caused_by":{"type":"knn_circuit_breaker_exception","reason":"the circuit breaker triggered"}}}}]}`
		}
		_, _ = io.WriteString(w, reply)
	}))
	t.Cleanup(server.Close)
	return server.URL
}
