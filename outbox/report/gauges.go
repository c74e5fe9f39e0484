package report

import (
	"context"
	"fmt"
	"math"

	"github.com/jackc/pgx/v5"

	"indexrelay/internal/postgres"
)

// Gauges are the values of the metrics that describe the whole pipeline.
type Gauges struct {
	Sinks    []SinkGauges
	Inbox    InboxOverview
	Rejected int64
	// VacuumBlockerAge is the age, in transactions, of the oldest vacuum blocker.
	VacuumBlockerAge int64
	DatabaseBehind   bool
}

// SinkGauges is a sink's overview with the values that metrics derive from it.
type SinkGauges struct {
	SinkOverview
	// Sink is the value of the sink label.
	Sink string
	// HeartbeatAgeSeconds is the age of the last heartbeat, or +Inf if there has been none.
	HeartbeatAgeSeconds float64
	Failing             bool
}

func newSinkGauges(overview SinkOverview) SinkGauges {
	gauges := SinkGauges{SinkOverview: overview, Sink: overview.Name, HeartbeatAgeSeconds: math.Inf(1), Failing: overview.LastError != ""}
	if overview.LastHeartbeat != nil {
		gauges.HeartbeatAgeSeconds = max(overview.Liveness().HeartbeatAge.Seconds(), 0)
	}
	return gauges
}

// ReadGauges takes every age from the database's clock. Its cost grows with the backlog and the
// rejected messages, and not with delivered rows.
func ReadGauges(ctx context.Context, db *postgres.DB) (gauges Gauges, err error) {
	batch := &pgx.Batch{}
	batch.Queue(`
		SELECT (SELECT count(*) FROM relay.rejected), (SELECT coalesce(max(transactions_behind), 0) FROM relay.vacuum_blockers),
			(SELECT behind FROM relay.installation)`).
		QueryRow(func(row pgx.Row) error {
			return row.Scan(&gauges.Rejected, &gauges.VacuumBlockerAge, &gauges.DatabaseBehind)
		})
	// This query is last, because registry.SwapTargets waits for every transaction that has read relay.sinks.
	var overviews []SinkOverview
	queueSinkOverviews(batch, &overviews)
	err = db.WithConn(ctx, func(ctx context.Context, conn *pgx.Conn) error { return conn.SendBatch(ctx, batch).Close() })
	if err != nil {
		return Gauges{}, fmt.Errorf("read gauges: %w", err)
	}
	for _, overview := range overviews {
		gauges.Sinks = append(gauges.Sinks, newSinkGauges(overview))
	}
	gauges.Inbox, err = ReadInboxOverview(ctx, db)
	return gauges, err
}
