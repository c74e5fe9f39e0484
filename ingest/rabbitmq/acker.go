package rabbitmq

import (
	"context"
	"sync"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"

	"indexrelay/ingest"
)

// acker sends cumulative acks on one channel, up to the first delivery that was not stored. It never
// nacks: closing the channel requeues the remaining deliveries in their original order.
type acker struct {
	// pending counts the submitted messages that have no result yet.
	pending sync.WaitGroup
	// storedTag is the tag of the last stored delivery. Tags start at 1, and results arrive in tag order.
	storedTag     atomic.Uint64
	storedChanged chan struct{}
	// ackedTag is the last tag whose ack was sent.
	ackedTag     atomic.Uint64
	ackedChanged chan struct{}
	// storeFailed is closed, and hasFailed set, at the first message that was not stored.
	storeFailed chan struct{}
	hasFailed   bool

	counts  *OutcomeCounts
	stopped chan struct{}
}

func startAcker(channel *amqp.Channel, counts *OutcomeCounts) *acker {
	a := &acker{
		storedChanged: make(chan struct{}, 1), ackedChanged: make(chan struct{}, 1),
		storeFailed: make(chan struct{}), counts: counts, stopped: make(chan struct{}),
	}
	go func() {
		defer close(a.stopped)
		for range a.storedChanged {
			if tag := a.storedTag.Load(); tag > a.ackedTag.Load() {
				_ = channel.Ack(tag, true) // if the channel is closed, the broker redelivers the messages
				a.ackedTag.Store(tag)
				notify(a.ackedChanged)
			}
		}
	}()
	return a
}

func (a *acker) recordResult(result ingest.Result) {
	defer a.pending.Done()
	if a.hasFailed {
		return
	}
	if a.hasFailed = !result.Stored(); a.hasFailed {
		close(a.storeFailed)
		return
	}
	a.counts.addOutcome(result.Outcome)
	a.storedTag.Add(1)
	notify(a.storedChanged)
}

// waitForAck blocks until the ack for tag is sent. It returns false if ctx is canceled first.
func (a *acker) waitForAck(ctx context.Context, tag uint64) bool {
	for a.ackedTag.Load() < tag {
		select {
		case <-a.ackedChanged:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// flushAcks waits for every pending result, sends the last ack and stops the acker.
func (a *acker) flushAcks() (allStored bool) {
	a.pending.Wait()
	close(a.storedChanged)
	<-a.stopped
	return !a.hasFailed
}
