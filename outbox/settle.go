package outbox

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"indexrelay/internal/postgres"
)

// Status is the state of an outbox row.
type Status string

// The states of an outbox row.
const (
	StatusPending    Status = "pending"
	StatusProcessing Status = "processing"
	StatusDelivered  Status = "delivered"
	StatusDead       Status = "dead"
)

// NeverDue, as a Settlement's DueIn, means that the row needs no further write.
const NeverDue time.Duration = -1

// Settlement is the new state of a claimed row.
type Settlement struct {
	ProductID string
	Status    Status
	DueIn     time.Duration
	Attempts  int32
	// Error replaces the row's last error. Empty keeps it, unless the row is delivered.
	Error string
	// SentUpsert says that an upsert may have reached the sink, whatever the response was.
	SentUpsert bool
}

// wasWritten distinguishes a delivery from a repeated delete that is released or has failed, which also
// reads delivered.
func (s Settlement) wasWritten() bool {
	return s.Status == StatusDelivered && s.DueIn != 0 && s.Error == ""
}

// A row that reads pending was changed or reset after the claim: it is only released.
const settleSQL = `
	WITH held AS MATERIALIZED (
		SELECT u.*, o.tid, o.status = 'pending' AS again
		FROM unnest($3::text[], $4::text[], $5::bigint[], $6::integer[], $7::text[], $8::boolean[])
			WITH ORDINALITY u (id, status, due_in, attempts, error, written, n),
		LATERAL (
			SELECT ctid AS tid, status FROM relay.outbox
			WHERE product_id = u.id AND sink = $1 AND fence = $2 AND leased_until > '-infinity'
			FOR UPDATE SKIP LOCKED
		) o
	), settled AS (
		UPDATE relay.outbox o SET
			own_update = NOT o.own_update, leased_until = '-infinity',
			status = CASE WHEN h.again THEN o.status ELSE h.status END,
			attempts = CASE WHEN h.again THEN o.attempts ELSE h.attempts END,
			due_at = CASE WHEN h.again THEN now() WHEN h.status = 'dead' THEN 'infinity'
				WHEN h.due_in >= 0 THEN now() + h.due_in * interval '1 microsecond' END,
			changed_at = CASE WHEN h.again AND h.status = 'delivered'
				THEN least(now(), to_timestamp($2::bigint / 1e6::float8)) ELSE o.changed_at END,
			delivered_fence = CASE WHEN h.written THEN $2 ELSE o.delivered_fence END,
			background = o.background AND (h.again OR h.status <> 'delivered'),
			last_error = CASE WHEN h.error <> '' THEN h.error WHEN h.status <> 'delivered' THEN o.last_error END
		FROM held h WHERE o.ctid = h.tid RETURNING h.n
	)
	SELECT array(TABLE settled)`

// SettleRows ends a claim on the rows that still carry its fence. It returns the settlements whose
// rows another transaction has locked, for a retry.
func SettleRows(ctx context.Context, db *postgres.DB, sink string, fence int64, settlements []Settlement) (locked []Settlement, err error) {
	if settlements, err = settleDelivered(ctx, db, sink, fence, settlements); err != nil || len(settlements) == 0 {
		return nil, err
	}
	n := len(settlements)
	ids, statuses, errs := make([]string, n), make([]string, n), make([]string, n)
	dueIn, attempts, written := make([]int64, n), make([]int32, n), make([]bool, n)
	for i, row := range settlements {
		ids[i], statuses[i], errs[i] = row.ProductID, string(row.Status), postgres.SanitizeText(row.Error)
		dueIn[i], attempts[i], written[i] = row.DueIn.Microseconds(), row.Attempts, row.wasWritten()
		if row.DueIn == NeverDue {
			dueIn[i] = -1
		}
	}
	var ordinals []int64
	batch := postgres.Begin(postgres.AsyncCommit)
	batch.Queue(settleSQL, sink, fence, ids, statuses, dueIn, attempts, errs, written).
		QueryRow(func(row pgx.Row) error { return row.Scan(&ordinals) })
	queueNotify(batch) // a row that changed during the write is due at once
	if err := db.CommitPrepared(ctx, batch); err != nil {
		return nil, fmt.Errorf("settle: %w", err)
	}
	if len(ordinals) == n {
		return nil, nil
	}
	settled := make([]bool, n)
	for _, ordinal := range ordinals {
		settled[ordinal-1] = true
	}
	var remaining []Settlement
	for i, row := range settlements {
		if !settled[i] {
			remaining = append(remaining, row)
		}
	}
	return classifyUnsettledRows(ctx, db, sink, fence, remaining)
}

