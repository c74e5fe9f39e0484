package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"indexrelay/internal/backoff"
)

const (
	dialTimeout  = 10 * time.Second
	closeTimeout = 2 * time.Second
	// ackGracePeriod keeps a connection open after its context is canceled. It exceeds the time that a
	// stopping ingester allows for its last commit, so that those messages are acked.
	ackGracePeriod = 12 * time.Second
)

// connection is one connection to one node. The AMQP client's calls take no context, so
// cancellation interrupts them by closing the socket.
type connection struct {
	amqp        *amqp.Connection
	socket      *throttledConn
	closeSocket func()
}

// connect tries each node once, in round-robin order. The socket closes gracePeriod after ctx is canceled.
func (b *Broker) connect(ctx context.Context, gracePeriod time.Duration) (*connection, error) {
	var failures error
	for range b.nodes {
		conn, err := b.nodes[int(b.nextNodeIndex.Add(1)-1)%len(b.nodes)].connect(ctx, gracePeriod)
		if err == nil {
			return conn, nil
		}
		failures = errors.Join(failures, err)
	}
	return nil, fmt.Errorf("connect to RabbitMQ; check RABBITMQ_URL: %w", failures)
}

func (n node) connect(ctx context.Context, gracePeriod time.Duration) (*connection, error) {
	dialCtx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	var socket *throttledConn
	var stopDialTimeout func() bool
	config := amqp.Config{TLSClientConfig: n.tlsConfig, Properties: amqp.NewConnectionProperties()}
	config.Properties.SetClientConnectionName("indexrelay")
	config.Dial = func(network, addr string) (net.Conn, error) {
		tcpConn, err := new(net.Dialer).DialContext(dialCtx, network, addr)
		if err != nil {
			return nil, err
		}
		socket = newThrottledConn(tcpConn)
		stopDialTimeout = context.AfterFunc(dialCtx, func() { _ = socket.Close() })
		return socket, nil
	}
	conn, err := amqp.DialConfig(n.url, config)
	if err != nil {
		if dialCtx.Err() != nil { // the client reports any interrupted handshake as invalid credentials
			return nil, fmt.Errorf("no response: %w", dialCtx.Err())
		}
		return nil, err
	}
	stopDialTimeout()
	socketCtx, closeSocket := backoff.WithGracePeriod(ctx, gracePeriod)
	context.AfterFunc(socketCtx, func() { _ = socket.Close() })
	return &connection{amqp: conn, socket: socket, closeSocket: closeSocket}, nil
}

// close closes the connection, which requeues every unacked message.
func (c *connection) close() {
	defer time.AfterFunc(closeTimeout, c.closeSocket).Stop()
	_ = c.amqp.Close()
	c.closeSocket()
}

// withChannel calls use with a new channel, because the broker closes a channel on any error.
func (c *connection) withChannel(use func(*amqp.Channel) error) error {
	channel, err := c.amqp.Channel()
	if err != nil {
		return err
	}
	defer channel.Close()
	return use(channel)
}

// inspectQueue returns the queue's counts of ready messages and of consumers.
func (c *connection) inspectQueue(name string) (queue amqp.Queue, err error) {
	err = c.withChannel(func(channel *amqp.Channel) error {
		queue, err = channel.QueueDeclarePassive(name, true, false, false, false, nil)
		return err
	})
	if err != nil {
		return queue, fmt.Errorf("inspect queue %q: %w", name, err)
	}
	return queue, nil
}

// inspectExchange fails with amqp.NotFound if the exchange does not exist.
func (c *connection) inspectExchange(name string) error {
	return c.withChannel(func(channel *amqp.Channel) error {
		return channel.ExchangeDeclarePassive(name, amqp.ExchangeTopic, true, false, false, false, nil)
	})
}

// isQueueNotFound reports whether err means that the queue does not exist. It matches the text
// because the broker also returns amqp.NotFound for a classic queue whose node is down.
func isQueueNotFound(err error) bool {
	return hasReplyCode(err, amqp.NotFound) && strings.Contains(err.Error(), "NOT_FOUND - no queue '")
}

func hasReplyCode(err error, code int) bool {
	reply, ok := errors.AsType[*amqp.Error](err)
	return ok && reply.Code == code
}
