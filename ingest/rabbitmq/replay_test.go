package rabbitmq_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"indexrelay/ingest/rabbitmq"
	"indexrelay/tests/rabbittest"
	. "indexrelay/tests/relaytest"
)

// publishDeadLetters publishes to the idle queue, and rejects each message until the broker dead-letters it.
func publishDeadLetters(f *fixture, requeue bool, messages ...message) {
	f.T.Helper()
	for _, m := range messages {
		depth := f.InspectQueue(f.DeadLetterQueue).Messages
		f.SendMessages(m)
		f.WithChannel(func(c *amqp.Channel) error {
			deliveries, err := c.Consume(f.Queue, "", false, false, false, false, nil)
			go func() {
				for delivery := range deliveries {
					_ = delivery.Reject(requeue)
				}
			}()
			f.WaitForQueue(f.DeadLetterQueue, depth+1, 0)
			return err
		})
	}
}

func TestReplay_NeverOverwritesLaterEvents(t *testing.T) {
	t.Parallel()
	f := rabbittest.NewOnSharedBroker(t)
	relay := startConsuming(f, f.Env, "ingest")
	f.SendMessages(newUpsert(1, "earlier and live"))
	flushQueue(f)
	stopProcess(f, relay)
	time.Sleep(6 * time.Second) // longer than maxBrokerClockSkew
	publishDeadLetters(f, true, newUpsert(1, "dead"), newUpsert(2, "dead"), newUpsert(3, "dead"), newUpsert(3, "dead later"))
	publishDeadLetters(f, false, newUpsert(4, "rejected"), message{RoutingKey: rabbittest.UpsertRoutingKey})
	f.SendMessages(newUpsert(2, "later and live"), rabbittest.NewMessage(Delete(4, 0), ""), newUpsert(5, "live"))
	relay = startConsuming(f, f.Env, "ingest")
	flushQueue(f)
	f.SendToQueue(f.DeadLetterQueue, newUpsert(5, "of unknown age"))

	AssertContains(t, mustRun(f, "status"), f.DeadLetterQueue, "7", "indexrelay rabbitmq replay")
	AssertContains(t, mustRun(f, "status", "--json"), `"dead_letters":{"queue":"`+f.DeadLetterQueue+`","depth":7}`)
	counts := decodeJSON[rabbitmq.OutcomeCounts](t, mustRun(f, "rabbitmq", "replay", "--json"))
	Equal(t, "drained", counts.Total(), 7)
	Equal(t, "rejected", counts.Rejected, 1)
	for product, name := range map[int]string{1: "dead", 2: "later and live", 3: "dead later", 4: Absent, 5: "live"} {
		expectCurrent(f, product, name)
	}
	f.WaitForQueue(f.DeadLetterQueue, 0, 0)
	AssertContains(t, mustRun(f, "rabbitmq", "replay"), "DRAINED", "\n0 ")
	stopProcess(f, relay)
}

func TestReplay_OrdersByTimestampAndLosesTies(t *testing.T) {
	t.Parallel()
	f := rabbittest.NewOnSharedBroker(t)
	at := time.Now().Add(-time.Hour)
	relay := startConsuming(f, f.Env, "ingest")
	f.SendMessages(withTimestamp(newUpsertWithID(1, "earlier and live"), at.Add(-time.Minute)))
	f.WaitForStored([]string{"earlier and live"})
	stopProcess(f, relay)
	publishDeadLetters(f, true, withTimestamp(newUpsert(1, "dead"), at), withTimestamp(newUpsert(2, "dead"), at), newUpsert(3, "undated"))
	f.SendMessages(withTimestamp(newUpsert(2, "in the same second"), at), withTimestamp(newUpsertWithID(3, "from the backlog"), at))
	startConsuming(f, f.Env, "ingest")
	f.WaitForStored([]string{"from the backlog"})

	mustRun(f, "rabbitmq", "replay")
	for product, name := range map[int]string{1: "dead", 2: "in the same second", 3: "from the backlog"} {
		expectCurrent(f, product, name)
	}
}

func TestStatus_SucceedsWhenBrokerIsDown(t *testing.T) {
	t.Parallel()
	f := rabbittest.NewOnSharedBroker(t)
	f.AddProxy("RABBITMQ_URL").Down()
	AssertContains(t, mustRun(f, "status"), "connect to RabbitMQ")
}
