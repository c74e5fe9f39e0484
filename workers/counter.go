package workers

import (
	"context"
	"errors"
	"time"

	"indexrelay/internal/backoff"
	"indexrelay/outbox/registry"
)

const (
	// upsertCounterInterval is how often the counter is raised while only upserts are written.
	upsertCounterInterval = 10 * time.Second
	// deleteCounterInterval is the minimum interval between counter updates. Each is a cluster state update.
	deleteCounterInterval = time.Second
	// accessRetryInterval is the delay before a metadata update is retried after a permission error.
	accessRetryInterval = time.Minute
)

// isUnmarked reports whether the credentials may not write the mark. The caller holds mu.
func (o *ownership) isUnmarked() bool { return o.access != "" && o.access != registry.AccessFull }

func (o *ownership) wasRecentlyForbidden() bool {
	return o.isUnmarked() && time.Since(o.accessSince) < accessRetryInterval
}

// updateMark writes the mark. A permission error is recorded in access and not returned. The caller holds
// mu.
func (o *ownership) updateMark(ctx context.Context, mark Mark) error {
	if o.wasRecentlyForbidden() {
		return nil
	}
	switch err := writeMark(ctx, o.sink, mark); {
	case errors.Is(err, ErrKeyScoped):
		o.access = registry.AccessScoped
	case errors.Is(err, ErrMetadataForbidden):
		o.access = registry.AccessNoMetadata
	case err != nil:
		return err
	default:
		o.access = registry.AccessFull
	}
	o.accessSince = time.Now()
	return nil
}

// newMark returns this sink's mark for the lineage in state, with any challenge answered.
func (o *ownership) newMark(state ownershipState) Mark {
	mark := Mark{
		Installation: state.installation.ID, Database: state.installation.Database, Sink: o.key.Sink,
		TargetID: o.key.ID, Lineage: state.installation.Lineage, Shared: state.shared,
	}
	if ownMark := state.ownMark; ownMark != nil {
		mark.Counter = ownMark.Counter
		if ownMark.Lineage == mark.Lineage {
			if mark.Answered = ownMark.Answered; ownMark.Challenge != "" {
				mark.Answered = ownMark.Challenge
			}
			if o.access == registry.AccessFull {
				mark.Shared = ownMark.Shared // otherwise workers with different settings would overwrite each other's value
			}
		}
	}
	return mark
}

// refreshMark writes the mark if it is missing or outdated. A worker also writes it at start-up, to
// test its permissions. The caller holds mu.
func (o *ownership) refreshMark(ctx context.Context, state ownershipState) error {
	if o.wasRecentlyForbidden() {
		return nil
	}
	mark := o.newMark(state)
	isAccessUnknown := o.isUnmarked() || o.access == "" && !o.forCommand
	isNew := state.ownMark == nil || state.ownMark.TargetID != mark.TargetID
	if isNew {
		counter, _, err := o.raiseCounter(ctx, registry.CounterRequest{Lineage: mark.Lineage, After: state.record.Counter})
		if err != nil {
			return err
		}
		mark.Counter = counter
	}
	// A late or concurrent update may have restored an older counter.
	if stored := o.storedCounter.Load(); stored <= state.record.Counter {
		mark.Counter = max(mark.Counter, stored)
	}
	if !isAccessUnknown && !isNew && *state.ownMark == mark {
		return nil
	}
	err := o.updateMark(ctx, mark)
	if isNew && err == nil && !o.isUnmarked() {
		o.storedCounter.Store(mark.Counter)
	}
	return err
}

func (o *ownership) raiseCounter(ctx context.Context, request registry.CounterRequest) (counter int64, delay time.Duration, err error) {
	request.TargetKey = o.key
	return registry.RaiseCounter(ctx, o.db, request)
}

// storeCounter returns once the target holds a counter that was committed after request.After, so
// that a database without the events read by then is known to be behind.
func (o *ownership) storeCounter(ctx context.Context, request registry.CounterRequest) error {
	for o.storedCounter.Load() <= request.After {
		delay, err := o.tryStoreCounter(ctx, request)
		if err != nil || delay < 0 {
			return err
		} else if !backoff.Sleep(ctx, delay) {
			return errNotConfirmed
		}
	}
	return nil
}

// tryStoreCounter returns the delay before the next attempt, or -1 if no mark can be written.
func (o *ownership) tryStoreCounter(ctx context.Context, request registry.CounterRequest) (delay time.Duration, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.isUnmarked() {
		return -1, nil
	} else if o.storedCounter.Load() > request.After {
		return 0, nil
	}
	counter, delay, err := o.raiseCounter(ctx, request)
	if err != nil || counter <= request.After {
		return max(delay, time.Millisecond), err
	}
	state, err := o.readState(ctx)
	if err != nil {
		return 0, err
	}
	mark := o.newMark(state)
	if ownMark := state.ownMark; ownMark == nil || ownMark.Sink != mark.Sink || ownMark.Lineage != request.Lineage || mark.Lineage != request.Lineage {
		return 0, errNotConfirmed // the next target check reports the reason
	}
	if mark.Counter < counter {
		mark.Counter = counter
		if err := o.updateMark(ctx, mark); err != nil || o.isUnmarked() {
			return -1, err
		}
	}
	o.storedCounter.Store(mark.Counter)
	return 0, nil
}
