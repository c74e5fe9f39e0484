package rabbitmq

import (
	"cmp"
	"context"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"indexrelay/internal/apperror"
	"indexrelay/internal/backoff"
)

// errStillArriving means that the old queue receives messages after its known bindings were removed.
var errStillArriving = apperror.NewPreconditionError("messages keep arriving through an unknown binding or the default exchange, " +
	"so it was not deleted: find the binding with `rabbitmqctl list_bindings`, add its key to RABBITMQ_ROUTING_KEYS or " +
	"move its publisher to RABBITMQ_EXCHANGE, and run this again")

// Migration is a request to replace the old queue From with the live queue.
type Migration struct {
	From   string
	DryRun bool
	// Wait elapses twice: once for in-flight messages to arrive, and once to check that no more do.
	Wait time.Duration
}

// Validate checks m against the broker's settings. It does not connect.
func (m Migration) Validate(b *Broker) error {
	if m.From == b.config.Queue || m.From == b.config.DeadLetterQueue {
		return fmt.Errorf("%q is both the old queue and a new one: a queue's type cannot change, so set RABBITMQ_QUEUE to a new name", m.From)
	}
	return cmp.Or(validateName("the old queue's name", m.From, maxNameBytes), validateWait(m.Wait))
}

func validateWait(wait time.Duration) error {
	if wait <= 0 {
		return fmt.Errorf("RABBITMQ_MIGRATE_WAIT=%s is out of range: expected a positive duration, such as 5s", wait)
	}
	return nil
}

// Migrate runs a validated migration. It stores no state: every step is idempotent, so the next run
// completes an interrupted one.
func (d *Drainer) Migrate(ctx context.Context, m Migration) (MigrationResult, error) {
	config := d.Broker.config
	result := MigrationResult{From: m.From, To: config.Queue, Exchange: config.Exchange, RoutingKeys: config.RoutingKeys, DryRun: m.DryRun}
	conn, err := d.Broker.connect(ctx, ackGracePeriod)
	if err != nil {
		return result, err
	}
	defer conn.close()
	oldQueue, err := conn.waitUntilUnused(ctx, m.From)
	if isQueueNotFound(err) {
		return result, nil
	}
	result.Found, result.Messages, result.Consumers = oldQueue.Name != "", oldQueue.Messages, oldQueue.Consumers
	if err != nil {
		return result, err
	}
	if err := d.checkExchange(ctx, conn); err != nil || m.DryRun {
		return result, err
	}
	if err := d.moveBindings(ctx, conn, m); err != nil {
		return result, err
	}
	if err := d.drainOldQueue(ctx, conn, m, &result.Drained); err != nil {
		return result, err
	}
	if err := d.Broker.deleteQueueIfEmpty(ctx, conn, m.From); err != nil {
		return result, fmt.Errorf("delete queue %q: %w", m.From, err)
	}
	result.Deleted = true
	d.Log.Info("deleted the old queue", "queue", m.From, "drained", result.Drained.Total())
	return result, nil
}

// moveBindings binds the live queue before it unbinds the old one, so that every message is routed
// to at least one of them.
func (d *Drainer) moveBindings(ctx context.Context, conn *connection, m Migration) error {
	config := d.Broker.config
	if err := registerQueue(ctx, d.DB, d.Broker.formatLiveQueueKey()); err != nil {
		return err
	}
	var err error
	if config.Declare {
		err = d.Broker.declareTopology(conn)
	} else {
		err = conn.withChannel(d.Broker.bindQueue) // AMQP cannot check that a binding exists
	}
	if err != nil {
		return err
	}
	d.Log.Info("bound the new queue", "queue", config.Queue)
	if !backoff.Sleep(ctx, bindingPropagationDelay) {
		return ctx.Err()
	}
	return conn.withChannel(func(channel *amqp.Channel) error {
		for _, key := range config.RoutingKeys {
			if err := channel.QueueUnbind(m.From, key, config.Exchange, nil); err != nil {
				return fmt.Errorf("unbind queue %q: %w", m.From, err)
			}
		}
		d.Log.Info("unbound the old queue", "queue", m.From)
		return nil
	})
}

// drainOldQueue drains the unbound queue, and returns errStillArriving unless it stays empty for m.Wait.
func (d *Drainer) drainOldQueue(ctx context.Context, conn *connection, m Migration, counts *OutcomeCounts) error {
	waitAndDrain := func() (messageCount int, err error) {
		if !backoff.Sleep(ctx, m.Wait) {
			return 0, ctx.Err()
		}
		oldQueue, err := conn.waitUntilUnused(ctx, m.From)
		if err != nil || oldQueue.Messages == 0 {
			return 0, err
		}
		assigner := d.newOldQueueAssigner(conn.isClassicWithoutPriority(m.From))
		return oldQueue.Messages, d.drainQueue(ctx, conn, oldQueue, assigner, keepPriority, counts)
	}
	if _, err := waitAndDrain(); err != nil {
		return err
	}
	d.Log.Info("drained the old queue; checking that it stays empty", "queue", m.From, "drained", counts.Total())
	lateCount, err := waitAndDrain()
	if err == nil && lateCount > 0 {
		err = fmt.Errorf("queue %q: %w", m.From, errStillArriving)
	}
	return err
}
