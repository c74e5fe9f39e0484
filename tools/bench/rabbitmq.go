package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"indexrelay/tools/devserver"
)

// prefetch is a quorum queue's limit for one consumer.
const prefetch = 2000

func (b *benchmark) runRabbitMQ(ctx context.Context) error {
	if err := b.servers.Start(ctx, devserver.RabbitMQ); err != nil {
		return err
	}
	work := b.newScaledWorkload(384, 50_000, 1)
	var ackOnlyRates []float64
	for range b.Runs {
		err := b.runTrial(ctx, work, func(ctx context.Context, t *trial) error {
			rate, err := measureAckOnlyRate(ctx, t)
			ackOnlyRates = append(ackOnlyRates, rate)
			return err
		})
		if err != nil {
			return err
		}
	}
	variants := newDefaultVariants(b.listContendersWithoutCeiling())
	for i := range variants {
		variants[i].openProducer = func(ctx context.Context, t *trial) (producer, error) { return fillQueue(ctx, t) }
	}
	all, err := b.reportThroughput(ctx, "384 dimensions from "+b.servers.Describe(devserver.RabbitMQ), b.Runs, work, variants)
	b.report.printf("A consumer that only acks reaches %.0f events/s.\n", computePercentile(ackOnlyRates, 0.5))
	b.compareWithPeers(all, "events/s from RabbitMQ", getRate, atLeast(2))
	return errors.Join(err, b.servers.Stop(ctx, devserver.RabbitMQ))
}

// queueProducer is a quorum queue that contains the whole workload before its consumer starts.
type queueProducer struct{ channel *amqp.Channel }

func fillQueue(ctx context.Context, t *trial) (*queueProducer, error) {
	t.env["RABBITMQ_URL"], t.env["RABBITMQ_QUEUE"] = t.servers.URL(devserver.RabbitMQ), t.name
	conn, err := amqp.Dial(t.env["RABBITMQ_URL"])
	if err != nil {
		return nil, err
	}
	t.addCleanup(conn.Close)
	channel, err := conn.Channel()
	if err != nil {
		return nil, err
	}
	// Every contender gets the queue arguments that indexrelay declares.
	_, err = channel.QueueDeclare(t.name, true, false, false, false, amqp.Table{
		"x-queue-type": "quorum", "x-single-active-consumer": true, "x-overflow": "reject-publish",
		"x-dead-letter-exchange": t.name + ".dlx", "x-dead-letter-strategy": "at-least-once",
	})
	if err != nil {
		return nil, err
	}
	t.addCleanup(func() error {
		_, err := channel.QueueDelete(t.name, false, false, false)
		return err
	})
	for event := range t.work.events {
		message := amqp.Publishing{MessageId: strconv.Itoa(event), DeliveryMode: amqp.Persistent, Body: t.work.encodeBody(event)}
		if err := channel.PublishWithContext(ctx, "", t.name, false, false, message); err != nil {
			return nil, err
		}
	}
	f := &queueProducer{channel}
	return f, f.waitForDepth(ctx, t, func(depth int) bool { return depth == len(t.work.events) })
}

func (f *queueProducer) waitForDepth(ctx context.Context, t *trial, isReached func(depth int) bool) error {
	return t.waitUntil(ctx, func() (bool, error) {
		queue, err := f.channel.QueueDeclarePassive(t.name, true, false, false, false, nil)
		return isReached(queue.Messages), err
	})
}

func (f *queueProducer) deliver(ctx context.Context, t *trial) (first time.Time, err error) {
	if err := f.waitForDepth(ctx, t, func(depth int) bool { return depth < len(t.work.events) }); err != nil {
		return first, err
	}
	return time.Now(), f.waitForDepth(ctx, t, func(depth int) bool { return depth == 0 })
}

// measureAckOnlyRate returns the broker's maximum delivery rate, in events per second.
func measureAckOnlyRate(ctx context.Context, t *trial) (float64, error) {
	queue, err := fillQueue(ctx, t)
	if err == nil {
		err = queue.channel.Qos(prefetch, 0, false)
	}
	if err != nil {
		return 0, err
	}
	started := time.Now()
	deliveries, err := queue.channel.Consume(t.name, "", false, false, false, false, nil)
	for remaining := len(t.work.events) - 1; remaining >= 0 && err == nil; remaining-- {
		if delivery, open := <-deliveries; !open {
			err = errors.New("the broker canceled the consumer")
		} else if remaining%(prefetch/8) == 0 {
			err = delivery.Ack(true)
		}
	}
	return float64(len(t.work.events)) / time.Since(started).Seconds(), err
}
