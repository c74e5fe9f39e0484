package maintenance

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/qdrant/go-client/qdrant"

	. "indexrelay/tests/relaytest"
)

func TestVerify_FindsEveryCategoryWhenCountsAreEqual(t *testing.T) {
	t.Parallel()
	f, process := startFilledPipeline(t, 8, Env{"LEASE": "1h"}) // no delete is repeated meanwhile
	enqueueProducts(f, Delete(4, 2))
	f.WaitForDrain()
	f.RunLine(0, "verify", "opensearch matches Postgres.", "qdrant matches Postgres.")
	process.Kill() // a repair needs no worker

	deleteFromTargets(f, 1)
	deleteFromTargets(f, 7)
	putDocument(f, ID(2), `{"product_name":"edited","description":"about tent","tags":["test"]}`)
	putPoint(f, qdrant.NewID(ID(2)), map[string]any{"product_name": "edited"}, Upsert(2, 1, "tent").Embedding...)
	putDocument(f, ID(3), `{"product_name":"tent","description":"about tent","tags":["test"],"extra":1}`)
	putPoint(f, qdrant.NewID(ID(3)), map[string]any{"product_name": "tent"}, 1, 3.001, 1, 4)
	for _, n := range []int{4, 9} {
		putDocument(f, ID(n), `{"product_name":"unexpected"}`)
		putPoint(f, qdrant.NewID(ID(n)), map[string]any{"product_name": "unexpected"}, 1, 2, 3, 4)
	}
	results := runVerify(f, 3, "")
	Equal(t, "in OpenSearch", formatFindings(results[0].Findings), "missing 1 7; different 2 (field product_name) 3 (field extra); orphaned 4; unknown 9")
	Equal(t, "in Qdrant", formatFindings(results[1].Findings), "missing 1 7; different 2 (field product_name) 3 (vector); orphaned 4; unknown 9")
	f.RunLine(3, "verify qdrant --show 1", "and 1 more", "verify qdrant --repair")
	f.ExpectName(1, Absent)

	lastFence := Query[int64](t, f.DB, "SELECT max(fence) FROM relay.outbox")
	for _, result := range runVerify(f, 3, "--repair") {
		Equal(t, "remaining in "+result.Sink, formatFindings(result.Repair.Remaining), "unknown 9")
	}
	Equal(t, "rewritten rows", Query[int](t, f.DB, "SELECT count(*) FROM relay.outbox WHERE fence > $1", lastFence), 2*5)
	for n, name := range map[int]string{1: "tent", 2: "tent", 4: Absent, 9: "unexpected"} {
		f.ExpectName(n, name)
	}

	f.RunLine(2, "verify --remove-unknown", "--repair")
	f.RunLine(0, "verify --repair --remove-unknown", "removed 1 unknown item")
	f.ExpectName(9, Absent)
	f.ExpectName(0, "tent")
}

func TestVerify_FindsItemsWithNonCanonicalIDs(t *testing.T) {
	t.Parallel()
	f, _ := startFilledPipeline(t, 2, nil)
	putDocument(f, strings.ReplaceAll(ID(1), "-", ""), `{"product_name":"duplicate"}`)
	putPoint(f, qdrant.NewIDNum(77), map[string]any{"product_id": ID(1)}, 1, 2, 3, 4)
	for _, result := range runVerify(f, 0, "--repair --remove-unknown") {
		Equal(t, "unknown in "+result.Sink, result.Unknown.Count, 1)
	}
	f.ExpectName(1, "tent")
}

func TestVerify_CoversEveryPage(t *testing.T) {
	t.Parallel()
	const count = 5100
	f, _ := startFilledPipeline(t, count, nil)
	deleteFromTargets(f, count-1)
	putDocument(f, ID(count), `{}`)
	putPoint(f, qdrant.NewID(ID(count)), nil, 1, 2, 3, 4)
	for _, result := range runVerify(f, 3, "") {
		Equal(t, "findings", formatFindings(result.Findings), "missing 5099; unknown 5100")
		Equal(t, "checked", result.Checked, count)
	}
}

func TestVerify_DistinguishesPendingAndDeadRows(t *testing.T) {
	t.Parallel()
	f, _ := startFilledPipeline(t, 4, nil)
	f.RunLine(0, "pause")
	short := Upsert(3, 2, "short")
	short.Embedding = []float32{1}
	enqueueProducts(f, Upsert(1, 2, "newer"), Delete(2, 2), short, Upsert(4, 1, "new"))
	for _, result := range runVerify(f, 0, "") {
		Equal(t, "pending", result.Pending, 4)
	}
	deleteFromTargets(f, 0)
	f.RunLine(3, "verify --repair", "queued 1 product", "paused")
	f.ExpectName(0, Absent)

	f.RunLine(0, "resume")
	f.WaitForDrain()
	f.ExpectName(0, "tent")
	results := runVerify(f, 3, "--repair")
	Equal(t, "in OpenSearch", formatFindings(results[0].Findings), "")
	Equal(t, "in Qdrant", formatFindings(results[1].Findings), "dead 3")
}

