package telemetry_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"indexrelay/internal/telemetry"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
)

func TestHealth_LiveAndReadyDuringSinkOutage(t *testing.T) {
	t.Parallel()
	fixture := New(t)
	fixture.AddProxy("OPENSEARCH_URL").Down()
	worker := startService(fixture, "worker", "opensearch")
	fixture.WaitForCondition("SELECT last_error IS NOT NULL FROM relay.sinks")

	worker.waitForResponse("/healthz", 200, "ok")
	worker.waitForResponse("/readyz", 200, "ok")
}

func TestHealth_LiveButNotReadyDuringPostgresOutage(t *testing.T) {
	t.Parallel()
	fixture := New(t)
	postgres := fixture.AddProxy("DATABASE_URL")
	postgres.Down()
	ingester := startService(fixture, "ingest")
	runHealthcheck := func(args ...string) int {
		_, _, code := testenv.Run(t, Env{"HTTP_ADDR": ingester.addr}, append([]string{"healthcheck"}, args...)...)
		return code
	}

	ingester.waitForResponse("/readyz", 503, "waiting for Postgres and a current schema")
	Equal(t, "healthcheck before Postgres is up", runHealthcheck(), 0)
	Equal(t, "healthcheck --ready before Postgres is up", runHealthcheck("--ready"), 1)

	postgres.Up()
	ingester.waitForResponse("/readyz", 200, "ok")
	Equal(t, "healthcheck --ready", runHealthcheck("--ready"), 0)

	postgres.Down()
	ingester.waitForResponse("/readyz", 503, "Postgres does not answer")
	ingester.waitForResponse("/healthz", 200, "ok")
}

func TestHealth_NotReadyDuringShutdown(t *testing.T) {
	t.Parallel()
	db, _ := NewDatabase(t)
	routes := http.NewServeMux()
	ctx, stop := context.WithCancel(t.Context())
	telemetry.NewHealth(routes, db.Pool()).MarkReady(ctx)
	server := httptest.NewServer(routes)
	defer server.Close()
	process := service{t: t, addr: server.Listener.Addr().String()}

	process.waitForResponse("/readyz", 200, "ok")
	stop()
	process.waitForResponse("/readyz", 503, "stopping")
	process.waitForResponse("/healthz", 200, "ok")
}

func TestHealthcheck_FailsWithoutResponseOrValidAddress(t *testing.T) {
	t.Parallel()
	unreachable := testenv.NewProxy(t, "")
	unreachable.Down()
	for addr, expected := range map[string]int{unreachable.Addr(): 1, "": 2, "8080": 2} {
		_, stderr, code := testenv.Run(t, Env{"HTTP_ADDR": addr}, "healthcheck")
		Equal(t, "exit code for "+addr, code, expected)
		Equal(t, "names the setting: "+stderr, strings.Contains(stderr, "HTTP_ADDR"), expected == 2)
	}
}

func TestProbeURL_UsesLoopbackForUnspecifiedAddress(t *testing.T) {
	t.Parallel()
	for addr, expected := range map[string]string{
		":8080": "127.0.0.1:8080", "0.0.0.0:8080": "127.0.0.1:8080", "[::]:8080": "127.0.0.1:8080",
		"[::1]:8080": "[::1]:8080", "localhost:8080": "localhost:8080",
	} {
		url, err := telemetry.ProbeURL(addr, "/healthz")
		Must(t, err)
		Equal(t, addr, url, "http://"+expected+"/healthz")
	}
}
