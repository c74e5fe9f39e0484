package workers

import (
	"context"
	"slices"
	"sync"
	"time"

	"indexrelay/internal/backoff"
	"indexrelay/outbox"
)

// retryGroupCount is the number of requests over which a claim's previously failed rows are spread. Each
// retry further isolates an item that fails whole requests, and separates it from rows that have not
// failed.
const retryGroupCount = 16

// requestGroup is the part of a claim that is sent in one request.
type requestGroup struct {
	rows  []outbox.Row
	items []outbox.Item
}

func (g *requestGroup) add(row outbox.Row, item outbox.Item) {
	g.rows, g.items = append(g.rows, row), append(g.items, item)
}

// delivery is the state of one claim while it is read, written and settled.
type delivery struct {
	*Dispatcher
	target *checkedTarget
	claim  outbox.Claim
	// readAt is the database's time after the items were read, as a fence.
	readAt int64

	writeCtx, settleCtx context.Context
	requests            sync.WaitGroup
	mu                  sync.Mutex
	// locked has the settlements whose rows another transaction had locked. mu guards it.
	locked []outbox.Settlement
}

// deliverRows reads, writes and settles a claim that was requested at claimedAt. It calls release when it
// no longer needs buffer or its slot.
func (d *delivery) deliverRows(ctx context.Context, claimedAt time.Time, buffer []byte, release func()) {
	var cancel context.CancelFunc
	d.settleCtx, cancel = backoff.WithGracePeriod(ctx, 2*shutdownGracePeriod)
	defer cancel()
	d.writeCtx, cancel = backoff.WithGracePeriod(ctx, shutdownGracePeriod)
	defer cancel()
	// The deadline is within the lease, and also expires while the process is suspended.
	d.writeCtx, cancel = context.WithDeadline(d.writeCtx, claimedAt.Add(d.config.Lease*2/3))
	defer cancel()

	items := d.readItems(buffer)
	payloadBytes := 0
	for _, item := range items {
		payloadBytes += item.Size
	}
	d.settleRows(newReleaseSettlements(d.claim.Rows[len(items):]))
	ready := d.withholdRewinds(requestGroup{d.claim.Rows[:len(items)], items})
	d.writeGroups(d.deferUncoveredDeletes(ready), payloadBytes < maxBatchBytes/3)
	release()
	d.requests.Wait()

	// Ingest locks a row briefly. An operator may lock it for longer than the lease, whose expiry then frees it.
	leaseEnd := claimedAt.Add(d.config.Lease)
	for delay := 2 * time.Millisecond; len(d.locked) > 0 && backoff.Sleep(d.settleCtx, delay); delay = min(2*delay, time.Second) {
		if d.locked = d.settleWithRetry(d.locked); time.Now().After(leaseEnd) {
			break
		}
	}
}

func (d *delivery) settleRows(settlements []outbox.Settlement) {
	locked := d.settleWithRetry(settlements)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.locked = append(d.locked, locked...)
}

func (d *delivery) writeGroups(all requestGroup, hasSpareCapacity bool) {
	var writes sync.WaitGroup
	for _, group := range splitIntoGroups(all.rows, all.items) {
		writes.Go(func() { d.settleRows(d.writeGroup(d.writeCtx, d.target.sink, d.claim.Fence, group, hasSpareCapacity)) })
	}
	writes.Wait()
}

// readItems returns the items of a prefix of the claim's rows: as many as fit in buffer.
func (d *delivery) readItems(buffer []byte) []outbox.Item {
	ids := make([]string, len(d.claim.Rows))
	for i, row := range d.claim.Rows {
		ids[i] = row.ProductID
	}
	items, err := outbox.ReadItems(d.writeCtx, d.db, outbox.ReadRequest{
		ProductIDs: ids, WithEmbedding: d.sink.NeedsEmbedding(), Buffer: buffer, Lineage: d.target.lineage, Clock: &d.readAt,
	})
	if err != nil {
		d.log.Warn("read failed; the rows are released", "error", err)
		if d.writeCtx.Err() != nil {
			d.batches.reduceBatchSize(len(ids) / 2) // otherwise a slow connection would time out on every retry
		}
	} else if len(items) < len(ids) {
		d.batches.reduceBatchSize(len(items))
	}
	d.receipts.recordItems(items, d.target.lineage, d.claim.Fence)
	d.fields.observeItems(items)
	return items
}

// splitIntoGroups returns one group for the rows that have not failed, and up to retryGroupCount for the
// others.
func splitIntoGroups(rows []outbox.Row, items []outbox.Item) []requestGroup {
	rows = rows[:len(items)]
	if len(rows) > 0 && !slices.ContainsFunc(rows, func(row outbox.Row) bool { return row.Failed }) {
		return []requestGroup{{rows, items}}
	}
	groups := make([]requestGroup, 1+retryGroupCount)
	failedCount := 0
	for i, row := range rows {
		group := &groups[0]
		if row.Failed {
			group = &groups[1+failedCount%retryGroupCount]
			failedCount++
		}
		group.add(row, items[i])
	}
	return slices.DeleteFunc(groups, func(group requestGroup) bool { return len(group.rows) == 0 })
}

// settleWithRetry retries through a Postgres outage, and returns the settlements whose rows were locked.
func (d *delivery) settleWithRetry(settlements []outbox.Settlement) (locked []outbox.Settlement) {
	if len(settlements) == 0 {
		return nil
	}
	err := backoff.Retry(d.settleCtx, d.log, "settle", func() (err error) {
		locked, err = outbox.SettleRows(d.settleCtx, d.db, d.claim.Sink, d.claim.Fence, settlements)
		return err
	})
	if err != nil {
		d.log.Warn("stopped before settling; the rows are due again when their lease ends", "rows", len(settlements))
	}
	return locked
}
