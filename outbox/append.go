package outbox

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"indexrelay/internal/postgres"
)

// maxCreateAttempts bounds the retries after other ingesters created a batch's products first.
const maxCreateAttempts = 10

// Append stores events and rejections, advances the products and queues the changed ones for
// every sink, in one durable commit. It returns each event's outcome. An event that Postgres refuses
// gets OutcomeRejected, and the others then take several commits. After an error any of the commits
// may or may not have happened, and the call is safe to repeat.
func Append(ctx context.Context, db *postgres.DB, events []*Event, rejections []Rejection) ([]AppendOutcome, error) {
	for _, event := range events {
		event.Origin = event.sanitize()
	}
	outcomes, err := appendBatch(ctx, db, events, rejections)
	if _, isDataError := describeDataError(err); isDataError && len(events) > 0 {
		if _, err = appendBatch(ctx, db, nil, rejections); err == nil {
			outcomes, err = isolateFailingEvents(ctx, db, events)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("append: %w", err)
	}
	return outcomes, nil
}

func appendBatch(ctx context.Context, db *postgres.DB, events []*Event, rejections []Rejection) ([]AppendOutcome, error) {
	for attempt := 1; ; attempt++ {
		tx := newAppendTx(events)
		err := db.WithConn(ctx, func(ctx context.Context, conn *pgx.Conn) error {
			batch, err := tx.stage(ctx, conn, rejections)
			if err != nil {
				return err
			}
			batch.Queue("COMMIT")
			queueNotify(batch)
			return postgres.SendPrepared(ctx, conn, batch)
		})
		if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && pgErr.ConstraintName == "products_pkey" && attempt < maxCreateAttempts {
			continue // another ingester created a product first; now it can be locked
		}
		if stale, ok := errors.AsType[*StaleEpochError](err); ok {
			return appendExcept(ctx, db, stale.Checkpoint, events, rejections)
		}
		if err != nil {
			return nil, err
		}
		return tx.listOutcomes(), nil
	}
}
