package rabbitmq_test

import (
	"testing"
	"time"

	"indexrelay/tests/rabbittest"
	. "indexrelay/tests/relaytest"
)

// buildEntityMessages returns a product's events, each with the product's id as its message id. Absent is a delete.
func buildEntityMessages(product int, names ...string) (messages []message) {
	for _, name := range names {
		event := Upsert(product, 0, name)
		if name == Absent {
			event = Delete(product, 0)
		}
		messages = append(messages, rabbittest.NewMessage(event, ID(product)))
	}
	return messages
}

func countEvents(f *fixture, product int) int {
	return Query[int](f.T, f.DB, "SELECT count(*) FROM relay.events WHERE product_id = $1", ID(product))
}

func TestRepeatedMessage(t *testing.T) {
	t.Parallel()
	t.Run("LastInQueueOrderWins", func(t *testing.T) {
		t.Parallel()
		f := rabbittest.NewOnSharedBroker(t)
		startConsuming(f, f.Env, "ingest")
		timestamp := time.Now().Add(-time.Hour)
		for _, m := range buildEntityMessages(0, "A", "B", "A") {
			f.SendMessages(withTimestamp(m, timestamp))
		}
		f.SendMessages(buildEntityMessages(1, "A", "B", "A")...)
		f.SendMessages(buildEntityMessages(2, Absent, "A", Absent)...)
		for _, m := range buildEntityMessages(3, "A", "B", "A", "A", "B", "A") {
			f.SendMessages(m)
			flushQueue(f)
		}
		for product, name := range []string{"A", "A", Absent, "A"} {
			expectCurrent(f, product, name)
		}
		Equal(t, "events, of which one repeats the current one", countEvents(f, 3), 5)
	})
	t.Run("RedeliveryOfStoredMessagesAddsNothing", func(t *testing.T) {
		t.Parallel()
		f := rabbittest.NewOnSharedBroker(t)
		in := startProxiedIngester(f)
		flushQueue(f)
		in.broker.Hold() // the acks never arrive
		f.SendMessages(buildEntityMessages(1, "A", "B", "A")...)
		f.SendMessages(buildEntityMessages(2, "A", Absent)...)
		f.SendMessages(buildEntityMessages(3, "A")...)
		flushQueue(f)
		Exec(t, f.DB, "SELECT relay.enqueue($1::text)", string(Upsert(3, 0, "from SQL").JSON()))
		f.WaitForCondition("SELECT count(*) = 1 FROM relay.events WHERE source = 'sql'")
		restartIngester(f, in, 7)
		for product, name := range map[int]string{1: "A", 2: Absent, 3: "from SQL"} {
			expectCurrent(f, product, name)
		}
		Equal(t, "events", countEvents(f, 1)+countEvents(f, 2), 5)
	})
	t.Run("RedeliveredBeforeItWasStored", func(t *testing.T) {
		t.Parallel()
		f := rabbittest.NewOnSharedBroker(t)
		in := startProxiedIngester(f)
		f.SendMessages(buildEntityMessages(1, Absent, "A")...)
		flushQueue(f)
		flushQueue(f)
		in.postgres.Down()
		f.SendMessages(buildEntityMessages(1, Absent)...)
		waitForLog(t, in.Process, "commit failed")
		restartIngester(f, in, 1)
		expectCurrent(f, 1, Absent)
	})
	t.Run("DeadLetters", func(t *testing.T) {
		t.Parallel()
		f := rabbittest.NewOnSharedBroker(t)
		f.DeclareQueue(f.DeadLetterQueue, nil)
		f.SendToQueue(f.DeadLetterQueue, buildEntityMessages(1, "A", "B", "A")...)
		mustRun(f, "rabbitmq", "replay")
		expectCurrent(f, 1, "A")
	})
	t.Run("RejectedAndRetried", func(t *testing.T) {
		t.Parallel()
		f := rabbittest.NewOnSharedBroker(t)
		startConsuming(f, f.Env, "ingest")
		for _, name := range []string{"A", "B", "A"} {
			product := Upsert(1, 0, name)
			product.ID = "SKU-1"
			f.SendMessages(rabbittest.NewMessage(product, product.ID))
		}
		flushQueue(f)
		mustRun(f, "retry", "--rejected", "--message", "SKU-1", "--product-id-format", "any")
		Equal(t, "current event", Query[string](t, f.DB, `SELECT document::json->>'product_name' FROM relay.events
			WHERE id = (SELECT current_event FROM relay.products)`), "A")
	})
}
