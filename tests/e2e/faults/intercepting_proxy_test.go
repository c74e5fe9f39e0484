package faults

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"sync"

	. "indexrelay/tests/relaytest"
)

// bulkRequest is an intercepted bulk request.
type bulkRequest struct {
	*http.Request
	ids []string
	// forward sends the request to OpenSearch and copies the response.
	forward func(http.ResponseWriter)
}

// bulkHandler responds to a bulk request instead of OpenSearch.
type bulkHandler func(http.ResponseWriter, bulkRequest)

// interceptingProxy is a reverse proxy to OpenSearch that records bulk requests and can respond to them itself.
type interceptingProxy struct {
	mu       sync.Mutex
	handler  bulkHandler
	requests [][]string
}

var actionIDPattern = regexp.MustCompile(`(?m)^\{"(?:index|delete)":\{"_id":"([^"]+)"`)

func startInterceptingProxy(f *Fixture) *interceptingProxy {
	target, err := url.Parse(f.Env["OPENSEARCH_URL"])
	Must(f.T, err)
	reverseProxy, proxy := httputil.NewSingleHostReverseProxy(target), &interceptingProxy{}
	reverseProxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		request.Body = io.NopCloser(bytes.NewReader(body))
		b := bulkRequest{Request: request, forward: func(w http.ResponseWriter) { reverseProxy.ServeHTTP(w, request) }}
		if strings.HasSuffix(request.URL.Path, "/_bulk") {
			for _, match := range actionIDPattern.FindAllSubmatch(body, -1) {
				b.ids = append(b.ids, string(match[1]))
			}
			if handler := proxy.recordRequest(b.ids); handler != nil {
				handler(w, b)
				return
			}
		}
		b.forward(w)
	}))
	f.T.Cleanup(server.Close)
	f.Env["OPENSEARCH_URL"] = server.URL
	return proxy
}

func (p *interceptingProxy) recordRequest(ids []string) bulkHandler {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests = append(p.requests, ids)
	return p.handler
}

// setHandler sets the handler of bulk requests, where nil forwards them, and clears the recorded requests.
func (p *interceptingProxy) setHandler(handler bulkHandler) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.handler, p.requests = handler, nil
}

// listRequests returns the ids in each recorded bulk request.
func (p *interceptingProxy) listRequests() [][]string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.requests
}

func respondWith(status int, body string) bulkHandler {
	return func(w http.ResponseWriter, _ bulkRequest) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// buildBulkReply returns a bulk reply with one item per result.
func buildBulkReply(results ...string) string {
	return `{"items":[{"index":` + strings.Join(results, `},{"index":`) + `}]}`
}

const createdResult = `{"status":201}`
