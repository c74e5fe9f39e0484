package workers

import (
	"context"
	"errors"
	"time"

	"indexrelay/internal/backoff"
	"indexrelay/outbox"
	"indexrelay/outbox/registry"
	"indexrelay/outbox/report"
)

const backfillChunkSize = 2000

// runBackfillLoop queues the products that predate the sink or its target, until ctx ends.
func (d *Dispatcher) runBackfillLoop(ctx context.Context) {
	for delay := time.Duration(0); backoff.Sleep(ctx, delay); {
		delay = heartbeatInterval
		if hasMore := d.queueBackfillChunk(ctx); hasMore {
			delay = 0
		}
	}
}

func (d *Dispatcher) queueBackfillChunk(ctx context.Context) (hasMore bool) {
	hasMore, err := outbox.QueueBackfill(ctx, d.db, d.spec.Name, backfillChunkSize)
	if err != nil && ctx.Err() == nil {
		d.log.Debug("backfill failed; retrying", "error", err)
	}
	if hasMore {
		d.signalWork()
	}
	return hasMore
}

// runMaintenanceLoop calls maintainTarget while the target is writable, until ctx ends.
func (d *Dispatcher) runMaintenanceLoop(ctx context.Context) {
	for failureCount := 0; backoff.Sleep(ctx, heartbeatInterval+backoff.Delay(failureCount, time.Minute)); {
		target := d.currentTarget.Load()
		if target == nil || target.failure != nil {
			continue
		}
		if err := d.maintainTarget(ctx, target); err == nil {
			failureCount = 0
		} else if failureCount++; ctx.Err() == nil {
			d.log.Warn("target maintenance failed; retrying", "error", err)
		}
	}
}

// maintainTarget runs one pass of the background jobs. Except for reportFoundFields, only the first
// of the sink's workers runs them.
func (d *Dispatcher) maintainTarget(ctx context.Context, target *checkedTarget) error {
	isFirst, err := registry.IsFirstWorker(ctx, d.db, d.spec.Name, d.id)
	if err != nil {
		return nil // the heartbeat reports a Postgres outage
	}
	if err := d.reportFoundFields(ctx, target.stored); err != nil || !isFirst {
		return err
	}
	return errors.Join(d.scanForLoss(ctx, target), d.replaceProvisionalTarget(ctx, target), d.searchFields(ctx, target.stored))
}

func (d *Dispatcher) replaceProvisionalTarget(ctx context.Context, target *checkedTarget) error {
	replacer := d.sink.Capabilities().Replacer
	if replacer == nil || target.shared || !d.mode.canCreateTarget() {
		return nil
	}
	if deadRows, err := report.ListDeadRows(ctx, d.db, report.DeadFilter{Sink: d.spec.Name}, report.DeadRow{}, 1); err != nil || len(deadRows) == 0 {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, targetCheckTimeout)
	defer cancel()
	return registry.WithSinkLock(ctx, d.db, d.spec.Name, func(pair registry.Pair) error {
		if pair.Standby != nil || pair.Live.Paused || pair.Live.Identity != target.stored.Identity {
			return nil
		}
		replaced, err := replacer.ReplaceProvisionalTarget(ctx)
		if replaced {
			d.log.Warn("replaced a provisional target whose schema did not match most events", "target", d.spec.Target)
		}
		return err
	})
}
