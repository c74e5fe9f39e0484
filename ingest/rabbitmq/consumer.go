package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"

	"indexrelay/ingest"
	"indexrelay/internal/backoff"
	"indexrelay/internal/postgres"
)

// maxChunkMessages and maxChunkBytes bound the messages that are decoded in one Submit call.
const (
	maxChunkMessages = 256
	maxChunkBytes    = 8 << 20
)

var errNotStored = errors.New("messages were requeued because the ingester is stopping or another consumer " +
	"became active; if this recurs, check that the queue has x-single-active-consumer")

// consumer consumes one queue over one channel, under one consumerEpoch.
type consumer struct {
	broker           *Broker
	db               *postgres.DB
	log              *slog.Logger
	queue            string
	assignTimestamps timestampAssigner
	mapPriority      priorityMapper
	// drainLimit, if positive, stops the consumer after that many messages or when the queue is empty.
	drainLimit int
	counts     *OutcomeCounts

	subscription *subscription
	acker        *acker
	// expectedEpoch is an epoch that the queue had before this consumer could have had a successor.
	expectedEpoch  atomic.Int64
	epoch          *consumerEpoch
	epochAcquired  chan struct{}
	queueExhausted chan struct{}
	lastDrainPoint atomic.Pointer[drainPoint]
}

func (c *consumer) isDraining() bool { return c.drainLimit > 0 }

// consume returns once every message that it submitted is acked or requeued. It blocks for the
// duration of a Postgres outage, so an outage adds at most 1 to a message's delivery count.
func (c *consumer) consume(ctx context.Context, conn *connection, submit ingest.Submit) error {
	record, err := readQueueRecord(ctx, c.db, c.broker.formatQueueKey(c.queue))
	if err != nil {
		return err
	}
	c.expectedEpoch.Store(record.Epoch)
	c.epochAcquired, c.queueExhausted = make(chan struct{}), make(chan struct{})
	return conn.withChannel(func(channel *amqp.Channel) (err error) {
		closed := channel.NotifyClose(make(chan *amqp.Error, 1))
		if c.subscription, err = conn.subscribe(channel, c.queue, c.broker.config.Prefetch, c.isDraining()); err != nil {
			return fmt.Errorf("consume queue %q: %w", c.queue, err)
		}
		c.acker = startAcker(channel, c.counts)
		defer c.startMonitor(ctx)()
		defer c.subscription.discardDeliveries() // runs first, because the monitor may be blocked on a reply

		err = c.submitDeliveries(ctx, submit)
		if allStored := c.acker.flushAcks(); err == nil && !allStored {
			err = errNotStored
		}
		select {
		case reason := <-closed:
			if reason != nil {
				err = reason
			}
		default:
		}
		if err != nil {
			return fmt.Errorf("consume queue %q: %w", c.queue, err)
		}
		return nil
	})
}

func (c *consumer) submitDeliveries(ctx context.Context, submit ingest.Submit) error {
	batch := make([]amqp.Delivery, 0, maxChunkMessages)
	for submitted := 0; !c.isDraining() || submitted < c.drainLimit; submitted += len(batch) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-c.acker.storeFailed:
			return errNotStored
		case <-c.queueExhausted:
			return nil
		case first, open := <-c.subscription.deliveries:
			if !open {
				return errors.New("the broker canceled the subscription")
			}
			batch = append(batch[:0], first)
		}
		batchLimit := maxChunkMessages
		if c.isRedelivery(&batch[0]) {
			batchLimit = c.broker.config.Prefetch
		}
		if c.isDraining() {
			batchLimit = min(batchLimit, c.drainLimit-submitted)
		}
		batch = c.subscription.fillBatch(batch, batchLimit, c.isRedelivery)
		if err := c.ensureEpoch(ctx); err != nil {
			return err
		}
		messages, err := c.buildMessages(ctx, batch)
		if err != nil {
			return err
		}
		clear(batch)
		if err := c.submitChunks(ctx, submit, messages); err != nil {
			return err
		}
	}
	return nil
}

func (c *consumer) submitChunks(ctx context.Context, submit ingest.Submit, messages []ingest.Message) error {
	for len(messages) > 0 {
		count := 0
		for chunkBytes := 0; count < min(len(messages), maxChunkMessages) && chunkBytes < maxChunkBytes; count++ {
			chunkBytes += len(messages[count].Body)
		}
		c.acker.pending.Add(count)
		// WithoutCancel guarantees a result for every message; a stopping ingester returns it promptly.
		if err := submit(context.WithoutCancel(ctx), messages[:count]...); err != nil {
			return err
		}
		clear(messages[:count]) // otherwise bodies stay reachable after their bytes leave the byteWindow
		messages = messages[count:]
	}
	return nil
}

// ensureEpoch acquires the epoch at the first delivery, the only sign that this consumer is the
// active one. If its channel has closed since, its deliveries are stale, and expectedEpoch prevents
// it from fencing off its successor.
func (c *consumer) ensureEpoch(ctx context.Context) error {
	if c.epoch != nil {
		return nil
	}
	var permanentErr error
	err := backoff.Retry(ctx, c.log, "commit", func() (err error) {
		if c.subscription.channel.IsClosed() {
			permanentErr = amqp.ErrClosed
			return nil
		}
		c.epoch, err = acquireConsumerEpoch(ctx, c.db, c.broker.formatQueueKey(c.queue), c.expectedEpoch.Load())
		if errors.Is(err, errEpochChanged) {
			permanentErr = err
			return nil
		}
		return err
	})
	if c.epoch != nil {
		close(c.epochAcquired)
	}
	return errors.Join(err, permanentErr)
}
