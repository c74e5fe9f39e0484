package rabbittest

import (
	"context"
	"errors"
	"log/slog"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"indexrelay/internal/backoff"
)

// Message is an amqp.Publishing and its routing key.
type Message struct {
	RoutingKey string
	amqp.Publishing
}

// Publisher publishes persistent messages with publisher confirms, and retries the unconfirmed ones.
type Publisher struct {
	// URLs are dialed in round-robin order.
	URLs     []string
	Exchange string

	dialCount int
	conn      *amqp.Connection
	channel   *amqp.Channel
}

// Publish returns once the broker has confirmed every message, or fails after two minutes.
func (p *Publisher) Publish(ctx context.Context, messages ...Message) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	return backoff.Retry(ctx, slog.New(slog.DiscardHandler), "publish", func() error {
		confirmedCount, err := p.publishOnce(ctx, messages)
		if messages = messages[confirmedCount:]; err != nil {
			p.Close()
		}
		return err
	})
}

func (p *Publisher) publishOnce(ctx context.Context, messages []Message) (confirmedCount int, err error) {
	if p.conn == nil {
		p.dialCount++
		if p.conn, err = amqp.Dial(p.URLs[(p.dialCount-1)%len(p.URLs)]); err != nil {
			return 0, err
		}
		if p.channel, err = p.conn.Channel(); err != nil {
			return 0, err
		}
		if err := p.channel.Confirm(false); err != nil {
			return 0, err
		}
	}
	confirms := make([]*amqp.DeferredConfirmation, len(messages))
	for i, m := range messages {
		m.DeliveryMode = amqp.Persistent
		if confirms[i], err = p.channel.PublishWithDeferredConfirm(p.Exchange, m.RoutingKey, false, false, m.Publishing); err != nil {
			return 0, err
		}
	}
	for i, confirm := range confirms {
		if acked, err := confirm.WaitContext(ctx); !acked {
			return i, errors.Join(err, errors.New("a message was not confirmed"))
		}
	}
	return len(messages), nil
}

// Close closes the connection; a later Publish opens another.
func (p *Publisher) Close() {
	if p.conn != nil {
		_ = p.conn.CloseDeadline(time.Now().Add(time.Second)) // the connection may be closed already
		p.conn = nil
	}
}
