package rebuild

import (
	"context"
	"errors"

	"indexrelay/internal/apperror"
	"indexrelay/internal/backoff"
	"indexrelay/internal/target"
	"indexrelay/outbox"
	"indexrelay/outbox/registry"
	"indexrelay/outbox/report"
	"indexrelay/workers"
)

const purgeChunkSize = 10_000

// RemoveOptions are the options of RemoveSink.
type RemoveOptions struct {
	// DropTarget deletes a standby's index or collection.
	DropTarget bool
	// StopWorkers removes a sink whose workers still run, which makes them exit.
	StopWorkers bool
}

// RemoveResult is the result of RemoveSink.
type RemoveResult struct {
	Sink string `json:"sink"`
	// Target is empty if only the rows of an interrupted removal were left.
	Target  string `json:"target"`
	Dropped bool   `json:"dropped"`
	Rows    int64  `json:"rows"`
}

// RemoveSink unregisters a sink or standby and deletes its outbox rows.
func RemoveSink(ctx context.Context, service target.Service, name string, options RemoveOptions) (RemoveResult, error) {
	result := RemoveResult{Sink: name}
	err := registry.WithSinkLock(ctx, service.DB, name, func(pair registry.Pair) (err error) {
		if name == pair.Live.Name {
			result.Target = pair.Live.Target
			return removeLiveSink(ctx, service, pair, options)
		} else if pair.Standby != nil {
			result.Target, result.Dropped = pair.Standby.Concrete, options.DropTarget
			return removeStandby(ctx, service, pair, options)
		}
		return nil
	})
	if err != nil && !errors.Is(err, registry.ErrNoSink) {
		return result, err
	}
	if result.Rows, err = purgeRows(ctx, service, name); err == nil && result.Target == "" && result.Rows == 0 {
		_, err = registry.GetSink(ctx, service.DB, name)
	}
	return result, err
}

func removeLiveSink(ctx context.Context, service target.Service, pair registry.Pair, options RemoveOptions) error {
	name := pair.Live.Name
	switch {
	case pair.Standby != nil:
		return apperror.NewConfigError("sink %q writes to %q, which readers use. To remove %q, run `indexrelay sink remove %s`",
			name, pair.Live.Concrete, pair.Standby.Concrete, pair.Standby.Name)
	case options.DropTarget:
		return apperror.NewConfigError("--drop-target is only for a standby; readers may be using %q", pair.Live.Target)
	case !options.StopWorkers:
		if isRunning, err := registry.WaitForHeartbeat(ctx, service.DB, name); err != nil {
			return err
		} else if isRunning {
			return apperror.NewPreconditionError("sink %q has a running worker, which would exit and on a restart register it again. Stop its workers first, or add --stop-workers", name)
		}
	}
	return registry.UnregisterSink(ctx, service.DB, name)
}

func removeStandby(ctx context.Context, service target.Service, pair registry.Pair, options RemoveOptions) error {
	ctx, cancel := context.WithTimeout(ctx, workers.ReadTimeout)
	defer cancel()
	spec, standby := pair.Live.SinkSpec, pair.Standby
	spec.Concrete = ""
	alias, err := service.OpenSpec(spec, target.AsRebuilder)
	if err != nil {
		return err
	}
	aliasTarget, err := alias.ResolveAlias(ctx)
	if err != nil {
		return err
	} else if aliasTarget != "" && aliasTarget != pair.Live.Concrete {
		return apperror.NewPreconditionError("alias %q points to %q, not to sink %q's %q. Choose which one readers use with `indexrelay sink switch %[3]s --to NAME`",
			spec.Target, aliasTarget, spec.Name, pair.Live.Concrete)
	}
	if options.DropTarget {
		// Check the server first: a target with the same name on another server must not be deleted.
		if sink, err := service.OpenRegistered(ctx, pair.Live, target.AsRebuilder); err != nil {
			return err
		} else if err := service.AuthorizeWrite(ctx, pair.Live, sink); err != nil {
			return err
		}
		// Drop before unregistering: after a kill in between, the target's name would be lost.
		if err := alias.DropTarget(ctx, standby.Concrete); err != nil {
			return err
		}
	}
	return registry.UnregisterSink(ctx, service.DB, standby.Name)
}

// purgeRows deletes a sink's outbox rows, and retries those that another transaction has locked.
func purgeRows(ctx context.Context, service target.Service, name string) (removedCount int64, err error) {
	total, err := report.EstimateProductCount(ctx, service.DB)
	if err != nil {
		return 0, err
	}
	progress := service.StartProgress("removing the rows of " + name)
	defer progress.Clear()
	for pass := 0; backoff.Sleep(ctx, backoff.Delay(pass, backoff.MaxServerDelay)); pass++ {
		var lockedCount int64
		for after := new(""); after != nil; {
			purge, err := outbox.PurgeRows(ctx, service.DB, name, *after, purgeChunkSize)
			if err != nil {
				return removedCount, err
			}
			after, removedCount, lockedCount = purge.Next, removedCount+purge.Removed, lockedCount+purge.Locked
			progress.Set(removedCount, total)
		}
		if lockedCount == 0 {
			return removedCount, nil
		} else if pass > 0 {
			service.Log.Warn("waiting for a transaction that has locked rows of the sink", "rows", lockedCount)
		}
	}
	return removedCount, ctx.Err()
}
