package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"indexrelay/internal/postgres"
	"indexrelay/outbox"
)

// watermarks summarizes the source times assigned to a queue's messages. The fields are columns of
// relay.broker_queues, so they carry over from one consumer to the next.
type watermarks struct {
	earliest, latest time.Time
	// floor is the lower bound for the source time of every later message.
	floor time.Time
	// dated is true once any message had a timestamp.
	dated bool
	// drained is the default for deliveryPolicy.drained.
	drained outbox.Order
}

// consumerEpoch is a fencing token for one queue. outbox.Append rejects events whose epoch is below
// broker_queues.epoch, so a paused or disconnected consumer cannot reorder its successor's events.
type consumerEpoch struct {
	// number increases by 1 for each consumer that becomes active on the queue.
	number   int64
	queueKey string

	mu         sync.Mutex
	watermarks watermarks
	// databaseTime is Postgres's clock_timestamp(), as read at the local time databaseTimeReadAt.
	databaseTime       time.Time
	databaseTimeReadAt time.Time
}

var errEpochChanged = errors.New("another consumer has acquired the queue's epoch")

// acquireConsumerEpoch increments the epoch of a registered queue, after any commit in progress
// under the current epoch. It returns errEpochChanged unless the current epoch is expectedEpoch.
func acquireConsumerEpoch(ctx context.Context, db *postgres.DB, queueKey string, expectedEpoch int64) (*consumerEpoch, error) {
	e := &consumerEpoch{queueKey: queueKey}
	batch := postgres.Begin(postgres.DurableCommit)
	batch.Queue(`
		UPDATE relay.broker_queues SET epoch = epoch + 1 WHERE name = $1 AND epoch = $2
		RETURNING epoch, earliest, latest, floor, dated, drained_epoch, drained_seq, clock_timestamp()`,
		queueKey, expectedEpoch).QueryRow(func(row pgx.Row) error {
		w := &e.watermarks
		e.databaseTimeReadAt = time.Now()
		return row.Scan(&e.number, &w.earliest, &w.latest, &w.floor, &w.dated, &w.drained.Epoch, &w.drained.Seq, &e.databaseTime)
	})
	if err := db.Commit(ctx, batch); errors.Is(err, pgx.ErrNoRows) {
		return nil, errEpochChanged
	} else if err != nil {
		return nil, fmt.Errorf("acquire the consumer epoch: %w", err)
	}
	return e, nil
}

// estimateDatabaseTime extrapolates Postgres's clock, which all consumers share, from the last commit.
func (e *consumerEpoch) estimateDatabaseTime() time.Time {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.databaseTime.Add(time.Since(e.databaseTimeReadAt)).Truncate(time.Microsecond)
}

func (e *consumerEpoch) copyWatermarks() watermarks {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.watermarks
}

// updateWatermarks calls update under the lock. The epoch's next commit saves the result.
func (e *consumerEpoch) updateWatermarks(update func(*watermarks)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	update(&e.watermarks)
}

// saveDrainedPosition saves watermarks.drained when there are no events to commit it with. It does
// not write the other watermarks, which a concurrent commit may have advanced.
func (e *consumerEpoch) saveDrainedPosition(ctx context.Context, db *postgres.DB) error {
	drained := e.copyWatermarks().drained
	_, err := db.QueryRows[struct{}](ctx, postgres.AsyncCommit, "save the drained position",
		"UPDATE relay.broker_queues SET drained_epoch = $3, drained_seq = $4 WHERE name = $1 AND epoch = $2",
		e.queueKey, e.number, drained.Epoch, drained.Seq)
	return err
}

// QueueSave implements outbox.Checkpoint. It saves the watermarks, and its row lock keeps the epoch
// from changing until the commit.
func (e *consumerEpoch) QueueSave(batch *pgx.Batch) {
	w := e.copyWatermarks()
	batch.Queue(`
		UPDATE relay.broker_queues
		SET earliest = $3, latest = $4, floor = greatest(floor, $5), dated = $6, drained_epoch = $7, drained_seq = $8
		WHERE name = $1 AND epoch = $2 RETURNING floor, clock_timestamp()`,
		e.queueKey, e.number, w.earliest, w.latest, w.floor, w.dated, w.drained.Epoch, w.drained.Seq).Query(func(rows pgx.Rows) error {
		if !rows.Next() {
			if err := rows.Err(); err != nil {
				return err
			}
			return &outbox.StaleEpochError{Checkpoint: e}
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		var floor time.Time
		if err := rows.Scan(&floor, &e.databaseTime); err != nil {
			return err
		}
		e.databaseTimeReadAt = time.Now()
		e.watermarks.floor = maxTime(floor, e.watermarks.floor)
		return nil
	})
}
