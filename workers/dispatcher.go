package workers

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"uuid"

	"golang.org/x/sync/errgroup"

	"indexrelay/internal/backoff"
	"indexrelay/internal/postgres"
	"indexrelay/outbox"
	"indexrelay/outbox/registry"
)

// dispatchMode says who started a Dispatcher and from which spec, which limits what it may do.
type dispatchMode int

const (
	// modeConfigured is for the spec that a Supervisor's settings define, at start-up. Only this mode
	// may create a missing target or replace a provisional one.
	modeConfigured dispatchMode = iota
	// modeFollower is for a spec that a Supervisor read from relay.sinks: a standby, or the live sink
	// after a switch. The process's settings may define a different target, so it creates none.
	modeFollower
	// modeCommand is for a command that waits for rows. It creates no target, and leaves SHARED_TARGET
	// and the credentials' access level as the sink's workers recorded them.
	modeCommand
)

func (m dispatchMode) canCreateTarget() bool { return m == modeConfigured }

// dispatcherConfig holds a Dispatcher's parameters.
type dispatcherConfig struct {
	config Config
	mode   dispatchMode
	// spec is the row of relay.sinks to deliver for, and sink writes to its destination.
	spec registry.SinkSpec
	sink Sink
	// hasOutdatedSettings says that the process's settings predate the rebuild that produced spec.
	hasOutdatedSettings bool
	db                  *postgres.DB
	log                 *slog.Logger
}

// Dispatcher delivers one sink's outbox rows to one target: it claims, writes and settles them, sends
// heartbeats and runs the target's maintenance. Any number of processes may run one for the same sink.
type Dispatcher struct {
	dispatcherConfig

	id            uuid.UUID
	retryPolicy   retryPolicy
	batches       *batchController
	currentTarget atomic.Pointer[checkedTarget] // nil while claims are suspended
	receipts      receiptLog
	fields        fieldTracker

	workSignal chan struct{}
	slots      chan struct{} // semaphore: one slot per claim that is being read or written
	buffers    sync.Pool     // of *batchBuffer
	deliveries sync.WaitGroup
}

// newDispatcher starts nothing. The caller has validated params.config.
func newDispatcher(params dispatcherConfig) *Dispatcher {
	params.log = params.log.With("sink", params.spec.Name)
	return &Dispatcher{
		dispatcherConfig: params,
		id:               uuid.New(),
		retryPolicy:      retryPolicy{lease: params.config.Lease, maxAttempts: params.config.MaxAttempts},
		batches:          newBatchController(params.config.BatchSize, params.log),
		fields:           fieldTracker{missing: params.spec.Fields},
		workSignal:       make(chan struct{}, 1),
		slots:            make(chan struct{}, params.config.Concurrency),
		buffers:          sync.Pool{New: func() any { return new(batchBuffer) }},
	}
}

// RunDispatcher runs a Dispatcher for a registered sink until ctx ends, alongside the sink's workers,
// if any. It is for a command that waits for the sink's rows: it registers nothing and creates no target.
func RunDispatcher(ctx context.Context, config Config, spec registry.SinkSpec, sink Sink, db *postgres.DB, log *slog.Logger) error {
	if err := config.Validate(); err != nil {
		return err
	}
	return newDispatcher(dispatcherConfig{config: config, mode: modeCommand, spec: spec, sink: sink, db: db, log: log}).Run(ctx)
}

// Run delivers until ctx ends, then settles or releases its claimed rows. It retries through every
// outage, and returns early only with an *apperror.ConfigError.
func (d *Dispatcher) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return (&targetWatcher{Dispatcher: d}).runCheckLoop(ctx) })
	for _, runLoop := range []func(context.Context){d.runHeartbeatLoop, d.runBackfillLoop, d.runMaintenanceLoop, d.runClaimLoop, d.listenForWork} {
		group.Go(func() error { runLoop(ctx); return nil })
	}
	return group.Wait()
}

func (d *Dispatcher) listenForWork(ctx context.Context) {
	_ = backoff.Retry(ctx, d.log, "listen", func() error { return outbox.ListenForWork(ctx, d.db, d.signalWork) })
}

// hasSpec reports whether stored still has the name, settings and destination that d was started with.
func (d *Dispatcher) hasSpec(stored registry.Sink) bool { return isSameSpec(stored.SinkSpec, d.spec) }

func isSameSpec(a, b registry.SinkSpec) bool {
	return a.Name == b.Name && a.Equal(b) && a.Concrete == b.Concrete
}

// describeMissingTarget returns the failure cause for a target that does not exist, with its remedy.
func (d *Dispatcher) describeMissingTarget() string {
	switch {
	case d.spec.Concrete != "":
		return fmt.Sprintf("target %q is missing; if readers used it, run `indexrelay sink switch %s`; then `indexrelay sink remove %s`",
			d.spec.Concrete, registry.LiveName(d.spec.Name), registry.StandbyName(d.spec.Name))
	case d.hasOutdatedSettings:
		return DescribeMissingTarget(d.spec.Target) + ", with the settings for " + d.spec.Describe()
	}
	return DescribeMissingTarget(d.spec.Target)
}
