package deploy

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "indexrelay/tests/relaytest"
)

// tokenServer is a fake of three cloud services: Container Apps' identity endpoint, Google's
// Security Token Service and its IAM Credentials API. Each token contains the parameters
// of its request, so that a test can verify the whole chain from the last token.
type tokenServer struct {
	*httptest.Server
	header atomic.Pointer[string]
}

func formatSubjectToken(subject, audience string) string {
	return subject + " for " + strings.TrimPrefix(audience, "https:")
}

func newTokenServer(t *testing.T) *tokenServer {
	s := &tokenServer{}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /msi/token", s.handleIdentity)
	routes.HandleFunc("POST /sts/v1/token", handleTokenExchange)
	routes.HandleFunc("POST /iamcredentials/v1/projects/-/serviceAccounts/{call}", handleImpersonation)
	s.Server = httptest.NewServer(routes)
	t.Cleanup(s.Close)
	return s
}

// newReplicaEnv rotates the identity header, and returns the variables of a new replica.
func (s *tokenServer) newReplicaEnv(header string) Env {
	s.header.Store(&header)
	return Env{"IDENTITY_ENDPOINT": s.URL + "/msi/token", "IDENTITY_HEADER": header}
}

func (s *tokenServer) handleIdentity(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	if header := s.header.Load(); header == nil || r.Header.Get("X-Identity-Header") != *header || query.Get("api-version") != "2019-08-01" {
		http.Error(w, "wrong header or version", http.StatusForbidden)
		return
	}
	_ = json.NewEncoder(w).Encode(map[string]string{"access_token": formatSubjectToken(query.Get("client_id"), query.Get("resource"))})
}

func handleTokenExchange(w http.ResponseWriter, r *http.Request) {
	if r.FormValue("grant_type") != "urn:ietf:params:oauth:grant-type:token-exchange" ||
		r.FormValue("subject_token_type") != "urn:ietf:params:oauth:token-type:jwt" ||
		!strings.Contains(r.FormValue("scope"), "https://www.googleapis.com/auth/cloud-platform") {
		http.Error(w, "not a token exchange", http.StatusBadRequest)
		return
	}
	_ = json.NewEncoder(w).Encode(struct {
		AccessToken string `json:"access_token"`
		ExpiresIn   int    `json:"expires_in"`
	}{r.FormValue("subject_token") + " at " + r.FormValue("audience"), 3600})
}

func handleImpersonation(w http.ResponseWriter, r *http.Request) {
	account, known := strings.CutSuffix(r.PathValue("call"), ":generateAccessToken")
	bearer, authorised := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if !known || !authorised {
		http.Error(w, "no such call, or no token", http.StatusForbidden)
		return
	}
	_ = json.NewEncoder(w).Encode(map[string]string{
		"accessToken": bearer + " as " + account, "expireTime": time.Now().Add(time.Hour).Format(time.RFC3339),
	})
}
