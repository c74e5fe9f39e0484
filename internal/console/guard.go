package console

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

const minTokenLength = 16

// guard checks each request's Host, origin and token.
type guard struct {
	token string
	hosts []string
	// allowsAnyIP accepts any IP address as Host: DNS rebinding requires a host name.
	allowsAnyIP bool
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}

func parseHostName(hostAndPort string) string {
	return strings.ToLower((&url.URL{Host: strings.TrimSpace(hostAndPort)}).Hostname())
}

func newGuard(config Config) (guard, error) {
	if _, _, err := net.SplitHostPort(config.Addr); err != nil {
		return guard{}, fmt.Errorf("CONSOLE_ADDR must be a host and a port, such as 127.0.0.1:8090: %w", err)
	}
	// A secret from a file often ends in a newline, which a password prompt cannot accept.
	g := guard{token: strings.TrimSpace(config.Token), allowsAnyIP: !isLoopback(parseHostName(config.Addr))}
	for _, host := range config.Hosts {
		if strings.ContainsAny(host, "/*") || parseHostName(host) == "" {
			return guard{}, fmt.Errorf("CONSOLE_HOSTS must list host names, such as relay.example.com, not %q", host)
		}
		g.hosts = append(g.hosts, parseHostName(host))
	}
	switch {
	case g.token == "" && (g.allowsAnyIP || len(g.hosts) > 0):
		return guard{}, errors.New("CONSOLE_TOKEN is required unless CONSOLE_ADDR is a loopback address and CONSOLE_HOSTS is empty")
	case config.Token != "" && len(g.token) < minTokenLength:
		return guard{}, fmt.Errorf("CONSOLE_TOKEN must have at least %d characters; openssl rand -hex 16 generates one", minTokenLength)
	}
	if listenHost := parseHostName(config.Addr); listenHost != "" {
		g.hosts = append(g.hosts, listenHost)
	}
	return g, nil
}

func (g guard) wrapHandler(next http.Handler) http.Handler {
	next = http.NewCrossOriginProtection().Handler(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "+
			"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		switch {
		case !g.isAllowedHost(parseHostName(r.Host)):
			http.Error(w, "This host name is not the console's. If it should be, add it to CONSOLE_HOSTS.", http.StatusForbidden)
		case isCrossSiteRequest(r):
			http.Error(w, "Another site may link to the console, and do no more.", http.StatusForbidden)
		case !g.isAuthenticated(r):
			header.Set("WWW-Authenticate", `Basic realm="indexrelay console", charset="UTF-8"`)
			http.Error(w, "Give CONSOLE_TOKEN as the password, under any user name.", http.StatusUnauthorized)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func (g guard) isAllowedHost(host string) bool {
	_, err := netip.ParseAddr(host)
	return isLoopback(host) || slices.Contains(g.hosts, host) || g.allowsAnyIP && err == nil
}

// isCrossSiteRequest exempts a top-level GET navigation, such as a link in an alert: it changes nothing,
// and the other site cannot read the response.
func isCrossSiteRequest(r *http.Request) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	isNavigation := r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document"
	return (site == "cross-site" || site == "same-site") && !isNavigation
}

// isAuthenticated uses HTTP authentication, because a browser would also send a cookie to every other port
// of the host.
func (g guard) isAuthenticated(r *http.Request) bool {
	_, password, isBasicAuth := r.BasicAuth()
	if !isBasicAuth {
		password = strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	}
	got, expected := sha256.Sum256([]byte(password)), sha256.Sum256([]byte(g.token))
	return g.token == "" || subtle.ConstantTimeCompare(got[:], expected[:]) == 1
}
