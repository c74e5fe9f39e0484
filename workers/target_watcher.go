package workers

import (
	"cmp"
	"context"
	"errors"
	"time"

	"indexrelay/internal/apperror"
	"indexrelay/internal/backoff"
	"indexrelay/outbox/registry"
	"indexrelay/outbox/report"
)

const (
	// identityTTL is how long a sink stays bound to a target after a dispatcher last confirmed its identity.
	identityTTL        = 3 * heartbeatInterval
	targetCheckTimeout = 20 * time.Second
)

// checkedTarget is the result of the last check that allowed writes. It is immutable.
type checkedTarget struct {
	*ownership
	stored          registry.Sink
	lineage         string
	scanPending     bool
	shared          bool
	transformsItems bool
	// failure, if set, is recorded for every claimed row, and nothing is written.
	failure *Failure
}

// targetWatcher creates or adopts a Dispatcher's target, detects its replacement, and publishes the
// result in currentTarget. Only one goroutine uses it.
type targetWatcher struct {
	*Dispatcher
	// mismatchSince is when the target's identity began to differ from relay.sinks.identity.
	mismatchSince time.Time
	owner         *ownership
	// hasAllowedWrites says that a check has succeeded.
	hasAllowedWrites bool
	loggedProblem    string
}

// runCheckLoop returns nil when ctx ends, or else an *apperror.ConfigError.
func (w *targetWatcher) runCheckLoop(ctx context.Context) error {
	for delay := time.Duration(0); backoff.Sleep(ctx, delay); delay = heartbeatInterval {
		if err := w.checkAndReport(ctx); err != nil {
			return err
		}
	}
	return nil
}

// checkAndReport checks the target and records the sink's heartbeat and last error. It returns only
// an *apperror.ConfigError; other errors are logged when they change.
func (w *targetWatcher) checkAndReport(ctx context.Context) error {
	identity, err := w.checkTarget(ctx)
	if ctx.Err() != nil {
		return nil
	}
	configErr, isConfigError := errors.AsType[*apperror.ConfigError](err)
	if isConfigError || errors.Is(err, errNotConfirmed) || errors.Is(err, ErrDatabaseBehind) {
		w.currentTarget.Store(nil)
	}
	problem := ""
	if err != nil && !w.isExpectedError(ctx, err) {
		problem = err.Error()
	}
	if err := registry.RecordSinkHeartbeat(ctx, w.db, w.spec.Name, identity, cmp.Or(problem, w.batches.getLastError())); err != nil {
		problem = cmp.Or(problem, err.Error())
	}
	if isConfigError {
		return configErr
	}
	if problem != "" && problem != w.loggedProblem && ctx.Err() == nil {
		w.log.Warn("waiting", "error", problem)
	}
	w.loggedProblem = problem
	return nil
}

// isExpectedError reports whether err is a normal transient state, which is not shown as the sink's error.
func (w *targetWatcher) isExpectedError(ctx context.Context, err error) bool {
	if !errors.Is(err, ErrDimensionUnknown) {
		return errors.Is(err, errNotConfirmed)
	}
	backlog, err := report.ReadBacklogStats(ctx, w.db, w.spec.Name)
	return err == nil && backlog.Waiting == 0
}

