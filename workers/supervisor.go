package workers

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"indexrelay/internal/apperror"
	"indexrelay/internal/backoff"
	"indexrelay/internal/postgres"
	"indexrelay/outbox/registry"
)

// Supervisor registers a sink and keeps one Dispatcher running for its live target, and one for its
// standby while it has one. It reads both specs from relay.sinks, so a rebuild or a switch needs no
// restart, and the order of a deployment does not matter.
type Supervisor struct {
	config Config
	// spec and sink come from the process's settings.
	spec registry.SinkSpec
	sink Sink
	db   *postgres.DB
	log  *slog.Logger
	// processLog is log without the sink attribute, which each Dispatcher sets to its own name.
	processLog *slog.Logger

	running []runningDispatcher
	// hasReconciled is false until the first dispatchers have been started.
	hasReconciled bool
}

type runningDispatcher struct {
	*Dispatcher
	stop context.CancelFunc
}

// NewSupervisor validates config and starts nothing.
func NewSupervisor(config Config, sink Sink, db *postgres.DB, log *slog.Logger) (*Supervisor, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	spec := sink.Spec()
	return &Supervisor{config: config, spec: spec, sink: sink, db: db, log: log.With("sink", spec.Name), processLog: log}, nil
}

// Run blocks until ctx ends and the dispatchers have stopped. It retries through every outage, and
// returns early only with an *apperror.ConfigError, which it also records for `indexrelay status`.
// It may be called once.
func (s *Supervisor) Run(ctx context.Context) error {
	err := s.registerSink(ctx)
	if err == nil && ctx.Err() == nil {
		group, groupCtx := errgroup.WithContext(ctx)
		group.Go(func() error { return s.runReconcileLoop(groupCtx, group) })
		err = group.Wait()
	}
	if configErr, ok := errors.AsType[*apperror.ConfigError](err); ok {
		s.reportConfigError(ctx, configErr)
	}
	return err
}

func (s *Supervisor) runReconcileLoop(ctx context.Context, group *errgroup.Group) error {
	for delay := time.Duration(0); backoff.Sleep(ctx, delay); delay = pollInterval {
		if err := s.reconcileDispatchers(ctx, group); err != nil {
			return err
		}
	}
	return nil
}

// reconcileDispatchers stops each dispatcher whose spec is no longer registered, and starts one in
// group for each registered spec that has none.
func (s *Supervisor) reconcileDispatchers(ctx context.Context, group *errgroup.Group) error {
	pair, err := registry.GetPair(ctx, s.db, s.spec.Name)
	if errors.Is(err, registry.ErrNoSink) {
		return apperror.NewConfigError("sink %q was removed; a worker that starts under this name registers it again", s.spec.Name)
	} else if err != nil {
		return nil // the dispatchers report a Postgres outage
	} else if err := s.checkSpec(pair.Live); err != nil {
		return err
	}
	registered := pair.List()
	s.running = slices.DeleteFunc(s.running, func(running runningDispatcher) bool {
		isStale := !slices.ContainsFunc(registered, running.hasSpec)
		if isStale {
			running.stop()
		}
		return isStale
	})
	for _, stored := range registered {
		if slices.ContainsFunc(s.running, func(running runningDispatcher) bool { return running.hasSpec(stored) }) {
			continue
		}
		dispatcher, err := s.newDispatcher(stored.SinkSpec)
		if err != nil {
			return err
		}
		dispatcherCtx, stop := context.WithCancel(ctx)
		s.running = append(s.running, runningDispatcher{dispatcher, stop})
		group.Go(func() error { defer stop(); return dispatcher.Run(dispatcherCtx) })
	}
	s.hasReconciled = true
	return nil
}

// newDispatcher selects the mode for a registered spec.
func (s *Supervisor) newDispatcher(spec registry.SinkSpec) (*Dispatcher, error) {
	params := dispatcherConfig{config: s.config, db: s.db, log: s.processLog}
	if !s.hasReconciled && isSameSpec(spec, s.spec) {
		params.mode, params.spec, params.sink = modeConfigured, s.spec, s.sink
		return newDispatcher(params), nil
	}
	rebuilder := s.sink.Capabilities().Rebuilder
	if rebuilder == nil {
		return nil, apperror.NewConfigError("sink %q is being rebuilt, and this worker's kind of sink does not support rebuilds", s.spec.Name)
	}
	params.mode, params.spec, params.sink = modeFollower, spec, rebuilder.OpenTarget(spec)
	params.hasOutdatedSettings = spec.Concrete == "" && !spec.Equal(s.spec)
	if params.hasOutdatedSettings {
		s.log.Warn("the sink was rebuilt, and is written with its registered spec; update this worker's settings", "now", spec.Describe())
	}
	return newDispatcher(params), nil
}
