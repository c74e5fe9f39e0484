package qdrant_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"sync"
	"testing"

	"indexrelay/outbox"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/workers/qdrant"
)

// Qdrant accepts application/grpc+proto too, so only a proxy sees the difference.
func TestContentType(t *testing.T) {
	t.Parallel()
	target, err := url.Parse(testenv.QdrantURL(t))
	Must(t, err)
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = &http.Transport{Protocols: &protocols}
	var methods sync.Map
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		methods.Store(path.Base(request.URL.Path), true)
		Equal(t, "content-type of "+request.URL.Path, request.Header.Get("Content-Type"), "application/grpc")
		proxy.ServeHTTP(w, request)
	}))
	server.Config.Protocols = &protocols
	server.Start()
	t.Cleanup(server.Close)

	f := newFixture(t, qdrant.Config{URL: server.URL, VectorSize: 2}).createTarget()
	Equal(t, "outcomes", f.writeItems(makeItem(0, `{}`, 1, 2), outbox.Item{ProductID: ID(1), Deleted: true}), "ok; ok")
	Equal(t, "point is stored", f.compareItems(makeItem(0, `{}`, 1, 2))[0].MatchesEvent(), true)
	for _, method := range []string{"HealthCheck", "Create", "Upsert", "Delete", "Get"} {
		_, seen := methods.Load(method)
		Equal(t, "proxy saw "+method, seen, true)
	}
}
