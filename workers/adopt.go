package workers

import (
	"context"
	"slices"
	"time"

	"indexrelay/internal/apperror"
	"indexrelay/internal/postgres"
	"indexrelay/outbox/registry"
)

// minPlausibleFence is below every fence that indexrelay has written, and far above a version counter or a
// Unix time in milliseconds.
const minPlausibleFence = 1_700_000_000_000_000

// checkAdoption reports whether the sink may be bound to this target. It may not while other workers still
// confirm the stored identity: they use a different server, and each target would get only some rows.
func (w *targetWatcher) checkAdoption(ctx context.Context, stored registry.Sink, state ownershipState) (isAllowed bool, err error) {
	if state.installation.Behind {
		return false, ErrDatabaseBehind
	}
	if stored.IdentityAge < identityTTL {
		if time.Since(w.mismatchSince)-stored.IdentityAge > 2*identityTTL {
			return false, apperror.NewConfigError("other workers of sink %q write to a different %q, on another server. Point this worker at theirs, or set SINK_NAME to make it a second sink",
				w.spec.Name, w.spec.Target)
		}
		return false, nil
	}
	isUnclaimed := len(state.marks.All) == 0 && !state.record.Known
	if isUnclaimed && stored.Identity == "" && !state.shared {
		if err := w.checkForeignFences(ctx); err != nil {
			return false, err
		}
	}
	if err := w.sink.CheckAdoption(ctx); err != nil {
		return false, err
	}
	if assigner := w.owner.sink.Capabilities().IdentityAssigner; assigner != nil && isUnclaimed {
		if assigned, err := assigner.AssignIdentity(ctx); err != nil || assigned {
			return false, err // the next check finds the new identity
		}
	}
	return true, nil
}

// checkForeignFences returns a ConfigError for a target whose owner wrote no mark, because it lacks the
// permission or runs an earlier release.
func (w *targetWatcher) checkForeignFences(ctx context.Context) error {
	metadata := w.owner.sink.Capabilities().Metadata
	if metadata == nil {
		return nil
	}
	fences, err := metadata.SampleFences(ctx)
	maxPlausibleFence := time.Now().Add(time.Hour).UnixMicro()
	if slices.ContainsFunc(fences, func(fence int64) bool { return fence > minPlausibleFence && fence < maxPlausibleFence }) {
		return apperror.NewConfigError("%q has items with the fences of another indexrelay installation, which left no mark with its name. Use another index or collection name, stop that owner and run `indexrelay sink take-over %s`, or set SHARED_TARGET=true on both if their product ids are disjoint",
			w.spec.Target, w.owner.key.Sink)
	}
	return err
}

// newOwnership returns the ownership of the target whose id sink.ReadTargetID returned.
func newOwnership(ctx context.Context, db *postgres.DB, spec registry.SinkSpec, sink Sink, id string) (*ownership, error) {
	pinned, err := pinTarget(ctx, spec, sink, id)
	if err != nil {
		// An API key may be scoped to the alias. If the alias fails too, it is an outage.
		if currentID, err := sink.ReadTargetID(ctx); err != nil {
			return nil, err
		} else if currentID != id {
			return nil, errNotConfirmed
		}
		pinned = sink
	}
	return &ownership{db: db, sink: pinned, key: registry.TargetKey{Sink: registry.LiveName(spec.Name), ID: id}, targetName: spec.Destination()}, nil
}

// pinTarget returns a sink that addresses the target with that id by its concrete name, where possible.
func pinTarget(ctx context.Context, spec registry.SinkSpec, sink Sink, id string) (Sink, error) {
	rebuilder := sink.Capabilities().Rebuilder
	if rebuilder == nil || spec.Concrete != "" {
		return sink, nil
	}
	marks, err := ReadMarks(ctx, sink)
	if err != nil {
		return nil, err
	}
	if spec.Concrete, err = rebuilder.ResolveAlias(ctx); err != nil || spec.Concrete == spec.Target || marks.RequiresAlias {
		return sink, err
	}
	pinned := rebuilder.OpenTarget(spec)
	if pinnedID, err := pinned.ReadTargetID(ctx); err != nil || pinnedID == id {
		return pinned, err
	}
	return nil, errNotConfirmed
}
