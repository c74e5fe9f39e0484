package report

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"indexrelay/internal/postgres"
	"indexrelay/outbox/registry"
)

// BacklogStats is the overview of one sink, for callers that wait for its backlog.
type BacklogStats struct {
	SinkOverview
	// Waiting is the number of pending and processing rows.
	Waiting int64
}

// ReadBacklogStats returns the stats of one sink, or registry.ErrNoSink. Its cost is proportional to
// that sink's backlog, which during a backfill is every product, so only ctx limits its duration.
func ReadBacklogStats(ctx context.Context, db *postgres.DB, sink string) (BacklogStats, error) {
	var overviews []SinkOverview
	batch := &pgx.Batch{}
	queueSinkOverviews(batch, &overviews, sink)
	if err := db.Pool().SendBatch(ctx, batch).Close(); err != nil {
		return BacklogStats{}, fmt.Errorf("read the backlog: %w", err)
	} else if len(overviews) == 0 {
		return BacklogStats{}, fmt.Errorf("%w: %q", registry.ErrNoSink, sink)
	}
	return BacklogStats{SinkOverview: overviews[0], Waiting: overviews[0].Backlog()}, nil
}
