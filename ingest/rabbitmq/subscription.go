package rabbitmq

import (
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// redeliveryIdleTimeout ends a batch of redeliveries when no further delivery arrives.
const redeliveryIdleTimeout = 100 * time.Millisecond

// subscription buffers a channel's deliveries, so that they can be read in batches.
type subscription struct {
	channel    *amqp.Channel
	queue      string
	window     *byteWindow
	deliveries chan amqp.Delivery
	// receivedTag is the tag of the last buffered delivery.
	receivedTag     atomic.Uint64
	receivedChanged chan struct{}
}

func (c *connection) subscribe(channel *amqp.Channel, queue string, prefetch int, exclusive bool) (*subscription, error) {
	s := &subscription{
		channel: channel, queue: queue, window: newByteWindow(),
		deliveries: make(chan amqp.Delivery, prefetch), receivedChanged: make(chan struct{}, 1),
	}
	if err := channel.Qos(prefetch, 0, false); err != nil {
		return nil, err
	}
	deliveries, err := channel.Consume(queue, "", false, exclusive, false, false, nil)
	if err != nil {
		return nil, err
	}
	c.socket.window.Store(s.window)
	go s.bufferDeliveries(deliveries)
	return s, nil
}

func (s *subscription) bufferDeliveries(deliveries <-chan amqp.Delivery) {
	defer close(s.deliveries)
	for delivery := range deliveries {
		select {
		case <-s.window.closed:
			continue // closing the channel requeues it
		default:
		}
		s.window.usedBytes.Add(int64(measureDelivery(&delivery)))
		select {
		case s.deliveries <- delivery:
			s.receivedTag.Store(delivery.DeliveryTag)
			notify(s.receivedChanged)
		case <-s.window.closed:
		}
	}
}

// discardDeliveries unblocks the connection's reads, and drops every further delivery.
func (s *subscription) discardDeliveries() { close(s.window.closed) }

// fillBatch appends buffered deliveries to a non-empty batch, up to limit. It waits for all consecutive
// redeliveries, because only the later ones show whether an earlier one is stale.
func (s *subscription) fillBatch(batch []amqp.Delivery, limit int, isRedelivery func(*amqp.Delivery) bool) []amqp.Delivery {
	for len(batch) < limit {
		var timeout <-chan time.Time
		if len(s.deliveries) == 0 {
			if !isRedelivery(&batch[len(batch)-1]) {
				break
			}
			timeout = time.After(redeliveryIdleTimeout)
		}
		select {
		case delivery, open := <-s.deliveries:
			if !open {
				return batch
			}
			batch = append(batch, delivery)
		case <-timeout:
			return batch
		}
	}
	return batch
}

// checkEmpty reports whether the queue has no ready message. A nil error also proves that the
// channel is open, and that the broker has processed the acks sent so far.
func (s *subscription) checkEmpty() (bool, error) {
	queue, err := s.channel.QueueDeclarePassive(s.queue, true, false, false, false, nil)
	// A quorum queue that is too busy to respond reports 0 messages and 0 consumers.
	return err == nil && queue.Messages == 0 && queue.Consumers > 0, err
}
