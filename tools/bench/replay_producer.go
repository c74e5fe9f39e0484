package main

import (
	"context"
	"time"

	"indexrelay/internal/backoff"
)

// startupDelay lets a contender that has just connected finish starting.
const startupDelay = 300 * time.Millisecond

// replayProducer publishes at a constant rate, or all at once if eventsPerSecond is 0.
type replayProducer struct {
	*replayServer
	eventsPerSecond int
}

func openReplay(t *trial, eventsPerSecond int) (*replayProducer, error) {
	server, err := newReplayServer(t.work)
	if err != nil {
		return nil, err
	}
	t.addCleanup(func() error { server.server.Stop(); return nil })
	t.env["PUBSUB_EMULATOR_HOST"], t.env["GCP_PROJECT_ID"], t.env["PUBSUB_SUBSCRIPTION_ID"] = server.addr, "bench", t.name
	return &replayProducer{server, eventsPerSecond}, nil
}

func openBacklog(_ context.Context, t *trial) (producer, error) { return openReplay(t, 0) }

func (f *replayProducer) deliver(ctx context.Context, t *trial) (first time.Time, err error) {
	if err := t.waitUntilClosed(ctx, f.connected); err != nil {
		return first, err
	}
	backoff.Sleep(ctx, startupDelay)
	first = time.Now()
	for sent := 0; f.eventsPerSecond > 0 && sent < len(t.work.events); sent++ {
		backoff.Sleep(ctx, time.Until(first.Add(time.Duration(sent)*time.Second/time.Duration(f.eventsPerSecond))))
		f.publish(sent + 1)
	}
	f.publish(len(t.work.events))
	return first, t.waitUntilClosed(ctx, f.allAcked)
}
