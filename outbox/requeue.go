package outbox

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"indexrelay/internal/postgres"
)

// setPendingSQL is the SET list that gives row o a change c (changed_at, background). A live lease
// stays, and so does the last error of a row that is still failing, which keeps it in a separate
// request.
const setPendingSQL = `
	status = 'pending', attempts = 0, own_update = NOT o.own_update, due_at = least(o.due_at, now()),
	last_error = CASE WHEN o.status <> 'dead' THEN o.last_error END,
	changed_at = CASE WHEN o.status IN ('pending', 'processing') THEN least(o.changed_at, c.changed_at) ELSE c.changed_at END,
	background = c.background AND (o.background OR o.status IN ('delivered', 'dead'))`

// queueRequeue makes these products pending for these sinks. A row that is pending already is
// only locked: no claim can then take it before this transaction's change is visible.
func queueRequeue(batch *pgx.Batch, sinks, productIDs []string, background bool) {
	if len(sinks) == 0 || len(productIDs) == 0 {
		return
	}
	batch.Queue(`
		WITH locked AS MATERIALIZED (
			SELECT ctid AS tid, sink, product_id,
				status = 'pending' AND attempts = 0 AND due_at <= now() AND (NOT background OR $3) AS waiting
			FROM relay.outbox WHERE product_id = ANY($2) AND array_position($1::text[], sink) > 0
			FOR UPDATE SKIP LOCKED
		), updated AS (
			UPDATE relay.outbox o SET `+setPendingSQL+`
			FROM (SELECT now() AS changed_at, $3::boolean AS background) c
			WHERE o.ctid = ANY(array(SELECT tid FROM locked WHERE waiting IS NOT TRUE))
			RETURNING o.sink, o.product_id
		)
		INSERT INTO relay.deferred (sink, product_id, background)
		SELECT sink, product_id, $3 FROM (
			SELECT sink COLLATE "C", product_id COLLATE "C" FROM unnest($1::text[]) sink, unnest($2::text[]) product_id
			EXCEPT (SELECT sink, product_id FROM locked WHERE waiting UNION ALL SELECT * FROM updated)
		) skipped`, sinks, productIDs, background)
}

// ApplyDeferred makes pending the outbox rows of up to limit deferred changes, and returns their number. A
// change whose row is still locked stays deferred.
func ApplyDeferred(ctx context.Context, db *postgres.DB, sink string, limit int) (applied int, err error) {
	batch := postgres.Begin(postgres.AsyncCommit)
	batch.Queue(`
		INSERT INTO relay.outbox (sink, product_id, changed_at, background)
		SELECT sink, product_id, changed_at, background FROM relay.deferred d
		WHERE sink = $1 AND NOT EXISTS (
			SELECT FROM relay.outbox o WHERE o.product_id = d.product_id AND o.sink = d.sink OFFSET 0)
		ORDER BY product_id LIMIT $2
		ON CONFLICT DO NOTHING`, sink, limit)
	batch.Queue(`
		WITH notes AS MATERIALIZED (
			SELECT d.ctid AS note, d.changed_at, d.background, o.tid FROM relay.deferred d, LATERAL (
				SELECT ctid AS tid FROM relay.outbox o WHERE o.product_id = d.product_id AND o.sink = d.sink
				FOR UPDATE SKIP LOCKED) o
			WHERE d.sink = $1 LIMIT $2
		), updated AS (
			UPDATE relay.outbox o SET `+setPendingSQL+`
			FROM (SELECT tid, min(changed_at) AS changed_at, bool_and(background) AS background, array_agg(note) AS notes
				FROM notes GROUP BY tid) c
			WHERE o.ctid = c.tid RETURNING c.notes
		), removed AS (
			DELETE FROM relay.deferred WHERE ctid = ANY(array(SELECT unnest(notes) FROM updated)) RETURNING 1
		)
		SELECT count(*) FROM removed`, sink, limit).QueryRow(func(row pgx.Row) error { return row.Scan(&applied) })
	if err := db.Commit(ctx, batch); err != nil {
		return 0, fmt.Errorf("apply deferred: %w", err)
	}
	return applied, nil
}

// ResetDeadRows resets those of the products' rows that are dead and not locked, as an operator's UPDATE
// would, and returns their number.
func ResetDeadRows(ctx context.Context, db *postgres.DB, sink string, productIDs []string) (resetCount int, err error) {
	row, err := db.QueryRow[struct{ Count int }](ctx, postgres.DurableCommit, "retry dead rows", `
		WITH updated AS (
			UPDATE relay.outbox SET status = 'pending' WHERE ctid = ANY(array(
				SELECT o.ctid FROM unnest($2::text[]) id, LATERAL (
					SELECT ctid FROM relay.outbox WHERE product_id = id AND sink = $1 AND status = 'dead' FOR UPDATE SKIP LOCKED) o))
			RETURNING 1
		) SELECT count(*) FROM updated`, sink, productIDs)
	return row.Count, err
}

// QueueRepairs makes these products pending, at a lower priority than live changes.
func QueueRepairs(ctx context.Context, db *postgres.DB, sink string, ids []string) error {
	batch := postgres.Begin(postgres.DurableCommit)
	queueRequeue(batch, []string{sink}, ids, true)
	if err := db.Commit(ctx, batch); err != nil {
		return fmt.Errorf("queue repairs: %w", err)
	}
	return nil
}
