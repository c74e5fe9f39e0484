package main

import (
	"bytes"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"
)

// timingProxy is a proxy to a sink that records the response time of each product's first write.
// It serves both HTTP and gRPC, so every contender is timed by the same code.
type timingProxy struct {
	url    string
	server *http.Server

	mu       sync.Mutex
	accepted []time.Time // by product
}

func newTimingProxy(sinkURL string, grpc bool, products int) (*timingProxy, error) {
	target, err := url.Parse(sinkURL)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	protocols := &http.Protocols{}
	protocols.SetHTTP1(!grpc)
	protocols.SetUnencryptedHTTP2(grpc)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = &http.Transport{Protocols: protocols, MaxIdleConnsPerHost: 64, DisableCompression: true}
	proxy.ErrorLog = log.New(io.Discard, "", 0) // contenders are killed in mid-request

	t := &timingProxy{url: "http://" + listener.Addr().String(), accepted: make([]time.Time, products)}
	t.server = &http.Server{Protocols: protocols, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(w, r)
		t.recordResponse(body, time.Now())
	})}
	go func() { _ = t.server.Serve(listener) }() // returns after Close
	return t, nil
}

func (t *timingProxy) recordResponse(request []byte, at time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	forEachProduct(request, func(product int) {
		if t.accepted[product].IsZero() {
			t.accepted[product] = at
		}
	})
}

func (t *timingProxy) acceptedAt(product int) time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.accepted[product]
}
