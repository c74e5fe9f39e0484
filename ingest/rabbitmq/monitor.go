package rabbitmq

import (
	"context"
	"math"
	"sync"
	"time"

	"indexrelay/internal/backoff"
	"indexrelay/outbox"
)

const (
	epochRefreshInterval = 250 * time.Millisecond
	// drainIdleTimeout is how long a drain waits for a message before it checks whether the queue is empty.
	drainIdleTimeout = time.Second
	// probeInterval and probeBurst limit the rate of checkEmpty calls on the live queue.
	probeInterval = 100 * time.Millisecond
	probeBurst    = 10
	// transitDelay is the time allowed for a delivery to pass from the queue to its channel, and through the client.
	transitDelay = time.Millisecond
)

// drainPoint records a moment at which the queue was empty: the deliveries up to drainedTag were
// published before those after inTransitTag.
type drainPoint struct{ drainedTag, inTransitTag uint64 }

func (p drainPoint) encodePosition(epoch *consumerEpoch) outbox.Order {
	return outbox.Order{Epoch: epoch.number, Seq: encodeSeq(p.drainedTag, math.MaxUint8)}
}

// startMonitor starts the goroutine that makes all synchronous calls on the consumer's channel. The
// goroutine that submits deliveries must make none; see throttledConn.
func (c *consumer) startMonitor(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var group sync.WaitGroup
	if c.isDraining() {
		group.Go(func() { c.monitorDrain(ctx) })
	} else {
		group.Go(func() { c.monitorLiveQueue(ctx) })
	}
	return func() {
		cancel()
		group.Wait()
	}
}

// monitorDrain closes queueExhausted once the queue has no more messages to deliver.
func (c *consumer) monitorDrain(ctx context.Context) {
	receivedTag := &c.subscription.receivedTag
	for lastTag := uint64(0); backoff.Sleep(ctx, drainIdleTimeout); lastTag = receivedTag.Load() {
		// Until every delivery is stored, the broker may be withholding messages at the prefetch limit.
		if receivedTag.Load() != lastTag || c.acker.storedTag.Load() != lastTag {
			continue
		}
		if isEmpty, _ := c.subscription.checkEmpty(); isEmpty && receivedTag.Load() == lastTag {
			close(c.queueExhausted)
			return
		}
	}
}

// monitorLiveQueue refreshes expectedEpoch while the consumer is a standby, and then tracks drain points.
func (c *consumer) monitorLiveQueue(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.epochAcquired:
			c.trackDrainPoints(ctx)
			return
		case <-time.After(epochRefreshInterval):
		}
		if record, err := readQueueRecord(ctx, c.db, c.broker.formatQueueKey(c.queue)); err == nil && record.Epoch != c.expectedEpoch.Load() {
			// A channel that is open after the read has had no successor, so the epoch is a predecessor's.
			if _, err := c.subscription.checkEmpty(); err == nil {
				c.expectedEpoch.Store(record.Epoch)
			}
		}
	}
}

// trackDrainPoints records when the queue was empty. Priorities reorder only messages that are in
// the queue at the same time, so the publish order across a drain point is known.
func (c *consumer) trackDrainPoints(ctx context.Context) {
	var point drainPoint
	var nextProbeAt time.Time
	for c.waitForDelivery(ctx, point.drainedTag) {
		nextProbeAt = maxTime(nextProbeAt, time.Now().Add(-probeBurst*probeInterval)).Add(probeInterval)
		backoff.Sleep(ctx, time.Until(nextProbeAt))
		drainedTag := c.subscription.receivedTag.Load()
		if isEmpty, err := c.subscription.checkEmpty(); err != nil {
			return
		} else if !isEmpty {
			continue
		}
		time.Sleep(transitDelay)
		if _, err := c.subscription.checkEmpty(); err != nil {
			return
		}
		time.Sleep(transitDelay)
		point = drainPoint{drainedTag: drainedTag, inTransitTag: c.subscription.receivedTag.Load()}
		c.lastDrainPoint.Store(new(point))

		// The point is valid for later epochs once the deliveries up to inTransitTag cannot be redelivered.
		if !c.acker.waitForAck(ctx, point.inTransitTag) {
			return
		} else if _, err := c.subscription.checkEmpty(); err != nil {
			return
		}
		c.epoch.updateWatermarks(func(w *watermarks) { w.drained = point.encodePosition(c.epoch) })
	}
}

// waitForDelivery blocks until a delivery after tag arrives, and returns false if ctx is canceled. If
// none arrives within probeInterval it saves the drained position, because no commit will.
func (c *consumer) waitForDelivery(ctx context.Context, tag uint64) bool {
	idleTimeout := time.After(probeInterval)
	for c.subscription.receivedTag.Load() <= tag {
		select {
		case <-ctx.Done():
			return false
		case <-c.subscription.receivedChanged:
		case <-idleTimeout:
			_ = c.epoch.saveDrainedPosition(ctx, c.db) // on failure the older position remains, which is safe
		}
	}
	return ctx.Err() == nil
}
