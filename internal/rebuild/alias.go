package rebuild

import (
	"context"
	"errors"
	"fmt"
	"time"

	"indexrelay/internal/apperror"
	"indexrelay/internal/backoff"
	"indexrelay/internal/target"
	"indexrelay/outbox/registry"
	"indexrelay/workers"
)

// maxSwapAttempts bounds the calls of registry.SwapTargets while a long transaction blocks it.
const maxSwapAttempts = 6

// moveAlias points the alias at destination, then swaps the targets in the registry. If it is killed in between,
// both targets are still written to, and only the live and standby roles are reversed.
func moveAlias(ctx context.Context, service target.Service, snapshot registry.Pair, destination registry.Sink) error {
	spec := snapshot.Live.SinkSpec
	spec.Concrete = ""
	alias, err := service.OpenSpec(spec, target.AsRebuilder)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, workers.ReadTimeout)
	defer cancel()
	return registry.WithSinkLock(ctx, service.DB, spec.Name, func(pair registry.Pair) error {
		if pair.Standby == nil || pair.Live.Identity != destination.Identity && pair.Standby.Identity != destination.Identity {
			return registry.ErrSinkChanged
		}
		if sink, err := service.OpenRegistered(ctx, destination, target.AsRebuilder); err != nil {
			return err
		} else if err := service.AuthorizeWrite(ctx, destination, sink); err != nil {
			return err
		} else if err := checkAliasOwner(ctx, service, pair, alias); err != nil {
			return err
		}
		if err := alias.SetAlias(ctx, destination.Concrete); err != nil || pair.Live.Identity == destination.Identity {
			return err
		}
		// Cancellation here would leave the switch incomplete, so it is delayed.
		ctx, cancel := backoff.WithGracePeriod(ctx, 5*time.Second)
		defer cancel()
		for attempt := 1; ; attempt++ {
			if err = registry.SwapTargets(ctx, service.DB, spec.Name); err == nil {
				return nil
			} else if !errors.Is(err, registry.ErrSinksInUse) || attempt == maxSwapAttempts || !backoff.Sleep(ctx, backoff.Delay(attempt+2, backoff.MaxServerDelay)) {
				return fmt.Errorf("readers now use %q and both targets are written to, but to record it, run `indexrelay sink switch %s --to %[1]s`: %[3]w", destination.Concrete, spec.Name, err)
			}
		}
	})
}

// checkAliasOwner fails if the alias points to a target that another installation owns, or that shows the database
// to be behind.
func checkAliasOwner(ctx context.Context, service target.Service, pair registry.Pair, alias workers.Rebuilder) error {
	if concrete, err := alias.ResolveAlias(ctx); err != nil || concrete == "" {
		return err
	}
	switch info, err := service.InspectTarget(ctx, pair.Live, alias); {
	case err != nil:
		return err
	case info.Conflict != nil:
		return info.Conflict
	case info.Behind:
		return &apperror.PreconditionError{Err: workers.ErrDatabaseBehind}
	}
	return nil
}
