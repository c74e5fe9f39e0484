package rabbitmq

import (
	"bufio"
	"net"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// maxUnstoredBytes bounds the deliveries that are read and not yet stored. The last one read may exceed it.
const maxUnstoredBytes = 64 << 20

// byteWindow counts one subscription's unstored bytes.
type byteWindow struct {
	usedBytes atomic.Int64
	released  chan struct{}
	closed    chan struct{}
}

func newByteWindow() *byteWindow {
	return &byteWindow{released: make(chan struct{}, 1), closed: make(chan struct{})}
}

func (w *byteWindow) releaseBytes(size int) {
	w.usedBytes.Add(-int64(size))
	notify(w.released)
}

// waitForCapacity blocks while the window is full and open, and reports whether it blocked.
func (w *byteWindow) waitForCapacity() (waited bool) {
	for w.usedBytes.Load() > maxUnstoredBytes {
		select {
		case <-w.released:
			waited = true
		case <-w.closed:
			return true
		}
	}
	return waited
}

// notify sends on a channel with a capacity of 1 without blocking.
func notify(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// throttledConn stops reading while its window is full, so that TCP applies backpressure to the broker.
// Prefetch bounds only the number of deliveries, and the client buffers everything that it reads.
//
// The reply to a synchronous call is queued behind the unread deliveries, so the goroutine that
// submits them must make no such call.
type throttledConn struct {
	net.Conn
	// reader reads many messages per system call; the client's own buffer is smaller than one message.
	reader      *bufio.Reader
	window      atomic.Pointer[byteWindow]
	readTimeout atomic.Int64
}

func newThrottledConn(socket net.Conn) *throttledConn {
	return &throttledConn{Conn: socket, reader: bufio.NewReaderSize(socket, 256<<10)}
}

func (c *throttledConn) Read(p []byte) (int, error) {
	if window := c.window.Load(); window != nil && window.waitForCapacity() {
		// Heartbeats were not read during the wait, so the heartbeat timeout restarts.
		if timeout := time.Duration(c.readTimeout.Load()); timeout > 0 {
			if err := c.Conn.SetReadDeadline(time.Now().Add(timeout)); err != nil {
				return 0, err
			}
		}
	}
	return c.reader.Read(p)
}

// SetReadDeadline records the client's heartbeat timeout.
func (c *throttledConn) SetReadDeadline(deadline time.Time) error {
	c.readTimeout.Store(int64(time.Until(deadline)))
	return c.Conn.SetReadDeadline(deadline)
}

// measureDelivery estimates the memory that a delivery uses, in bytes.
func measureDelivery(delivery *amqp.Delivery) int {
	return cap(delivery.Body) + measureField(delivery.Headers)
}

// measureField estimates the size of a value in an amqp.Table, in bytes.
func measureField(field any) int {
	size := 16
	switch value := field.(type) {
	case string:
		size += len(value)
	case []byte:
		size += len(value)
	case []any:
		for _, element := range value {
			size += measureField(element)
		}
	case amqp.Table:
		for name, element := range value {
			size += len(name) + measureField(element)
		}
	}
	return size
}