// deliveredSQL is settleSQL for the usual row: written, with nothing left to do, and unchanged
// since its claim. One scan of the index finds them all.
const deliveredSQL = `
	WITH held AS MATERIALIZED (
		SELECT ctid AS tid FROM relay.outbox
		WHERE product_id = ANY($3) AND sink = $1 AND fence = $2 AND status = 'processing'
		FOR UPDATE SKIP LOCKED
	), settled AS (
		UPDATE relay.outbox SET own_update = NOT own_update, leased_until = '-infinity',
			status = 'delivered', attempts = 0, due_at = NULL, background = false, last_error = NULL, delivered_fence = fence
		WHERE ctid = ANY(array(TABLE held)) RETURNING product_id
	)
	SELECT CASE WHEN (SELECT count(*) FROM held) < cardinality($3)
		THEN array(SELECT unnest($3) EXCEPT TABLE settled) END`

// settleDelivered returns the settlements that it did not apply.
func settleDelivered(ctx context.Context, db *postgres.DB, sink string, fence int64, settlements []Settlement) (remaining []Settlement, err error) {
	ids := make([]string, 0, len(settlements))
	for _, row := range settlements {
		if row.Status == StatusDelivered && row.DueIn == NeverDue {
			ids = append(ids, row.ProductID)
		} else {
			remaining = append(remaining, row)
		}
	}
	if len(ids) == 0 {
		return remaining, nil
	}
	var unsettledIDs []string
	batch := postgres.Begin(postgres.AsyncCommit)
	batch.Queue(deliveredSQL, sink, fence, ids).QueryRow(func(row pgx.Row) error { return row.Scan(&unsettledIDs) })
	if err := db.CommitPrepared(ctx, batch); err != nil {
		return nil, fmt.Errorf("settle: %w", err)
	}
	slices.Sort(unsettledIDs)
	for _, row := range settlements {
		if _, found := slices.BinarySearch(unsettledIDs, row.ProductID); found {
			remaining = append(remaining, row)
		}
	}
	return remaining, nil
}

// classifyUnsettledRows separates locked rows from those that another claim took. Those are left to that claim, with
// one exception: a sink keeps no fence for a deleted product, so this claim's upsert may have
// recreated it. Queueing every such row again would let two slow workers livelock.
func classifyUnsettledRows(ctx context.Context, db *postgres.DB, sink string, fence int64, rows []Settlement) (locked []Settlement, err error) {
	ids, sentUpsert := make([]string, len(rows)), make([]bool, len(rows))
	for i, row := range rows {
		ids[i], sentUpsert[i] = row.ProductID, row.SentUpsert
	}
	batch := postgres.Begin(postgres.DurableCommit)
	batch.Queue(`
		WITH found AS MATERIALIZED (
			SELECT * FROM unnest($3::text[], $4::boolean[]) WITH ORDINALITY u (id, sent_upsert, n),
			LATERAL (SELECT fence, leased_until FROM relay.outbox WHERE product_id = u.id AND sink = $1 OFFSET 0) o
		), updated AS (
			INSERT INTO relay.deferred (sink, product_id)
			SELECT $1, id FROM found
			WHERE fence <> $2 AND sent_upsert AND (SELECT deleted FROM relay.products WHERE product_id = id)
		)
		SELECT n FROM found WHERE fence = $2 AND leased_until > '-infinity'`, sink, fence, ids, sentUpsert).
		Query(func(result pgx.Rows) error {
			var ordinal int
			_, err := pgx.ForEachRow(result, []any{&ordinal}, func() error {
				locked = append(locked, rows[ordinal-1])
				return nil
			})
			return err
		})
	if err := db.CommitPrepared(ctx, batch); err != nil {
		return nil, fmt.Errorf("check lost claims: %w", err)
	}
	return locked, nil
}
