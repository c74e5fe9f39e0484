package inbox

import (
	"context"
	"time"

	"indexrelay/internal/postgres"
)

// enqueuedEvent is an event that an application gave to relay.enqueue.
type enqueuedEvent struct {
	ID   int64
	At   time.Time
	Body []byte
}

// leaseEvents leases the oldest enqueued events that no ingester holds: up to limit, and until
// their bodies reach maxBytes.
func leaseEvents(ctx context.Context, db *postgres.DB, limit, maxBytes int, lease time.Duration) ([]enqueuedEvent, error) {
	return db.QueryRows[enqueuedEvent](ctx, postgres.AsyncCommit, "take enqueued events", `
		WITH free AS MATERIALIZED (
			SELECT id, octet_length(body) AS size FROM relay.inbox WHERE leased_until < now()
			ORDER BY id LIMIT $1 FOR UPDATE SKIP LOCKED
		)
		UPDATE relay.inbox SET leased_until = now() + $3::interval
		WHERE id = ANY(array(
			SELECT id FROM (SELECT id, sum(size) OVER (ORDER BY id) - size AS before FROM free) f WHERE before < $2))
		RETURNING id, enqueued_at, body`, limit, maxBytes, lease)
}

// deleteEvents is the ack: it removes events that are stored.
func deleteEvents(ctx context.Context, db *postgres.DB, ids []int64) error {
	_, err := db.QueryRows[struct{}](ctx, postgres.AsyncCommit, "remove enqueued events", `
		DELETE FROM relay.inbox WHERE id = ANY(array(SELECT id FROM relay.inbox WHERE id = ANY($1) FOR UPDATE SKIP LOCKED))`, ids)
	return err
}
