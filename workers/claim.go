package workers

import (
	"context"
	"time"

	"indexrelay/internal/backoff"
	"indexrelay/outbox"
)

const (
	// maxBatchBytes bounds a batch's payloads; some hosted sinks reject requests over 10 MB.
	maxBatchBytes = 6 << 20
	pollInterval  = 200 * time.Millisecond
	// shutdownGracePeriod is how long writes may continue after cancellation. Settling gets twice that.
	shutdownGracePeriod = 5 * time.Second
)

// batchBuffer holds the payloads of one claim.
type batchBuffer [maxBatchBytes]byte

// runClaimLoop dispatches batches until ctx ends, then waits for the deliveries in flight.
func (d *Dispatcher) runClaimLoop(ctx context.Context) {
	defer d.deliveries.Wait()
	for failureCount := 0; backoff.Sleep(ctx, max(d.batches.getClaimDelay(), backoff.Delay(failureCount, backoff.MaxServerDelay))); {
		if err := d.dispatchBatch(ctx); err != nil {
			failureCount++
		} else {
			failureCount = 0
		}
	}
}

// dispatchBatch claims one batch and delivers it in a goroutine, so that claims, writes and settles
// overlap. If the batch is not full, it waits for more work before it returns.
func (d *Dispatcher) dispatchBatch(ctx context.Context) error {
	if !d.acquireSlot(ctx) {
		return ctx.Err()
	}
	claimedAt, limit, target := time.Now(), d.batches.getClaimLimit(), d.currentTarget.Load()
	claim, err := d.claimRows(ctx, target, limit)
	if err != nil && ctx.Err() == nil {
		d.log.Warn("claim failed; retrying", "error", err)
	}
	if len(claim.Rows) == 0 {
		d.releaseSlot()
	} else {
		d.deliveries.Go(func() {
			buffer := d.buffers.Get().(*batchBuffer)
			batch := &delivery{Dispatcher: d, target: target, claim: claim}
			batch.deliverRows(ctx, claimedAt, buffer[:], func() { d.buffers.Put(buffer); d.releaseSlot() })
		})
	}
	if len(claim.Rows) < limit {
		d.waitForWork(ctx, claimedAt.Add(backoff.MinBatchInterval(len(claim.Rows))))
	}
	return err
}

// acquireSlot blocks until a slot is free, and returns false if ctx ends first.
func (d *Dispatcher) acquireSlot(ctx context.Context) bool {
	select {
	case d.slots <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (d *Dispatcher) releaseSlot() { <-d.slots }

// claimRows returns an empty claim if target is nil.
func (d *Dispatcher) claimRows(ctx context.Context, target *checkedTarget, limit int) (outbox.Claim, error) {
	if target == nil {
		return outbox.Claim{}, nil
	}
	// A cancelled claim could still commit, and its rows would be unavailable until the lease expired.
	ctx, cancel := backoff.WithGracePeriod(ctx, shutdownGracePeriod)
	defer cancel()
	claim, err := outbox.ClaimRows(ctx, d.db, outbox.ClaimRequest{
		Sink: d.spec.Name, Identity: target.stored.Identity, Lineage: target.lineage, Limit: limit, Lease: d.config.Lease,
	})
	if claim.Deferred {
		if appliedCount, err := outbox.ApplyDeferred(ctx, d.db, d.spec.Name, 2*d.config.BatchSize); err != nil {
			d.log.Warn("deferred changes were not applied; retrying", "error", err)
		} else if appliedCount > 0 {
			d.signalWork()
		}
	}
	return claim, err
}

// signalWork ends the current or next waitForWork. It never blocks.
func (d *Dispatcher) signalWork() {
	select {
	case d.workSignal <- struct{}{}:
	default:
	}
}

// waitForWork blocks until signalWork is called or pollInterval elapses, and at least until notBefore.
func (d *Dispatcher) waitForWork(ctx context.Context, notBefore time.Time) {
	select {
	case <-d.workSignal:
	case <-time.After(pollInterval):
	case <-ctx.Done():
	}
	backoff.Sleep(ctx, time.Until(notBefore))
}
