// Package inbox submits the events that applications pass to relay.enqueue.
package inbox

import (
	"context"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"indexrelay/ingest"
	"indexrelay/internal/backoff"
	"indexrelay/internal/postgres"
	"indexrelay/outbox"
)

// SourceName is the source of its messages in relay.events.
const SourceName = "sql"

const (
	batchRows  = 1000
	batchBytes = 4 << 20
	// lease only avoids repeated work: an event that two ingesters read is a duplicate.
	lease        = 10 * time.Second
	pollInterval = 200 * time.Millisecond
	busyInterval = 5 * time.Millisecond
	// ackGrace lets a stopping ingester remove the events that it has stored.
	ackGrace = 2 * time.Second
)

// Source drains relay.inbox. Any number may run.
type Source struct {
	db     *postgres.DB
	log    *slog.Logger
	health *ingest.Health
}

// New starts nothing.
func New(db *postgres.DB, log *slog.Logger) *Source {
	return &Source{db: db, log: log.With("source", SourceName), health: ingest.NewHealth(SourceName)}
}

// Health implements ingest.MonitoredSource.
func (s *Source) Health() *ingest.Health { return s.health }

// Receive implements ingest.Source. It polls, since NOTIFY would make the applications' commits
// wait for each other.
func (s *Source) Receive(ctx context.Context, submit ingest.Submit) error {
	acking, cancel := backoff.WithGracePeriod(ctx, ackGrace)
	defer cancel()
	var acks sync.WaitGroup
	defer acks.Wait()
	for wait := time.Duration(0); backoff.Sleep(ctx, wait); {
		var batch []enqueuedEvent
		_ = backoff.Retry(ctx, s.log, "receive", func() (err error) {
			batch, err = leaseEvents(ctx, s.db, batchRows, batchBytes, lease)
			s.health.RecordResult(err)
			return err
		})
		if wait = pollInterval; len(batch) > 0 {
			wait = busyInterval
			stored := submitAll(ctx, submit, batch)
			acks.Go(func() {
				if err := deleteEvents(acking, s.db, stored()); err != nil {
					s.log.Warn("stored events stay in relay.inbox, and will be taken again as duplicates", "error", err)
				}
			})
		}
	}
	return nil
}

// submitAll returns a function that waits for the commits and returns the ids that they stored.
func submitAll(ctx context.Context, submit ingest.Submit, batch []enqueuedEvent) (stored func() []int64) {
	var commits sync.WaitGroup
	var mu sync.Mutex
	var ids []int64
	for _, event := range batch {
		id := event.ID
		commits.Add(1)
		err := submit(ctx, ingest.Message{
			Origin: outbox.Origin{Source: SourceName, MessageID: strconv.FormatInt(id, 10), SourceTime: event.At, Order: outbox.Order{Seq: id}},
			Body:   event.Body,
			Done: func(result ingest.Result) {
				defer commits.Done()
				if result.Stored() {
					mu.Lock()
					defer mu.Unlock()
					ids = append(ids, id)
				}
			},
		})
		if err != nil {
			commits.Done()
			break
		}
	}
	return func() []int64 {
		commits.Wait()
		return ids
	}
}
