package faults

import (
	"slices"
	"strings"
	"testing"

	"indexrelay/internal/admin"
	"indexrelay/tests/rabbittest"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
)

// waitForSourceProblem waits for a source_failing problem that contains text, or for none if text is empty.
func waitForSourceProblem(f *Fixture, text string) {
	f.T.Helper()
	testenv.WaitUntil(f.T, "the source problem to be: "+text, func() bool {
		status, err := admin.ReadStatus(f.T.Context(), f.Postgres)
		Must(f.T, err)
		return (text != "") == slices.ContainsFunc(status.Problems, func(p admin.Problem) bool {
			return p.Code == "source_failing" && strings.Contains(p.Message, text)
		})
	})
}

func TestStatus_FailingSource(t *testing.T) {
	t.Parallel()
	t.Run("MissingSubscription", func(t *testing.T) {
		t.Parallel()
		f := New(t)
		f.Env["PUBSUB_SUBSCRIPTION_ID"] = "misspelt"
		f.Start("ingest")
		waitForSourceProblem(f, "NotFound")
		Exec(t, f.DB, "INSERT INTO relay.sinks (name, kind, target, fields) VALUES ('vectors', 'qdrant', 't', '{}')")
		stdout, stderr, code := f.Run("status", "--max-lag", "1s")
		Equal(t, "exit code: "+stderr, code, 3)
		Equal(t, "status names the source: "+stdout, strings.Contains(stdout, "source pubsub has been failing"), true)
	})
	t.Run("UnreachablePubSub", func(t *testing.T) { // Google's client retries this without returning
		t.Parallel()
		f := New(t)
		broker := testenv.NewProxy(t, testenv.StartPubSubProxy(t).Addr())
		broker.Down()
		f.Env["PUBSUB_EMULATOR_HOST"] = broker.Addr()
		f.Start("ingest")
		waitForSourceProblem(f, "Unavailable")
	})
	t.Run("RabbitMQRecovers", func(t *testing.T) {
		t.Parallel()
		f := rabbittest.NewOnSharedBroker(t)
		broker := f.AddProxy("RABBITMQ_URL")
		broker.Down()
		f.Start("ingest")
		waitForSourceProblem(f.Fixture, "connect to RabbitMQ")
		broker.Up()
		waitForSourceProblem(f.Fixture, "")
	})
	t.Run("IngesterExits", func(t *testing.T) {
		t.Parallel()
		f := rabbittest.NewOnSharedBroker(t)
		f.DeclareQueue(f.Queue, nil)
		_, _, code := f.Run("ingest")
		Equal(t, "exit code", code, 2)
		waitForSourceProblem(f.Fixture, "An ingester stopped")
		f.Env["RABBITMQ_DECLARE"] = "false"
		f.Start("ingest")
		waitForSourceProblem(f.Fixture, "")
		Equal(t, "rows left", Query[int](t, f.DB, "SELECT count(*) FROM relay.source_failures"), 0)
	})
}
