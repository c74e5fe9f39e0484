package report

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/jackc/pgx/v5"

	"indexrelay/internal/postgres"
	"indexrelay/outbox/registry"
)

// SinkOverview is a sink's row in relay.sink_lag and relay.sink_workers.
type SinkOverview struct {
	Name       string  `json:"sink"`
	Kind       string  `json:"kind"`
	Target     string  `json:"target"`
	Paused     bool    `json:"paused"`
	Pending    int64   `json:"pending"`
	Processing int64   `json:"processing"`
	Dead       int64   `json:"dead"`
	LagSeconds float64 `json:"lag_seconds"`
	Workers    int64   `json:"workers"`
	// Rate is the recent number of items written per second.
	Rate          float64    `json:"rate"`
	LastError     string     `json:"last_error"`
	LastHeartbeat *time.Time `json:"last_heartbeat"`

	// ConfigProblem is the configuration error with which a worker last exited.
	ConfigProblem string `json:"-"`
	// MissingFields are the listed fields that no product has.
	MissingFields []string `json:"-"`
	// Unmarked means that the workers may not write the target's metadata.
	Unmarked    bool `json:"-"`
	Backfilling bool `json:"-"`
	// DatabaseBehind blocks the claims of every sink.
	DatabaseBehind bool `json:"-"`
	// ReadAt is the database's time of the query.
	ReadAt time.Time `json:"-"`
}

// Backlog returns the number of rows still to be written, which excludes dead rows.
func (o SinkOverview) Backlog() int64 { return o.Pending + o.Processing }

// OldestChangeAt returns the time of the oldest change not yet written, or ReadAt if there is none.
func (o SinkOverview) OldestChangeAt() time.Time {
	return o.ReadAt.Add(-time.Duration(math.Round(o.LagSeconds*1e6)) * time.Microsecond)
}

// Liveness returns the state of the sink's workers at ReadAt.
func (o SinkOverview) Liveness() registry.Liveness {
	liveness := registry.Liveness{WorkerCount: o.Workers, HeartbeatAge: math.MaxInt64, HasConfigProblem: o.ConfigProblem != ""}
	if o.LastHeartbeat != nil {
		liveness.HeartbeatAge = o.ReadAt.Sub(*o.LastHeartbeat)
	}
	return liveness
}

// queueSinkOverviews adds the only query of relay.sink_lag to batch, for the named sinks or else all.
// OFFSET 0 makes Postgres filter by name before it counts a backlog. The monitor role must be able
// to read every relation in it.
func queueSinkOverviews(batch *pgx.Batch, overviews *[]SinkOverview, names ...string) {
	batch.Queue(`
		SELECT s.name, s.kind, s.target, l.paused, l.pending, l.processing, l.dead, extract(epoch FROM l.lag)::float8,
			w.workers, w.rate, coalesce(l.last_error, ''), l.last_heartbeat, coalesce(w.refusal, ''), s.missing_fields,
			EXISTS (SELECT FROM relay.sink_targets JOIN relay.targets USING (sink, id) WHERE name = s.name AND access <> 'full'),
			s.backfill_after IS NOT NULL, (SELECT behind FROM relay.installation), statement_timestamp()
		FROM relay.sinks s,
			LATERAL (SELECT * FROM relay.sink_lag WHERE sink = s.name OFFSET 0) l,
			LATERAL (SELECT * FROM relay.sink_workers WHERE sink = s.name OFFSET 0) w
		WHERE s.name = ANY($1) OR $1 IS NULL
		ORDER BY s.name`, names).Query(func(rows pgx.Rows) (err error) {
		*overviews, err = pgx.CollectRows(rows, pgx.RowToStructByPos[SinkOverview])
		return err
	})
}

// ListSinkOverviews returns every sink, sorted by name. Its cost is proportional to the backlog.
func ListSinkOverviews(ctx context.Context, db *postgres.DB) (overviews []SinkOverview, err error) {
	batch := postgres.Begin(postgres.AsyncCommit)
	queueSinkOverviews(batch, &overviews)
	if err := db.Commit(ctx, batch); err != nil {
		return nil, fmt.Errorf("read sinks: %w", err)
	}
	return overviews, nil
}
