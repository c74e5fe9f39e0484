package registry

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"indexrelay/internal/postgres"
)

// Access is what the workers' credentials may do with a target, besides reading and writing items.
type Access string

// The levels of access.
const (
	AccessFull       Access = "full"
	AccessNoMetadata Access = "no_metadata"
	// AccessScoped may not write metadata, and would not reach the new target of a rebuild.
	AccessScoped Access = "scoped"
)

// TargetKey is the key of a row of relay.targets. Sink may be the name of a standby.
type TargetKey struct{ Sink, ID string }

// TargetRecord aggregates the rows of relay.targets for one target, across sinks.
type TargetRecord struct {
	Known bool
	// Counter is the highest value that the target's metadata can hold unless the database is behind.
	Counter int64
	Shared  bool
	// ScopedKey means that workers have AccessScoped.
	ScopedKey bool
	// Sinks are the registered sinks that write to it.
	Sinks []string
}

// ReadTarget returns the record of the target with the given id.
func ReadTarget(ctx context.Context, db *postgres.DB, id string) (TargetRecord, error) {
	return db.QueryRow[TargetRecord](ctx, postgres.AsyncCommit, "read the target's record", `
		SELECT count(*) > 0, greatest(max(counter), (SELECT resumed_fence FROM relay.installation)),
			coalesce(bool_or(shared), false), coalesce(bool_or(access = 'scoped'), false),
			array(SELECT sink FROM relay.sink_targets WHERE id = $1)
		FROM relay.targets WHERE id = $1`, id)
}

// TargetCheck reports that a target's metadata was compared with the database.
type TargetCheck struct {
	TargetKey
	Lineage string
	Server  string
	// Unaccounted means that this installation wrote to the target and the database has no record of that.
	Unaccounted bool
	// Shared and Access are stored unless Access is empty.
	Shared bool
	Access Access
}

// TargetStatus is the result of RecordTargetCheck.
type TargetStatus struct {
	// EarlierSink names another sink that adopted the same target first, if there is one.
	EarlierSink string
	ScanPending bool
	// OthersUnchecked means that a target with metadata has not been checked under this lineage.
	OthersUnchecked bool
}

// RecordTargetCheck creates or updates the target's row. A new lineage makes a scan pending.
func RecordTargetCheck(ctx context.Context, db *postgres.DB, check TargetCheck) (status TargetStatus, err error) {
	args := pgx.NamedArgs{
		"sink": LiveName(check.Sink), "id": check.ID, "lineage": check.Lineage, "server": check.Server,
		"unaccounted": check.Unaccounted, "shared": check.Shared, "access": check.Access,
	}
	var sameLineage bool
	batch := postgres.Begin(postgres.DurableCommit)
	// ON CONFLICT DO UPDATE would lock the row, and so cause a WAL flush every second.
	batch.Queue(`
		INSERT INTO relay.targets (sink, id, lineage, replay_from, adopted_fence, accepted_fence)
		SELECT @sink, @id, @lineage, now(), relay.to_fence(now()), CASE WHEN @unaccounted THEN 0 ELSE relay.to_fence(now()) END
		WHERE relay.get_lineage() = @lineage ON CONFLICT DO NOTHING`, args)
	batch.Queue(`
		UPDATE relay.targets SET scan_pending = scan_pending OR lineage <> @lineage, lineage = @lineage, server = @server,
			shared = CASE WHEN @access = '' THEN shared ELSE @shared END, access = coalesce(nullif(@access, ''), access)
		WHERE sink = @sink AND id = @id AND relay.get_lineage() = @lineage
			AND (lineage <> @lineage OR @access <> '' AND (server, shared, access) <> (@server, @shared, @access))`, args)
	batch.Queue(`
		WITH active AS (SELECT t.* FROM relay.targets t JOIN relay.sink_targets USING (sink, id))
		SELECT relay.get_lineage() = @lineage, coalesce(own.scan_pending, false),
			coalesce((SELECT min(sink) FROM active
				WHERE id = @id AND server = @server AND (adopted_fence, sink) < (own.adopted_fence, own.sink)), ''),
			EXISTS (SELECT FROM active WHERE access = 'full' AND lineage <> @lineage)
		FROM relay.installation LEFT JOIN relay.targets own ON own.sink = @sink AND own.id = @id`, args).
		QueryRow(func(row pgx.Row) error {
			return row.Scan(&sameLineage, &status.ScanPending, &status.EarlierSink, &status.OthersUnchecked)
		})
	if err := db.Commit(ctx, batch); err != nil {
		return status, fmt.Errorf("record the target's check: %w", err)
	} else if !sameLineage {
		return status, ErrLineageChanged
	}
	return status, nil
}

// CounterRequest asks for a counter that was committed after a read of events.
type CounterRequest struct {
	TargetKey
	Lineage string
	// After is the database's time after that read, as a fence.
	After int64
	// Interval is the minimum time between two counters of the target.
	Interval time.Duration
	// OldestSourceTime is that of the live events that were read; zero if there were none.
	OldestSourceTime time.Time
}

// RaiseCounter returns the target's counter, which is above request.After unless Interval has not
// elapsed. The counter is the database's clock, so that two clones never reach the same value.
func RaiseCounter(ctx context.Context, db *postgres.DB, request CounterRequest) (counter int64, wait time.Duration, err error) {
	var oldest *time.Time
	if !request.OldestSourceTime.IsZero() {
		oldest = &request.OldestSourceTime
	}
	var sameLineage bool
	batch := postgres.Begin(postgres.DurableCommit)
	// While a scan is pending, replay_from may be needed for a loss that is not yet detected.
	batch.Queue(`
		UPDATE relay.targets SET counter = greatest(relay.to_fence(clock_timestamp()), $4 + 1),
			replay_from = CASE WHEN scan_pending THEN replay_from ELSE least(coalesce($6, replay_from), now()) END
		WHERE sink = $1 AND id = $2 AND relay.get_lineage() = $3
			AND counter <= $4 AND counter <= relay.to_fence(clock_timestamp() - $5::interval)`,
		LiveName(request.Sink), request.ID, request.Lineage, request.After, request.Interval, oldest)
	batch.Queue(`
		SELECT relay.get_lineage() = $3, counter, to_timestamp(counter / 1e6) + $4::interval - clock_timestamp()
		FROM relay.targets WHERE sink = $1 AND id = $2`, LiveName(request.Sink), request.ID, request.Lineage, request.Interval).
		QueryRow(func(row pgx.Row) error { return row.Scan(&sameLineage, &counter, &wait) })
	if err := db.Commit(ctx, batch); err != nil {
		return 0, 0, fmt.Errorf("raise the target's counter: %w", err)
	} else if !sameLineage {
		return 0, 0, ErrLineageChanged
	}
	return counter, wait, nil
}

// ReleaseTarget deletes the records of every sink but newOwner for the target on server.
func ReleaseTarget(ctx context.Context, db *postgres.DB, newOwner TargetKey, server string) error {
	_, err := db.QueryRows[struct{}](ctx, postgres.DurableCommit, "release the target",
		"DELETE FROM relay.targets WHERE sink <> $1 AND id = $2 AND server = $3", LiveName(newOwner.Sink), newOwner.ID, server)
	return err
}
