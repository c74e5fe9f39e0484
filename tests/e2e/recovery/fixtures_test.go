package recovery

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/qdrant/go-client/qdrant"

	"indexrelay/internal/postgres"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/tools/devserver"
)

// useDatabase switches the fixture, and the processes that it starts later, to databaseURL.
func useDatabase(f *Fixture, databaseURL string) {
	f.T.Helper()
	db, err := postgres.Open(databaseURL)
	Must(f.T, err)
	f.T.Cleanup(db.Close)
	f.Postgres, f.DB, f.Env["DATABASE_URL"] = db, db.Pool(), databaseURL
}

// newClusterFixture returns a fixture with a private Postgres and a subscription that can be replayed.
func newClusterFixture(t *testing.T) (*Fixture, *devserver.PostgresCluster) {
	t.Helper()
	directory, kind := t.TempDir(), devserver.Postgres.With(map[string]string{"shared_buffers": "32MB", "fsync": "off"})
	t.Cleanup(func() { Must(t, devserver.Open(directory).Down(context.Background())) })
	servers, err := devserver.Up(t.Context(), devserver.Config{Dir: directory, Servers: []devserver.Kind{kind}})
	Must(t, err)
	cluster, err := devserver.NewPostgresCluster(servers, kind)
	Must(t, err)
	t.Cleanup(cluster.Close)
	f := New(t, devserver.RetainAcked)
	useDatabase(f, cluster.URL("postgres"))
	f.RunLine(0, "migrate")
	return f, cluster
}

func promoteCopy(f *Fixture, replica *devserver.PostgresCopy) {
	f.T.Helper()
	Must(f.T, replica.Promote(f.T.Context(), nil))
	f.DB.Reset()
}

// copyDatabase copies the fixture's database on the shared server. No process may be connected to it.
func copyDatabase(f *Fixture) (copyURL string) {
	f.T.Helper()
	getName := func(databaseURL string) string {
		parsed, err := url.Parse(databaseURL)
		Must(f.T, err)
		return path.Base(parsed.Path)
	}
	copyURL = testenv.CreateDatabase(f.T)
	config := f.DB.Config().ConnConfig
	config.Database = "postgres"
	f.DB.Reset()
	admin, err := pgx.ConnectConfig(f.T.Context(), config)
	Must(f.T, err)
	defer admin.Close(f.T.Context())
	copyName, sourceName := getName(copyURL), getName(f.Env["DATABASE_URL"])
	for _, statement := range []string{"DROP DATABASE " + copyName, "CREATE DATABASE " + copyName + " TEMPLATE " + sourceName} {
		_, err = admin.Exec(f.T.Context(), statement)
		Must(f.T, err)
	}
	return copyURL
}

// newDeployment returns a fixture with its own database and topic, and with other's targets.
func newDeployment(other *Fixture) *Fixture {
	f := New(other.T)
	f.Name, f.Env["OPENSEARCH_INDEX_NAME"], f.Env["QDRANT_COLLECTION_NAME"] = other.Name, other.Name, other.Name
	return f
}

// startWithProducts starts a pipeline and delivers productCount products at version 1, named "v1".
func startWithProducts(f *Fixture, productCount int) *devserver.Process {
	f.T.Helper()
	process := f.Start("run")
	f.Publish(NewCatalogue(productCount, 1, "v1")...)
	f.WaitForDrain()
	return process
}

func assertExits(t testing.TB, process *devserver.Process, expectedCode int, substrings ...string) {
	t.Helper()
	select {
	case <-process.Done():
	case <-time.After(time.Minute):
		t.Fatal("the process did not exit")
	}
	Equal(t, "exit code", process.Wait(), expectedCode)
	AssertContains(t, process.Log(), substrings...)
}

// readVersions returns a string that changes with any write to products 0 to productCount-1, in either sink.
func readVersions(f *Fixture, productCount int) string {
	f.T.Helper()
	ids, request := make([]string, productCount), &qdrant.GetPoints{CollectionName: f.Name, WithPayload: qdrant.NewWithPayload(true)}
	for n := range ids {
		ids[n], request.Ids = ID(n), append(request.Ids, qdrant.NewID(ID(n)))
	}
	points, err := f.Qdrant.Get(f.T.Context(), request)
	Must(f.T, err)
	fences := map[string]int64{}
	for _, point := range points {
		fences[point.GetId().GetUuid()] = point.GetPayload()["relay_fence"].GetIntegerValue()
	}
	documents := f.CallOpenSearch(http.MethodPost, "/"+f.Name+"/_mget?filter_path=docs._version,docs.found", `{"ids":["`+strings.Join(ids, `","`)+`"]}`)
	return fmt.Sprint(string(documents), fences)
}

func assertNames(f *Fixture, expectedNames ...string) {
	f.T.Helper()
	for n, name := range expectedNames {
		f.ExpectName(n, name)
	}
}

const resetAllRows = "UPDATE relay.outbox SET status = 'pending'"
