package outbox

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"indexrelay/internal/postgres"
)

// QueueBackfill queues the next limit products of a sink that is new or has a new target, and reports
// whether more may remain. Its position is stored, so any worker can continue after a kill.
func QueueBackfill(ctx context.Context, db *postgres.DB, sink string, limit int) (more bool, err error) {
	err = db.WithConn(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		var ids []string
		batch := postgres.Begin(postgres.AsyncCommit)
		batch.Queue(`
			SELECT array(SELECT product_id FROM relay.products WHERE product_id > s.backfill_after ORDER BY product_id LIMIT $2)
			FROM (SELECT backfill_after FROM relay.sinks WHERE name = $1 AND backfill_after IS NOT NULL FOR UPDATE SKIP LOCKED) s`,
			sink, limit).Query(func(rows pgx.Rows) error {
			if more = rows.Next(); more {
				return rows.Scan(&ids)
			}
			return rows.Err()
		})
		if err := conn.SendBatch(ctx, batch).Close(); err != nil || !more {
			return err
		}
		var after *string
		if more = len(ids) == limit; more {
			after = &ids[limit-1]
		}
		batch = &pgx.Batch{}
		batch.Queue(`
			INSERT INTO relay.outbox (sink, product_id, background)
			SELECT $1, id, true FROM unnest($2::text[]) id
			WHERE NOT EXISTS (SELECT FROM relay.outbox WHERE product_id = id AND sink = $1 OFFSET 0)
			ON CONFLICT DO NOTHING`, sink, ids)
		queueRequeue(batch, []string{sink}, ids, true)
		batch.Queue("UPDATE relay.sinks SET backfill_after = $2 WHERE name = $1", sink, after)
		batch.Queue("COMMIT")
		return conn.SendBatch(ctx, batch).Close()
	})
	if err != nil {
		return false, fmt.Errorf("backfill: %w", err)
	}
	return more, nil
}
