package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/qdrant/go-client/qdrant"

	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
)

func createCollection(f *Fixture, vectors *qdrant.VectorsConfig) {
	f.T.Helper()
	Must(f.T, f.Qdrant.CreateCollection(f.T.Context(), &qdrant.CreateCollection{CollectionName: f.Name, VectorsConfig: vectors}))
}

var fourDimensions = &qdrant.VectorParams{Size: 4, Distance: qdrant.Distance_Cosine}

func TestTarget_IsCreatedFromSettingsBehindAlias(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Env = f.WithEnv(Env{
		"PRODUCT_ID_FORMAT": "any", "OPENSEARCH_FIELDS": "price, stock,embedding", "QDRANT_PAYLOAD_FIELDS": "price,stock,tags",
		"QDRANT_DISTANCE": "dot", "QDRANT_VECTOR_NAME": "text",
	})
	f.Start("run")
	f.PublishRaw([]byte(`{"product_id":"SKU/1","product_name":"","description":"","embedding":[3,0.1],"cost":5,
		"price":9.5,"stock":{"barcode":9007199254740993,
		"shops":[false,null,true]}}`))
	f.WaitForDrain()

	Equal(t, "document", string(f.GetDocument("SKU/1")), `{"price":9.5,"stock":{"barcode":9007199254740993,"shops":[false,null,true]},"embedding":[3,0.1]}`)
	mapping := string(f.CallOpenSearch(http.MethodGet, "/"+f.Name+"/_mapping/field/tags", ""))
	Equal(t, "an explicit mapping behind an alias", strings.Contains(mapping, f.Name+"_relay_1") && strings.Contains(mapping, `"keyword"`), true)

	point := f.GetPoint("ce595661-5326-5403-b741-f81fc8c9e9d3")
	payload := point.GetPayload()
	Equal(t, "payload keys", len(payload), 5)
	Equal(t, "product_id", payload["product_id"].GetStringValue(), "SKU/1")
	Equal(t, "price", payload["price"].GetDoubleValue(), 9.5)
	stock := payload["stock"].GetStructValue().GetFields()
	Equal(t, "barcode", stock["barcode"].GetIntegerValue(), 9007199254740993)
	Equal(t, "shops", stock["shops"].GetListValue().GetValues()[2].GetBoolValue(), true)
	Equal(t, "a dot vector, not normalised", point.GetVectors().GetVectors().GetVectors()["text"].GetDense().GetData()[0], 3)
	aliases, err := f.Qdrant.ListCollectionAliases(t.Context(), f.Name+"_relay_1")
	Must(t, err)
	Equal(t, "aliases", strings.Join(aliases, " "), f.Name)
}

func TestTarget_UnknownVectorSizeIsErrorOnlyWithPendingRows(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Start("run")
	f.WaitForCondition("EXISTS (SELECT FROM relay.sinks WHERE name = 'qdrant' AND last_heartbeat IS NOT NULL)")
	Equal(t, "the error of a new installation", Query[string](t, f.DB, "SELECT coalesce(last_error, '') FROM relay.sinks WHERE name = 'qdrant'"), "")
	f.Publish(Delete(0, 1))
	f.WaitForCondition("SELECT last_error LIKE '%QDRANT_VECTOR_SIZE' FROM relay.sinks WHERE name = 'qdrant'")
	f.Publish(Upsert(1, 1, "tent"))
	f.WaitForDrain()
	f.ExpectName(1, "tent")
}

func TestAdoption_KeepsExistingItems(t *testing.T) {
	t.Parallel()
	f := New(t)
	createCollection(f, qdrant.NewVectorsConfig(fourDimensions))
	for n := range 3 {
		f.CallOpenSearch(http.MethodPut, "/"+f.Name+"/_doc/"+ID(n), `{"product_name":"existing"}`)
		putPoint(f, qdrant.NewID(ID(n)), map[string]any{"product_name": "existing"})
	}
	f.Start("run")
	f.Publish(Upsert(1, 0, "updated"), Delete(2, 0))
	f.WaitForDrain()
	f.ExpectName(0, "existing")
	f.ExpectName(1, "updated")
	f.ExpectName(2, Absent)
}

