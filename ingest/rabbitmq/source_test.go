package rabbitmq_test

import (
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"indexrelay/tests/rabbittest"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
)

func TestSource_DeclaresTopologyAndRunsWithPubSub(t *testing.T) {
	t.Parallel()
	f := rabbittest.NewOnSharedBroker(t)
	f.WithChannel(func(c *amqp.Channel) error { return c.ExchangeDelete(f.Name, false, false) })
	relay := startConsuming(f, f.WithEnv(Env{"GCP_PROJECT_ID": f.Topic.ProjectID, "PUBSUB_SUBSCRIPTION_ID": f.Topic.SubscriptionID}), "run")
	// The broker accepts a declaration only if it matches the existing queue.
	f.DeclareQueue(f.Queue, amqp.Table{
		"x-queue-type": "quorum", "x-single-active-consumer": true, "x-overflow": "reject-publish",
		"x-dead-letter-exchange": f.Queue + ".dlx", "x-dead-letter-strategy": "at-least-once",
	})

	publishedAt := time.Date(2024, 5, 1, 12, 0, 0, 250e6, time.UTC)
	traced, otherKey, invalid := withMillisecondTimestamp(newUpsertWithID(1, "tent"), publishedAt), newUpsertWithID(4, "order"), newUpsertWithID(5, "odd\x00\xff")
	const parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	traced.Headers["traceparent"], otherKey.RoutingKey, invalid.Body = parent, "order.placed", []byte("{")
	f.SendMessages(traced, traced, invalid, otherKey, newUpsert(2, "stove"), rabbittest.NewMessage(Delete(2, 0), "gone"))
	f.Publish(Upsert(3, 0, "lamp"))
	f.WaitForStored([]string{"gone"})
	f.WaitForDrain()
	for product, name := range map[int]string{1: "tent", 2: Absent, 3: "lamp", 4: Absent} {
		f.ExpectName(product, name)
	}
	Equal(t, "events with the message's origin", Query[int](t, f.DB, `SELECT count(*) FROM relay.events
		WHERE (source, message_id, source_time, trace_parent) = ('rabbitmq', 'tent', $1, $2)`, publishedAt, parent), 1)
	Equal(t, "rejected", Query[string](t, f.DB, "SELECT source || ' ' || encode(body, 'escape') FROM relay.rejected"), "rabbitmq {")

	Must(t, relay.Signal(syscall.SIGTERM))
	Equal(t, "exit code", relay.Wait(), 0)
	f.WaitForQueue(f.Queue, 0, 0)
	f.WaitForQueue(f.DeadLetterQueue, 0, 0)
}

func TestSource_AcksOnlyAfterCommit(t *testing.T) {
	t.Parallel()
	f := rabbittest.NewOnSharedBroker(t)
	postgresProxy := f.AddProxy("DATABASE_URL")
	relay := startConsuming(f, f.Env, "ingest")
	flushQueue(f)
	postgresProxy.Down()
	f.SendMessages((&eventSequence{setProperties: withID}).generateMessages(4100)...)
	waitForLog(t, relay, "commit failed")
	f.WaitForQueue(f.Queue, 100, 1) // the broker grants the whole prefetch, though it is above its own default of 2,000
	relay.Kill()
	f.WaitForQueue(f.Queue, 4100, 0)
}

func TestSource_RejectsClassicQueueUnlessDeclareIsFalse(t *testing.T) {
	t.Parallel()
	f := rabbittest.NewOnSharedBroker(t)
	f.DeclareQueue(f.Queue, nil)
	f.SendMessages(newUpsertWithID(1, "tent"))
	_, stderr, code := f.Run("ingest")
	Equal(t, "exit code", code, 2)
	AssertContains(t, stderr, "indexrelay rabbitmq migrate --from "+f.Queue)

	f.WithChannel(func(c *amqp.Channel) error {
		_, err := c.QueueDelete(f.DeadLetterQueue, false, false, false)
		return err
	})
	testenv.Start(t, f.WithEnv(Env{"RABBITMQ_DECLARE": "false"}), "ingest")
	f.WaitForStored([]string{"tent"})
	Equal(t, "the dead-letter queue's depth", f.InspectQueue(f.DeadLetterQueue).Messages, -1)
}

func TestSource_RedeclaresDeletedQueue(t *testing.T) {
	t.Parallel()
	f := rabbittest.NewOnSharedBroker(t)
	startConsuming(f, f.Env, "ingest")
	f.WithChannel(func(c *amqp.Channel) error { _, err := c.QueueDelete(f.Queue, false, false, false); return err })
	f.WaitForQueue(f.Queue, 0, 1)
	flushQueue(f)
}

func TestConfig_ErrorsNameSettingAndOmitSecrets(t *testing.T) {
	t.Parallel()
	f := rabbittest.NewOnSharedBroker(t)
	const secret = "hunter2"
	for expected, changes := range map[string]Env{
		"RABBITMQ_URL must be":         {"RABBITMQ_URL": "amqp://guest:" + secret + "%zz@127.0.0.1:1/"},
		"RABBITMQ_URL is required":     {"RABBITMQ_URL": "", "RABBITMQ_MIGRATE_FROM": "old"},
		"one virtual host":             {"RABBITMQ_URL": f.Env["RABBITMQ_URL"] + "a, " + f.Env["RABBITMQ_URL"] + "b"},
		"is not amqps":                 {"RABBITMQ_CA_FILE": "ca.pem"},
		"RABBITMQ_PREFETCH":            {"RABBITMQ_PREFETCH": "65536"},
		"RABBITMQ_ROUTING_KEYS":        {"RABBITMQ_ROUTING_KEYS": " , "},
		"RABBITMQ_QUEUE must be":       {"RABBITMQ_QUEUE": strings.Repeat("q", 252)},
		"RABBITMQ_QUEUE to a new name": {"RABBITMQ_MIGRATE_FROM": f.Queue},
		"RABBITMQ_MIGRATE_WAIT":        {"RABBITMQ_MIGRATE_FROM": "old", "RABBITMQ_MIGRATE_WAIT": "0s"},
		"needs HTTP_ADDR":              {"RABBITMQ_MIGRATE_TOKEN": strings.Repeat(secret, 3)},
		"at least 16":                  {"RABBITMQ_MIGRATE_TOKEN": secret, "HTTP_ADDR": "127.0.0.1:0"},
	} {
		_, stderr, code := testenv.Run(t, f.WithEnv(changes), "ingest")
		Equal(t, expected+": exit code", code, 2)
		AssertContains(t, stderr, expected)
		Equal(t, expected+": the log contains the secret", strings.Contains(stderr, secret), false)
	}
	relay := testenv.Start(t, f.WithEnv(Env{"RABBITMQ_URL": strings.Replace(f.Env["RABBITMQ_URL"], ":guest", ":a,"+secret, 1)}), "ingest")
	waitForLog(t, relay, "username or password not allowed")
	Equal(t, "the log contains the secret", strings.Contains(relay.Log(), secret), false)
}
