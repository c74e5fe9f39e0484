package main

import (
	"context"
	"log"
	"net"

	"cloud.google.com/go/pubsub/v2/pstest"

	"indexrelay/tests/fakeqdrant"
)

type serveCommand struct {
	Qdrant serveQdrant `cmd:"" help:"Serve the fake Qdrant."`
	Pubsub servePubSub `cmd:"" help:"Serve Google's pstest."`
}

type serveQdrant struct {
	Addr string `arg:"" help:"Host and port to listen on."`
	Dir  string `arg:"" help:"Directory for its data."`
}

func (c serveQdrant) Run(ctx context.Context) error {
	listener, err := net.Listen("tcp", c.Addr)
	if err != nil {
		return err
	}
	log.Printf("fake Qdrant on %s: not the real server", c.Addr)
	return fakeqdrant.Serve(ctx, listener, c.Dir)
}

type servePubSub struct {
	Addr string `arg:"" help:"Host and port to listen on."`
}

func (c servePubSub) Run(ctx context.Context) error {
	server := pstest.NewServerWithAddress(c.Addr)
	log.Printf("fake Pub/Sub (pstest) on %s", c.Addr)
	<-ctx.Done()
	return server.Close()
}
