// Package testenv gives each test isolated resources on the servers that `make up`
// runs, and runs the built binary. The resources are removed when the test ends.
// It imports no product package, so the tests of any product package can use it.
package testenv

import (
	"context"
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"indexrelay/tests/faultproxy"
	"indexrelay/tools/devserver"
)

// timeout bounds every wait. It is long because the machine may be under load.
const timeout = 60 * time.Second

// WaitUntil polls condition, and fails the test unless it becomes true within a minute.
func WaitUntil(t testing.TB, description string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(timeout)
	for delay := 5 * time.Millisecond; !condition(); delay = min(2*delay, 200*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out after %s waiting for: %s", timeout, description)
		}
		time.Sleep(delay)
	}
}

// NewProxy starts a fault-injecting proxy to target, a host and port.
func NewProxy(t testing.TB, target string) *faultproxy.Proxy {
	t.Helper()
	proxy, err := faultproxy.New(target)
	requireNoError(t, "start a proxy", err)
	t.Cleanup(proxy.Close)
	return proxy
}

// readSetting returns a variable from the shared stack's env file.
func readSetting(t testing.TB, name string) string {
	t.Helper()
	dir, err := devserver.FindSharedDir()
	requireNoError(t, "find the stack", err)
	env, err := devserver.ReadEnv(dir)
	requireNoError(t, "the local servers are not up: run make up", err)
	if env[name] == "" {
		t.Fatalf("the local stack has no %s: run make up", name)
	}
	return env[name]
}

// newUniqueName returns a name that is valid for a database, an index, a collection and a topic.
// Its length is fixed, so no name is a prefix of another.
func newUniqueName() string { return "t" + strings.ToLower(rand.Text()[:12]) }

// newTimeoutContext does not derive from t.Context, which is cancelled before cleanup functions run.
func newTimeoutContext() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), timeout)
}

func requireNoError(t testing.TB, description string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", description, err)
	}
}
