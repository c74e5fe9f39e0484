package workers

import (
	"context"
	"errors"
	"fmt"

	"indexrelay/internal/apperror"
	"indexrelay/internal/backoff"
	"indexrelay/outbox/registry"
)

// takeOverRecheckDelay allows a metadata update that the former owner has in flight to complete.
const takeOverRecheckDelay = 2 * heartbeatInterval

// TakeOver makes the sink the target's owner, and returns the marks that it replaced. Their workers
// stop at their next check.
func (c CommandTarget) TakeOver(ctx context.Context) (formerOwners []Mark, err error) {
	id, err := c.Sink.ReadTargetID(ctx)
	if err != nil {
		return nil, err
	} else if id == "" {
		return nil, apperror.NewConfigError("%q does not exist, so it has no owner; a worker of sink %q creates it", c.Stored.Destination(), c.Stored.Name)
	}
	// Check adoption first, or the former owner would be stopped for a worker that cannot start.
	wasAdopted := c.Stored.TargetID() == id
	if !wasAdopted {
		if err := c.Sink.CheckAdoption(ctx); err != nil {
			return nil, err
		}
	}
	owner := c.newOwnership(id)
	if formerOwners, err = owner.replaceMarks(ctx, true); err != nil {
		return nil, err
	}
	if !wasAdopted {
		if _, err := registry.AdoptTarget(ctx, c.DB, c.Stored, c.Stored.FormatIdentity(id)); err != nil {
			return nil, err
		}
	}
	for replaced := formerOwners; len(replaced) > 0; {
		if !backoff.Sleep(ctx, takeOverRecheckDelay) {
			return nil, ctx.Err()
		} else if replaced, err = owner.replaceMarks(ctx, false); err != nil {
			return nil, err
		}
	}
	if wasAdopted {
		// The former owner may have written newer events than those that this database last wrote.
		if len(formerOwners) > 0 {
			err = registry.ProtectItems(ctx, c.DB)
		}
		return formerOwners, err
	}
	now, err := c.DB.ReadClock(ctx)
	if err != nil {
		return nil, err
	}
	return formerOwners, registry.AcceptItems(ctx, c.DB, owner.key, now.UnixMicro())
}

// replaceMarks writes this sink's mark, with a new counter, in place of those that conflict with it.
// Unless force is set, it writes nothing if there are none.
func (o *ownership) replaceMarks(ctx context.Context, force bool) (replaced []Mark, err error) {
	state, err := o.readState(ctx)
	if err != nil {
		return nil, err
	}
	state.shared = o.shared
	others := state.marks.findConflicting(state.installation.ID, state.shared)
	mark := o.newMark(state)
	if replaced = others; state.ownMark != nil && (state.ownMark.Sink != mark.Sink || state.ownMark.Lineage != mark.Lineage) {
		replaced = append(replaced, *state.ownMark)
	}
	if len(replaced) == 0 && !force {
		return nil, nil
	}
	// The new counter would hide that the database is behind.
	if err := o.compareCounter(ctx, &state); err != nil {
		return nil, err
	}
	if _, err := o.recordCheck(ctx, state); err != nil {
		return nil, err
	}
	if mark.Counter, _, err = o.raiseCounter(ctx, registry.CounterRequest{Lineage: mark.Lineage, After: max(mark.Counter, state.record.Counter)}); err != nil {
		return nil, err
	}
	if err = writeMark(ctx, o.sink, mark, others...); errors.Is(err, ErrMetadataForbidden) && len(replaced) > 0 {
		return nil, apperror.NewConfigError("%q belongs to %s, and %v. Run this command with credentials that have that permission", o.targetName, replaced[0], err)
	} else if err != nil && !errors.Is(err, ErrMetadataForbidden) {
		return nil, fmt.Errorf("update the metadata of %q: %w", o.targetName, err)
	}
	return replaced, registry.ReleaseTarget(ctx, o.db, o.key, state.marks.Server)
}
