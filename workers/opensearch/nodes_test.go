package opensearch_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/workers"
	"indexrelay/workers/opensearch"
)

const nodePassword = "hunter,2"

// proxyNode is an address of the shared OpenSearch that requires a password and can fail.
type proxyNode struct {
	*httptest.Server
	fault atomic.Pointer[http.HandlerFunc]
}

func startProxyNode(t *testing.T) *proxyNode {
	target, err := url.Parse(testenv.OpenSearchURL(t))
	Must(t, err)
	node, proxy := &proxyNode{}, httputil.NewSingleHostReverseProxy(target)
	node.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if fault := node.fault.Load(); fault != nil {
			(*fault)(w, request)
		} else if _, password, _ := request.BasicAuth(); password != nodePassword {
			w.WriteHeader(http.StatusUnauthorized)
		} else {
			proxy.ServeHTTP(w, request)
		}
	}))
	t.Cleanup(node.Close)
	return node
}

func TestNodePool(t *testing.T) {
	t.Parallel()
	for name, injectFault := range map[string]func(*testing.T, *proxyNode){
		"RefusedConnection": func(_ *testing.T, node *proxyNode) { node.Close() },
		"HungNode": func(t *testing.T, node *proxyNode) {
			node.fault.Store(new(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-t.Context().Done() })))
		},
		"BadGateway": func(_ *testing.T, node *proxyNode) {
			node.fault.Store(new(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, first, second := newFixture(t, "tags"), startProxyNode(t), startProxyNode(t)
			f.configure(opensearch.Config{URL: strings.Replace(first.URL, "//", "//relay:"+nodePassword+"@", 1) + ", " + second.URL}, "")
			f.createTarget()
			injectFault(t, first)
			// A bulk request that the node may have received is not repeated; its rows are retried.
			if _, requestFailure := f.sink.WriteItems(t.Context(), 1, makeItems(`{"tags":"a"}`)); requestFailure != nil {
				Equal(t, "class", requestFailure.Class, workers.ErrorUnavailable)
			}
			f.fence = 1
			f.expectClasses(f.writeDocuments(`{"tags":"b"}`), "ok")
			Equal(t, "written documents", f.searchIDs(f.name, `{"term":{"tags":"b"}}`), "0")

			f.configure(opensearch.Config{URL: first.URL + "," + second.URL, User: "relay", Password: nodePassword}, "")
			f.identifyTarget()
		})
	}
	t.Run("ErrorsQuoteNoPassword", func(t *testing.T) {
		node := startProxyNode(t)
		node.Close()
		address := strings.Replace(node.URL, "//", "//relay:"+nodePassword+"@", 1)
		for _, addresses := range []string{address + "," + address, address + "," + strings.TrimPrefix(address, "http://"), address + ",127.0.0.1", address + ",http://"} {
			sink, err := opensearch.New(opensearch.Kind, opensearch.Config{URL: addresses, Index: "products", Fields: []string{"tags"}})
			if err == nil {
				_, err = sink.ReadTargetID(t.Context())
			}
			if err == nil || strings.Contains(fmt.Sprint(err), "hunter") {
				t.Errorf("addresses %s: got error %v, expected one without the password", addresses, err)
			}
		}
	})
}
