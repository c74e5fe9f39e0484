package console

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

const token = "0123456789abcdef"

func TestNewGuard_RequiresTokenUnlessLoopback(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		config        Config
		expectedError string
	}{
		{Config{Addr: "127.0.0.1:8090"}, ""},
		{Config{Addr: "[::1]:8090"}, ""},
		{Config{Addr: "localhost:8090"}, ""},
		{Config{Addr: ":8090", Token: token + "\n"}, ""},
		{Config{Addr: ":8090"}, "CONSOLE_TOKEN is required"},
		{Config{Addr: "0.0.0.0:8090", Token: " "}, "CONSOLE_TOKEN is required"},
		{Config{Addr: "localhost.example:8090"}, "CONSOLE_TOKEN is required"},
		{Config{Addr: "127.0.0.1:8090", Hosts: []string{"relay.example"}}, "CONSOLE_TOKEN is required"},
		{Config{Addr: ":8090", Token: "short"}, "at least 16"},
		{Config{Addr: ":8090", Token: token, Hosts: []string{"https://relay.example"}}, "CONSOLE_HOSTS"},
		{Config{Addr: "8090"}, "CONSOLE_ADDR"},
	} {
		if _, err := newGuard(c.config); (err == nil) != (c.expectedError == "") || err != nil && !strings.Contains(err.Error(), c.expectedError) {
			t.Errorf("%+v: got %v, expected %q", c.config, err, c.expectedError)
		}
	}
}

// The handler is called directly, so no request uses the network.
func TestGuard_ChecksHostOriginAndToken(t *testing.T) {
	t.Parallel()
	local, shared := Config{Addr: "127.0.0.1:8090"}, Config{Addr: ":8090", Token: token, Hosts: []string{"Relay.example"}}
	for _, c := range []struct {
		config   Config
		request  string // method, host, then headers
		expected int
	}{
		{local, "GET|localhost:9999", 200},
		{local, "GET|[::1]:8090", 200},
		{local, "GET|other.example:8090", 403},
		{local, "GET|127.0.0.1.other.example", 403},
		{local, "GET|192.0.2.1:8090", 403},
		{local, "POST|localhost|Sec-Fetch-Site=same-origin", 200},
		{local, "POST|localhost|Sec-Fetch-Site=same-site|Sec-Fetch-Dest=document", 403},
		{local, "POST|localhost|Origin=http://other.example", 403},
		{local, "POST|localhost|Origin=null", 403},
		{local, "GET|localhost|Sec-Fetch-Site=cross-site|Sec-Fetch-Dest=iframe", 403},
		{local, "GET|localhost|Sec-Fetch-Site=cross-site|Sec-Fetch-Dest=document", 200},
		{shared, "GET|localhost", 401},
		{shared, "GET|relay.example|Authorization=Bearer " + token + "0", 401},
		{shared, "GET|relay.example|Authorization=Bearer " + token, 200},
		{shared, "GET|192.0.2.1:8090|Authorization=Basic b3A6MDEyMzQ1Njc4OWFiY2RlZg==", 200},
		{shared, "GET|other.example|Authorization=Bearer " + token, 403},
		{shared, "POST|relay.example|Authorization=Bearer " + token + "|Origin=https://other.example", 403},
	} {
		g, err := newGuard(c.config)
		if err != nil {
			t.Fatal(err)
		}
		parts := strings.Split(c.request, "|")
		request, response := httptest.NewRequest(parts[0], "http://"+parts[1]+"/", nil), httptest.NewRecorder()
		for _, header := range parts[2:] {
			name, value, _ := strings.Cut(header, "=")
			request.Header.Set(name, value)
		}
		g.wrapHandler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(response, request)
		if response.Code != c.expected || !strings.Contains(response.Header().Get("Content-Security-Policy"), "frame-ancestors 'none'") {
			t.Errorf("%s: got %d, expected %d; headers %v", c.request, response.Code, c.expected, response.Header())
		}
	}
}
