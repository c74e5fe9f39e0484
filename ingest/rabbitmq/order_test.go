package rabbitmq_test

import (
	"fmt"
	"testing"
	"time"

	"indexrelay/tests/rabbittest"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
)

func TestOrder_TimestampsWithinAndAcrossConnections(t *testing.T) {
	t.Parallel()
	now := time.Now().Truncate(time.Second)
	past := now.Add(-time.Hour)
	first, second := newUpsert(1, "first"), newUpsert(1, "second")
	for name, c := range map[string]struct {
		first, second message
		expected      string
	}{
		"SameSecond":                 {withTimestamp(first, past), withTimestamp(second, past), "second"},
		"MillisecondsThenSeconds":    {withMillisecondTimestamp(first, past.Add(700*time.Millisecond)), withTimestamp(second, past), "second"},
		"UndatedThenPastTimestamp":   {first, withTimestamp(second, past), "second"},
		"FutureTimestampThenUndated": {withTimestamp(first, now.Add(50*time.Second)), second, "second"},
		"InvalidThenValidTimestamp":  {withTimestamp(first, time.Unix(now.UnixMilli(), 0)), withTimestamp(second, now), "second"},
		"OlderMessageRepublished":    {withTimestamp(first, now), withTimestamp(second, past), "first"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := rabbittest.NewOnSharedBroker(t)
			f.Env["RABBITMQ_ROUTING_KEYS"] = "#"
			brokerProxy := f.AddProxy("RABBITMQ_URL")
			startConsuming(f, f.Env, "ingest")
			f.SendMessages(c.first)
			f.WaitForCondition("SELECT count(*) = 1 FROM relay.events")
			f.SendMessages(c.second)
			f.WaitForCondition("SELECT count(*) = 2 FROM relay.events")
			expectCurrent(f, 1, c.expected)

			c.first.Body, c.second.Body = newUpsert(2, "first").Body, newUpsert(2, "second").Body
			f.SendMessages(c.first)
			f.WaitForCondition("SELECT count(*) = 3 FROM relay.events")
			brokerProxy.Cut()
			f.SendMessages(c.second)
			f.WaitForCondition("SELECT count(DISTINCT document) = 4 FROM relay.events")
			expectCurrent(f, 2, c.expected)
		})
	}
}

func TestConsumerEpoch_FencesDisconnectedIngester(t *testing.T) {
	t.Parallel()
	for _, hadEpoch := range []bool{false, true} {
		t.Run(fmt.Sprint("HadEpoch=", hadEpoch), func(t *testing.T) {
			t.Parallel()
			f := rabbittest.NewOnSharedBroker(t)
			old := startProxiedIngester(f)
			if hadEpoch {
				flushQueue(f)
			}
			old.postgres.Down()
			f.SendMessages(newUpsert(1, "stale"))
			waitForLog(t, old.Process, "commit failed")
			old.broker.Down()
			f.SendMessages(newUpsert(1, "newest"))
			startConsuming(f, f.Env, "ingest")
			flushQueue(f)
			old.postgres.Up()
			waitForLog(t, old.Process, "connect to RabbitMQ")
			flushQueue(f)
			expectCurrent(f, 1, "newest")
			Equal(t, "events", Query[int](t, f.DB, "SELECT count(*) FROM relay.events"), 2)
		})
	}
}

func TestOrder_RedeliveryKeepsOrderAndDeduplicatesByMessageID(t *testing.T) {
	t.Parallel()
	f := rabbittest.NewOnSharedBroker(t)
	in := startProxiedIngester(f)
	redeliver := func(messages ...message) {
		flushQueue(f)
		in.broker.Hold() // the acks never arrive
		f.SendMessages(messages...)
		flushQueue(f)
		in = restartIngester(f, in, len(messages)+1) // flushQueue's marker is requeued too
	}
	redeliver(newUpsert(1, "without an id"), newUpsertWithID(1, "with one"))
	expectCurrent(f, 1, "with one")
	flushQueue(f)
	redeliver(newUpsertWithID(2, "first"), newUpsertWithID(2, "second"))
	expectCurrent(f, 2, "second")
	Equal(t, "events", Query[int](t, f.DB, "SELECT count(*) FROM relay.events WHERE product_id = $1", ID(2)), 2)
}

func TestOrder_PreservedAcrossConsumerFailovers(t *testing.T) {
	t.Parallel()
	for name, setProperties := range map[string]func(int, message) message{
		"NoProperties":     keepMessage,
		"SecondTimestamps": func(n int, m message) message { return withTimestamp(withID(n, m), time.Now()) },
		"Mixed": func(n int, m message) message {
			return []message{m, withID(n, m), withTimestamp(m, time.Now()), withMillisecondTimestamp(withID(n, m), time.Now())}[n*n/3%4]
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := rabbittest.NewOnSharedBroker(t)
			f.Env["RABBITMQ_ROUTING_KEYS"], f.Env["MAX_MESSAGES"] = "#", "25"
			startWorkers(f)
			ingesters := []proxiedIngester{startProxiedIngester(f), startProxiedIngester(f)}
			events := eventSequence{setProperties: setProperties}
			flushQueue(f)
			for round := range 4 {
				epoch := Query[int](t, f.DB, "SELECT epoch FROM relay.broker_queues")
				events.sendDuring(f, 400, func() {
					for _, in := range ingesters {
						in.broker.SetDelay(150 * time.Millisecond) // so that acks are in flight, and lost, when the connection closes
					}
					time.Sleep(500 * time.Millisecond)
					for _, in := range ingesters {
						in.broker.SetDelay(0)
						if in.broker.Cut(); round%2 == 1 {
							in.postgres.Cut()
						}
					}
				})
				flushQueue(f)
				testenv.WaitUntil(t, "a new epoch", func() bool { return Query[int](t, f.DB, "SELECT epoch FROM relay.broker_queues") > epoch })
			}
			events.expectDelivered(f)
		})
	}
}