// checkTarget updates currentTarget and returns the identity of the target that it found. An outage leaves
// currentTarget unchanged; an identity mismatch clears it at once, which suspends claims.
func (w *targetWatcher) checkTarget(ctx context.Context) (identity string, err error) {
	ctx, cancel := context.WithTimeout(ctx, targetCheckTimeout)
	defer cancel()
	mismatchSince := cmp.Or(w.mismatchSince, time.Now())
	w.mismatchSince = time.Time{}

	stored, err := registry.GetSink(ctx, w.db, w.spec.Name)
	if errors.Is(err, registry.ErrNoSink) || err == nil && !w.hasSpec(stored) {
		return "", nil // the Supervisor is about to stop this dispatcher
	} else if err != nil {
		return "", err
	}
	state, err := w.inspectTarget(ctx, stored)
	if err != nil {
		return "", err
	}
	identity = w.spec.FormatIdentity(w.owner.key.ID)
	if identity != stored.Identity {
		w.currentTarget.Store(nil)
		w.mismatchSince = mismatchSince
		if isAllowed, err := w.checkAdoption(ctx, stored, state); err != nil || !isAllowed {
			return identity, err
		}
	}
	status, err := w.owner.confirmOwnership(ctx, state)
	if err != nil {
		return identity, err
	}
	if identity != stored.Identity {
		if adopted, err := registry.AdoptTarget(ctx, w.db, stored, identity); err != nil || !adopted {
			return identity, err
		} else if stored.Identity != "" {
			w.log.Warn("the target has a new identity; backfilling every product", "target", w.spec.Target)
		}
		stored.Identity, w.mismatchSince = identity, time.Time{}
	}
	previous := w.currentTarget.Swap(&checkedTarget{
		ownership: w.owner, stored: stored, lineage: state.installation.Lineage,
		scanPending: status.ScanPending, shared: state.shared, transformsItems: state.marks.TransformsItems,
	})
	if w.hasAllowedWrites = true; previous == nil || previous.lineage != state.installation.Lineage {
		w.log.Info("writing", "target", w.spec.Destination())
		w.signalWork()
	}
	return identity, nil
}

func (w *targetWatcher) inspectTarget(ctx context.Context, stored registry.Sink) (state ownershipState, err error) {
	id, err := w.findTarget(ctx, stored)
	if err != nil {
		return state, err
	}
	if w.owner == nil || w.owner.key.ID != id {
		w.currentTarget.Store(nil)
		owner, err := newOwnership(ctx, w.db, w.spec, w.sink, id)
		if err != nil {
			return state, err
		}
		owner.shared, owner.forCommand = w.config.SharedTarget, w.mode == modeCommand
		w.owner = owner
	} else if w.owner.sink != w.sink {
		// ReadTargetID also refreshes the target properties that the pinned sink caches for its writes.
		if pinnedID, err := w.owner.sink.ReadTargetID(ctx); err != nil {
			return state, err
		} else if pinnedID != id {
			w.owner = nil
			return state, errNotConfirmed
		}
	}
	if err := w.receipts.checkForLoss(ctx, w.db, w.owner.key); err != nil {
		return state, err
	}
	return w.owner.inspectState(ctx)
}

// findTarget returns the target's id. It creates a missing target only before the first successful check:
// a target that is deleted later counts as an outage.
func (w *targetWatcher) findTarget(ctx context.Context, stored registry.Sink) (id string, err error) {
	if id, err = w.sink.ReadTargetID(ctx); err != nil || id != "" {
		return id, err
	}
	if !w.hasAllowedWrites && w.mode.canCreateTarget() {
		if err := w.createTarget(ctx, stored); err != nil {
			return "", err
		}
		if id, err = w.sink.ReadTargetID(ctx); err != nil || id != "" {
			return id, err
		}
	}
	missing := &Failure{Class: ErrorUnavailable, Cause: w.describeMissingTarget()}
	if last := w.currentTarget.Load(); last != nil {
		failing := *last
		failing.failure = missing
		w.currentTarget.Store(&failing)
	}
	return "", missing
}

// createTarget reuses the concrete name from the last rebuild, because the default name may still be the
// old target's.
func (w *targetWatcher) createTarget(ctx context.Context, stored registry.Sink) error {
	if rebuilder := w.sink.Capabilities().Rebuilder; rebuilder != nil && stored.LastConcrete != "" {
		return rebuilder.CreateInitialTargetAs(ctx, stored.LastConcrete)
	}
	return w.sink.CreateInitialTarget(ctx)
}
