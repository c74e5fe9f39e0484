// Package rabbittest provides the fixture for tests that ingest from RabbitMQ.
package rabbittest

import (
	"context"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/tools/devserver"
)

// The routing keys of upserts and of deletes.
const (
	UpsertRoutingKey = "product.saved"
	DeleteRoutingKey = "product.deleted"
)

// Fixture is a relaytest.Fixture with its own exchange and queue names on one broker.
type Fixture struct {
	*relaytest.Fixture
	Publisher *Publisher
	// Queue, DeadLetterQueue and OldQueue name the live queue, the dead-letter queue and the queue to migrate from.
	Queue, DeadLetterQueue, OldQueue string
}

// New returns a fixture and declares only its exchange. Publisher uses all urls; other calls use urls[0].
func New(t testing.TB, urls ...string) *Fixture {
	t.Helper()
	base := relaytest.New(t)
	f := &Fixture{
		Fixture: base, Publisher: &Publisher{URLs: urls, Exchange: base.Name},
		Queue: base.Name, DeadLetterQueue: base.Name + ".dlq", OldQueue: devserver.MirroredPrefix + base.Name,
	}
	f.Env = f.WithEnv(relaytest.Env{
		"GCP_PROJECT_ID": "", "PUBSUB_SUBSCRIPTION_ID": "",
		"RABBITMQ_URL": urls[0], "RABBITMQ_EXCHANGE": f.Name, "RABBITMQ_QUEUE": f.Queue,
		"RABBITMQ_ROUTING_KEYS": UpsertRoutingKey + ", " + DeleteRoutingKey, "RABBITMQ_MIGRATE_WAIT": "200ms",
	})
	f.WithChannel(func(c *amqp.Channel) error { return c.ExchangeDeclare(f.Name, "topic", true, false, false, false, nil) })
	t.Cleanup(f.Publisher.Close)
	return f
}

// NewOnSharedBroker is New on the shared broker. It deletes the queues and exchanges when the test ends.
func NewOnSharedBroker(t testing.TB) *Fixture {
	t.Helper()
	f := New(t, testenv.RabbitMQURL(t))
	t.Cleanup(func() {
		f.WithChannel(func(c *amqp.Channel) error {
			for _, queue := range []string{f.Queue, f.DeadLetterQueue, f.OldQueue} {
				_, err := c.QueueDelete(queue, false, false, false)
				relaytest.Must(t, err)
			}
			for _, suffix := range []string{"", ".dlx", ".new"} {
				relaytest.Must(t, c.ExchangeDelete(f.Name+suffix, false, false))
			}
			return nil
		})
	})
	return f
}

// StartPrivateBrokers starts servers that are stopped when the test ends.
func StartPrivateBrokers(t testing.TB, kinds ...devserver.Kind) (*devserver.Stack, error) {
	dir := t.TempDir()
	t.Cleanup(func() { relaytest.Must(t, devserver.Open(dir).Down(context.Background())) })
	return devserver.Up(t.Context(), devserver.Config{Dir: dir, Servers: append([]devserver.Kind{}, kinds...)})
}

func withChannel(url string, use func(*amqp.Channel) error) error {
	conn, err := amqp.Dial(url)
	if err != nil {
		return err
	}
	defer conn.Close()
	channel, err := conn.Channel()
	if err != nil {
		return err
	}
	defer channel.Close()
	return use(channel)
}

// WithChannel calls use with a new channel, and fails the test on any error.
func (f *Fixture) WithChannel(use func(*amqp.Channel) error) {
	f.T.Helper()
	relaytest.Must(f.T, withChannel(f.Publisher.URLs[0], use))
}

// DeclareQueue declares a durable queue, and binds it with the keys of upserts and deletes and with otherKeys.
func (f *Fixture) DeclareQueue(queue string, arguments amqp.Table, otherKeys ...string) {
	f.T.Helper()
	f.WithChannel(func(c *amqp.Channel) error {
		for _, key := range append(otherKeys, UpsertRoutingKey, DeleteRoutingKey) {
			_, err := c.QueueDeclare(queue, true, false, false, false, arguments)
			relaytest.Must(f.T, err)
			relaytest.Must(f.T, c.QueueBind(queue, key, f.Name, false, nil))
		}
		return nil
	})
}

// InspectQueue returns a queue's counts, which are -1 if the queue or the broker is unavailable.
func (f *Fixture) InspectQueue(name string) amqp.Queue {
	return InspectQueue(f.Publisher.URLs[0], name)
}

// InspectQueue is Fixture.Inspect for the broker at url.
func InspectQueue(url, name string) (queue amqp.Queue) {
	err := withChannel(url, func(c *amqp.Channel) (err error) {
		queue, err = c.QueueDeclarePassive(name, true, false, false, false, nil)
		return err
	})
	if err != nil {
		return amqp.Queue{Messages: -1, Consumers: -1}
	}
	return queue
}

// WaitForQueue waits until a queue has exactly these counts of ready messages and consumers.
func (f *Fixture) WaitForQueue(name string, messages, consumers int) {
	f.T.Helper()
	testenv.WaitUntil(f.T, "the counts of queue "+name, func() bool {
		queue := f.InspectQueue(name)
		return queue.Messages == messages && queue.Consumers == consumers
	})
}

// NewMessage returns the message for product, with no message id if id is empty.
func NewMessage(product relaytest.Product, id string) Message {
	m := Message{RoutingKey: UpsertRoutingKey, Publishing: amqp.Publishing{MessageId: id, Body: product.JSON()}}
	if product.Op == "delete" {
		m.RoutingKey = DeleteRoutingKey
	}
	return m
}

// SendMessages publishes to the exchange.
func (f *Fixture) SendMessages(messages ...Message) {
	f.T.Helper()
	relaytest.Must(f.T, f.Publisher.Publish(f.T.Context(), messages...))
}

// SendToQueue publishes directly to queue, through the default exchange.
func (f *Fixture) SendToQueue(queue string, messages ...Message) {
	f.T.Helper()
	defaultExchange := Publisher{URLs: f.Publisher.URLs}
	defer defaultExchange.Close()
	for _, m := range messages {
		m.RoutingKey = queue
		relaytest.Must(f.T, defaultExchange.Publish(f.T.Context(), m))
	}
}
