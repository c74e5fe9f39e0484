package devserver

import (
	"context"
	"net"
	"strconv"
	"syscall"
)

// Kind is a type of server. To add one, declare it in a new file, and add it to
// All if `make up` should run it.
type Kind struct {
	name      string
	envName   string // the environment variable for its URL
	formatURL func(addr string) string
	// prepare installs the server, initializes its data directory and returns its
	// launchSpec. It runs once: a restart reuses the launchSpec.
	prepare func(context.Context, instance) (launchSpec, error)
	// checkReady returns nil when the server at url can serve a request.
	checkReady func(ctx context.Context, url string) error
	settings   map[string]string
}

// All returns the servers that `make up` runs.
func All() []Kind { return []Kind{Postgres, OpenSearch, Qdrant, PubSub, RabbitMQ} }

// String returns the kind's name.
func (k Kind) String() string { return k.name }

// With returns the kind with settings, in the server's own syntax, that override
// its defaults. They take effect when a stack first creates the server.
func (k Kind) With(settings map[string]string) Kind {
	k.settings = settings
	return k
}

// instance holds the resources and settings that a stack passes to Kind.prepare.
type instance struct {
	dataDir  string // an empty directory
	port     int
	settings map[string]string
	progress *Progress
}

func (s instance) addr() string { return formatLoopbackAddr(s.port) }

// launchSpec describes how to run a server: as a container if Container is set, else as a process.
// Its field names are stored in the server's record.
type launchSpec struct {
	Description string
	Container   string
	RESTURL     string // of a server whose main port is not HTTP

	Command      []string
	Env          []string
	Unprivileged bool // the server cannot run as root
	StopSignal   syscall.Signal
	StaleFiles   []string // files left by a crash, removed before each start
}

func formatLoopbackAddr(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

func formatHTTPURL(addr string) string { return "http://" + addr }

// repeatFlag returns values with flag before each of them.
func repeatFlag(flag string, values []string) []string {
	var args []string
	for _, value := range values {
		args = append(args, flag, value)
	}
	return args
}
