package workers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"indexrelay/internal/apperror"
	"indexrelay/internal/postgres"
	"indexrelay/outbox/registry"
)

// ErrDatabaseBehind is a sink's last error while its database is behind.
var ErrDatabaseBehind = errors.New("the database is behind the sinks, so nothing is written; `indexrelay status` gives the time to replay from")

// errNotConfirmed says that the next check may succeed without operator action.
var errNotConfirmed = errors.New("the target's ownership is not confirmed yet")

// otherSinksTimeout bounds how long a target without a mark waits for the other sinks' checks.
const otherSinksTimeout = 10 * time.Second

// ownership decides whether this database may write to one target, and maintains its mark.
type ownership struct {
	db *postgres.DB
	// sink addresses the target by its concrete name where possible, so that moving the alias redirects no write.
	sink       Sink
	key        registry.TargetKey
	targetName string
	// shared is SHARED_TARGET.
	shared bool
	// forCommand makes it use the settings that the sink's workers recorded, and record none of its own.
	forCommand bool

	// storedCounter is the highest counter that this process has seen in the mark of its lineage.
	storedCounter atomic.Int64

	mu sync.Mutex // serialises updates of the mark, and guards the fields below
	// access is empty until an update has been attempted.
	access       registry.Access
	accessSince  time.Time
	lineages     []string // every lineage that this process has observed, the current one last
	lineageSince time.Time
	// confirmedLineage is the last lineage for which confirmOwnership succeeded.
	confirmedLineage string
	challenge        string
	challengeSince   time.Time
}

// ownershipState is a target's metadata and the database's state, read in that order. The order makes
// every counter in the metadata one that the database has committed, unless it is behind.
type ownershipState struct {
	marks        Marks
	installation registry.Installation
	// ownMark is this installation's mark, or nil.
	ownMark *Mark
	// record describes the target that ownMark names, or this target if ownMark is nil.
	record registry.TargetRecord
	shared bool
}

func (o *ownership) readState(ctx context.Context) (state ownershipState, err error) {
	if state.marks, err = ReadMarks(ctx, o.sink); err != nil {
		return state, err
	}
	if state.installation, err = registry.ReadInstallation(ctx, o.db); err != nil {
		return state, err
	}
	id := o.key.ID
	if state.ownMark = state.marks.findByInstallation(state.installation.ID); state.ownMark != nil {
		id = state.ownMark.TargetID
	}
	state.record, err = registry.ReadTarget(ctx, o.db, id)
	state.shared = o.shared || o.forCommand && (state.record.Shared || state.marks.IsShared())
	return state, err
}

// inspectState returns an *apperror.ConfigError if the target has another owner, and records that the
// database is behind if the mark shows it. It does not write to the target.
func (o *ownership) inspectState(ctx context.Context) (ownershipState, error) {
	state, err := o.readState(ctx)
	if err != nil {
		return state, err
	}
	if others := state.marks.findConflicting(state.installation.ID, state.shared); len(others) > 0 {
		return state, apperror.NewConfigError("%q belongs to %s, and this is installation %s. Use another index or collection name, run `indexrelay sink take-over %s` to stop that owner, or set SHARED_TARGET=true on both if their product ids are disjoint",
			o.targetName, others[0], state.installation.ID, o.key.Sink)
	}
	if state.ownMark != nil && state.ownMark.Sink != o.key.Sink && state.ownMark.TargetID == o.key.ID && slices.Contains(state.record.Sinks, state.ownMark.Sink) {
		return state, o.newSinkConflict(state.ownMark.Sink)
	}
	err = o.compareCounter(ctx, &state)
	return state, err
}

func (o *ownership) newSinkConflict(owner string) error {
	return apperror.NewConfigError("%q belongs to sink %q of this installation, and two sinks would erase each other's fields and vectors. Give sink %q an index or collection of its own, or run `indexrelay sink take-over %[3]s` to stop that owner",
		o.targetName, owner, o.key.Sink)
}

// compareCounter records a loss if the mark's counter is higher than the database's.
func (o *ownership) compareCounter(ctx context.Context, state *ownershipState) error {
	if state.ownMark == nil || state.ownMark.Counter <= state.record.Counter {
		return nil
	}
	o.mu.Lock()
	isTakenOver := o.confirmedLineage == state.installation.Lineage && !slices.Contains(o.lineages, state.ownMark.Lineage)
	o.mu.Unlock()
	if isTakenOver {
		return o.newCloneConflict(*state.ownMark)
	}
	state.installation.Behind = true
	return registry.RecordLoss(ctx, o.db, registry.Loss{
		Lineage: state.installation.Lineage, TargetID: state.ownMark.TargetID, Fence: state.ownMark.Counter,
		Evidence: fmt.Sprintf("%q was written to at %s, and the database has no record of that", o.targetName, FormatFence(state.ownMark.Counter)),
	})
}

// FormatFence formats a fence, which is a Unix time in microseconds, as RFC 3339.
func FormatFence(fence int64) string { return time.UnixMicro(fence).UTC().Format(time.RFC3339) }

// confirmOwnership returns nil if the database may write to the target under the lineage in state.
func (o *ownership) confirmOwnership(ctx context.Context, state ownershipState) (status registry.TargetStatus, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	lineage := state.installation.Lineage
	if !slices.Contains(o.lineages, lineage) {
		o.lineages, o.lineageSince = append(o.lineages, lineage), time.Now()
	}
	if status, err = o.recordCheck(ctx, state); err != nil {
		return status, err
	} else if status.EarlierSink != "" {
		return status, o.newSinkConflict(status.EarlierSink)
	}

	// A clone is also behind, so the challenge comes first: a clone must get the ConfigError.
	access := o.access
	if err = o.challengeOtherLineage(ctx, state); state.installation.Behind && !errors.As(err, new(*apperror.ConfigError)) {
		return status, ErrDatabaseBehind
	} else if err != nil {
		return status, err
	} else if err := o.refreshMark(ctx, state); err != nil {
		return status, err
	}
	if o.access != access {
		if status, err = o.recordCheck(ctx, state); err != nil {
			return status, err
		}
	}
	if o.isUnmarked() && status.OthersUnchecked && time.Since(o.lineageSince) < otherSinksTimeout {
		return status, errNotConfirmed
	}
	o.confirmedLineage = lineage
	return status, nil
}

func (o *ownership) recordCheck(ctx context.Context, state ownershipState) (registry.TargetStatus, error) {
	check := registry.TargetCheck{
		TargetKey: o.key, Lineage: state.installation.Lineage, Server: state.marks.Server,
		Unaccounted: state.ownMark != nil && !state.record.Known, Shared: state.shared,
	}
	if o.sink.Capabilities().Metadata != nil && !o.forCommand {
		check.Access = o.access
	}
	return registry.RecordTargetCheck(ctx, o.db, check)
}
