package telemetry

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

// The paths that a long-running command serves.
const (
	LivePath    = "/healthz"
	ReadyPath   = "/readyz"
	MetricsPath = "/metrics"
)

const pingTimeout = 2 * time.Second

// Database is the only dependency of the readiness probe.
type Database interface {
	Ping(ctx context.Context) error
}

// Health serves the liveness and readiness probes. Neither contacts a sink or a broker: a restart does not
// fix their outages, and a worker whose sink is unavailable must keep reporting its error.
type Health struct {
	database Database
	stopped  atomic.Pointer[<-chan struct{}] // nil until MarkReady; closed once the process is stopping
}

// NewHealth adds the probes to routes. The process is live at once, and not ready until MarkReady.
func NewHealth(routes *http.ServeMux, database Database) *Health {
	h := &Health{database: database}
	routes.HandleFunc("GET "+LivePath, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	routes.HandleFunc("GET "+ReadyPath, func(w http.ResponseWriter, r *http.Request) {
		if reason := h.getUnreadyReason(r.Context()); reason != "" {
			http.Error(w, reason, http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return h
}

// MarkReady marks the process as ready until ctx ends. It is called once the schema is current.
func (h *Health) MarkReady(ctx context.Context) { h.stopped.Store(new(ctx.Done())) }

// getUnreadyReason returns "" if the process is ready. It omits the driver's error, which would disclose
// the host and the role to an unauthenticated client.
func (h *Health) getUnreadyReason(ctx context.Context) string {
	stopped := h.stopped.Load()
	if stopped == nil {
		return "waiting for Postgres and a current schema"
	}
	select {
	case <-*stopped:
		return "stopping"
	default:
	}
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	if h.database.Ping(ctx) != nil {
		return "Postgres does not answer"
	}
	return ""
}

// ProbeURL returns the URL of path for a process on this host that listens on addr.
func ProbeURL(addr, path string) (string, error) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return "", err
	}
	// Go listens on both IPv4 and IPv6 for every form of the unspecified address.
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return "http://" + net.JoinHostPort(host, port) + path, nil
}

// Probe returns nil if url responds with status 200. It ignores the proxy environment variables.
func Probe(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 2 * pingTimeout}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 200)) // best effort: the body only adds detail to the error
		return fmt.Errorf("%s: status %d: %s", url, response.StatusCode, strings.TrimSpace(string(reason)))
	}
	return nil
}
