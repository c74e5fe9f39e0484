package report

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"indexrelay/internal/postgres"
	"indexrelay/outbox"
	"indexrelay/outbox/registry"
)

// ListProductIDs returns up to limit ids that sort after the id after, including those of deleted products.
func ListProductIDs(ctx context.Context, db *postgres.DB, after string, limit int) ([]string, error) {
	row, err := db.QueryRow[struct{ IDs []string }](ctx, postgres.AsyncCommit, "list products",
		"SELECT array(SELECT product_id FROM relay.products WHERE product_id > $1 ORDER BY product_id LIMIT $2)", after, limit)
	return row.IDs, err
}

// EstimateProductCount returns the planner's estimate, for progress bars. 0 means unknown.
func EstimateProductCount(ctx context.Context, db *postgres.DB) (int64, error) {
	row, err := db.QueryRow[struct{ Count int64 }](ctx, postgres.AsyncCommit, "count products",
		"SELECT greatest(reltuples, 0)::bigint FROM pg_class WHERE oid = 'relay.products'::regclass")
	return row.Count, err
}

// FindKnownProducts reports for each id whether it is in relay.products, deleted or not. The first write of an
// unknown id will have a fence above the returned fence.
func FindKnownProducts(ctx context.Context, db *postgres.DB, ids []string) (known []bool, fence int64, err error) {
	sanitizedIDs := make([]string, len(ids))
	for i, id := range ids {
		sanitizedIDs[i] = postgres.SanitizeText(id)
	}
	type resultRow struct {
		Known []bool
		Now   time.Time
	}
	row, err := db.QueryRow[resultRow](ctx, postgres.AsyncCommit, "look up products",
		"SELECT array(SELECT EXISTS (SELECT FROM relay.products WHERE product_id = id OFFSET 0) FROM unnest($1::text[]) id), now()", sanitizedIDs)
	return row.Known, row.Now.UnixMicro(), err
}

// RowState is the delivery state of one product in one sink.
type RowState struct {
	// Status is StatusPending for every change not yet written: pending, processing, deferred or awaiting
	// backfill.
	Status outbox.Status
	// Fence is the fence of the row's last claim, or of the sink's last switch.
	Fence int64
	// DeliveredFence is the fence of the row's last settled write, or 0.
	DeliveredFence int64
}

// ReadRowStates returns a state for each product, or ErrSinkChanged if the sink no longer has sink.Identity.
func ReadRowStates(ctx context.Context, db *postgres.DB, sink registry.Sink, ids []string) ([]RowState, error) {
	states := make([]RowState, 0, len(ids))
	batch := postgres.Begin(postgres.AsyncCommit)
	batch.Queue(`
		SELECT CASE WHEN o.status IN ('delivered', 'dead') AND (k.id COLLATE "C" > s.backfill_after) IS NOT TRUE
				AND NOT EXISTS (SELECT FROM relay.deferred d WHERE d.sink = $1 AND d.product_id = k.id OFFSET 0)
			THEN o.status ELSE 'pending' END,
			greatest(o.fence, s.switched_fence), coalesce(o.delivered_fence, 0)
		FROM relay.sinks s, unnest($3::text[]) WITH ORDINALITY k (id, n) LEFT JOIN LATERAL (
			SELECT status, fence, delivered_fence FROM relay.outbox WHERE product_id = k.id AND sink = $1 OFFSET 0
		) o ON true
		WHERE s.name = $1 AND s.identity = $2 ORDER BY k.n`, sink.Name, sink.Identity, ids).Query(func(rows pgx.Rows) error {
		var state RowState
		_, err := pgx.ForEachRow(rows, []any{(*string)(&state.Status), &state.Fence, &state.DeliveredFence}, func() error {
			states = append(states, state)
			return nil
		})
		return err
	})
	if err := db.Commit(ctx, batch); err != nil {
		return nil, fmt.Errorf("read rows: %w", err)
	} else if len(states) != len(ids) {
		return nil, registry.ErrSinkChanged
	}
	return states, nil
}

// ReadHighestFence returns the highest fence that Postgres has recorded for a sink. It reads every row of the
// sink.
func ReadHighestFence(ctx context.Context, db *postgres.DB, sink string) (fence int64, err error) {
	err = db.Pool().QueryRow(ctx, `
		SELECT greatest((SELECT max(fence) FROM relay.outbox WHERE sink = $1), registered_fence, switched_fence)
		FROM relay.sinks WHERE name = $1`, sink).Scan(&fence)
	if err != nil {
		return 0, fmt.Errorf("read the highest fence: %w", err)
	}
	return fence, nil
}

// HasLeaseBefore reports whether a claim made before the time before still has a lease on rows of the sink.
func HasLeaseBefore(ctx context.Context, db *postgres.DB, sink string, before time.Time) (bool, error) {
	row, err := db.QueryRow[struct{ Leased bool }](ctx, postgres.AsyncCommit, "read leases", `
		SELECT EXISTS (SELECT FROM relay.outbox WHERE sink = $1 AND due_at IS NOT NULL AND leased_until > now() AND fence < $2)`,
		sink, before.UnixMicro())
	return row.Leased, err
}
