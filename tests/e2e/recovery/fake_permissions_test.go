package recovery

import (
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	. "indexrelay/tests/relaytest"
)

// withFakePermissions returns the fixture's settings with proxies that refuse to update metadata, as
// OpenSearch's security plugin and a collection-scoped Qdrant key do. The shared servers have no
// access control.
func withFakePermissions(f *Fixture) Env {
	f.T.Helper()
	return f.WithEnv(Env{"OPENSEARCH_URL": startFakeSecurityPlugin(f), "QDRANT_URL": startFakeScopedKey(f)})
}

func startFakeSecurityPlugin(f *Fixture) (address string) {
	upstream, err := url.Parse(f.Env["OPENSEARCH_URL"])
	Must(f.T, err)
	proxy := httputil.NewSingleHostReverseProxy(upstream)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method == http.MethodPut && strings.HasSuffix(request.URL.Path, "/_mapping") {
			http.Error(w, `{"error":{"type":"security_exception","reason":"no permissions for [indices:admin/mapping/put]"},"status":403}`, http.StatusForbidden)
			return
		}
		proxy.ServeHTTP(w, request)
	}))
	f.T.Cleanup(server.Close)
	return server.URL
}

func startFakeScopedKey(f *Fixture) (address string) {
	upstream, err := grpc.NewClient(strings.TrimPrefix(f.Env["QDRANT_URL"], "http://"), grpc.WithTransportCredentials(insecure.NewCredentials()))
	Must(f.T, err)
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		var request, reply emptypb.Empty // their unknown fields carry the whole message
		method, _ := grpc.MethodFromServerStream(stream)
		if err := stream.RecvMsg(&request); err != nil {
			return err
		}
		// The key is scoped to the alias only.
		if method == "/qdrant.Collections/Update" || strings.Contains(string(request.ProtoReflect().GetUnknown()), f.Name+"_relay_") {
			return status.Error(codes.PermissionDenied, "Forbidden")
		}
		if err := upstream.Invoke(stream.Context(), method, &request, &reply); err != nil {
			return err
		}
		return stream.SendMsg(&reply)
	}))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(f.T, err)
	go func() { _ = server.Serve(listener) }() // it ends with Stop
	f.T.Cleanup(func() { server.Stop(); _ = upstream.Close() })
	return "http://" + listener.Addr().String()
}
