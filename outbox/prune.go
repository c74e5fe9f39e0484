package outbox

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"indexrelay/internal/postgres"
)

// PruneEvents removes up to limit events that were superseded more than retention ago, and returns their
// number. Concurrent calls are safe. It never changes relay.rejected.
func PruneEvents(ctx context.Context, db *postgres.DB, retention time.Duration, limit int) (pruned int, err error) {
	batch := postgres.Begin(postgres.AsyncCommit)
	batch.Queue(`
		WITH old AS MATERIALIZED (
			SELECT ctid AS tid, product_id, event_id FROM relay.superseded
			WHERE since < now() - $1::interval ORDER BY since LIMIT $2 FOR UPDATE SKIP LOCKED
		), events AS (
			DELETE FROM relay.events WHERE ctid = ANY(array(
				SELECT (SELECT ctid FROM relay.events WHERE product_id = old.product_id AND id = old.event_id) FROM old))
		), notes AS (
			DELETE FROM relay.superseded WHERE ctid = ANY(array(SELECT tid FROM old))
		)
		SELECT count(*) FROM old`, retention, limit).QueryRow(func(row pgx.Row) error { return row.Scan(&pruned) })
	if err := db.Commit(ctx, batch); err != nil {
		return 0, fmt.Errorf("prune: %w", err)
	}
	return pruned, nil
}
