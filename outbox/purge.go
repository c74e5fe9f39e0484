package outbox

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"indexrelay/internal/postgres"
	"indexrelay/outbox/registry"
)

// PurgeResult is the outcome of one call of PurgeRows.
type PurgeResult struct {
	// Next is the value of after for the next call, or nil at the end.
	Next    *string
	Removed int64
	// Locked rows were left for another pass.
	Locked int64
}

// PurgeRows removes an unregistered sink's outbox and deferred rows for the next limit products after the
// given one. It removes nothing once the name is registered again.
func PurgeRows(ctx context.Context, db *postgres.DB, sink, after string, limit int) (purge PurgeResult, err error) {
	batch := postgres.Begin(postgres.AsyncCommit)
	batch.Queue("SELECT pg_advisory_xact_lock_shared($1)", registry.LockID)
	batch.Queue(`
		WITH found AS MATERIALIZED (
			SELECT ctid AS tid, product_id FROM relay.outbox
			WHERE product_id > $2 AND sink = $1 AND NOT EXISTS (SELECT FROM relay.sinks WHERE name = $1)
			ORDER BY product_id LIMIT $3
		), removed AS (
			DELETE FROM relay.outbox WHERE ctid = ANY(array(
				SELECT ctid FROM relay.outbox WHERE ctid = ANY(array(SELECT tid FROM found)) FOR UPDATE SKIP LOCKED))
			RETURNING 1
		), page AS (
			SELECT count(*) AS size, CASE WHEN count(*) = $3 THEN max(product_id) END AS last FROM found
		), notes AS (
			DELETE FROM relay.deferred WHERE ctid = ANY(array(
				SELECT d.ctid FROM relay.deferred d, page
				WHERE d.sink = $1 AND d.product_id > $2 AND (d.product_id <= page.last) IS NOT FALSE
					AND NOT EXISTS (SELECT FROM relay.sinks WHERE name = $1)
				FOR UPDATE OF d SKIP LOCKED))
		)
		SELECT last, n, size - n FROM page, (SELECT count(*) FROM removed) r (n)`, sink, after, limit).
		QueryRow(func(row pgx.Row) error { return row.Scan(&purge.Next, &purge.Removed, &purge.Locked) })
	if err := db.Commit(ctx, batch); err != nil {
		return PurgeResult{}, fmt.Errorf("purge rows: %w", err)
	}
	return purge, nil
}
