package workers

import (
	"context"
	"errors"
	"time"

	"indexrelay/internal/apperror"
	"indexrelay/internal/backoff"
	"indexrelay/internal/postgres"
	"indexrelay/outbox/registry"
)

const authorizePollInterval = 250 * time.Millisecond

// CommandTarget gives a command the ownership checks that a Dispatcher makes on a sink's target.
type CommandTarget struct {
	DB     *postgres.DB
	Stored registry.Sink
	// Sink addresses Stored's destination.
	Sink Sink
	TargetSharing
}

// TargetInfo is the result of CommandTarget.Inspect.
type TargetInfo struct {
	// Behind says that the database lacks events that a sink has received.
	Behind bool
	// Shared says that the target is written with SHARED_TARGET.
	Shared bool
	// ScopedKey says that the workers' credentials returned ErrKeyScoped.
	ScopedKey bool
	// TransformsItems is as in Metadata.
	TransformsItems bool
	// Conflict is set if the target has another owner.
	Conflict *apperror.ConfigError
}

func (c CommandTarget) newOwnership(id string) *ownership {
	return &ownership{
		db: c.DB, sink: c.Sink, key: registry.TargetKey{Sink: registry.LiveName(c.Stored.Name), ID: id},
		targetName: c.Stored.Destination(), shared: c.SharedTarget, forCommand: true,
	}
}

// Inspect reads the target's ownership, and records that the database is behind if the mark shows it. It
// never writes to the target.
func (c CommandTarget) Inspect(ctx context.Context) (info TargetInfo, err error) {
	state, err := c.newOwnership(c.Stored.TargetID()).inspectState(ctx)
	if errors.As(err, &info.Conflict) {
		err = nil
	}
	info.Behind, info.Shared, info.ScopedKey = state.installation.Behind, state.shared, state.record.ScopedKey
	info.TransformsItems = state.marks.TransformsItems
	return info, err
}

// Authorize returns nil if the database may write to the target, and otherwise an *apperror.ConfigError,
// ErrDatabaseBehind or a server's error. A command calls it before it changes the target. It blocks until
// ownership is decided.
func (c CommandTarget) Authorize(ctx context.Context) error {
	owner := c.newOwnership(c.Stored.TargetID())
	for delay := time.Duration(0); backoff.Sleep(ctx, delay); delay = authorizePollInterval {
		state, err := owner.inspectState(ctx)
		if err == nil {
			_, err = owner.confirmOwnership(ctx, state)
		}
		if !errors.Is(err, errNotConfirmed) {
			return err
		}
	}
	return ctx.Err()
}
