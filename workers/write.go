package workers

import (
	"context"
	"slices"
	"time"

	"indexrelay/outbox"
)

// writeGroup sends group to sink and returns each row's settlement.
func (d *Dispatcher) writeGroup(ctx context.Context, sink Sink, fence int64, group requestGroup, hasSpareCapacity bool) []outbox.Settlement {
	if ctx.Err() != nil {
		return newReleaseSettlements(group.rows)
	}
	started := time.Now()
	return d.recordOutcome(fence, group, started, sendItems(ctx, sink, fence, group.items), hasSpareCapacity)
}

// recordOutcome passes a write's result to Observe and the batchController, and returns each row's
// settlement. failures has nil for each row that was written.
func (d *Dispatcher) recordOutcome(fence int64, group requestGroup, started time.Time, failures []*Failure, hasSpareCapacity bool) []outbox.Settlement {
	if d.config.Observe != nil {
		d.config.Observe(WriteReport{Sink: d.spec.Name, Started: started, Duration: time.Since(started), Rows: group.rows, Items: group.items, Failures: failures})
	}
	stats := d.batches.recordWrite(started, group.items, failures, hasSpareCapacity)

	settlements := make([]outbox.Settlement, len(group.rows))
	deadCount, firstDeadIndex := 0, 0
	for i, row := range group.rows {
		item := group.items[i]
		result := attempt{row: row, fence: fence, deleted: item.Deleted, wasSentAlone: len(group.rows) == 1, failure: failures[i]}
		settlements[i] = d.retryPolicy.decideSettlement(result, stats[getOperation(item)])
		if settlements[i].Status == outbox.StatusDead {
			if deadCount++; deadCount == 1 {
				firstDeadIndex = i
			}
		}
	}
	if deadCount > 0 {
		d.log.Error("rows are dead; see relay.outbox.last_error",
			"count", deadCount, "product_id", group.rows[firstDeadIndex].ProductID, "error", failures[firstDeadIndex].Cause)
	}
	return settlements
}

var missingEventFailure = &Failure{Class: ErrorPermanent, Cause: "the product's current event is not in relay.events"}

// sendItems returns a failure or nil for each item. It bisects a request that fails as a whole with
// ErrorPermanent, until each invalid item is sent alone.
func sendItems(ctx context.Context, sink Sink, fence int64, items []outbox.Item) []*Failure {
	requestFailure := missingEventFailure
	if !slices.ContainsFunc(items, func(item outbox.Item) bool { return item.Missing }) {
		var itemFailures []*Failure
		if itemFailures, requestFailure = sink.WriteItems(ctx, fence, items); requestFailure == nil {
			return itemFailures
		}
	}
	if half := len(items) / 2; half > 0 && requestFailure.Class == ErrorPermanent {
		return append(sendItems(ctx, sink, fence, items[:half]), sendItems(ctx, sink, fence, items[half:])...)
	}
	return slices.Repeat([]*Failure{requestFailure}, len(items))
}
