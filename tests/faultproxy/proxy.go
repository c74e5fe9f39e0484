// Package faultproxy is a TCP proxy that injects network faults. It is
// protocol-agnostic, so it works for Postgres, HTTP and gRPC.
package faultproxy

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Proxy forwards connections from a loopback port to one target. Its methods
// are safe for concurrent use.
type Proxy struct {
	target   atomic.Pointer[string]
	listener net.Listener
	running  sync.WaitGroup

	delay             atomic.Int64 // a time.Duration
	truncateNextReply atomic.Bool

	mu     sync.Mutex
	isDown bool
	links  map[*link]struct{}
}

// New starts a proxy to target, a host and port.
func New(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, links: map[*link]struct{}{}}
	p.SetTarget(target)
	p.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.running.Go(func() { p.serve(client.(*net.TCPConn)) })
		}
	})
	return p, nil
}

// Addr returns the host and port that clients connect to.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// SetTarget sends new connections to another host and port.
func (p *Proxy) SetTarget(target string) { p.target.Store(&target) }

// Down resets every open connection, and new ones until Up. The port stays
// bound, so that no other process can take it.
func (p *Proxy) Down() {
	p.setDown(true)
	p.Cut()
}

// Up accepts connections again.
func (p *Proxy) Up() { p.setDown(false) }

// Cut resets every open connection. Data buffered by Hold is still delivered on release.
func (p *Proxy) Cut() { p.forEachLink((*link).cut) }

// SetDelay adds d of latency in each direction. Reads are pipelined, so
// throughput is unchanged.
func (p *Proxy) SetDelay(d time.Duration) { p.delay.Store(int64(d)) }

// TruncateReply forwards the next request and the first half of its reply, then
// closes that connection. On a new connection the handshake is the next request.
func (p *Proxy) TruncateReply() {
	p.forEachLink(func(l *link) { l.hasSentRequest.Store(false) })
	p.truncateNextReply.Store(true)
}

// Hold buffers what clients send on the connections that are open now; new connections are
// unaffected. On release the data reaches the server, even if the client has disconnected.
func (p *Proxy) Hold() (release func()) {
	released := make(chan struct{})
	p.forEachLink(func(l *link) { l.hold(released) })
	return sync.OnceFunc(func() { close(released) })
}

// Close ends every connection, held or not, and frees the port.
func (p *Proxy) Close() {
	_ = p.listener.Close() // fails only when closed before
	p.setDown(true)
	p.forEachLink((*link).close)
	p.running.Wait()
}

func (p *Proxy) setDown(isDown bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isDown = isDown
}

func (p *Proxy) forEachLink(action func(*link)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		action(l)
	}
}

func (p *Proxy) serve(client *net.TCPConn) {
	l := newLink(p, client)
	defer l.close()

	p.mu.Lock()
	if p.isDown {
		p.mu.Unlock()
		l.cut()
		return
	}
	p.links[l] = struct{}{}
	p.mu.Unlock()

	l.run()

	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.links, l)
}
