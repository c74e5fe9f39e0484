package workers

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"indexrelay/outbox"
	"indexrelay/outbox/registry"
	"indexrelay/outbox/report"
)

// scanForLoss scans the target after a lineage change, for a loss that is more recent than the counter.
// Until the scan completes, every item is read before it is written.
func (d *Dispatcher) scanForLoss(ctx context.Context, target *checkedTarget) error {
	if !target.scanPending {
		return nil
	}
	started, err := d.db.ReadClock(ctx)
	if err != nil {
		return err
	}
	protection, err := registry.ReadProtection(ctx, d.db, d.spec.Name)
	if err != nil || !protection.ScanPending {
		return err
	}
	if inspector := target.sink.Capabilities().Inspector; inspector != nil {
		buffer := make([]byte, maxBatchBytes)
		err = inspector.ScanEntries(ctx, func(entries []Entry) error {
			var ids []string
			var fences []int64
			for _, entry := range entries {
				if entry.Fence > protection.EvidenceFence() && !entry.HasNonCanonicalID {
					ids, fences = append(ids, entry.ProductID), append(fences, entry.Fence)
				}
			}
			ids, err := report.FilterUnsettledWrites(ctx, d.db, d.spec.Name, ids, fences)
			if err != nil {
				return err
			}
			return d.scanProducts(ctx, target, protection, ids, buffer)
		})
	}
	if errors.Is(err, ErrDatabaseBehind) || errors.Is(err, registry.ErrLineageChanged) {
		return nil
	} else if err != nil {
		return fmt.Errorf("scan %q after a restart of Postgres: %w", target.targetName, err)
	}
	return registry.CompleteScan(ctx, d.db, target.key, target.lineage, started)
}

func (d *Dispatcher) scanProducts(ctx context.Context, target *checkedTarget, protection registry.Protection, ids []string, buffer []byte) error {
	for len(ids) > 0 && ctx.Err() == nil {
		items, err := outbox.ReadItems(ctx, d.db, outbox.ReadRequest{
			ProductIDs: ids[:min(len(ids), pastEventsPerPage)], WithEmbedding: d.sink.NeedsEmbedding(), Buffer: buffer, Lineage: target.lineage,
		})
		if err != nil {
			return err
		}
		if ids = ids[len(items):]; target.shared {
			items = slices.DeleteFunc(items, func(item outbox.Item) bool { return item.Missing }) // owned by another database
		}
		findings, err := d.classifyRewinds(ctx, target, protection, items)
		if err != nil {
			return err
		}
		for i, finding := range findings {
			if finding.Risk == Outdated {
				ids = append(ids, items[i].ProductID)
			}
		}
	}
	return ctx.Err()
}

// classifyRewinds returns ErrDatabaseBehind, once that is recorded, if an item shows a new loss.
func (d *Dispatcher) classifyRewinds(ctx context.Context, target *checkedTarget, protection registry.Protection, items []outbox.Item) ([]RewindFinding, error) {
	inspector := target.sink.Capabilities().Inspector
	if inspector == nil || !protection.IsActive() {
		return make([]RewindFinding, len(items)), nil
	}
	check := RewindCheck{DB: d.db, SinkName: d.spec.Name, Sink: inspector, Protection: protection, TransformsItems: target.transformsItems}
	findings, err := check.Classify(ctx, items)
	i := slices.IndexFunc(findings, func(f RewindFinding) bool { return f.Risk == RewindsNewLoss })
	if err != nil || i < 0 {
		return findings, err
	}
	fence := findings[i].Stored.Fence
	evidence := fmt.Sprintf("%q has an item, written at %s, that matches no event in the database", target.targetName, FormatFence(fence))
	if err := registry.RecordLoss(ctx, d.db, registry.Loss{Lineage: target.lineage, TargetID: target.key.ID, Fence: fence, Evidence: evidence}); err != nil {
		return nil, err
	}
	return nil, ErrDatabaseBehind
}
