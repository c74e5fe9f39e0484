package rabbitmq_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"indexrelay/tests/faultproxy"
	"indexrelay/tests/rabbittest"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/tools/devserver"
)

var long = flag.Bool("long", false, "run at full size, as `make chaos` does")

type (
	fixture = rabbittest.Fixture
	message = rabbittest.Message
)

// newUpsert returns an upsert with no version, message id or timestamp.
func newUpsert(product int, name string) message {
	return rabbittest.NewMessage(Upsert(product, 0, name), "")
}

// newUpsertWithID returns an upsert with no version or timestamp, whose message id is name.
func newUpsertWithID(product int, name string) message {
	return rabbittest.NewMessage(Upsert(product, 0, name), name)
}

func withTimestamp(m message, at time.Time) message {
	m.Timestamp = at
	return m
}

func withMillisecondTimestamp(m message, at time.Time) message {
	m.Headers = amqp.Table{"timestamp_in_ms": at.UnixMilli()}
	return withTimestamp(m, at)
}

// startConsuming starts a process and waits until the queue is declared and has a consumer.
func startConsuming(f *fixture, env Env, command string) *devserver.Process {
	f.T.Helper()
	process := testenv.Start(f.T, env, command)
	waitForLog(f.T, process, `"receiving","source":"rabbitmq"`)
	testenv.WaitUntil(f.T, "a consumer", func() bool { return f.InspectQueue(f.Queue).Consumers > 0 })
	return process
}

// flushQueue publishes a marker message and waits until it, and so every earlier message, is stored.
func flushQueue(f *fixture) {
	f.T.Helper()
	marker := message{RoutingKey: rabbittest.UpsertRoutingKey, Publishing: amqp.Publishing{MessageId: fmt.Sprint("marker", time.Now().UnixNano())}}
	f.SendMessages(marker)
	f.WaitForStored([]string{marker.MessageId})
}

func expectCurrent(f *fixture, product int, name string) {
	f.T.Helper()
	Equal(f.T, fmt.Sprint("the current event of product ", product), Query[string](f.T, f.DB, `
		SELECT CASE WHEN e.deleted THEN $2 ELSE e.document::json->>'product_name' END FROM relay.products p
		JOIN relay.events e ON (e.product_id, e.id) = (p.product_id, p.current_event) WHERE p.product_id = $1`, ID(product), Absent), name)
}

func waitForLog(t testing.TB, process *devserver.Process, substring string) {
	t.Helper()
	testenv.WaitUntil(t, "the log to contain "+substring, func() bool { return strings.Contains(process.Log(), substring) })
}

// mustRun runs a command that must exit with 0, and returns its standard output.
func mustRun(f *fixture, args ...string) string {
	f.T.Helper()
	stdout, stderr, code := f.Run(args...)
	if code != 0 {
		f.T.Fatalf("%v exited with %d: %s", args, code, stderr)
	}
	return stdout
}

func decodeJSON[T any](t testing.TB, text string) (value T) {
	t.Helper()
	Must(t, json.Unmarshal([]byte(text), &value))
	return value
}

func stopProcess(f *fixture, process *devserver.Process) {
	f.T.Helper()
	Must(f.T, process.Signal(syscall.SIGTERM))
	Equal(f.T, "exit code", process.Wait(), 0)
}

// proxiedIngester is an ingest process with its own fault proxies to Postgres and the broker.
type proxiedIngester struct {
	*devserver.Process
	postgres, broker *faultproxy.Proxy
}

func startProxiedIngester(f *fixture) proxiedIngester {
	directEnv := f.WithEnv(nil)
	defer func() { f.Env = directEnv }()
	in := proxiedIngester{postgres: f.AddProxy("DATABASE_URL"), broker: f.AddProxy("RABBITMQ_URL")}
	in.Process = startConsuming(f, f.Env, "ingest")
	return in
}

// restartIngester kills an ingester and starts another once requeuedCount messages are requeued.
func restartIngester(f *fixture, in proxiedIngester, requeuedCount int) proxiedIngester {
	in.broker.Close()
	in.Kill()
	testenv.WaitUntil(f.T, "the messages to be requeued", func() bool { return f.InspectQueue(f.Queue).Messages >= requeuedCount })
	in = startProxiedIngester(f)
	flushQueue(f)
	return in
}

func startWorkers(f *fixture) {
	f.Start("worker", "opensearch")
	f.Start("worker", "qdrant")
}
