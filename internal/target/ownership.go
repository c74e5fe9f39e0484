package target

import (
	"context"
	"errors"

	"indexrelay/internal/apperror"
	"indexrelay/outbox/registry"
	"indexrelay/workers"
)

// NewCommandTarget returns the handle through which a command checks and changes a target's ownership.
func (s Service) NewCommandTarget(stored registry.Sink, sink workers.Sink) workers.CommandTarget {
	return workers.CommandTarget{DB: s.DB, Stored: stored, Sink: sink, TargetSharing: s.Worker.TargetSharing}
}

// InspectTarget compares the target's metadata with the database, within workers.ReadTimeout.
func (s Service) InspectTarget(ctx context.Context, stored registry.Sink, sink workers.Sink) (workers.TargetInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, workers.ReadTimeout)
	defer cancel()
	return s.NewCommandTarget(stored, sink).Inspect(ctx)
}

// AuthorizeWrite must succeed before any change to a target or its alias. It fails if the target has another owner
// or the database is behind.
func (s Service) AuthorizeWrite(ctx context.Context, stored registry.Sink, sink workers.Sink) error {
	ctx, cancel := context.WithTimeout(ctx, workers.ReadTimeout)
	defer cancel()
	err := s.NewCommandTarget(stored, sink).Authorize(ctx)
	if errors.Is(err, workers.ErrDatabaseBehind) {
		return &apperror.PreconditionError{Err: err}
	}
	return err
}

// NewSharedTargetError returns the error for an action that SHARED_TARGET rules out. action completes "it cannot".
func NewSharedTargetError(target, action string) error {
	return apperror.NewConfigError("%q is written to by several databases (SHARED_TARGET) and this one has only its own products, so it cannot %s", target, action)
}
