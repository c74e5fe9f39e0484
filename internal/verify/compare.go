package verify

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"indexrelay/internal/target"
	"indexrelay/outbox"
	"indexrelay/outbox/report"
	"indexrelay/workers"
)

const readBufferSize = 6 << 20

var readBuffers = sync.Pool{New: func() any { return new([readBufferSize]byte) }}

// verificationPass is the state of one pass over a sink.
type verificationPass struct {
	verifier
	// repairEnabled queues a rewrite of each product that differs.
	repairEnabled bool

	findings     *Findings
	checkedCount atomic.Int64
	pendingCount atomic.Int64
	queuedCount  atomic.Int64
	// hasUndecided means that an item changed while it was checked for a rewind.
	hasUndecided atomic.Bool
}

func (p *verificationPass) run(ctx context.Context) (*Findings, error) {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return p.compareAll(ctx, "verifying") })
	group.Go(func() error { return p.findUnknownItems(ctx) })
	if err := group.Wait(); err != nil {
		return nil, err
	}
	p.findings.Checked, p.findings.Pending = p.checkedCount.Load(), p.pendingCount.Load()
	return p.findings, nil
}

// compareAll compares every product in Postgres with its item in the sink.
func (p *verificationPass) compareAll(ctx context.Context, label string) error {
	total, err := report.EstimateProductCount(ctx, p.DB)
	if err != nil {
		return err
	}
	progress := p.StartProgress(label + " " + p.stored.Name)
	defer progress.Clear()
	listPages := func(ctx context.Context, visit func([]string) error) error {
		for after := ""; ; {
			ids, err := report.ListProductIDs(ctx, p.DB, after, target.PageSize)
			if err != nil || len(ids) == 0 {
				return err
			} else if err := visit(ids); err != nil {
				return err
			}
			after = ids[len(ids)-1]
		}
	}
	return target.ProcessPages(ctx, listPages, func(ctx context.Context, ids []string) error {
		// Read the row states first. A row that is settled under the same fence before and after the other reads
		// had no change or write in between.
		before, err := report.ReadRowStates(ctx, p.DB, p.stored, ids)
		if err != nil {
			return err
		}
		buffer := readBuffers.Get().(*[readBufferSize]byte)
		defer readBuffers.Put(buffer)
		for len(ids) > 0 {
			items, err := outbox.ReadItems(ctx, p.DB, outbox.ReadRequest{ProductIDs: ids, WithEmbedding: p.sink.NeedsEmbedding(), Buffer: buffer[:]})
			if err != nil {
				return err
			} else if err := p.compareBatch(ctx, items, before); err != nil {
				return err
			}
			ids, before = ids[len(items):], before[len(items):]
			progress.Set(p.checkedCount.Add(int64(len(items))), total)
		}
		return nil
	})
}

// comparisonResult is what Postgres and the sink held for one product.
type comparisonResult struct {
	item          outbox.Item
	comparison    workers.Comparison
	before, after report.RowState
	rewind        workers.RewindFinding
}

func (r comparisonResult) isDifferent() bool {
	return r.item.Missing || r.comparison.Present == r.item.Deleted || r.comparison.Difference != ""
}

func (r comparisonResult) isSettled() bool {
	return r.before == r.after && r.after.Status != outbox.StatusPending
}

func (p *verificationPass) compareBatch(ctx context.Context, items []outbox.Item, before []report.RowState) error {
	comparisons, err := p.sink.CompareItems(ctx, items)
	if err != nil {
		return err
	}
	var candidates []comparisonResult
	var ids []string
	for i, item := range items {
		result := comparisonResult{item: item, comparison: comparisons[i], before: before[i]}
		isPending := result.before.Status == outbox.StatusPending
		mayBeAhead := result.comparison.Fence > result.before.DeliveredFence || !result.comparison.Present && p.protection.HasKnownLoss()
		if result.isDifferent() && (!isPending || mayBeAhead) {
			candidates, ids = append(candidates, result), append(ids, item.ProductID)
		} else if isPending {
			p.pendingCount.Add(1)
		}
	}
	if len(candidates) == 0 {
		return nil
	}
	if err := p.findRewinds(ctx, candidates); err != nil {
		return err
	}
	after, err := report.ReadRowStates(ctx, p.DB, p.stored, ids)
	if err != nil {
		return err
	}
	var repairIDs []string
	for i, result := range candidates {
		result.after = after[i]
		if p.recordFinding(result) && p.repairEnabled {
			repairIDs = append(repairIDs, result.item.ProductID)
		}
	}
	if len(repairIDs) == 0 {
		return nil
	}
	p.queuedCount.Add(int64(len(repairIDs)))
	return outbox.QueueRepairs(ctx, p.DB, p.stored.Name, repairIDs)
}

// findRewinds runs the workers' rewind check on candidates, whether or not the lineage has changed.
func (p *verificationPass) findRewinds(ctx context.Context, candidates []comparisonResult) error {
	check := workers.RewindCheck{
		DB: p.DB, SinkName: p.stored.Name, Sink: p.sink, Protection: p.protection, TransformsItems: p.targetInfo.TransformsItems,
	}
	check.Protection.ScanPending = true
	items, stored := make([]outbox.Item, len(candidates)), make([]workers.Comparison, len(candidates))
	for i, result := range candidates {
		items[i], stored[i] = result.item, result.comparison
	}
	findings, err := check.ClassifyCompared(ctx, items, stored)
	for i, finding := range findings {
		if candidates[i].rewind = finding; finding.Risk == workers.Outdated {
			p.hasUndecided.Store(true)
		}
	}
	return err
}

// recordFinding adds result to the findings, and reports whether a rewrite would repair it.
func (p *verificationPass) recordFinding(result comparisonResult) (needsRewrite bool) {
	example := target.Example{ID: result.item.ProductID, Detail: result.comparison.Difference}
	switch {
	case result.rewind.Risk >= workers.RewindsKnownLoss && !result.item.Missing:
		example.Detail = result.rewind.Describe()
		p.findings.Ahead.Add(example, p.options.MaxExamples)
		return p.options.Rewind
	case !result.isSettled() || result.rewind.Risk == workers.Outdated:
		p.pendingCount.Add(1)
		return false
	case result.after.Status == outbox.StatusDead:
		p.findings.Dead.Add(example, p.options.MaxExamples)
		return false
	case result.item.Missing:
		example.Detail = "its current event is not in relay.events"
		p.findings.Different.Add(example, p.options.MaxExamples)
	case result.item.Deleted:
		p.findings.Orphaned.Add(example, p.options.MaxExamples)
	case !result.comparison.Present:
		p.findings.Missing.Add(example, p.options.MaxExamples)
	default:
		p.findings.Different.Add(example, p.options.MaxExamples)
	}
	return true
}
