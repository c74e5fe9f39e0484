package faultproxy

import (
	"bytes"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	chunkSize = 64 << 10
	// queueLength is how many reads may be queued in each direction before the sender is blocked.
	queueLength = 4096
	// replyIdleTimeout is the idle time that marks the end of a reply. A gRPC server sends
	// control frames before the reply, so the first read is not enough.
	replyIdleTimeout = 250 * time.Millisecond
	// lingerDuration keeps a released connection open after its client has disconnected,
	// because the server would cancel the request on a close.
	lingerDuration = 5 * time.Second
)

// chunk is the data of one read and the time at which it may be forwarded.
type chunk struct {
	data []byte
	due  time.Time
}

// link pairs a client's connection with a connection to the server.
type link struct {
	proxy          *Proxy
	client         *net.TCPConn
	ctx            context.Context // cancelled when the link closes
	cancel         context.CancelFunc
	hasSentRequest atomic.Bool // the client has sent data since the last TruncateReply

	mu    sync.Mutex
	holds []<-chan struct{}
}

func newLink(p *Proxy, client *net.TCPConn) *link {
	ctx, cancel := context.WithCancel(context.Background())
	return &link{proxy: p, client: client, ctx: ctx, cancel: cancel}
}

func (l *link) run() {
	conn, err := new(net.Dialer).DialContext(l.ctx, "tcp", *l.proxy.target.Load())
	if err != nil {
		l.cut()
		return
	}
	server := conn.(*net.TCPConn)
	context.AfterFunc(l.ctx, func() { _ = server.Close() })

	requests, replies := make(chan chunk, queueLength), make(chan chunk, queueLength)
	var wg sync.WaitGroup
	wg.Go(func() { l.read(l.client, requests, l.recordRequest) })
	wg.Go(func() {
		l.read(server, replies, func(data []byte) ([]byte, bool) { return l.truncateReply(server, data) })
	})
	wg.Go(func() { l.forwardRequests(requests, server) })
	l.forwardReplies(replies)
	l.close()
	wg.Wait()
}

// read queues the data from source, as returned by transform, until a read fails or transform sets isLast.
func (l *link) read(source net.Conn, queue chan<- chunk, transform func([]byte) (data []byte, isLast bool)) {
	defer close(queue)
	buffer := make([]byte, chunkSize)
	for {
		n, err := source.Read(buffer)
		if err != nil {
			return
		}
		data, isLast := transform(bytes.Clone(buffer[:n]))
		select {
		case queue <- chunk{data, time.Now().Add(time.Duration(l.proxy.delay.Load()))}:
		case <-l.ctx.Done():
			return
		}
		if isLast {
			return
		}
	}
}

func (l *link) recordRequest(data []byte) ([]byte, bool) {
	l.hasSentRequest.Store(true)
	return data, false
}

// truncateReply reads the rest of the reply and returns its first half, if a TruncateReply is pending.
func (l *link) truncateReply(server net.Conn, data []byte) ([]byte, bool) {
	if !l.hasSentRequest.Load() || !l.proxy.truncateNextReply.CompareAndSwap(true, false) {
		return data, false
	}
	buffer := make([]byte, chunkSize)
	for server.SetReadDeadline(time.Now().Add(replyIdleTimeout)) == nil {
		n, err := server.Read(buffer)
		if err != nil {
			break
		}
		data = append(data, buffer[:n]...)
	}
	return data[:len(data)/2], true
}

func (l *link) forwardRequests(queue <-chan chunk, server *net.TCPConn) {
	wasHeld := false
	for c := range queue {
		for released := l.getActiveHold(); released != nil && l.ctx.Err() == nil; released = l.getActiveHold() {
			wasHeld = true
			select {
			case <-released:
			case <-l.ctx.Done():
			}
		}
		l.sleep(time.Until(c.due))
		if l.ctx.Err() != nil {
			return // the server's connection may still be open, and queued data must be dropped
		}
		if _, err := server.Write(c.data); err != nil {
			return
		}
	}
	if wasHeld {
		l.sleep(lingerDuration)
	}
	_ = server.CloseWrite() // the server's own close then ends the link
}

func (l *link) forwardReplies(queue <-chan chunk) {
	for c := range queue {
		l.sleep(time.Until(c.due))
		// A write error must not end the link: a disconnected client may still have held requests.
		_, _ = l.client.Write(c.data)
	}
}

func (l *link) sleep(d time.Duration) {
	if d <= 0 {
		return
	}
	select {
	case <-time.After(d):
	case <-l.ctx.Done():
	}
}

func (l *link) hold(released <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.holds = append(l.holds, released)
}

// getActiveHold returns a hold that has not been released, or nil.
func (l *link) getActiveHold() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	for ; len(l.holds) > 0; l.holds = l.holds[1:] {
		select {
		case <-l.holds[0]:
		default:
			return l.holds[0]
		}
	}
	return nil
}

// cut resets the client's connection, and closes the server's too unless the link is held.
func (l *link) cut() {
	_ = l.client.SetLinger(0) // makes the close a reset
	_ = l.client.Close()
	if l.getActiveHold() == nil {
		l.cancel()
	}
}

func (l *link) close() {
	l.cancel()
	_ = l.client.Close()
}
