package rabbitmq

import (
	"fmt"
	"math"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"indexrelay/internal/apperror"
)

// bindingPropagationDelay is the time allowed for a new binding to reach every node, before the
// binding that it replaces is removed.
const bindingPropagationDelay = 500 * time.Millisecond

// declareTopology creates the missing exchanges, queues and bindings. The dead-letter exchange and
// queue come first, so that every message in the live queue can be dead-lettered.
func (b *Broker) declareTopology(conn *connection) error {
	config := b.config
	deadLetterExchange := config.Queue + ".dlx"
	err := conn.withChannel(func(channel *amqp.Channel) error {
		if err := channel.ExchangeDeclare(config.Exchange, amqp.ExchangeTopic, true, false, false, false, nil); err != nil {
			return wrapDeclareError("exchange", config.Exchange, err, "set RABBITMQ_EXCHANGE to a durable topic exchange")
		}
		if err := channel.ExchangeDeclare(deadLetterExchange, amqp.ExchangeFanout, true, false, false, false, nil); err != nil {
			return wrapDeclareError("exchange", deadLetterExchange, err, "choose another RABBITMQ_QUEUE")
		}
		_, err := channel.QueueDeclare(config.DeadLetterQueue, true, false, false, false, amqp.Table{
			"x-queue-type": "quorum",
			// At the default limit, interrupted replays would drop messages. RabbitMQ 3 does not support -1 (unlimited).
			"x-delivery-limit": int32(math.MaxInt32),
		})
		if err == nil {
			err = channel.QueueBind(config.DeadLetterQueue, "", deadLetterExchange, false, nil)
		}
		if err != nil {
			return wrapDeclareError("queue", config.DeadLetterQueue, err, formatMigrateAdvice("RABBITMQ_DEAD_LETTER_QUEUE", config.DeadLetterQueue))
		}
		_, err = channel.QueueDeclare(config.Queue, true, false, false, false, amqp.Table{
			"x-queue-type":             "quorum",
			"x-single-active-consumer": true,
			"x-dead-letter-exchange":   deadLetterExchange,
			"x-dead-letter-strategy":   "at-least-once",
			"x-overflow":               "reject-publish", // required for x-dead-letter-strategy to take effect
		})
		if err != nil {
			return wrapDeclareError("queue", config.Queue, err, formatMigrateAdvice("RABBITMQ_QUEUE", config.Queue))
		}
		return nil
	})
	if err != nil {
		return err
	}
	if len(config.RoutingKeys) > 1 {
		// NotFound means that another process created every binding and deleted the temporary exchange.
		if err := conn.withChannel(b.bindQueueAtomically); !hasReplyCode(err, amqp.NotFound) {
			return err
		}
	}
	return conn.withChannel(b.bindQueue)
}

// bindQueueAtomically activates all routing keys in one step, through a temporary exchange. Otherwise
// a product's update could reach the live queue and supersede a later delete that reached only the old queue.
func (b *Broker) bindQueueAtomically(channel *amqp.Channel) error {
	config := b.config
	temporaryExchange := config.Queue + ".new"
	err := channel.ExchangeDeclare(temporaryExchange, amqp.ExchangeFanout, true, false, true, false, nil)
	for _, key := range config.RoutingKeys {
		if err == nil {
			err = channel.ExchangeBind(temporaryExchange, key, config.Exchange, false, nil)
		}
	}
	if err == nil {
		err = channel.QueueBind(config.Queue, "", temporaryExchange, false, nil)
	}
	if err != nil {
		return wrapDeclareError("exchange", temporaryExchange, err, "choose another RABBITMQ_QUEUE")
	}
	if err := b.bindQueue(channel); err != nil {
		return err
	}
	// An in-flight message may have missed the direct binding and not yet have passed the temporary exchange.
	time.Sleep(bindingPropagationDelay)
	return channel.ExchangeDelete(temporaryExchange, false, false)
}

func (b *Broker) bindQueue(channel *amqp.Channel) error {
	for _, key := range b.config.RoutingKeys {
		if err := channel.QueueBind(b.config.Queue, key, b.config.Exchange, false, nil); err != nil {
			return fmt.Errorf("bind queue %q to exchange %q: %w", b.config.Queue, b.config.Exchange, err)
		}
	}
	return nil
}

// formatMigrateAdvice is conditional on the queue's type, because the broker reports only the first mismatched argument.
func formatMigrateAdvice(setting, queue string) string {
	return fmt.Sprintf("if it is a classic queue, set %s to a new name and run `indexrelay rabbitmq migrate --from %s`", setting, queue)
}

func wrapDeclareError(kind, name string, err error, advice string) error {
	switch {
	case hasReplyCode(err, amqp.PreconditionFailed):
		return apperror.NewConfigError("%s %q exists with another type or other arguments: %s; "+
			"to use it as it is, set RABBITMQ_DECLARE=false: %w", kind, name, advice, err)
	case hasReplyCode(err, amqp.AccessRefused):
		return apperror.NewConfigError("the user may not declare %s %q: grant the permission, or declare it externally "+
			"and set RABBITMQ_DECLARE=false: %w", kind, name, err)
	}
	return fmt.Errorf("declare %s %q: %w", kind, name, err)
}
