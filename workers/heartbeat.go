package workers

import (
	"context"
	"time"
	"uuid"

	"indexrelay/internal/apperror"
	"indexrelay/internal/backoff"
	"indexrelay/outbox/registry"
)

const (
	heartbeatInterval = time.Second
	// rateWindowSize is the number of heartbeats over which the write rate is averaged.
	rateWindowSize = 5
	// finalHeartbeatTimeout bounds how long a Postgres outage can delay shutdown.
	finalHeartbeatTimeout = time.Second
)

// runHeartbeatLoop records this dispatcher's liveness and write rate for `indexrelay status`. It is
// separate from the target check, which blocks on the sink.
func (d *Dispatcher) runHeartbeatLoop(ctx context.Context) {
	meter := rateMeter{{at: time.Now()}}
	d.saveHeartbeat(ctx, 0)
	for backoff.Sleep(ctx, heartbeatInterval) {
		d.saveHeartbeat(ctx, meter.updateRate(d.batches.writtenCount.Load()))
	}
	ctx, cancel := backoff.WithGracePeriod(ctx, finalHeartbeatTimeout)
	defer cancel()
	_ = registry.DeleteWorkerHeartbeat(ctx, d.db, d.id) // otherwise the row expires within seconds
}

func (d *Dispatcher) saveHeartbeat(ctx context.Context, rate float64) {
	err := registry.SaveWorkerHeartbeat(ctx, d.db, registry.WorkerHeartbeat{ID: d.id, Sink: d.spec.Name, Rate: rate})
	if err != nil && ctx.Err() == nil {
		d.log.Debug("the worker heartbeat was not saved", "error", err)
	}
}

// rateMeter is a non-empty sliding window of samples, oldest first.
type rateMeter []rateSample

type rateSample struct {
	at           time.Time
	writtenCount int64
}

// updateRate adds a sample and returns the items written per second over the window.
func (m *rateMeter) updateRate(writtenCount int64) float64 {
	oldest, newest := (*m)[0], rateSample{time.Now(), writtenCount}
	*m = append((*m)[max(0, len(*m)+1-rateWindowSize):], newest)
	return float64(newest.writtenCount-oldest.writtenCount) / newest.at.Sub(oldest.at).Seconds()
}

// reportConfigError saves err as a worker heartbeat, which `indexrelay status` shows as a problem.
func (s *Supervisor) reportConfigError(ctx context.Context, err *apperror.ConfigError) {
	ctx, cancel := backoff.WithGracePeriod(ctx, finalHeartbeatTimeout)
	defer cancel()
	// Best effort: the process also logs err when it exits.
	_ = registry.SaveWorkerHeartbeat(ctx, s.db, registry.WorkerHeartbeat{ID: uuid.New(), Sink: s.spec.Name, ConfigProblem: err.Error()})
}
