package telemetry_test

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/tools/devserver"
)

// service is a running process that serves HTTP.
type service struct {
	*devserver.Process
	t    testing.TB
	addr string
}

var listenAddrPattern = regexp.MustCompile(`"serving HTTP","addr":"([^"]+)"`)

func startService(fixture *Fixture, args ...string) service {
	fixture.T.Helper()
	s := service{t: fixture.T, Process: testenv.Start(fixture.T, fixture.WithEnv(Env{"HTTP_ADDR": "127.0.0.1:0"}), args...)}
	testenv.WaitUntil(fixture.T, "the process listens", func() bool { return listenAddrPattern.MatchString(s.Log()) })
	s.addr = listenAddrPattern.FindStringSubmatch(s.Log())[1]
	return s
}

func findFreeAddr(t testing.TB) string {
	t.Helper()
	port, err := devserver.FindFreePort()
	Must(t, err)
	return fmt.Sprint("127.0.0.1:", port)
}

func httpGet(t testing.TB, url string) (status int, body string) {
	t.Helper()
	response, err := http.Get(url)
	Must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	Must(t, err)
	return response.StatusCode, string(text)
}

func (s service) waitForResponse(path string, status int, body string) {
	s.t.Helper()
	testenv.WaitUntil(s.t, path+" returns "+body, func() bool {
		gotStatus, gotBody := httpGet(s.t, "http://"+s.addr+path)
		return gotStatus == status && strings.TrimSpace(gotBody) == body
	})
}

// stop expects a graceful shutdown, well before a call to Postgres would time out.
func (s service) stop() {
	s.t.Helper()
	Must(s.t, s.Signal(syscall.SIGTERM))
	select {
	case <-s.Done():
		Equal(s.t, "exit code", s.Wait(), 0)
	case <-time.After(20 * time.Second):
		s.t.Fatal("the process did not stop")
	}
}

// startPipeline returns once both sinks are registered, so that later changes are live ones.
func startPipeline(fixture *Fixture) service {
	fixture.T.Helper()
	fixture.Env["QDRANT_VECTOR_SIZE"] = "4"
	relay := startService(fixture, "run")
	waitForSinks(fixture)
	return relay
}

func waitForSinks(fixture *Fixture) {
	fixture.T.Helper()
	fixture.WaitForCondition("SELECT count(*) = 2 FROM relay.sinks WHERE identity <> '' AND backfill_after IS NULL")
}

// newWrongDimensionProduct returns a product that OpenSearch accepts and Qdrant rejects.
func newWrongDimensionProduct(n int) Product {
	product := Upsert(n, 1, "short vector")
	product.Embedding = []float32{1, 2}
	return product
}
