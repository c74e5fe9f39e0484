package recovery

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/qdrant/go-client/qdrant"

	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
)

func readMetadata(f *Fixture) string {
	f.T.Helper()
	info, err := f.Qdrant.GetCollectionInfo(f.T.Context(), f.Name)
	Must(f.T, err)
	values := map[string]string{}
	for key, value := range info.GetConfig().GetMetadata() {
		values[key] = value.GetStringValue()
	}
	return fmt.Sprint(string(f.CallOpenSearch(http.MethodGet, "/"+f.Name+"/_mapping?filter_path=**._meta", "")), values)
}

func TestMetadata(t *testing.T) {
	t.Parallel()

	t.Run("VerifyDoesNotWriteMetadata", func(t *testing.T) {
		t.Parallel()
		f := New(t)
		startWithProducts(f, 2).Kill()
		before := readMetadata(f)
		f.CallOpenSearch(http.MethodDelete, "/"+f.Name+"/_doc/"+ID(0), "")
		f.RunLine(3, "verify")
		f.RunLine(0, "verify --repair")
		Equal(t, "metadata", readMetadata(f), before)

		Must(t, f.Qdrant.DeleteCollection(t.Context(), f.Name+"_relay_1"))
		Must(t, f.Qdrant.CreateCollection(t.Context(), &qdrant.CreateCollection{
			CollectionName: f.Name, VectorsConfig: qdrant.NewVectorsConfig(&qdrant.VectorParams{Size: 4, Distance: qdrant.Distance_Dot}),
		}))
		before = readMetadata(f)
		f.RunLine(3, "verify qdrant", "is not the target")
		Equal(t, "metadata of a foreign collection", readMetadata(f), before)
	})

	t.Run("OtherKeysAndSettingsAreKept", func(t *testing.T) {
		t.Parallel()
		f := New(t)
		const mapping = `"_meta":{"team":{"name":"search"}},"_source":{"excludes":["secret"]},"date_detection":false`
		f.CallOpenSearch(http.MethodPut, "/"+f.Name, `{"mappings":{"dynamic":"false",`+mapping+`}}`)
		startWithProducts(f, 1)
		AssertContains(t, string(f.CallOpenSearch(http.MethodGet, "/"+f.Name+"/_mapping", "")),
			`"team":{"name":"search"}`, `"excludes":["secret"]`, `"date_detection":false`, `"dynamic":"false"`, "relay_owner_"+getInstallationID(f))
	})

	t.Run("LostMarkIsWrittenAgain", func(t *testing.T) {
		t.Parallel()
		f := New(t)
		startWithProducts(f, 1)
		removeMarks(f)
		staging := newDeployment(f)
		for _, kind := range sinkKinds {
			testenv.WaitUntil(t, "the error to name the owner", func() bool {
				_, stderr, _ := staging.Run("worker", kind)
				return strings.Contains(stderr, getInstallationID(f))
			})
		}
	})

	t.Run("WorkerWithoutPermissionHonoursTheMark", func(t *testing.T) {
		t.Parallel()
		production := New(t)
		startWithProducts(production, 1).Kill()
		staging := newDeployment(production)
		staging.Env = withFakePermissions(staging)
		for _, kind := range sinkKinds {
			staging.RunLine(2, "worker "+kind, getInstallationID(production))
			staging.RunLine(2, "sink take-over "+kind, "credentials")
		}
	})

	t.Run("WorkerWithoutPermissionReliesOnItems", func(t *testing.T) {
		t.Parallel()
		f := New(t)
		startWithProducts(f, 2).Kill()
		removeMarks(f)
		administrator := &Fixture{T: t, Env: f.Env}
		f.Env = withFakePermissions(f)
		backupURL := copyDatabase(f)
		process := f.Start("run")
		f.Publish(Upsert(0, 2, "v2"), Delete(1, 2))
		f.WaitForDrain()
		assertNames(f, "v2", Absent)
		waitForProblem(f, "target_unmarked")
		administrator.RunLine(2, "rebuild qdrant", "scoped")
		Equal(t, "sinks after the refused rebuild", Query[int](t, f.DB, "SELECT count(*) FROM relay.sinks"), 2)

		process.Kill()
		useDatabase(f, backupURL)
		Exec(t, f.DB, resetAllRows)
		f.Start("run")
		waitUntilBehind(f)
		assertNames(f, "v2", Absent)
	})

	t.Run("UnmarkedTargetReliesOnTheOtherSink", func(t *testing.T) {
		t.Parallel()
		f := New(t)
		startWithProducts(f, 1).Kill()
		f.Env["QDRANT_URL"] = startFakeScopedKey(f)
		backupURL := copyDatabase(f)
		process := f.Start("run")
		f.Publish(Delete(0, 2))
		f.WaitForDrain()
		process.Kill()

		useDatabase(f, backupURL)
		Exec(t, f.DB, resetAllRows)
		f.Start("worker", "qdrant")
		f.WaitForCondition("SELECT access = 'scoped' FROM relay.targets WHERE sink = 'qdrant'")
		f.Start("worker", "opensearch")
		waitUntilBehind(f)
		assertNames(f, Absent)
	})
}
