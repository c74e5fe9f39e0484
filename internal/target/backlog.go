package target

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"indexrelay/internal/apperror"
	"indexrelay/internal/backoff"
	"indexrelay/outbox/registry"
	"indexrelay/outbox/report"
	"indexrelay/workers"
)

const (
	// MinPollInterval is the minimum delay between two queries of a polling loop.
	MinPollInterval = 15 * time.Millisecond
	// pollDelayFactor times the duration of a backlog query is the delay before the next, which limits the
	// database load of counting a large backlog.
	pollDelayFactor = 15
	// NoTimeout disables stallTimeout in WaitForBacklog.
	NoTimeout time.Duration = 0
)

// WithDispatcher delivers a sink's rows while job runs, so that job makes progress even if no worker is running.
func (s Service) WithDispatcher(ctx context.Context, stored registry.Sink, sink workers.Sink, job func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	dispatcherCtx, stop := context.WithCancel(ctx)
	defer stop()
	group.Go(func() error {
		return workers.RunDispatcher(dispatcherCtx, s.Worker, stored.SinkSpec, sink, s.DB, s.Log)
	})
	group.Go(func() error { defer stop(); return job(ctx) })
	return group.Wait()
}

// WaitForBacklog blocks until every change made before the call is delivered or dead. It returns a
// *apperror.PreconditionError if the sink is paused, the database is behind, or the backlog does not decrease for
// stallTimeout.
func (s Service) WaitForBacklog(ctx context.Context, sink, label string, stallTimeout time.Duration) (report.BacklogStats, error) {
	progress := s.StartProgress(label + " " + sink)
	defer progress.Clear()
	// A backfill timestamps its rows as it queues them, so cutoff is fixed only after the backfill ends.
	var cutoff time.Time
	var maxBacklog int64
	previous, lastDecreaseAt := report.BacklogStats{}, time.Now()
	for delay, failureCount := time.Duration(0), 0; backoff.Sleep(ctx, delay); {
		queryStart := time.Now()
		stats, err := report.ReadBacklogStats(ctx, s.DB, sink)
		delay = min(max(MinPollInterval, pollDelayFactor*time.Since(queryStart)), backoff.MaxServerDelay)
		if errors.Is(err, registry.ErrNoSink) {
			return stats, err
		} else if err != nil {
			if failureCount++; ctx.Err() == nil {
				s.Log.Warn("waiting for Postgres", "error", err)
			}
			delay = backoff.Delay(failureCount, backoff.MaxServerDelay)
			continue
		}
		if stats.Backfilling || previous.ReadAt.IsZero() || previous.Backfilling {
			cutoff = stats.ReadAt
		}
		if stats.Waiting < previous.Waiting {
			lastDecreaseAt = time.Now()
		}
		switch {
		case stats.DatabaseBehind:
			return stats, &apperror.PreconditionError{Err: workers.ErrDatabaseBehind}
		case stats.Paused:
			return stats, apperror.NewPreconditionError("sink %q is paused; run `indexrelay resume %[1]s`", sink)
		case !stats.Backfilling && (stats.Waiting == 0 || stats.OldestChangeAt().After(cutoff)):
			return stats, nil
		case stallTimeout != NoTimeout && time.Since(lastDecreaseAt) > stallTimeout:
			return stats, apperror.NewPreconditionError("sink %q: backlog of %d rows did not decrease for %s; `indexrelay status` shows the cause", sink, stats.Waiting, stallTimeout)
		}
		previous, maxBacklog, failureCount = stats, max(maxBacklog, stats.Waiting), 0
		progress.Set(maxBacklog-stats.Waiting, maxBacklog)
	}
	return previous, context.Cause(ctx)
}
