package maintenance

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/qdrant/go-client/qdrant"

	"indexrelay/internal/rebuild"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
)

const englishMapping = `{"mappings":{"properties":{"product_name":{"type":"text","analyzer":"english"}}}}`

func readMapping(f *Fixture) string {
	return string(f.CallOpenSearch(http.MethodGet, "/"+f.Name+"/_mapping", ""))
}

func readCollectionInfo(f *Fixture) *qdrant.CollectionInfo {
	f.T.Helper()
	info, err := f.Qdrant.GetCollectionInfo(f.T.Context(), f.Name)
	Must(f.T, err)
	return info
}

func readVectorParams(f *Fixture) *qdrant.VectorParams {
	return readCollectionInfo(f).GetConfig().GetParams().GetVectorsConfig().GetParams()
}

func TestRebuild_ReadersSeeNoErrorOrGapUnderWritesAndDeletes(t *testing.T) {
	t.Parallel()
	const count = 2500
	f, process := startFilledPipeline(t, count, nil)
	stopSearching, stopWriting := startSearcher(t, f), startWriter(t, f, count)

	switchResult := runJSON[rebuild.SwitchResult](f, 0, "rebuild opensearch --opensearch-fields product_name --opensearch-mapping-file "+writeFile(t, englishMapping))
	Equal(t, "reported", fmt.Sprint(switchResult.Switched, switchResult.Live.Name, switchResult.Live.Fields), fmt.Sprint(true, f.Name+"_relay_2", []string{"product_name"}))
	f.RunLine(0, "rebuild qdrant --qdrant-distance dot --qdrant-payload-fields product_name,tags")
	Equal(t, "the new mapping", strings.Contains(readMapping(f), "english"), true)
	Equal(t, "the new distance", readVectorParams(f).GetDistance(), qdrant.Distance_Dot)
	for _, expected := range []string{"relay_1", "relay_2"} {
		for _, sink := range bothSinks {
			f.RunLine(0, "sink switch "+sink)
			Equal(t, sink+" serves", resolveAlias(f, sink), expected)
		}
	}
	names := stopWriting()
	results := runVerify(f, 0, "")
	Equal(t, "targets that are written to and consistent", len(results), 4)
	for n := 10; n < count; n += 50 {
		if name, changed := names[n]; changed {
			f.ExpectName(n, name)
			withTarget(f, "relay_1").ExpectName(n, name)
		}
	}

	// The worker still has the first settings, and continues with the sink's.
	for _, sink := range bothSinks {
		f.RunLine(0, "sink remove "+sink+":standby --drop-target", "relay_1 is deleted")
	}
	enqueueProducts(f, Upsert(1, 2, "after"))
	f.WaitForDrain()
	Equal(t, "a document", string(f.GetDocument(ID(1))), `{"product_name":"after"}`)
	Equal(t, "a point's payload keys", len(f.GetPoint(ID(1)).GetPayload()), 3)
	Equal(t, "searches were made", stopSearching() > 10, true)
	Equal(t, "rows", Query[int](t, f.DB, "SELECT count(*) FROM relay.outbox"), 2*count)
	Equal(t, "a warning", strings.Contains(process.Log(), "update this worker's settings"), true)
	status, _ := testenv.CallOpenSearch(t, http.MethodGet, "/"+f.Name+"_relay_1", "")
	Equal(t, "status of the old index", status, http.StatusNotFound)
}

