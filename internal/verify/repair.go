package verify

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"indexrelay/internal/apperror"
	"indexrelay/internal/target"
	"indexrelay/outbox/registry"
	"indexrelay/workers"
)

// repairSink returns nil if the options allow it to repair none of the findings. It finds the products again in a
// second pass, because a list of them could be as large as the catalogue, and checks the result in a third.
func (v verifier) repairSink(ctx context.Context, findings *Findings) (_ *RepairResult, err error) {
	if v.options.Rewind {
		if err := v.acceptLoss(ctx); err != nil {
			return nil, err
		}
	}
	shouldRemove := v.options.RemoveUnknown && findings.Unknown.Count+findings.Ahead.Count > 0
	if !shouldRemove && findings.countRewritable()+findings.Ahead.Count == 0 {
		return nil, nil
	}
	if err := v.AuthorizeWrite(ctx, v.stored, v.sink); err != nil {
		return nil, err
	}
	result := &RepairResult{Delivered: true}
	// Remove first: an item whose id was corrupted is both unknown and a product to rewrite.
	if shouldRemove {
		if result.Removed, err = v.removeUnknownItems(ctx); err != nil {
			return nil, err
		}
	}
	pass := v.newPass()
	pass.repairEnabled = true
	if err := pass.compareAll(ctx, "repairing"); err != nil {
		return nil, err
	}
	if result.Rewritten = pass.queuedCount.Load(); result.Rewritten > 0 {
		if result.Delivered, err = v.deliverRepairs(ctx); err != nil {
			return nil, err
		}
	}
	if result.Remaining, err = v.verifySink(ctx, false); err != nil {
		return nil, err
	}
	return result, nil
}

// acceptLoss lets workers overwrite every item that the target holds now. v.protection keeps its previous value,
// so that the repair finds the same items ahead, including those with dead rows.
func (v verifier) acceptLoss(ctx context.Context) error {
	if _, err := registry.AcknowledgeLoss(ctx, v.DB); err != nil {
		return err
	}
	protection, err := registry.ReadProtection(ctx, v.DB, v.stored.Name)
	if err != nil {
		return err
	}
	now, err := v.DB.ReadClock(ctx)
	if err != nil {
		return err
	}
	return registry.AcceptItems(ctx, v.DB, v.getTargetKey(), max(now.UnixMicro(), protection.ResumedFence))
}

func (v verifier) removeUnknownItems(ctx context.Context) (int64, error) {
	if v.stored.Paused {
		return 0, apperror.NewPreconditionError("the sink is paused, so nothing is removed from it; run `indexrelay resume %s`", v.stored.Name)
	}
	var removedCount atomic.Int64
	err := v.forEachUnknownItem(ctx, func(ctx context.Context, fence int64, unknownEntries []workers.Entry) error {
		ctx, cancel := context.WithTimeout(ctx, workers.ReadTimeout)
		defer cancel()
		for page := range slices.Chunk(unknownEntries, target.PageSize) {
			if err := v.sink.RemoveEntries(ctx, fence, page); err != nil {
				return err
			}
			removedCount.Add(int64(len(page)))
		}
		return nil
	})
	return removedCount.Load(), err
}

func (v verifier) deliverRepairs(ctx context.Context) (delivered bool, err error) {
	err = v.WithDispatcher(ctx, v.stored, v.sink, func(ctx context.Context) error {
		_, err := v.WaitForBacklog(ctx, v.stored.Name, "rewriting", 2*v.Worker.Lease)
		return err
	})
	if preconditionErr, ok := errors.AsType[*apperror.PreconditionError](err); ok {
		v.Log.Warn("the repairs are queued but not yet written", "reason", preconditionErr.Error())
		return false, nil
	}
	return err == nil, err
}
