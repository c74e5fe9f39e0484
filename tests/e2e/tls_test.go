package e2e

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/tools/devserver"
)

// startTLSProxy adds TLS and authentication to a local server, which has neither.
func startTLSProxy(t *testing.T, upstreamURL string, isGRPC bool, isAuthorized func(*http.Request) bool) (address *url.URL, caFile string) {
	target, err := url.Parse(upstreamURL)
	Must(t, err)
	protocols := new(http.Protocols)
	protocols.SetHTTP1(!isGRPC)
	protocols.SetUnencryptedHTTP2(isGRPC)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, proxy.ErrorLog = &http.Transport{Protocols: protocols}, log.New(io.Discard, "", 0)
	proxy.ModifyResponse = func(reply *http.Response) error {
		// A gRPC error is a trailers-only response, which the proxy would forward as headers without trailers.
		if reply.Header.Get("Grpc-Status") != "" {
			reply.Trailer = http.Header{"Grpc-Status": reply.Header["Grpc-Status"], "Grpc-Message": reply.Header["Grpc-Message"]}
		}
		return nil
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if isAuthorized(request) {
			proxy.ServeHTTP(w, request)
		} else {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	server.EnableHTTP2, server.Config.ErrorLog = isGRPC, proxy.ErrorLog
	server.StartTLS()
	t.Cleanup(server.Close)

	caFile = filepath.Join(t.TempDir(), "ca.pem")
	Must(t, os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	address, err = url.Parse(server.URL)
	Must(t, err)
	return address, caFile
}

func TestSinks_UseVerifiedTLSAndCredentials(t *testing.T) {
	t.Parallel()
	f := New(t)
	const secret = "hunter2"
	openSearchURL, openSearchCA := startTLSProxy(t, f.Env["OPENSEARCH_URL"], false, func(request *http.Request) bool {
		user, password, _ := request.BasicAuth()
		return user == "relay" && password == secret
	})
	qdrantURL, qdrantCA := startTLSProxy(t, f.Env["QDRANT_URL"], true, func(request *http.Request) bool {
		return request.Header.Get("api-key") == secret
	})
	f.Env = f.WithEnv(Env{
		"OPENSEARCH_URL": "", "OPENSEARCH_HOST": openSearchURL.Hostname(), "OPENSEARCH_PORT": openSearchURL.Port(),
		"OPENSEARCH_CA_FILE": openSearchCA, "OPENSEARCH_USER": "relay", "OPENSEARCH_PASSWORD": secret,
		"QDRANT_URL": "", "QDRANT_HOST": qdrantURL.Hostname(), "QDRANT_PORT": qdrantURL.Port(),
		"QDRANT_CA_FILE": qdrantCA, "QDRANT_API_KEY": secret,
	})
	for reason, changes := range map[string]Env{
		"%unknown authority%": {"OPENSEARCH_CA_FILE": "", "QDRANT_CA_FILE": ""},
		"%; check %":          {"OPENSEARCH_PASSWORD": secret + "!", "QDRANT_API_KEY": secret + "!"},
	} {
		workers := []*devserver.Process{testenv.Start(t, f.WithEnv(changes), "worker", "opensearch"), testenv.Start(t, f.WithEnv(changes), "worker", "qdrant")}
		f.WaitForCondition("SELECT count(*) = 2 FROM relay.sink_lag WHERE last_error LIKE $1", reason)
		for _, worker := range workers {
			worker.Kill()
			Equal(t, "the log quotes the secret", strings.Contains(worker.Log(), secret), false)
		}
	}

	f.Start("run")
	f.Publish(Upsert(1, 0, "tent"))
	f.WaitForDrain()
	f.ExpectName(1, "tent")
}
