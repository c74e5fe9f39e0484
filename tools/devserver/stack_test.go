package devserver_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/qdrant/go-client/qdrant"

	"indexrelay/tools/devserver"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startStack(t *testing.T, dir string, kinds ...devserver.Kind) *devserver.Stack {
	t.Helper()
	t.Cleanup(func() { requireNoError(t, devserver.Open(dir).Down(context.Background())) })
	s, err := devserver.Up(t.Context(), devserver.Config{Dir: dir, Servers: kinds})
	requireNoError(t, err)
	return s
}

func isListening(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// crashAndRestart kills the server, checks that it has exited, and restarts it at the same address.
func crashAndRestart(t *testing.T, s *devserver.Stack, kind devserver.Kind) {
	t.Helper()
	addr := s.Addr(kind)
	requireNoError(t, s.Kill(t.Context(), kind))
	if s.IsRunning(kind) || isListening(addr) {
		t.Fatalf("%s is still running after Kill", kind)
	}
	requireNoError(t, s.Start(t.Context(), kind))
	if s.Addr(kind) != addr {
		t.Fatalf("%s moved from %s to %s", kind, addr, s.Addr(kind))
	}
}

func runQuery(t *testing.T, s *devserver.Stack, sql string) string {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), s.URL(devserver.Postgres))
	requireNoError(t, err)
	defer conn.Close(t.Context())
	results, err := conn.PgConn().Exec(t.Context(), sql).ReadAll()
	requireNoError(t, err)
	return fmt.Sprintf("%s", results[len(results)-1].Rows)
}

func TestPostgres_KeepsDataAndSettingsAfterRestartAndCrash(t *testing.T) {
	t.Parallel()
	s := startStack(t, t.TempDir(), devserver.Postgres.With(map[string]string{"work_mem": "7MB"}))
	if pids := s.PIDs(devserver.Postgres); len(pids) < 2 {
		t.Errorf("pids %v lack the postmaster's children", pids)
	}
	if s.IsFake(devserver.Postgres) {
		t.Error("IsFake is true for a real server")
	}
	// An unlogged table survives a graceful stop and is emptied by crash recovery.
	runQuery(t, s, "CREATE TABLE kept AS SELECT 1; CREATE UNLOGGED TABLE unlogged_rows AS SELECT 1")
	const state = "SELECT (SELECT count(*) FROM kept), (SELECT count(*) FROM unlogged_rows), current_setting('work_mem'), current_setting('fsync')"

	requireNoError(t, s.Restart(t.Context(), devserver.Postgres))
	if got := runQuery(t, s, state); got != "[[1 1 7MB on]]" {
		t.Errorf("after a restart: %s", got)
	}
	crashAndRestart(t, s, devserver.Postgres)
	if got := runQuery(t, s, state); got != "[[1 0 7MB on]]" {
		t.Errorf("after a crash: %s", got)
	}
}

func TestOpenSearch_KeepsDataAfterCrash(t *testing.T) {
	t.Parallel()
	s := startStack(t, t.TempDir(), devserver.OpenSearch)
	_, _, err := devserver.CallOpenSearch(t.Context(), s.URL(devserver.OpenSearch), http.MethodPut, "/kept/_doc/1", `{"a":1}`)
	requireNoError(t, err)
	crashAndRestart(t, s, devserver.OpenSearch)
	_, reply, err := devserver.CallOpenSearch(t.Context(), s.URL(devserver.OpenSearch), http.MethodGet, "/kept/_source/1", "")
	requireNoError(t, err)
	if string(reply) != `{"a":1}` {
		t.Errorf("after a crash: %s", reply)
	}
}

func TestQdrant_KeepsDataAfterCrash(t *testing.T) {
	t.Parallel()
	s := startStack(t, t.TempDir(), devserver.Qdrant)
	client, err := devserver.DialQdrant(s.URL(devserver.Qdrant))
	requireNoError(t, err)
	requireNoError(t, client.CreateCollection(t.Context(), &qdrant.CreateCollection{
		CollectionName: "kept", VectorsConfig: qdrant.NewVectorsConfig(&qdrant.VectorParams{Size: 1, Distance: qdrant.Distance_Dot}),
	}))
	_, err = client.Upsert(t.Context(), &qdrant.UpsertPoints{
		CollectionName: "kept", Wait: new(true), Points: []*qdrant.PointStruct{{Id: qdrant.NewIDNum(1), Vectors: qdrant.NewVectors(1)}},
	})
	requireNoError(t, err)
	requireNoError(t, client.Close())

	crashAndRestart(t, s, devserver.Qdrant)
	client, err = devserver.DialQdrant(s.URL(devserver.Qdrant))
	requireNoError(t, err)
	defer client.Close()
	count, err := client.Count(t.Context(), &qdrant.CountPoints{CollectionName: "kept"})
	requireNoError(t, err)
	if count != 1 {
		t.Errorf("%d points after a crash", count)
	}
}

func TestStack_UpIsIdempotentAndDownIsIsolated(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first, other := startStack(t, dir, devserver.Qdrant), startStack(t, t.TempDir(), devserver.Qdrant)
	pids, addr := first.PIDs(devserver.Qdrant), first.Addr(devserver.Qdrant)
	if again := startStack(t, dir, devserver.Qdrant).PIDs(devserver.Qdrant); !slices.Equal(again, pids) {
		t.Errorf("a second Up changed the pids from %v to %v", pids, again)
	}
	env, err := devserver.ReadEnv(dir)
	requireNoError(t, err)
	if len(env) != 1 || env["QDRANT_URL"] != "http://"+addr {
		t.Errorf("env: %v", env)
	}

	requireNoError(t, devserver.Open(dir).Down(t.Context()))
	if _, err := devserver.ReadEnv(dir); err == nil || isListening(addr) {
		t.Error("Down left the env file or the server")
	}
	if !isListening(other.Addr(devserver.Qdrant)) {
		t.Error("Down stopped another stack's server")
	}
}

func TestUp_ErrorIncludesLogOfExitedServer(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	_, err := devserver.Up(t.Context(), devserver.Config{Dir: dir, Servers: []devserver.Kind{devserver.Postgres.With(map[string]string{"no_such": "1"})}})
	requireNoError(t, devserver.Open(dir).Down(t.Context()))
	if err == nil || !strings.Contains(err.Error(), `unrecognized configuration parameter "no_such"`) {
		t.Errorf("got %v", err)
	}
}
