package outbox

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"indexrelay/internal/postgres"
	"indexrelay/outbox/registry"
)

// ClaimRequest asks for due rows of one sink.
type ClaimRequest struct {
	Sink string
	// Identity is the target that the worker writes to. If the sink has another, it gets no rows.
	Identity string
	// Lineage, if set, is the database's lineage as of the worker's last check of the target. Under
	// any other, it gets no rows.
	Lineage string
	Limit   int
	Lease   time.Duration
}

// Claim is a lease on rows. No transaction stays open for it.
type Claim struct {
	Sink string
	// Fence is greater than that of every earlier claim on any of these rows: the database's
	// clock in microseconds, which is still higher after a restore from backup.
	Fence int64
	Rows  []Row
	// Deferred says that relay.deferred has rows for ApplyDeferred.
	Deferred bool
	// Protection says which items must be read before they are written.
	Protection registry.Protection
}

// Row is a claimed outbox row.
type Row struct {
	ProductID string
	Attempts  int32
	// ChangedAt is when the oldest change not yet written was made.
	ChangedAt time.Time
	// Failed says that its last write failed, for whatever reason.
	Failed bool
	// Repeat marks the second write of a delete; the row reads delivered throughout.
	Repeat bool
	// Background marks an import, a backfill or a reset, and not a live change.
	Background bool
}

// The subqueries are materialised because the planner may otherwise run a LIMIT more than once.
const claimSQL = `
	WITH open AS MATERIALIZED (
		SELECT FROM relay.sinks WHERE name = $1 AND identity = $2 AND NOT paused
			AND $5 IN ('', relay.get_lineage()) AND NOT (SELECT behind FROM relay.installation)
	), live AS MATERIALIZED (
		SELECT ctid AS tid, fence FROM relay.outbox
		WHERE sink = $1 AND NOT background AND due_at <= now() AND leased_until < now() AND EXISTS (TABLE open)
		ORDER BY due_at LIMIT $3 FOR UPDATE SKIP LOCKED
	), rest AS MATERIALIZED (
		SELECT ctid AS tid, fence FROM relay.outbox
		WHERE sink = $1 AND background AND due_at <= now() AND leased_until < now() AND EXISTS (TABLE open)
		ORDER BY due_at LIMIT $3 - (SELECT count(*) FROM live) FOR UPDATE SKIP LOCKED
	), due AS (
		TABLE live UNION ALL TABLE rest
	)
	UPDATE relay.outbox SET
		status = CASE status WHEN 'delivered' THEN status ELSE 'processing' END,
		own_update = NOT own_update,
		leased_until = (SELECT clock_timestamp() + $4::interval),
		fence = (SELECT greatest((extract(epoch FROM clock_timestamp()) * 1000000)::bigint, max(fence) + 1) FROM due)
	WHERE ctid = ANY(array(SELECT tid FROM due))
	RETURNING fence, product_id, attempts, changed_at, last_error IS NOT NULL, status = 'delivered', background`

// ClaimRows leases due rows, live changes first. A row whose lease has expired is due again.
func ClaimRows(ctx context.Context, db *postgres.DB, request ClaimRequest) (Claim, error) {
	claim := Claim{Sink: request.Sink}
	batch := postgres.Begin(postgres.AsyncCommit)
	batch.Queue(claimSQL, request.Sink, request.Identity, request.Limit, request.Lease, request.Lineage).Query(func(rows pgx.Rows) error {
		var r Row
		_, err := pgx.ForEachRow(rows, []any{&claim.Fence, &r.ProductID, &r.Attempts, &r.ChangedAt, &r.Failed, &r.Repeat, &r.Background}, func() error {
			claim.Rows = append(claim.Rows, r)
			return nil
		})
		return err
	})
	batch.Queue("SELECT EXISTS (SELECT FROM relay.deferred WHERE sink = $1)", request.Sink).
		QueryRow(func(row pgx.Row) error { return row.Scan(&claim.Deferred) })
	registry.QueueProtection(batch, request.Sink, &claim.Protection)
	if err := db.CommitPrepared(ctx, batch); err != nil {
		return Claim{}, fmt.Errorf("claim: %w", err)
	}
	return claim, nil
}
