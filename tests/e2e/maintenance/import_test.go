package maintenance

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/qdrant/go-client/qdrant"

	"indexrelay/internal/sinkimport"
	. "indexrelay/tests/relaytest"
)

// newFixtureWithExistingTargets returns a fixture whose index and collection another program created, with no
// alias.
func newFixtureWithExistingTargets(t *testing.T) *Fixture {
	f := New(t)
	f.CallOpenSearch(http.MethodPut, "/"+f.Name, "")
	Must(t, f.Qdrant.CreateCollection(t.Context(), &qdrant.CreateCollection{
		CollectionName: f.Name, VectorsConfig: qdrant.NewVectorsConfig(&qdrant.VectorParams{Size: 4, Distance: qdrant.Distance_Dot}),
	}))
	return f
}

func formatSkipped(load sinkimport.Result) string {
	return fmt.Sprint(load.OnlyIn["opensearch"].Examples, load.OnlyIn["qdrant"].Examples, load.Invalid.Examples)
}

func TestImportFromSinks_MigratesExistingTargetsWithoutLoss(t *testing.T) {
	t.Parallel()
	const count, onlyText, onlyVector = 20, 20, 21
	f := newFixtureWithExistingTargets(t)
	f.Env = f.WithEnv(Env{"OPENSEARCH_FIELDS": "product_name,description,tags,version,updated_at", "QDRANT_PAYLOAD_FIELDS": "product_name,price"})
	const document = `{"description":"old","product_name":"theirs","tags":["a"],"updated_at":"2099-01-01T00:00:00Z","version":900}`
	for n := range onlyVector + 1 {
		if n != onlyVector {
			putDocument(f, ID(n), document)
		}
		if n != onlyText {
			putPoint(f, qdrant.NewID(ID(n)), map[string]any{"product_name": "theirs", "price": 5.0}, 0.1, float32(n), 3, 4)
		}
	}
	f.Start("run")
	f.Publish(Upsert(1, 0, "live"), Delete(2, 0))
	f.WaitForDrain()

	f.RunLine(2, "rebuild opensearch", "not an alias", fmt.Sprintf("PUT /%s/_alias/%[1]s_live", f.Name))
	f.RunLine(2, "rebuild qdrant", "not an alias", "create_alias")
	alias := f.Name + "_live"
	f.CallOpenSearch(http.MethodPut, "/"+f.Name+"/_alias/"+alias, "")
	Must(t, f.Qdrant.CreateAlias(t.Context(), alias, f.Name))
	f.Name, f.Env = alias, f.WithEnv(Env{"OPENSEARCH_INDEX_NAME": alias, "QDRANT_COLLECTION_NAME": alias})
	stopSearching := startSearcher(t, f)
	f.RunLine(3, "rebuild opensearch", "19 products unknown to indexrelay", "import --from-sinks")

	load := runJSON[sinkimport.Result](f, 3, "import --from-sinks")
	Equal(t, "loaded and known", fmt.Sprint(load.Loaded, load.Known), "18 1")
	Equal(t, "left out", formatSkipped(load), fmt.Sprintf("[{%s }] [{%s }] []", ID(onlyText), ID(onlyVector)))
	f.RunLine(3, "import --from-sinks", "Loaded 0 products", "only in qdrant")
	f.RunLine(3, "sink switch opensearch", "1 product unknown", ID(onlyText))

	// Any live event supersedes an imported one, whatever version or time the document had.
	oldestEvent := Upsert(3, 0, "ancient")
	oldestEvent.UpdatedAt = "0001-01-01T00:00:00Z"
	f.Publish(oldestEvent, Upsert(4, 1, "first version"), Upsert(onlyText, 0, "sent again"), Upsert(onlyVector, 0, "sent again"))
	f.RunLine(0, "import "+writeFile(t, string(Upsert(5, 0, "exported").JSON())))
	f.RunLine(0, "trace --json "+ID(5), `"sinks"`)
	f.RunLine(0, "sink switch opensearch")
	f.RunLine(0, "rebuild qdrant")
	stopSearching()
	waitForAllDrained(f)

	expected := map[int]string{1: "live", 2: Absent, 3: "ancient", 4: "first version", 5: "exported", onlyText: "sent again", onlyVector: "sent again"}
	for n := range onlyVector + 1 {
		if _, changed := expected[n]; !changed {
			expected[n] = "theirs"
		}
		f.ExpectName(n, expected[n])
	}
	for _, sink := range bothSinks {
		Equal(t, sink+" serves", resolveAlias(f, sink), "relay_2")
	}
	Equal(t, "a document", string(f.GetDocument(ID(count-1))), document)
	point := f.GetPoint(ID(count - 1))
	Equal(t, "a vector", fmt.Sprint(point.GetVectors().GetVector().GetDenseVector().GetData()), "[0.1 19 3 4]")
	Equal(t, "a price", point.GetPayload()["price"].GetDoubleValue(), 5)
	runVerify(f, 0, "")
}

func TestImportFromSinks_LoadsNonCanonicalIDsBeforeAnyWorkerRuns(t *testing.T) {
	t.Parallel()
	f := newFixtureWithExistingTargets(t)
	upper := "AAAAAAAA-0000-4000-8000-000000000001"
	putDocument(f, upper, `{"product_name":"upper case"}`)
	putPoint(f, qdrant.NewID(strings.ToLower(upper)), map[string]any{"facts": map[string]any{"sizes": []any{1, 2.5, true, nil, "x"}}}, 1, 2, 3, 4)
	putDocument(f, "7", `{"product_name":"number"}`)
	putPoint(f, qdrant.NewIDNum(7), nil, 1, 2, 3, 4)
	putDocument(f, ID(1), `{"product_name":"bad tags","tags":[1]}`)
	putPoint(f, qdrant.NewID(ID(1)), nil, 1, 2, 3, 4)

	f.RunLine(2, "import", "--from-sinks")
	f.RunLine(2, "import --from-sinks products.json", "no file")
	f.RunLine(2, "import --from-sinks --opensearch-index-name "+f.Name+"-absent", "to load from")
	f.RunLine(3, "import --from-sinks", "Loaded 1 product", "PRODUCT_ID_FORMAT=any")
	load := runJSON[sinkimport.Result](f, 3, "import --from-sinks --product-id-format any")
	Equal(t, "left out", formatSkipped(load), fmt.Sprintf("[] [] [{%s tags: must be a list of strings}]", ID(1)))
	Equal(t, "documents", Query[string](t, f.DB, "SELECT string_agg(document, e'\n' ORDER BY product_id) FROM relay.events"),
		`{"product_id":"7","description":"","product_name":"number","tags":[]}`+"\n"+
			`{"product_id":"`+strings.ToLower(upper)+`","description":"","facts":{"sizes":[1,2.5,true,null,"x"]},"product_name":"upper case","tags":[]}`)
}

func TestImportFromSinks_RejectsAnIndexWithExcludedSourceFields(t *testing.T) {
	t.Parallel()
	f := newFixtureWithExistingTargets(t)
	f.CallOpenSearch(http.MethodDelete, "/"+f.Name, "")
	f.CallOpenSearch(http.MethodPut, "/"+f.Name, `{"mappings":{"_source":{"excludes":["desc*"]}}}`)
	putDocument(f, ID(1), `{"product_name":"a","description":"only in the inverted index"}`)
	putPoint(f, qdrant.NewID(ID(1)), nil, 1, 2, 3, 4)
	f.RunLine(2, "import --from-sinks", "description", "_source")
	Equal(t, "products", Query[int](t, f.DB, "SELECT count(*) FROM relay.products"), 0)
}
