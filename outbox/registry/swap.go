package registry

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"

	"indexrelay/internal/postgres"
)

// maxSwappedRows bounds the rows that a swap copies while it blocks ingest. At this limit, both sinks are
// backfilled.
const maxSwappedRows = 20_000

// A product that is delivered for both sinks is current in both targets, so its rows are left unchanged. Any other
// product is queued for both.
const swapSQL = `
	WITH open AS MATERIALIZED (
		(SELECT product_id, changed_at, background OR status IN ('delivered', 'dead') AS background,
			status IN ('pending', 'processing') AS waiting
		FROM relay.outbox WHERE sink IN ($1, $2) AND due_at IS NOT NULL)
		UNION ALL SELECT product_id, changed_at, background, true FROM relay.deferred WHERE sink IN ($1, $2)
		LIMIT $3
	), requeued AS (
		INSERT INTO relay.deferred (sink, product_id, changed_at, background)
		SELECT sink, product_id, CASE WHEN waiting THEN changed_at ELSE now() END, background
		FROM open, unnest(ARRAY[$1, $2]) sink
	)
	UPDATE relay.sinks s SET
		(fields, options, concrete, definition, identity, identity_seen_at, last_error) =
			(o.fields, o.options, o.concrete, o.definition, o.identity, o.identity_seen_at, o.last_error),
		retired = s.name = $2,
		switched_fence = (extract(epoch FROM clock_timestamp()) * 1000000)::bigint,
		backfill_after = CASE WHEN (SELECT count(*) FROM open) = $3 THEN '' ELSE least(s.backfill_after, o.backfill_after) END
	FROM relay.sinks o WHERE s.name IN ($1, $2) AND o.name IN ($1, $2) AND o.name <> s.name`

// ErrSinksInUse means that a long transaction, such as pg_dump's, has read relay.sinks.
var ErrSinksInUse = errors.New("a long transaction, such as a dump, holds a lock on relay.sinks")

// SwapTargets exchanges the targets and settings of a sink and its standby. Call it within WithSinkLock.
func SwapTargets(ctx context.Context, db *postgres.DB, name string) error {
	const lockNotAvailable = "55P03"
	batch := postgres.Begin(postgres.DurableCommit)
	// Ingest and claims read this table, so the lock makes the swap atomic for them.
	batch.Queue("SET LOCAL lock_timeout = '500ms'")
	batch.Queue("LOCK TABLE relay.sinks IN ACCESS EXCLUSIVE MODE")
	batch.Queue(swapSQL, LiveName(name), StandbyName(name), maxSwappedRows)
	err := db.Commit(ctx, batch)
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && pgErr.Code == lockNotAvailable {
		return ErrSinksInUse
	} else if err != nil {
		return fmt.Errorf("swap targets: %w", err)
	}
	return nil
}
