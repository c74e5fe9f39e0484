package verify

import (
	"context"
	"sync"
	"time"

	"indexrelay/internal/target"
	"indexrelay/outbox/report"
	"indexrelay/workers"
)

// aheadMargin distinguishes a write that Postgres has lost from a manual edit, which increments an OpenSearch
// version by one. Fences are in microseconds.
const aheadMargin = int64(time.Second / time.Microsecond)

// findUnknownItems records each item that belongs to no product as unknown or ahead.
func (p *verificationPass) findUnknownItems(ctx context.Context) error {
	if p.targetInfo.Shared {
		return nil // such items belong to other databases
	}
	readHighestFence := sync.OnceValues(func() (int64, error) { return report.ReadHighestFence(ctx, p.DB, p.stored.Name) })
	return p.forEachUnknownItem(ctx, func(_ context.Context, _ int64, unknownEntries []workers.Entry) error {
		highestFence, err := readHighestFence()
		for _, entry := range unknownEntries {
			// It has no row to compare with, and may be a product that was created after the backup.
			isInKnownLoss := !entry.HasNonCanonicalID && entry.Fence > p.protection.AcceptedFence && entry.Fence <= p.protection.ResumedFence
			if isInKnownLoss || entry.Fence > highestFence+aheadMargin {
				p.findings.Ahead.Add(target.Example{ID: entry.Key, Detail: "written at " + workers.FormatFence(entry.Fence)}, p.options.MaxExamples)
			} else {
				p.findings.Unknown.Add(target.Example{ID: entry.Key}, p.options.MaxExamples)
			}
		}
		return err
	})
}

// forEachUnknownItem scans the sink for items that belong to no product. A product is stored before it is written,
// so looking it up after the scan gives no false positive.
func (v verifier) forEachUnknownItem(ctx context.Context, visit func(ctx context.Context, fence int64, unknownEntries []workers.Entry) error) error {
	return target.ProcessPages(ctx, v.sink.ScanEntries, func(ctx context.Context, entries []workers.Entry) error {
		known, fence, err := v.FindKnownEntries(ctx, entries)
		if err != nil {
			return err
		}
		var unknownEntries []workers.Entry
		for i, entry := range entries {
			if !known[i] || entry.HasNonCanonicalID {
				unknownEntries = append(unknownEntries, entry)
			}
		}
		if len(unknownEntries) == 0 {
			return nil
		}
		return visit(ctx, fence, unknownEntries)
	})
}
