package workers

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"indexrelay/outbox"
	"indexrelay/outbox/registry"
)

// settleUnsent settles rows that err prevented from being sent. Ownership and lineage errors release the
// rows; any other error is recorded as a failure of the sink.
func (d *delivery) settleUnsent(group requestGroup, started time.Time, err error) {
	if errors.Is(err, errNotConfirmed) || errors.Is(err, ErrDatabaseBehind) || errors.Is(err, registry.ErrLineageChanged) {
		d.settleRows(newReleaseSettlements(group.rows))
		return
	}
	failure := &Failure{Class: ErrorUnavailable, Cause: err.Error()}
	d.settleRows(d.recordOutcome(d.claim.Fence, group, started, slices.Repeat([]*Failure{failure}, len(group.rows)), false))
}

// withholdRewinds settles the rows that must not be written, and returns the others.
func (d *delivery) withholdRewinds(all requestGroup) (safe requestGroup) {
	started := time.Now()
	if len(all.rows) == 0 {
		return all
	} else if d.target.failure != nil {
		d.settleUnsent(all, started, d.target.failure)
		return requestGroup{}
	} else if !d.claim.Protection.IsActive() {
		return all
	}
	findings, err := d.classifyRewinds(d.writeCtx, d.target, d.claim.Protection, all.items)
	if err != nil {
		d.settleUnsent(all, started, err)
		return requestGroup{}
	}
	var withheld []outbox.Settlement
	deadCount := 0
	for i, finding := range findings {
		settlement := newReleaseSettlement(all.rows[i])
		switch {
		case finding.Risk == RewindsKnownLoss:
			settlement.Status, settlement.Error = outbox.StatusDead, RewindCause+": "+finding.Describe()
			deadCount++
		case finding.Risk == Outdated:
		case finding.Stored.Fence > d.claim.Fence: // a former primary's clock was ahead, and Qdrant would skip the write
		default:
			safe.add(all.rows[i], all.items[i])
			continue
		}
		withheld = append(withheld, settlement)
	}
	if deadCount > 0 {
		d.log.Error("rows are dead; see relay.outbox.last_error", "count", deadCount, "error", RewindCause)
	}
	d.settleRows(withheld)
	return safe
}

// needsCounter is false for a rewrite of an event, because its first write already raised the counter.
func needsCounter(row outbox.Row, item outbox.Item) bool {
	isRewrite := row.Background && row.ChangedAt.After(item.ReceivedAt)
	return !row.Repeat && !isRewrite
}

// deferUncoveredDeletes returns the rows that can be written now, and writes the others in a goroutine. A
// lost delete leaves no item to compare, so a delete is written only once the target's counter covers it,
// and would reveal its loss.
func (d *delivery) deferUncoveredDeletes(all requestGroup) (ready requestGroup) {
	request := registry.CounterRequest{Lineage: d.target.lineage, After: d.readAt, Interval: min(deleteCounterInterval, d.config.Lease/4)}
	counter, hasNewEvents := d.target.storedCounter.Load(), false
	isWaiting := func(i int) bool {
		item := all.items[i]
		return item.Deleted && needsCounter(all.rows[i], item) && item.ReceivedAt.UnixMicro() > counter-commitMargin
	}
	waitingCount := 0
	for i, item := range all.items {
		hasNewEvents = hasNewEvents || needsCounter(all.rows[i], item)
		if isWaiting(i) {
			waitingCount++
		}
		isLive := !all.rows[i].Background && !all.rows[i].Repeat && !item.Missing && item.SourceTime.Unix() > 0
		if isLive && (request.OldestSourceTime.IsZero() || item.SourceTime.Before(request.OldestSourceTime)) {
			request.OldestSourceTime = item.SourceTime
		}
	}

	switch started := time.Now(); {
	case !hasNewEvents:
		return all
	case counter == 0: // a process's first write
		request.Interval = 0
		if err := d.target.storeCounter(d.writeCtx, request); err != nil {
			d.settleUnsent(all, started, err)
			return requestGroup{}
		}
		return all
	case waitingCount == 0:
		if d.readAt-counter > upsertCounterInterval.Microseconds() {
			request.After = d.readAt - upsertCounterInterval.Microseconds()          // another worker's counter is sufficient
			d.requests.Go(func() { _ = d.target.storeCounter(d.writeCtx, request) }) // the next batch retries
		}
		return all
	}

	var waiting requestGroup
	for i, item := range all.items {
		if isWaiting(i) {
			item.Document, item.Embedding = bytes.Clone(item.Document), nil // the buffer is released before this write
			waiting.add(all.rows[i], item)
		} else {
			ready.add(all.rows[i], item)
		}
	}
	d.requests.Go(func() { d.writeAfterCounter(waiting, request) })
	return ready
}

// writeAfterCounter holds no slot while it waits, so that upserts are not delayed.
func (d *delivery) writeAfterCounter(deletes requestGroup, request registry.CounterRequest) {
	started := time.Now()
	if err := d.target.storeCounter(d.writeCtx, request); err != nil {
		d.settleUnsent(deletes, started, err)
	} else if !d.acquireSlot(d.writeCtx) {
		d.settleRows(newReleaseSettlements(deletes.rows))
	} else {
		d.writeGroups(deletes, true)
		d.releaseSlot()
	}
}
