package faultproxy_test

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"testing"
	"time"

	"indexrelay/tests/faultproxy"
)

const timeout = 30 * time.Second

// startEchoProxy starts a proxy to a server that echoes each line and also sends it to received.
func startEchoProxy(t *testing.T) (proxy *faultproxy.Proxy, received <-chan string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	lines := make(chan string, 100)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				for reader := bufio.NewReader(conn); ; {
					line, err := reader.ReadString('\n')
					if err != nil {
						return
					}
					lines <- line
					_, _ = io.WriteString(conn, line)
				}
			}()
		}
	}()
	if proxy, err = faultproxy.New(listener.Addr().String()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(proxy.Close)
	return proxy, lines
}

func dialProxy(t *testing.T, proxy *faultproxy.Proxy) (net.Conn, error) {
	conn, err := net.Dial("tcp", proxy.Addr())
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { conn.Close() })
	return conn, conn.SetDeadline(time.Now().Add(timeout))
}

// openConnection returns a connection that has completed one round trip.
func openConnection(t *testing.T, proxy *faultproxy.Proxy) net.Conn {
	t.Helper()
	conn, err := dialProxy(t, proxy)
	if err != nil {
		t.Fatal(err)
	}
	if got := roundTrip(conn, "hello\n"); got != "hello\n" {
		t.Fatalf("reply %q", got)
	}
	return conn
}

// roundTrip sends line and returns the reply, which may be partial or empty.
func roundTrip(conn net.Conn, line string) string {
	_, _ = io.WriteString(conn, line)
	reply, _ := bufio.NewReader(conn).ReadString('\n')
	return reply
}

func expectReceived(t *testing.T, received <-chan string, lines ...string) {
	t.Helper()
	for _, expected := range lines {
		select {
		case got := <-received:
			if got != expected {
				t.Fatalf("the server received %q, expected %q", got, expected)
			}
		case <-time.After(timeout):
			t.Fatalf("the server did not receive %q", expected)
		}
	}
}

func TestCut_ResetsOnlyOpenConnections(t *testing.T) {
	proxy, _ := startEchoProxy(t)
	conn := openConnection(t, proxy)
	proxy.Cut()
	if got := roundTrip(conn, "again\n"); got != "" {
		t.Errorf("a cut connection replied %q", got)
	}
	openConnection(t, proxy)
}

func TestDown_RejectsTrafficUntilUp(t *testing.T) {
	proxy, _ := startEchoProxy(t)
	conn := openConnection(t, proxy)
	proxy.Down()
	if got := roundTrip(conn, "old\n"); got != "" {
		t.Errorf("an old connection replied %q", got)
	}
	if conn, err := dialProxy(t, proxy); err == nil && roundTrip(conn, "new\n") != "" {
		t.Error("a new connection replied")
	}
	proxy.Up()
	openConnection(t, proxy)
}

func TestSetDelay_AddsLatencyWithoutLimitingThroughput(t *testing.T) {
	proxy, _ := startEchoProxy(t)
	conn := openConnection(t, proxy)
	const delay = 300 * time.Millisecond
	proxy.SetDelay(delay)
	// Over a hundred reads each way: delayed one after another, they would take over a minute.
	line := string(bytes.Repeat([]byte("x"), 8<<20)) + "\n"
	start := time.Now()
	if roundTrip(conn, line) != line {
		t.Fatal("the reply was truncated or timed out")
	}
	if elapsed := time.Since(start); elapsed < 2*delay {
		t.Errorf("a round trip took %s", elapsed)
	}
}

func TestTruncateReply_DeliversRequestAndTruncatesOneReply(t *testing.T) {
	proxy, received := startEchoProxy(t)
	conn := openConnection(t, proxy)
	proxy.TruncateReply()
	if got := roundTrip(conn, "1234567\n"); got != "1234" {
		t.Errorf("reply %q", got)
	}
	expectReceived(t, received, "hello\n", "1234567\n")
	openConnection(t, proxy)
}

func TestHold_DeliversRequestAfterClientDisconnects(t *testing.T) {
	proxy, received := startEchoProxy(t)
	conn := openConnection(t, proxy)
	release := proxy.Hold()
	if _, err := io.WriteString(conn, "old\n"); err != nil {
		t.Fatal(err)
	}
	conn.Close()
	roundTrip(openConnection(t, proxy), "new\n")
	expectReceived(t, received, "hello\n", "hello\n", "new\n")
	release()
	expectReceived(t, received, "old\n")
}
