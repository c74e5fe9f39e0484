package registry

import (
	"context"
	"errors"
	"time"

	"indexrelay/internal/postgres"
)

// ErrLineageChanged means that Postgres was restarted, restored or failed over since the caller's
// last check of its target.
var ErrLineageChanged = errors.New("the database was restarted, restored or failed over")

// replayMargin is subtracted from replay_from, because a broker may deliver messages out of publish order.
const replayMargin = 5 * time.Minute

// Installation is the row of relay.installation.
type Installation struct {
	// ID is the same in every backup, replica and clone of the database.
	ID       string
	Database string
	// Lineage differs between those copies, and changes with every restart.
	Lineage string
	// Behind means that a sink holds the effect of an event that the database lacks. No row can be claimed.
	Behind bool
	// Evidence and ReplayFrom are valid only while Behind is true.
	Evidence   string
	ReplayFrom time.Time
}

// ReadInstallation returns the installation's row.
func ReadInstallation(ctx context.Context, db *postgres.DB) (Installation, error) {
	return db.QueryRow[Installation](ctx, postgres.AsyncCommit, "read the installation", `
		SELECT id::text, current_database()::text, relay.get_lineage(), behind,
			coalesce(behind_evidence, ''), coalesce(replay_from, created_at)
		FROM relay.installation`)
}

// Loss is evidence that the database is behind.
type Loss struct {
	// Lineage is the database's lineage when the loss was detected.
	Lineage  string
	TargetID string
	// Evidence is shown to operators, and must not contain product data.
	Evidence string
	// Fence is the write time of the evidence. The loss is ignored if AcknowledgeLoss ran after that time.
	Fence int64
}

// RecordLoss blocks every sink's claims until AcknowledgeLoss.
func RecordLoss(ctx context.Context, db *postgres.DB, loss Loss) error {
	_, err := db.QueryRows[struct{}](ctx, postgres.DurableCommit, "record that the database is behind", `
		UPDATE relay.installation SET behind = true, evidence_fence = greatest(evidence_fence, $4),
			behind_since = CASE WHEN behind THEN behind_since ELSE now() END,
			behind_evidence = CASE WHEN behind THEN behind_evidence ELSE $3 END,
			replay_from = least(CASE WHEN behind THEN replay_from END, coalesce(
				(SELECT min(t.replay_from) FROM relay.targets t WHERE t.id = $2),
				(SELECT min(t.replay_from) FROM relay.targets t JOIN relay.sink_targets USING (sink, id)),
				created_at) - $5::interval)
		WHERE relay.get_lineage() = $1 AND (NOT behind OR evidence_fence < $4) AND $4 > resumed_fence`,
		loss.Lineage, loss.TargetID, postgres.SanitizeText(loss.Evidence), loss.Fence, replayMargin)
	return err
}

// AcknowledgeLoss unblocks claims after a replay, and reports whether the database was behind. Items written
// before the call stay protected; see Protection.
func AcknowledgeLoss(ctx context.Context, db *postgres.DB) (wasBehind bool, err error) {
	rows, err := db.QueryRows[struct{ Behind bool }](ctx, postgres.DurableCommit, "resume after a loss", `
		UPDATE relay.installation
		SET behind = false, resumed_fence = greatest(relay.to_fence(clock_timestamp()), evidence_fence, resumed_fence + 1)
		WHERE behind RETURNING true`)
	return len(rows) > 0, err
}
