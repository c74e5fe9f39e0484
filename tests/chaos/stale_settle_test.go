package chaos

import (
	"bytes"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"syscall"
	"time"

	. "indexrelay/tests/relaytest"
	"indexrelay/tools/devserver"
)

// injectStaleSettle makes a worker settle a successful write after another worker has claimed the row
// for a newer event and was killed before writing it. Only the settle's fence check keeps that row
// undelivered. It adds its events to s, so checkOutcome reports a stale product if the check fails.
func (r *suiteRun) injectStaleSettle(s *stream, random *rand.Rand) {
	target := &r.sinks[0]
	workers := r.listWorkers(target)
	staleWorker, killedWorker := workers[0], workers[1]
	older, newer := s.addUpdatedProduct(random)
	publish := func(m message) {
		batch := []message{m}
		Must(r.t, r.publishMessages(batch))
		s.messages = append(s.messages, batch...)
		r.waitForStored()
	}
	expireLease := func() {
		Exec(r.t, r.db, "UPDATE relay.outbox SET leased_until = now() WHERE sink = $1 AND product_id = $2 AND leased_until > now()", target.name, older.productID)
	}
	for _, worker := range workers {
		Must(r.t, worker.stop(syscall.SIGKILL))
	}

	publish(older)
	staleWrite := r.startWithBlockedWrite(staleWorker, older.productID)
	publish(newer)
	expireLease()
	r.startWithBlockedWrite(killedWorker, older.productID)
	Must(r.t, killedWorker.stop(syscall.SIGKILL))

	staleWrite.release()
	Must(r.t, staleWorker.stop(syscall.SIGTERM)) // it finishes the write and the settle before it exits
	Equal(r.t, "name that the stale worker wrote", r.readSink(*target)[older.productID].Name, s.sequences[len(s.sequences)-1][0].Name)

	expireLease()
	for _, worker := range workers {
		Must(r.t, worker.start())
	}
	r.waitForDrain()
}

// startWithBlockedWrite starts an OpenSearch worker and returns once it has claimed and read productID
// and its write is blocked. Later starts of the worker use its usual settings again.
func (r *suiteRun) startWithBlockedWrite(worker *managedProcess, productID string) *blockingProxy {
	proxy, usualEnv := r.startBlockingProxy(productID), worker.config.Env
	defer func() { worker.config.Env = usualEnv }()
	worker.config.Env = maps.Clone(usualEnv)
	maps.Copy(worker.config.Env, Env{
		"OPENSEARCH_URL": proxy.url,
		"LEASE":          "10m", // only SQL expires it, so no step depends on timing
		"CONCURRENCY":    "1",   // the blocked worker cannot claim the row a second time
	})
	Must(r.t, worker.start())
	select {
	case <-proxy.blocked:
	case <-time.After(stallTimeout):
		r.t.Fatalf("%s did not write product %s within %s; the logs are in %s", worker.name, productID, stallTimeout, r.dir)
	}
	return proxy
}

// blockingProxy is a proxy to OpenSearch that blocks the bulk requests for one product until release
// is called. It drops a blocked request whose client disconnects.
type blockingProxy struct {
	url string
	// blocked is closed when the first such request arrives.
	blocked <-chan struct{}
	release func()
}

func (r *suiteRun) startBlockingProxy(productID string) *blockingProxy {
	upstream, err := url.Parse(r.servers.URL(devserver.OpenSearch))
	Must(r.t, err)
	reverseProxy := httputil.NewSingleHostReverseProxy(upstream)
	reverseProxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	blocked, released := make(chan struct{}), make(chan struct{})
	signalBlocked := sync.OnceFunc(func() { close(blocked) })
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body) // a truncated body fails upstream
		request.Body = io.NopCloser(bytes.NewReader(body))
		if strings.HasSuffix(request.URL.Path, "/_bulk") && bytes.Contains(body, []byte(productID)) {
			signalBlocked()
			select {
			case <-released:
			case <-request.Context().Done():
				return
			}
		}
		reverseProxy.ServeHTTP(w, request)
	}))
	r.t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	return &blockingProxy{url: server.URL, blocked: blocked, release: func() { close(released) }}
}
