package opensearch_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/workers/opensearch"
)

// recordingServer records the requests that it receives, and counts its open connections.
type recordingServer struct {
	*httptest.Server
	connectionCount atomic.Int32
	mu              sync.Mutex
	requests        []string
}

func startRecordingServer(t *testing.T, handler http.HandlerFunc) *recordingServer {
	server := &recordingServer{}
	server.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		server.mu.Lock()
		server.requests = append(server.requests, request.Method+" "+request.URL.Path)
		server.mu.Unlock()
		handler(w, request)
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			server.connectionCount.Add(1)
		case http.StateClosed:
			server.connectionCount.Add(-1)
		}
	}
	server.Start()
	t.Cleanup(server.Close)
	return server
}

func (s *recordingServer) listRequests() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.requests, ", ")
}

func writeIndexReply(w http.ResponseWriter, _ *http.Request) {
	_, _ = io.WriteString(w, `{"products":{"settings":{"index":{"uuid":"1"}}}}`)
}

func openSink(t *testing.T, url string) *opensearch.Sink {
	t.Helper()
	sink, err := opensearch.New(opensearch.Kind, opensearch.Config{URL: url, Index: "products", Fields: []string{"tags"}})
	Must(t, err)
	t.Cleanup(func() { Must(t, sink.Close()) })
	return sink
}

func TestClient_SendsNoBackgroundRequests(t *testing.T) {
	t.Setenv("OPENSEARCH_GO_ROUTER", "true")
	t.Setenv("OPENSEARCH_GO_NODE_STATS_INTERVAL", "10ms")
	server := startRecordingServer(t, func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("Connection", "close") // it triggers a health check in the library
		writeIndexReply(w, request)
	})
	_, err := openSink(t, server.URL+"/prefix/").ReadTargetID(t.Context())
	Must(t, err)
	time.Sleep(300 * time.Millisecond) // the absence of a request is no event to wait for
	Equal(t, "requests", server.listRequests(), "GET /prefix/products")
}

func TestClient_DoesNotRetry(t *testing.T) {
	t.Parallel()
	const abortConnection = 0
	for _, status := range []int{abortConnection, http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout} {
		t.Run(fmt.Sprint("Status", status), func(t *testing.T) {
			server := startRecordingServer(t, func(w http.ResponseWriter, _ *http.Request) {
				if status == abortConnection {
					panic(http.ErrAbortHandler)
				}
				w.WriteHeader(status)
			})
			sink := openSink(t, server.URL)
			// The second call also shows that a failure does not block later requests.
			for requestCount := 1; requestCount <= 2; requestCount++ {
				_, err := sink.ReadTargetID(t.Context())
				Equal(t, "failed", err != nil, true)
				Equal(t, "requests", server.listRequests(), strings.Join(slices.Repeat([]string{"GET /products"}, requestCount), ", "))
			}
		})
	}
}

func TestClient_FailureCauseHasNoRequestURL(t *testing.T) {
	t.Parallel()
	server := startRecordingServer(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	_, requestFailure := openSink(t, server.URL).WriteItems(t.Context(), 1, makeItems(`{}`))
	Equal(t, "cause", fmt.Sprint(requestFailure), "cannot reach OpenSearch (EOF)")
}

func TestClose_ReleasesConnectionsToEveryNode(t *testing.T) {
	t.Parallel()
	first := startRecordingServer(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	second := startRecordingServer(t, writeIndexReply)
	sink := openSink(t, first.URL+","+second.URL)
	_, err := sink.ReadTargetID(t.Context())
	Must(t, err)
	Equal(t, "both nodes are connected", first.connectionCount.Load() > 0 && second.connectionCount.Load() > 0, true)

	Must(t, sink.Close())
	testenv.WaitUntil(t, "no open connection", func() bool { return first.connectionCount.Load()+second.connectionCount.Load() == 0 })
}
