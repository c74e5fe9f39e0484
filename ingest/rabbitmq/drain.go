package rabbitmq

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"indexrelay/ingest"
	"indexrelay/internal/apperror"
	"indexrelay/internal/backoff"
	"indexrelay/internal/postgres"
)

const (
	// consumerExitTimeout allows the broker to detect that the consumer of an earlier drain was killed.
	consumerExitTimeout  = 2 * time.Second
	consumerPollInterval = 100 * time.Millisecond
)

// errQueueInUse means that a queue to be drained has a consumer, which may hold unacked messages.
var errQueueInUse = apperror.NewPreconditionError("it has a consumer: stop the consumer, or wait for the other drain to finish, and run this again")

// Drainer moves the messages of the dead-letter queue or an old queue into the outbox. It is safe
// for concurrent use.
type Drainer struct {
	Broker   *Broker
	DB       *postgres.DB
	Ingester *ingest.Ingester
	Log      *slog.Logger
	// Progress, if set, is called with the number of messages received so far in a drain, and its total.
	Progress func(received, total int64)
}

// Replay drains the messages that are in the dead-letter queue at the time of the call.
func (d *Drainer) Replay(ctx context.Context) (counts OutcomeCounts, err error) {
	conn, err := d.Broker.connect(ctx, ackGracePeriod)
	if err != nil {
		return counts, err
	}
	defer conn.close()
	queue, err := conn.waitUntilUnused(ctx, d.Broker.config.DeadLetterQueue)
	if err != nil {
		return counts, err
	}
	if err := registerQueue(ctx, d.DB, d.Broker.formatLiveQueueKey()); err != nil {
		return counts, err
	}
	err = d.drainQueue(ctx, conn, queue, d.newDeadLetterAssigner(), d.Broker.selectPriorityMapper(conn), &counts)
	return counts, err
}

// waitUntilUnused returns errQueueInUse if the queue still has a consumer after consumerExitTimeout.
func (c *connection) waitUntilUnused(ctx context.Context, name string) (amqp.Queue, error) {
	for deadline := time.Now().Add(consumerExitTimeout); ; {
		queue, err := c.inspectQueue(name)
		if err != nil || queue.Consumers == 0 {
			return queue, err
		}
		if time.Now().After(deadline) || !backoff.Sleep(ctx, consumerPollInterval) {
			return queue, fmt.Errorf("queue %q: %w", name, errQueueInUse)
		}
	}
}

type sourceFunc func(context.Context, ingest.Submit) error

func (f sourceFunc) Receive(ctx context.Context, submit ingest.Submit) error { return f(ctx, submit) }

// drainQueue consumes at most queue.Messages messages, so it terminates even if more keep arriving.
func (d *Drainer) drainQueue(ctx context.Context, conn *connection, queue amqp.Queue,
	assignTimestamps timestampAssigner, mapPriority priorityMapper, counts *OutcomeCounts) error {
	if queue.Messages == 0 {
		return nil
	}
	if err := registerQueue(ctx, d.DB, d.Broker.formatQueueKey(queue.Name)); err != nil {
		return err
	}
	c := consumer{
		broker: d.Broker, db: d.DB, log: d.Log, queue: queue.Name,
		mapPriority: mapPriority, drainLimit: queue.Messages, counts: counts,
	}
	c.assignTimestamps = func(ctx context.Context, epoch *consumerEpoch, deliveries []amqp.Delivery, messages []ingest.Message) error {
		if d.Progress != nil {
			d.Progress(int64(deliveries[len(deliveries)-1].DeliveryTag), int64(queue.Messages))
		}
		return assignTimestamps(ctx, epoch, deliveries, messages)
	}
	return d.Ingester.Run(ctx, sourceFunc(func(ctx context.Context, submit ingest.Submit) error {
		return c.consume(ctx, conn, submit)
	}))
}