func TestRebuild_ResumesAfterAKill(t *testing.T) {
	t.Parallel()
	f, process := startFilledPipeline(t, 300, nil)
	process.Kill()
	// The state after a kill between creating the target and registering it.
	f.CallOpenSearch(http.MethodPut, "/"+f.Name+"_relay_2", "")

	command := "rebuild opensearch --opensearch-mapping-file " + writeFile(t, englishMapping)
	slowRebuild := testenv.Start(t, f.WithEnv(Env{"BATCH_SIZE": "1", "CONCURRENCY": "1", "OPENSEARCH_REFRESH": "wait_for"}), strings.Fields(command)...)
	f.WaitForCondition("EXISTS (SELECT FROM relay.outbox WHERE sink = 'opensearch:standby' AND status = 'delivered')")
	slowRebuild.Kill()
	Exec(t, f.DB, "UPDATE relay.outbox SET leased_until = now() WHERE status = 'processing'")
	firstFence := Query[int64](t, f.DB, "SELECT min(fence) FROM relay.outbox WHERE sink = 'opensearch:standby' AND status = 'delivered'")
	Equal(t, "alias target after the kill", resolveAlias(f, "opensearch"), "relay_1")

	f.RunLine(2, "rebuild opensearch", "other settings", "sink remove opensearch:standby")
	f.RunLine(0, command, "now points to")
	Equal(t, "alias target", resolveAlias(f, "opensearch"), "relay_2")
	Equal(t, "the mapping", strings.Contains(readMapping(f), "english"), true)
	Equal(t, "a delivery from before the kill remains", Query[bool](t, f.DB, "SELECT EXISTS (SELECT FROM relay.outbox WHERE fence = $1)", firstFence), true)
	runVerify(f, 0, "opensearch")

	f.RunLine(0, command, "still points to "+f.Name+"_relay_2")
	f.RunLine(2, "rebuild opensearch", "from its last switch")
}

func TestRebuild_ChangesTheVectorFieldAndSize(t *testing.T) {
	t.Parallel()
	f, process := startFilledPipeline(t, 3, nil)
	formatNewModelEvent := func(n, version int) string {
		return fmt.Sprintf(`{"product_id":%q,"version":%d,"product_name":"v%[2]d","description":"","embedding":[1,2,3,4],"second":[0,0,0,0,0,9]}`, ID(n), version)
	}
	const command = "rebuild qdrant --qdrant-vector-field second"
	f.RunLine(2, command, "no event has a vector")
	enqueueBodies(f, formatNewModelEvent(0, 2), formatNewModelEvent(1, 2))
	f.RunLine(3, command, "1 product", "dead", "--accept-dead")
	Equal(t, "alias target", resolveAlias(f, "qdrant"), "relay_1")

	enqueueBodies(f, formatNewModelEvent(2, 2))
	f.RunLine(0, "sink switch qdrant")
	Equal(t, "size", readVectorParams(f).GetSize(), 6)

	// Workers may be deployed with either settings, in any order; any others are still rejected.
	for version, settings := range []Env{{"QDRANT_VECTOR_FIELD": "second"}, {}} {
		Must(t, process.Signal(os.Interrupt))
		process.Wait()
		process = testenv.Start(t, f.WithEnv(settings), "run")
		enqueueBodies(f, formatNewModelEvent(2, 3+version))
		waitForAllDrained(f)
		for target, size := range map[string]int{"relay_1": 4, "relay_2": 6} {
			Equal(t, "name in "+target, withTarget(f, target).GetQdrantName(ID(2)), fmt.Sprint("v", 3+version))
			Equal(t, "size in "+target, len(withTarget(f, target).GetPoint(ID(2)).GetVectors().GetVector().GetDenseVector().GetData()), size)
		}
	}
	f.RunLine(2, "worker qdrant --qdrant-vector-field third", "SINK_NAME")
}