func TestAdoption_RefusesFieldLossAndDuplicateItems(t *testing.T) {
	t.Parallel()
	withDocument := func(id, source string) func(*Fixture) {
		return func(f *Fixture) { f.CallOpenSearch(http.MethodPut, "/"+f.Name+"/_doc/"+id, source) }
	}
	withPoint := func(id *qdrant.PointId, payload map[string]any) func(*Fixture) {
		return func(f *Fixture) {
			createCollection(f, qdrant.NewVectorsConfig(fourDimensions))
			putPoint(f, id, payload)
		}
	}
	for name, c := range map[string]struct {
		kind       string
		populate   func(*Fixture)
		substrings []string
	}{
		"UnlistedField": {"opensearch", withDocument(ID(1), `{"product_name":"a","price":3}`), []string{"price", "OPENSEARCH_FIELDS"}},
		"UpperCaseID":   {"opensearch", withDocument("AAAAAAAA-0000-4000-8000-000000000001", `{"product_name":"a"}`), []string{"lower case"}},
		"FieldExcludedFromSource": {"opensearch", func(f *Fixture) {
			f.CallOpenSearch(http.MethodPut, "/"+f.Name, `{"mappings":{"_source":{"excludes":["rank"]}}}`)
			withDocument(ID(1), `{"rank":3}`)(f)
		}, []string{"rank"}},
		"UnlistedPayloadKey": {"qdrant", withPoint(qdrant.NewID(ID(1)), map[string]any{"brand": "a"}), []string{"brand", "QDRANT_PAYLOAD_FIELDS"}},
		"NumericIDs":         {"qdrant", withPoint(qdrant.NewIDNum(7), nil), []string{"not its products' UUIDs"}},
		"UnlistedVector": {"qdrant", func(f *Fixture) {
			f.Env["QDRANT_VECTOR_NAME"] = "text"
			createCollection(f, qdrant.NewVectorsConfigMap(map[string]*qdrant.VectorParams{"text": fourDimensions, "image": fourDimensions}))
			_, err := f.Qdrant.Upsert(f.T.Context(), &qdrant.UpsertPoints{CollectionName: f.Name, Wait: new(true), Points: []*qdrant.PointStruct{
				{Id: qdrant.NewID(ID(1)), Vectors: qdrant.NewVectorsMap(map[string]*qdrant.Vector{"image": qdrant.NewVector(1, 2, 3, 4)})},
			}})
			Must(f.T, err)
		}, []string{"image"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := New(t)
			c.populate(f)
			accept := strings.ToUpper(c.kind) + "_ACCEPT_LOSS"
			expectConfigError(t, f.Env, "worker "+c.kind, append(c.substrings, accept)...)

			f.Env[accept] = "true"
			f.Start("worker", c.kind)
			f.WaitForCondition("SELECT identity <> '' FROM relay.sinks")
		})
	}
}

func TestAdoption_SucceedsOnceFieldIsListed(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.CallOpenSearch(http.MethodPut, "/"+f.Name+"/_doc/"+ID(1), `{"price":3}`)
	expectConfigError(t, f.Env, "worker opensearch", "price")
	f.Env["OPENSEARCH_FIELDS"] = "product_name,price"
	f.Start("worker", "opensearch")
	f.WaitForCondition("SELECT identity <> '' AND fields = '{price,product_name}' FROM relay.sinks")
}

func TestTarget_ChangedSettingsRequireNewSinkName(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Start("run")
	f.Publish(Upsert(1, 0, "tent"))
	f.WaitForDrain()

	expectConfigError(t, f.WithEnv(Env{"QDRANT_PAYLOAD_FIELDS": "tags"}), "worker qdrant", "SINK_NAME", "rebuild")
	f.Name += "-second"
	f.Env["OPENSEARCH_INDEX_NAME"] = f.Name
	expectConfigError(t, f.Env, "worker opensearch", "SINK_NAME", "rebuild")

	testenv.Start(t, f.WithEnv(Env{"SINK_NAME": "second"}), "worker", "opensearch")
	f.WaitForDrain("second")
	Equal(t, "an earlier product in the second sink", f.GetOpenSearchName(ID(1)), "tent")
}

func TestTarget_DeletedTargetIsBackfilledAfterRestart(t *testing.T) {
	t.Parallel()
	f := New(t)
	process := f.Start("run")
	f.Publish(NewCatalogue(3, 1, "tent")...)
	f.WaitForDrain()
	f.CallOpenSearch(http.MethodDelete, "/"+f.Name+"_relay_1", "")
	Must(t, f.Qdrant.DeleteCollection(t.Context(), f.Name+"_relay_1"))

	// Each event is published separately, because a bulk request of only deletes is what could auto-create the index.
	for _, event := range []Product{Delete(2, 2), Upsert(1, 2, "newer")} {
		f.Publish(event)
		f.WaitForCondition("SELECT count(*) = 2 FROM relay.outbox WHERE product_id = $1 AND status = 'pending' AND last_error LIKE '%restart the worker%'", event.ID)
		status, _ := testenv.CallOpenSearch(t, http.MethodGet, "/"+f.Name, "")
		Equal(t, "status of the index", status, http.StatusNotFound)
	}
	f.WaitForCondition("SELECT bool_and(last_error LIKE '%restart the worker%') FROM relay.sink_lag")

	process.Kill()
	f.Start("run")
	f.WaitForCondition("SELECT bool_and(status = 'delivered') FROM relay.deliveries WHERE status <> 'superseded'")
	f.ExpectName(0, "tent")
	f.ExpectName(1, "newer")
	f.ExpectName(2, Absent)
}
