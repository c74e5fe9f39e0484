package rabbitmq_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"indexrelay/tests/rabbittest"
	. "indexrelay/tests/relaytest"
)

func withPriority(m message, priority uint8) message {
	m.Priority = priority
	return m
}

func newHighPriorityDelete(product int, version int64) message {
	return withPriority(rabbittest.NewMessage(Delete(product, version), ""), 5)
}

const countPriorityRejectionsSQL = "SELECT count(*) FROM relay.rejected WHERE cause LIKE 'priority: order unknown%'"

// sendBacklog publishes while no ingester runs, and then consumes.
func sendBacklog(f *fixture, messages ...message) {
	stopProcess(f, startConsuming(f, f.Env, "ingest"))
	f.SendMessages(messages...)
	startConsuming(f, f.Env, "ingest")
	f.WaitForCondition("SELECT (SELECT count(*) FROM relay.events) + (SELECT count(*) FROM relay.rejected) = $1", len(messages))
}

func TestPriority(t *testing.T) {
	t.Parallel()
	t.Run("ReorderedMessageIsRejected", func(t *testing.T) {
		t.Parallel()
		f := rabbittest.NewOnSharedBroker(t)
		sendBacklog(f, newUpsertWithID(1, "reordered"), newHighPriorityDelete(1, 0))
		expectCurrent(f, 1, Absent)
		Equal(t, "rejected", Query[int](t, f.DB, countPriorityRejectionsSQL), 1)

		_, _, code := f.Run("retry", "--rejected")
		Equal(t, "exit code of an unfiltered retry", code, 3)
		expectCurrent(f, 1, Absent)
		mustRun(f, "retry", "--rejected", "--message", "reordered")
		expectCurrent(f, 1, "reordered")
	})
	t.Run("KnownOrderIsNotRejected", func(t *testing.T) {
		t.Parallel()
		f := rabbittest.NewOnSharedBroker(t)
		at := time.Now().Add(-time.Hour)
		sendBacklog(f,
			withMillisecondTimestamp(newUpsert(1, "earlier"), at), withMillisecondTimestamp(newHighPriorityDelete(1, 0), at.Add(time.Second)),
			withMillisecondTimestamp(newHighPriorityDelete(2, 0), at), withMillisecondTimestamp(newUpsert(2, "later"), at.Add(time.Second)),
			withMillisecondTimestamp(newHighPriorityDelete(3, 1), at), withMillisecondTimestamp(rabbittest.NewMessage(Upsert(3, 2, "higher version"), ""), at))
		f.SendMessages(withPriority(newUpsert(4, "one priority"), 5), newHighPriorityDelete(4, 0))
		f.SendMessages(withPriority(newUpsert(5, "both are normal"), 1), withPriority(newUpsert(5, "second"), 4))
		f.WaitForCondition("SELECT (SELECT count(*) FROM relay.events) + (SELECT count(*) FROM relay.rejected) = 10")
		for product, name := range map[int]string{1: Absent, 2: "later", 3: "higher version", 4: Absent, 5: "second"} {
			expectCurrent(f, product, name)
		}
		Equal(t, "rejected", Query[int](t, f.DB, countPriorityRejectionsSQL), 0)
	})
	t.Run("DrainPointEstablishesOrder", func(t *testing.T) {
		t.Parallel()
		f := rabbittest.NewOnSharedBroker(t)
		relay := startConsuming(f, f.Env, "ingest")
		f.SendMessages(newUpsert(1, "first"), newUpsert(2, "first"))
		f.WaitForCondition("SELECT drained_seq >> 8 & 255 = 2 FROM relay.broker_queues") // the second delivery
		f.SendMessages(newHighPriorityDelete(1, 0))
		flushQueue(f)
		stopProcess(f, relay)
		f.SendMessages(newHighPriorityDelete(2, 0))
		startConsuming(f, f.Env, "ingest")
		flushQueue(f)
		expectCurrent(f, 1, Absent)
		expectCurrent(f, 2, Absent)
	})
	for name, c := range map[string]struct {
		arguments amqp.Table
		rejected  int
	}{"MigratedPriorityQueue": {amqp.Table{"x-max-priority": 9}, 1}, "MigratedPlainQueue": {nil, 0}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := rabbittest.NewOnSharedBroker(t)
			f.DeclareQueue(f.OldQueue, c.arguments)
			f.SendMessages(newUpsert(1, "first"), newHighPriorityDelete(1, 0))
			result, _, _ := runMigration(f)
			Equal(t, "rejected", result.Drained.Rejected, c.rejected)
			expectCurrent(f, 1, Absent)
		})
	}
}
