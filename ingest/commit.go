package ingest

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"indexrelay/internal/backoff"
	"indexrelay/outbox"
)

// commitQueue commits the queue in order until it is closed. Once ctx has ended, it reports the
// remaining messages as not stored.
func (in *Ingester) commitQueue(ctx context.Context, queue <-chan queuedEntry, byteSemaphore *semaphore.Weighted, health *Health) (err error) {
	var entries []Entry
	var callbacks []func(Result)
	for first := range queue {
		entries, callbacks = append(entries[:0], first.Entry), append(callbacks[:0], first.done)
		byteCount := first.byteCount
		hasCapacity := func() bool { return len(entries) < in.config.MaxMessages && byteCount < maxBatchBytes }
		for len(queue) > 0 && hasCapacity() {
			next := <-queue
			entries, callbacks, byteCount = append(entries, next.Entry), append(callbacks, next.done), byteCount+next.byteCount
		}
		started := time.Now()
		if commitErr := in.commitBatch(ctx, entries, callbacks, health); commitErr != nil && err == nil {
			err = fmt.Errorf("stopped before the queued messages were stored; they were not acked: %w", commitErr)
		}
		byteSemaphore.Release(byteCount)
		clear(entries)
		clear(callbacks)
		if hasCapacity() {
			backoff.Sleep(ctx, backoff.MinBatchInterval(len(entries))-time.Since(started))
		}
	}
	return err
}

// commitBatch retries until the entries are stored or ctx ends, and then calls each one's callback.
func (in *Ingester) commitBatch(ctx context.Context, entries []Entry, callbacks []func(Result), health *Health) error {
	var report CommitReport
	started := time.Now()
	err := backoff.Retry(ctx, in.log, "commit", func() (err error) {
		report, err = AppendEntries(ctx, in.db, entries)
		health.RecordResult(err)
		return err
	})
	report.Started, report.Duration = started, time.Since(started) // retries included
	for i, entry := range entries {
		callbacks[i](entry.Result)
	}
	if err != nil {
		return err
	}
	in.logRejections(report)
	if in.config.Observe != nil {
		in.config.Observe(report)
	}
	return nil
}

// logRejections omits the reasons, since one can name a field of the payload.
func (in *Ingester) logRejections(report CommitReport) {
	if len(report.Rejections) > 0 {
		first := report.Rejections[0]
		in.log.Warn("invalid messages stored in relay.rejected",
			"count", len(report.Rejections), "source", first.Source, "message_id", first.MessageID)
	}
	if i := slices.Index(report.Outcomes, outbox.OutcomeRejected); i >= 0 {
		rejectedCount := 0
		for _, outcome := range report.Outcomes[i:] {
			if outcome == outbox.OutcomeRejected {
				rejectedCount++
			}
		}
		in.log.Warn("valid messages could not be applied, and are stored in relay.rejected",
			"count", rejectedCount, "source", report.Events[i].Source, "message_id", report.Events[i].MessageID)
	}
}
