package registry

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"indexrelay/internal/postgres"
)

// Protection describes which of a target's items may hold an event that the database lacks. Its fences
// are times in microseconds.
type Protection struct {
	// Items written up to AcceptedFence may be overwritten.
	AcceptedFence int64
	// Items written up to ResumedFence belong to a known loss, which was detected at DetectedFence. While the
	// database is behind, ResumedFence is the current time.
	ResumedFence, DetectedFence int64
	// ScanPending means that a loss since the last lineage change is not yet ruled out.
	ScanPending bool
	// The sink was registered at RegisteredFence, and adopted this target at AdoptedFence.
	RegisteredFence, AdoptedFence int64
	// The database has every event that was read for an item written up to RetainedFence, which is the maximum
	// lease before a commit that the database retains. Such an item's event may have been pruned since.
	RetainedFence int64
}

// HasKnownLoss reports whether items from before the last resume are still protected.
func (p Protection) HasKnownLoss() bool { return p.ResumedFence > p.AcceptedFence }

// IsActive reports whether any item must be read before it is written.
func (p Protection) IsActive() bool { return p.ScanPending || p.HasKnownLoss() }

// EvidenceFence returns the fence above which an item can be evidence of an undetected loss.
func (p Protection) EvidenceFence() int64 {
	return max(p.AcceptedFence, p.ResumedFence, p.RegisteredFence, p.RetainedFence)
}

// QueueProtection adds a query to batch that scans the protection of the sink's target into p.
func QueueProtection(batch *pgx.Batch, sink string, p *Protection) {
	batch.Queue(`
		SELECT t.accepted_fence, CASE WHEN i.behind THEN relay.to_fence(now()) ELSE i.resumed_fence END,
			coalesce(relay.to_fence(i.behind_since), 0), t.scan_pending, s.registered_fence, t.adopted_fence,
			relay.to_fence(t.replay_from - interval '1 hour')
		FROM relay.sink_targets s JOIN relay.targets t USING (sink, id), relay.installation i WHERE s.name = $1`, sink).
		Query(func(rows pgx.Rows) error {
			if rows.Next() {
				return rows.Scan(&p.AcceptedFence, &p.ResumedFence, &p.DetectedFence, &p.ScanPending, &p.RegisteredFence, &p.AdoptedFence, &p.RetainedFence)
			}
			return rows.Err()
		})
}

// ReadProtection returns the protection of a sink's target.
func ReadProtection(ctx context.Context, db *postgres.DB, sink string) (p Protection, err error) {
	batch := postgres.Begin(postgres.AsyncCommit)
	QueueProtection(batch, sink, &p)
	if err := db.Commit(ctx, batch); err != nil {
		return p, fmt.Errorf("read the target's protection: %w", err)
	}
	return p, nil
}

// CompleteScan records that the scan that began at startedAt found no loss under lineage.
func CompleteScan(ctx context.Context, db *postgres.DB, target TargetKey, lineage string, startedAt time.Time) error {
	_, err := db.QueryRows[struct{}](ctx, postgres.AsyncCommit, "complete the scan", `
		UPDATE relay.targets t SET scan_pending = false,
			accepted_fence = greatest(accepted_fence, CASE WHEN i.resumed_fence <= accepted_fence THEN relay.to_fence($4) END)
		FROM relay.installation i WHERE t.sink = $1 AND t.id = $2 AND relay.get_lineage() = $3 AND NOT i.behind`,
		LiveName(target.Sink), target.ID, lineage, startedAt)
	return err
}

// AcceptItems ends the protection of the items that were written up to fence.
func AcceptItems(ctx context.Context, db *postgres.DB, target TargetKey, fence int64) error {
	_, err := db.QueryRows[struct{}](ctx, postgres.DurableCommit, "accept the target's items",
		"UPDATE relay.targets SET accepted_fence = greatest(accepted_fence, $3) WHERE sink = $1 AND id = $2",
		LiveName(target.Sink), target.ID, fence)
	return err
}

// ProtectItems treats every item written until now as part of a known loss, without blocking claims.
func ProtectItems(ctx context.Context, db *postgres.DB) error {
	_, err := db.QueryRows[struct{}](ctx, postgres.DurableCommit, "protect the targets' items", `
		UPDATE relay.installation SET behind_since = now(), resumed_fence = greatest(resumed_fence, relay.to_fence(now()))
		WHERE NOT behind`)
	return err
}
