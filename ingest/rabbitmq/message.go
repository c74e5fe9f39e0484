package rabbitmq

import (
	"context"

	amqp "github.com/rabbitmq/amqp091-go"

	"indexrelay/ingest"
	"indexrelay/outbox"
)

// isRedelivery reports whether the same message may be stored already.
func (c *consumer) isRedelivery(delivery *amqp.Delivery) bool {
	return delivery.Redelivered || c.queue == c.broker.config.DeadLetterQueue
}

// buildMessages converts deliveries to messages, each with its position in the queue and the
// deliveryPolicy from which outbox.Append decides whether that position is the publish order.
func (c *consumer) buildMessages(ctx context.Context, batch []amqp.Delivery) ([]ingest.Message, error) {
	defaultDrained := c.epoch.copyWatermarks().drained
	point, now := c.lastDrainPoint.Load(), c.epoch.estimateDatabaseTime()

	messages, policies := make([]ingest.Message, len(batch)), make([]deliveryPolicy, len(batch))
	for i := range batch {
		delivery := &batch[i]
		policies[i] = deliveryPolicy{isRedelivered: delivery.Redelivered, drained: defaultDrained}
		policies[i].publishedAfter, _, _ = readPublishInterval(delivery, now)
		if point != nil && delivery.DeliveryTag > point.inTransitTag && !delivery.Redelivered {
			policies[i].drained = point.encodePosition(c.epoch)
		}
		traceParent, _ := delivery.Headers["traceparent"].(string)
		size := measureDelivery(delivery)
		messages[i] = ingest.Message{
			Body:      delivery.Body,
			MessageID: delivery.MessageId, TraceParent: traceParent, Checkpoint: c.epoch, Policy: &policies[i], MayRecur: true,
			Order: outbox.Order{Epoch: c.epoch.number, Seq: encodeSeq(delivery.DeliveryTag, c.mapPriority(delivery.Priority))},
			Done: func(result ingest.Result) {
				c.subscription.window.releaseBytes(size)
				c.acker.recordResult(result)
			},
		}
	}
	if err := c.assignTimestamps(ctx, c.epoch, batch, messages); err != nil {
		return nil, err
	}
	redelivered := redeliveredBatch{}
	for i := range batch {
		if c.isRedelivery(&batch[i]) {
			redelivered.add(messages[i].Digest(), messages[i].Order.Seq)
			policies[i].batch = redelivered
		}
	}
	return messages, nil
}