func TestRebuild_InheritsUnsetSettings(t *testing.T) {
	t.Parallel()
	f, _ := startFilledPipeline(t, 3, Env{
		"OPENSEARCH_FIELDS": "product_name", "QDRANT_PAYLOAD_FIELDS": "tags", "QDRANT_DISTANCE": "euclid",
		"OPENSEARCH_MAPPING_FILE": writeFile(t, `{"settings":{"number_of_shards":2,"analysis":{"analyzer":{"ours":{"tokenizer":"letter","filter":["lowercase"]}}}},
			"mappings":{"properties":{"product_name":{"type":"text","analyzer":"ours"}}}}`),
	})
	f.CallOpenSearch(http.MethodPut, "/"+f.Name+"_relay_1/_alias/"+f.Name, `{"filter":{"exists":{"field":"product_name"}}}`)
	_, err := f.Qdrant.CreateFieldIndex(t.Context(), &qdrant.CreateFieldIndexCollection{
		CollectionName: f.Name, Wait: new(true), FieldName: "tags", FieldType: qdrant.FieldType_FieldTypeKeyword.Enum(),
	})
	Must(t, err)

	f.Env = Env{"DATABASE_URL": f.Env["DATABASE_URL"], "OPENSEARCH_URL": f.Env["OPENSEARCH_URL"], "QDRANT_URL": f.Env["QDRANT_URL"]}
	for _, sink := range bothSinks {
		f.RunLine(0, "rebuild "+sink)
		Equal(t, sink+" serves", resolveAlias(f, sink), "relay_2")
	}
	index := string(f.CallOpenSearch(http.MethodGet, "/"+f.Name, ""))
	for _, kept := range []string{`"analyzer":"ours"`, `"number_of_shards":"2"`, `"filter":{"exists"`} {
		Equal(t, "the index has "+kept, strings.Contains(index, kept), true)
	}
	Equal(t, "a document", string(f.GetDocument(ID(1))), `{"product_name":"tent"}`)
	Equal(t, "tags in a payload", len(f.GetPoint(ID(1)).GetPayload()["tags"].GetListValue().GetValues()), 1)
	Equal(t, "distance", readVectorParams(f).GetDistance(), qdrant.Distance_Euclid)
	Equal(t, "payload index", readCollectionInfo(f).GetPayloadSchema()["tags"].GetDataType(), qdrant.PayloadSchemaType_Keyword)
}

func TestRebuild_InvalidSettingsChangeNothing(t *testing.T) {
	t.Parallel()
	f, _ := startFilledPipeline(t, 1, nil)
	f.RunLine(2, "rebuild search", "no such sink")
	f.RunLine(2, "rebuild opensearch --opensearch-mapping-file "+writeFile(t, `{"mappings":{"properties":{"a":{"type":"nonsense"}}}}`), "OPENSEARCH_MAPPING_FILE", "nonsense")
	f.RunLine(2, "rebuild opensearch --opensearch-index-name "+f.Name+"-other", "not an alias of that")
	f.RunLine(2, "rebuild qdrant --qdrant-collection-name "+f.Name+"-other", "not an alias of that")
	f.RunLine(2, "rebuild qdrant --lease 1ms", "LEASE")
	f.RunLine(2, "sink switch qdrant", "no standby")
	Equal(t, "sinks without a standby", Query[string](t, f.DB, "SELECT string_agg(name || concrete, ' ' ORDER BY name) FROM relay.sinks"), "opensearch qdrant")
}

func TestRebuild_DeletedTargetIsNotReplacedByTheRetiredOne(t *testing.T) {
	t.Parallel()
	f, process := startFilledPipeline(t, 2, nil)
	for _, sink := range bothSinks {
		f.RunLine(0, "rebuild "+sink)
		f.RunLine(0, "sink remove "+sink+":standby")
	}
	process.Kill()
	f.CallOpenSearch(http.MethodDelete, "/"+f.Name+"_relay_2", "")
	Must(t, f.Qdrant.DeleteCollection(t.Context(), f.Name+"_relay_2"))
	Exec(t, f.DB, "UPDATE relay.sinks SET identity_seen_at = NULL")
	lastFence := Query[int64](t, f.DB, "SELECT max(fence) FROM relay.outbox")

	f.Start("run")
	f.WaitForCondition("SELECT bool_and(status = 'delivered' AND fence > $1) FROM relay.outbox", lastFence)
	f.ExpectName(1, "tent")
	for _, sink := range bothSinks {
		Equal(t, sink+" serves", resolveAlias(f, sink), "relay_2")
	}
}