func TestVerify_ToleratesServerSideNormalization(t *testing.T) {
	t.Parallel()
	for _, distance := range []string{"cosine", "dot"} {
		t.Run(distance, func(t *testing.T) {
			t.Parallel()
			f := New(t)
			f.Env = f.WithEnv(Env{
				"PRODUCT_ID_FORMAT": "any", "OPENSEARCH_FIELDS": "product_name,description,facts,embedding",
				"QDRANT_PAYLOAD_FIELDS": "product_name,facts", "QDRANT_DISTANCE": distance, "QDRANT_VECTOR_NAME": "text",
				"OPENSEARCH_MAPPING_FILE": writeFile(t, `{"mappings":{"dynamic":false,"_source":{"excludes":["description"]}}}`),
			})
			f.Start("run")
			var bodies []string
			for i, vector := range []string{"3,4", "0,0", "1e-5,1e-5", "1e19,1e19", "0.6,0.8000001", "-1e-40,7", "2.44e-4,2.44e-4"} {
				bodies = append(bodies, fmt.Sprintf(`{"product_id":"SKU %d","product_name":"<\u00e9\u0000>","description":"hidden","embedding":[%s],
					"facts":{"b":9007199254740993,"a":[1.0,2.5e-7,0.30000000000000004,18446744073709551616,null,{}]}}`, i, vector))
			}
			enqueueBodies(f, bodies...)
			f.WaitForDrain()
			runVerify(f, 0, "")

			reformatted := `{"embedding":[3.0,4.0], "facts":{"a":[1,0.00000025,0.30000000000000004,18446744073709551616,null,{}],"b":%d}, "product_name":"\u003cé\u0000>"}`
			putDocument(f, "SKU%200", fmt.Sprintf(reformatted, 9007199254740993))
			runVerify(f, 0, "opensearch")
			putDocument(f, "SKU%200", fmt.Sprintf(reformatted, 9007199254740992))
			Equal(t, "a changed last digit", formatFindings(runVerify(f, 3, "opensearch")[0].Findings), "different SKU 0 (field facts)")
		})
	}
}

func TestVerify_RejectsATargetWithAnotherIdentity(t *testing.T) {
	t.Parallel()
	f, process := startFilledPipeline(t, 1, nil)
	process.Kill()
	f.RunLine(2, "verify search", "no such sink")
	f.CallOpenSearch(http.MethodDelete, "/"+f.Name+"_relay_1", "")
	f.RunLine(3, "verify", "is not on the server", "qdrant matches Postgres")
	putDocument(f, ID(5), `{"product_name":"another program's"}`)
	f.RunLine(3, "verify opensearch --repair --remove-unknown", "is not the target")
	Equal(t, "the other program's document", f.GetOpenSearchName(ID(5)), "another program's")
}

func TestVerifyAndRebuild_SupportNarrowDatatypesAndStrictMode(t *testing.T) {
	t.Parallel()
	for _, datatype := range []qdrant.Datatype{qdrant.Datatype_Float16, qdrant.Datatype_Uint8} {
		t.Run(datatype.String(), func(t *testing.T) {
			t.Parallel()
			f := New(t)
			Must(t, f.Qdrant.CreateCollection(t.Context(), &qdrant.CreateCollection{
				CollectionName: f.Name + "_theirs",
				VectorsConfig:  qdrant.NewVectorsConfig(&qdrant.VectorParams{Size: 4, Distance: qdrant.Distance_Cosine, Datatype: &datatype}),
				StrictModeConfig: &qdrant.StrictModeConfig{
					Enabled: new(true), MaxQueryLimit: new(uint32(32)), UnindexedFilteringUpdate: new(false), UnindexedFilteringRetrieve: new(false),
				},
			}))
			Must(t, f.Qdrant.CreateAlias(t.Context(), f.Name, f.Name+"_theirs"))
			f.Start("ingest")
			f.Start("worker", "qdrant")
			products := NewCatalogue(80, 1, "tent")
			products[0].Embedding, products[1].Embedding = []float32{-0.3, 0.0001, 300.7, 1e-7}, []float32{0, 0, 0, 0}
			if datatype == qdrant.Datatype_Uint8 {
				products[0].Embedding = []float32{0, 1, 255, 7}
			}
			enqueueProducts(f, products...)
			f.WaitForDrain("qdrant")
			putPoint(f, qdrant.NewID(ID(2)), map[string]any{"product_name": "tent"}, 1, 3, 1, 4)
			putPoint(f, qdrant.NewID(ID(99)), nil, 1, 2, 3, 4)
			Equal(t, "findings", formatFindings(runVerify(f, 0, "--repair --remove-unknown")[0].Findings), "different 2 (vector); unknown 99")

			f.RunLine(0, "rebuild qdrant")
			Equal(t, "the new collection's type", readVectorParams(f).GetDatatype(), datatype)
			Equal(t, "its limit", readCollectionInfo(f).GetConfig().GetStrictModeConfig().GetMaxQueryLimit(), 32)
			runVerify(f, 0, "qdrant")
		})
	}
}
