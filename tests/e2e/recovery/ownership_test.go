package recovery

import (
	"net/http"
	"strings"
	"testing"

	"github.com/qdrant/go-client/qdrant"

	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
)

var sinkKinds = []string{"opensearch", "qdrant"}

func getInstallationID(f *Fixture) string {
	return Query[string](f.T, f.DB, "SELECT id::text FROM relay.installation")
}

// removeMarks removes the ownership marks, as if a release without them had written the targets.
func removeMarks(f *Fixture) {
	f.T.Helper()
	f.CallOpenSearch(http.MethodPut, "/"+f.Name+"/_mapping", `{"_meta":{}}`)
	Must(f.T, f.Qdrant.UpdateCollection(f.T.Context(), &qdrant.UpdateCollection{
		CollectionName: f.Name + "_relay_1", Metadata: map[string]*qdrant.Value{"relay_owner_" + getInstallationID(f): qdrant.NewValueNull()},
	}))
}

func TestOwnership(t *testing.T) {
	t.Parallel()

	t.Run("AnotherInstallationIsRefusedUntilItTakesOver", func(t *testing.T) {
		t.Parallel()
		production := New(t)
		owner := startWithProducts(production, 2)
		staging := newDeployment(production)
		staging.Env = staging.WithEnv(Env{"OPENSEARCH_ACCEPT_LOSS": "true", "QDRANT_ACCEPT_LOSS": "true"})
		staging.Start("ingest")
		staging.Publish(Upsert(0, 1, "staging"), Delete(1, 2))
		for _, kind := range sinkKinds {
			staging.RunLine(2, "worker "+kind, getInstallationID(production), "sink take-over "+kind)
			(&Fixture{T: t, Env: staging.WithEnv(Env{"SHARED_TARGET": "true"})}).RunLine(2, "worker "+kind, getInstallationID(production))
		}
		assertNames(production, "v1", "v1")

		for _, kind := range sinkKinds {
			staging.RunLine(0, "sink take-over "+kind, getInstallationID(production))
			staging.Start("worker", kind)
		}
		assertExits(t, owner, 2, getInstallationID(staging))
		staging.WaitForDrain()
		assertNames(production, "staging", Absent)
		production.RunLine(2, "verify --repair --rewind", getInstallationID(staging))
		production.RunLine(2, "rebuild qdrant", getInstallationID(staging))
	})

	t.Run("OwnerWithoutAMarkIsDetectedByItsFences", func(t *testing.T) {
		t.Parallel()
		production := New(t)
		startWithProducts(production, 1).Kill()
		removeMarks(production)
		staging := newDeployment(production)
		for _, kind := range sinkKinds {
			staging.RunLine(2, "worker "+kind, "another indexrelay installation")
			staging.RunLine(0, "sink take-over "+kind)
		}
		staging.Start("run")
		staging.Publish(Upsert(0, 1, "staging"))
		staging.WaitForDrain()
		assertNames(staging, "staging")
	})

	t.Run("SecondSinkOnOneTargetIsRefused", func(t *testing.T) {
		t.Parallel()
		f := New(t)
		first := startWithProducts(f, 1)
		second := &Fixture{T: t, Env: f.WithEnv(Env{
			"SINK_NAME": "second", "OPENSEARCH_FIELDS": "tags", "OPENSEARCH_ACCEPT_LOSS": "true",
			"QDRANT_PAYLOAD_FIELDS": "tags", "QDRANT_ACCEPT_LOSS": "true",
		})}
		second.RunLine(2, "worker opensearch", `belongs to sink \"opensearch\"`)
		f.RunLine(0, "sink remove second")
		second.RunLine(2, "worker qdrant", `belongs to sink \"qdrant\"`)
		assertNames(f, "v1")

		second.RunLine(0, "sink take-over second")
		assertExits(t, first, 2, `belongs to sink \"second\"`)
		second.Start("worker", "qdrant")
		f.WaitForDrain("second")
		Equal(t, "tags in the point", len(f.GetPoint(ID(0)).GetPayload()["tags"].GetListValue().GetValues()), 1)
	})

	t.Run("CloneIsRefusedWhileTheOriginalRuns", func(t *testing.T) {
		t.Parallel()
		production := New(t)
		startWithProducts(production, 1).Kill()
		clone := newDeployment(production)
		useDatabase(clone, copyDatabase(production))
		owner := production.Start("run")
		testenv.WaitUntil(t, "the original's workers to start", func() bool { return strings.Count(owner.Log(), `"msg":"writing"`) == 2 })
		clone.Start("ingest")
		clone.Publish(Upsert(0, 2, "clone"))
		for _, kind := range sinkKinds { // the original is idle, so the clone is not behind
			clone.RunLine(2, "worker "+kind, "another copy of this database")
		}
		production.Publish(Upsert(0, 2, "v2"))
		production.WaitForDrain()
		clone.RunLine(2, "verify --repair --rewind", "another copy of this database")
		assertNames(production, "v2")

		clone.RunLine(0, "sink take-over qdrant")
		assertExits(t, owner, 2, "another copy of this database")
	})

	t.Run("SharedTargetAcceptsSeveralDatabases", func(t *testing.T) {
		t.Parallel()
		first := New(t)
		second := newDeployment(first)
		first.Env["SHARED_TARGET"], second.Env["SHARED_TARGET"] = "true", "true"
		startWithProducts(first, 2)
		process := second.Start("run")
		second.Publish(Upsert(2, 1, "second"))
		second.WaitForDrain()
		process.Kill()
		backupURL := copyDatabase(second)
		delete(first.Env, "SHARED_TARGET") // commands find it in the marks
		first.RunLine(0, "verify")
		for _, command := range []string{"verify --repair --remove-unknown", "import --from-sinks", "rebuild qdrant", "rebuild opensearch"} {
			first.RunLine(2, command, "SHARED_TARGET")
		}

		process = second.Start("run")
		second.Publish(Delete(2, 2))
		second.WaitForDrain()
		process.Kill()
		useDatabase(second, backupURL)
		second.Start("run")
		waitUntilBehind(second)
		first.Publish(Delete(0, 2))
		first.WaitForDrain()
		assertNames(first, Absent, "v1", Absent)
	})

	t.Run("MovedAliasRedirectsNoWrite", func(t *testing.T) {
		t.Parallel()
		f := New(t)
		process := startWithProducts(f, 1)
		other := f.Name + "_other"
		f.CallOpenSearch(http.MethodPut, "/"+other+"/_doc/"+ID(0)+"?refresh=true", `{"product_name":"foreign","price":3}`)
		Must(t, f.Qdrant.CreateCollection(t.Context(), &qdrant.CreateCollection{
			CollectionName: other, VectorsConfig: qdrant.NewVectorsConfig(&qdrant.VectorParams{Size: 4, Distance: qdrant.Distance_Dot}),
		}))
		_, err := f.Qdrant.Upsert(t.Context(), &qdrant.UpsertPoints{CollectionName: other, Wait: new(true), Points: []*qdrant.PointStruct{{
			Id: qdrant.NewID(ID(0)), Vectors: qdrant.NewVectors(1, 2, 3, 4),
			Payload: map[string]*qdrant.Value{"product_name": qdrant.NewValueString("foreign"), "price": qdrant.NewValueInt(3)},
		}}})
		Must(t, err)
		f.CallOpenSearch(http.MethodPost, "/_aliases", `{"actions":[{"remove":{"index":"`+f.Name+`_relay_1","alias":"`+f.Name+`"}},{"add":{"index":"`+other+`","alias":"`+f.Name+`"}}]}`)
		Must(t, f.Qdrant.CreateAlias(t.Context(), f.Name, other))
		testenv.WaitUntil(t, "the worker to exit, under constant resets", func() bool {
			Exec(t, f.DB, resetAllRows)
			select {
			case <-process.Done():
				return true
			default:
				return false
			}
		})
		assertExits(t, process, 2, "price")
		assertNames(f, "foreign")
	})
}
