package ingest

import (
	"context"
	"log/slog"
	"sync"
	"time"
	"uuid"

	"indexrelay/internal/backoff"
	"indexrelay/internal/postgres"
	"indexrelay/outbox/report"
)

// CommitStage is the source name under which failing commits are reported.
const CommitStage = "commit"

const (
	// minFailureSpan is how long failures must recur to be reported; a single reconnect is routine.
	minFailureSpan = 2 * time.Second
	// minStableConnection is how long an idle connection must last to count as a success.
	minStableConnection = 2 * time.Second
	reportInterval      = time.Second
	reportTimeout       = 2 * time.Second
	// failureTTL removes the report of a killed ingester; stoppedTTL outlasts a supervisor's restart delay.
	failureTTL = 10 * time.Second
	stoppedTTL = 10 * time.Minute
)

// MonitoredSource is a source whose failures the ingester reports for `status`.
type MonitoredSource interface {
	Source
	Health() *Health
}

// Health tracks one source's consecutive failures. It is safe for concurrent use.
type Health struct {
	source string

	mu                        sync.Mutex
	lastError                 error
	firstFailure, lastFailure time.Time
	succeeded                 bool
}

// NewHealth returns the tracker of the source with that name.
func NewHealth(source string) *Health { return &Health{source: source} }

// RecordResult takes the outcome of an attempt; nil ends a sequence of failures.
func (h *Health) RecordResult(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil {
		h.lastError, h.succeeded = nil, true
		return
	}
	if h.lastFailure = time.Now(); h.lastError == nil {
		h.firstFailure = h.lastFailure
	}
	h.lastError = err
}

// WatchConnection records a success unless stop is called soon. An idle broker gives no other signal.
func (h *Health) WatchConnection() (stop func() bool) {
	return time.AfterFunc(minStableConnection, func() { h.RecordResult(nil) }).Stop
}

// readState returns nil for a source that does not keep failing, and whether its last attempt succeeded.
func (h *Health) readState() (failure *report.SourceFailure, healthy bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.lastError == nil || h.lastFailure.Sub(h.firstFailure) < minFailureSpan {
		return nil, h.lastError == nil && h.succeeded
	}
	return &report.SourceFailure{Source: h.source, Error: h.lastError.Error(), FailingSeconds: time.Since(h.firstFailure).Seconds()}, false
}

// startReporting keeps relay.source_failures up to date until stop, which takes the error that ended the source.
func (h *Health) startReporting(ctx context.Context, db *postgres.DB, log *slog.Logger) (stop func(error)) {
	reporter := uuid.New()
	reporting, cancel := context.WithCancel(ctx)
	var loop sync.WaitGroup
	var reported, cleared bool
	loop.Go(func() {
		for backoff.Sleep(reporting, reportInterval) {
			if failure, healthy := h.readState(); failure != nil {
				if !reported {
					log.Warn("a source keeps failing", "source", h.source, "error", failure.Error)
				}
				reported, cleared = true, false
				_ = saveSourceFailure(reporting, db, reporter, *failure, failureTTL) // repeated in the next pass
			} else if healthy && !cleared {
				reported, cleared = false, clearSourceFailure(reporting, db, reporter, h.source) == nil
			}
		}
	})
	return func(cause error) {
		cancel()
		loop.Wait()
		if cause == nil || ctx.Err() != nil {
			return
		}
		final, cancel := context.WithTimeout(ctx, reportTimeout)
		defer cancel()
		failure := report.SourceFailure{Source: h.source, Error: cause.Error(), Stopped: true}
		_ = saveSourceFailure(final, db, reporter, failure, stoppedTTL) // the caller logs the cause
	}
}

// receive runs a source, and reports its failures if it is monitored.
func (in *Ingester) receive(ctx context.Context, source Source, submit Submit) (err error) {
	if monitored, ok := source.(MonitoredSource); ok {
		stopReporting := monitored.Health().startReporting(ctx, in.db, in.log)
		defer func() { stopReporting(err) }()
	}
	return source.Receive(ctx, submit)
}
