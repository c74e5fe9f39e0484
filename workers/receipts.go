package workers

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"indexrelay/internal/postgres"
	"indexrelay/outbox"
	"indexrelay/outbox/registry"
	"indexrelay/outbox/report"
)

// maxReceipts is the capacity of a receiptLog. One is not enough, because events do not commit in
// received_at order.
const maxReceipts = 16

// receiptLog records the newest event of each recent read. After a failover it reveals a loss that is more
// recent than the target's counter.
type receiptLog struct {
	mu       sync.Mutex
	receipts []receipt
}

type receipt struct {
	report.EventReceipt
	lineage string
	fence   int64
}

func (l *receiptLog) recordItems(items []outbox.Item, lineage string, fence int64) {
	if len(items) == 0 {
		return
	}
	newest := slices.MaxFunc(items, func(a, b outbox.Item) int { return a.ReceivedAt.Compare(b.ReceivedAt) })
	if newest.Missing {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.receipts = append(l.receipts, receipt{report.EventReceipt{ProductID: newest.ProductID, EventID: newest.EventID, ReceivedAt: newest.ReceivedAt}, lineage, fence})
	if len(l.receipts) > maxReceipts { // evict by event age, so that a backfill evicts no live change
		slices.SortFunc(l.receipts, func(a, b receipt) int { return b.ReceivedAt.Compare(a.ReceivedAt) })
		l.receipts = l.receipts[:maxReceipts]
	}
}

// checkForLoss records a loss if an event is missing after a lineage change. An event that is missing
// under the same lineage was pruned.
func (l *receiptLog) checkForLoss(ctx context.Context, db *postgres.DB, target registry.TargetKey) error {
	l.mu.Lock()
	checked := slices.Clone(l.receipts)
	l.mu.Unlock()
	if len(checked) == 0 {
		return nil
	}
	keys := make([]report.EventReceipt, len(checked))
	for i, r := range checked {
		keys[i] = r.EventReceipt
	}
	stored, lineage, err := report.HasEvents(ctx, db, keys)
	if err != nil {
		return err
	}
	for i, r := range checked {
		if !stored[i] && r.lineage != lineage {
			evidence := fmt.Sprintf("sink %q was sent an event, received at %s, that the database no longer has", target.Sink, FormatFence(r.ReceivedAt.UnixMicro()))
			if err := registry.RecordLoss(ctx, db, registry.Loss{Lineage: lineage, TargetID: target.ID, Fence: r.fence, Evidence: evidence}); err != nil {
				return err
			}
		}
		l.mu.Lock()
		if index := slices.Index(l.receipts, r); index >= 0 && stored[i] {
			l.receipts[index].lineage = lineage
		} else if index >= 0 {
			l.receipts = slices.Delete(l.receipts, index, index+1)
		}
		l.mu.Unlock()
	}
	return nil
}
