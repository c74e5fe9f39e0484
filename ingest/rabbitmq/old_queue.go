package rabbitmq

import (
	"context"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"indexrelay/internal/apperror"
)

const findExchangeAdvice = "set RABBITMQ_EXCHANGE to the exchange that `rabbitmqctl list_bindings` shows for the old queue"

// checkExchange rejects an exchange that the old queue's publishers cannot be using. Unbinding from
// the wrong exchange succeeds, and deleting the queue would then leave their messages unroutable.
func (d *Drainer) checkExchange(ctx context.Context, conn *connection) error {
	config := d.Broker.config
	if !d.Broker.isExchangeExplicit {
		return apperror.NewConfigError("a migration does not use the default of RABBITMQ_EXCHANGE: %s", findExchangeAdvice)
	}
	if err := conn.inspectExchange(config.Exchange); hasReplyCode(err, amqp.NotFound) {
		return apperror.NewConfigError("exchange %q does not exist: %s", config.Exchange, findExchangeAdvice)
	} else if err != nil {
		return fmt.Errorf("inspect exchange %q: %w", config.Exchange, err)
	}
	record, err := readQueueRecord(ctx, d.DB, d.Broker.formatLiveQueueKey())
	if err != nil || record.CreatedExchange != config.Exchange || record.Epoch > 0 {
		return err
	}
	if liveQueue, err := conn.inspectQueue(config.Queue); liveQueue.Messages > 0 || err != nil && !isQueueNotFound(err) {
		return err
	}
	return apperror.NewConfigError("exchange %q exists only because an ingester created it, and it has routed no message: "+
		"%s, or move the publishers to this exchange first", config.Exchange, findExchangeAdvice)
}

// isClassicWithoutPriority reports whether an existing queue is classic and has no x-max-priority, and so
// ignores priorities. The broker accepts a declaration only if its arguments match.
func (c *connection) isClassicWithoutPriority(queue string) bool {
	return c.withChannel(func(channel *amqp.Channel) error {
		_, err := channel.QueueDeclare(queue, true, false, false, false, amqp.Table{"x-queue-type": "classic"})
		return err
	}) == nil
}

// deleteQueueIfEmpty deletes a queue that has no consumer and no message.
func (b *Broker) deleteQueueIfEmpty(ctx context.Context, conn *connection, queue string) error {
	err := conn.withChannel(func(channel *amqp.Channel) error {
		_, err := channel.QueueDelete(queue, true, true, false) // if unused, if empty
		return err
	})
	if !hasReplyCode(err, amqp.NotImplemented) {
		return err
	}
	// A quorum queue does not support a conditional delete, and that error closes the connection.
	if conn, err = b.connect(ctx, 0); err != nil {
		return err
	}
	defer conn.close()
	if _, err := conn.waitUntilUnused(ctx, queue); err != nil {
		return err
	}
	return conn.withChannel(func(channel *amqp.Channel) error {
		if _, found, err := channel.Get(queue, false); err != nil {
			return err
		} else if found {
			return errStillArriving
		}
		lostCount, err := channel.QueueDelete(queue, false, false, false)
		if err == nil && lostCount > 0 {
			return apperror.NewConfigError("%d messages arrived during the delete and were deleted with the queue: "+
				"move their publisher to RABBITMQ_EXCHANGE and publish them again", lostCount)
		}
		return err
	})
}
