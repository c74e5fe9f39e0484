package registry

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"indexrelay/internal/postgres"
)

// Sink is a registered sink.
type Sink struct {
	SinkSpec
	// Identity identifies the target that the delivered rows were written to.
	Identity string
	// IdentityAge is the time since a worker last confirmed Identity.
	IdentityAge time.Duration
	// HeartbeatAge is the time since any worker's last heartbeat, even if the sink's server is unreachable.
	HeartbeatAge time.Duration
	Backfilling  bool
	Paused       bool
	// Definition is the Rebuilder.Definition with which a rebuild created the target.
	Definition string
	// LastConcrete is the concrete target that the alias pointed to when the sink last had a standby.
	LastConcrete string
	// Retired marks a standby that was the live target before a switch.
	Retired bool
	// MissingFields are the listed fields that no product has. It is nil until a worker has searched.
	MissingFields []string

	knownSettings []string
}

// ErrNoSink means that no sink with the given name is registered.
var ErrNoSink = errors.New("no such sink")

// GetSink returns a registered sink, or ErrNoSink.
func GetSink(ctx context.Context, db *postgres.DB, name string) (Sink, error) {
	sinks, err := ListSinks(ctx, db, name)
	if err != nil {
		return Sink{}, err
	} else if len(sinks) == 0 {
		return Sink{}, fmt.Errorf("%w: %q", ErrNoSink, name)
	}
	return sinks[0], nil
}

// ListSinks returns the named sinks that exist, or all sinks if names is empty, sorted by name.
func ListSinks(ctx context.Context, db *postgres.DB, names ...string) (sinks []Sink, err error) {
	err = db.WithConn(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		rows, _ := conn.Query(ctx, `
			SELECT name, kind, target, fields, options, concrete, identity,
				coalesce(clock_timestamp() - identity_seen_at, interval '1 day'), backfill_after IS NOT NULL,
				coalesce(clock_timestamp() - greatest(last_heartbeat,
					(SELECT max(seen_at) FROM relay.workers WHERE sink = name AND refusal IS NULL)), interval '1 day'),
				paused, definition, last_concrete, retired, known_settings, missing_fields
			FROM relay.sinks WHERE name = ANY($1) OR coalesce(cardinality($1), 0) = 0 ORDER BY name`, names)
		sinks, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (sink Sink, err error) {
			err = row.Scan(&sink.Name, &sink.Kind, &sink.Target, &sink.Fields, &sink.Options,
				&sink.Concrete, &sink.Identity, &sink.IdentityAge, &sink.Backfilling,
				&sink.HeartbeatAge, &sink.Paused, &sink.Definition, &sink.LastConcrete, &sink.Retired, &sink.knownSettings, &sink.MissingFields)
			return sink, err
		})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read sinks: %w", err)
	}
	return sinks, nil
}

// RegisterSink inserts a sink unless spec.Name exists, and returns the stored sink. From this commit on, ingest
// queues every change for it; the backfill queues the existing products.
func RegisterSink(ctx context.Context, db *postgres.DB, spec SinkSpec) (Sink, error) {
	if sink, err := GetSink(ctx, db, spec.Name); !errors.Is(err, ErrNoSink) {
		return sink, err
	}
	batch := postgres.Begin(postgres.DurableCommit)
	batch.Queue("SELECT pg_advisory_xact_lock($1)", LockID)
	batch.Queue(`
		INSERT INTO relay.sinks (name, kind, target, fields, options, backfill_after)
		VALUES ($1, $2, $3, coalesce($4::text[], '{}'), coalesce($5::jsonb, '{}'), '') ON CONFLICT DO NOTHING`,
		spec.Name, spec.Kind, spec.Target, spec.Fields, spec.Options)
	if err := db.Commit(ctx, batch); err != nil {
		return Sink{}, fmt.Errorf("register sink: %w", err)
	}
	return GetSink(ctx, db, spec.Name)
}

// UpdateSinkSpec changes a sink that has never had a target, and returns the stored sink.
func UpdateSinkSpec(ctx context.Context, db *postgres.DB, spec SinkSpec) (Sink, error) {
	batch := postgres.Begin(postgres.DurableCommit)
	batch.Queue(`
		UPDATE relay.sinks SET target = $3, fields = coalesce($4::text[], '{}'), options = coalesce($5::jsonb, '{}')
		WHERE name = $1 AND kind = $2 AND identity = ''`,
		spec.Name, spec.Kind, spec.Target, spec.Fields, spec.Options)
	if err := db.Commit(ctx, batch); err != nil {
		return Sink{}, fmt.Errorf("update sink spec: %w", err)
	}
	return GetSink(ctx, db, spec.Name)
}

// AdoptTarget sets a sink's identity, unless the sink has changed since it was read. Replacing an earlier identity
// starts a backfill, because the new target has none of the delivered items.
func AdoptTarget(ctx context.Context, db *postgres.DB, sink Sink, identity string) (adopted bool, err error) {
	batch := postgres.Begin(postgres.DurableCommit)
	batch.Queue(`
		WITH adopted AS (
			UPDATE relay.sinks SET identity = $6, identity_seen_at = clock_timestamp(),
				backfill_after = CASE WHEN identity = '' THEN backfill_after ELSE '' END
			WHERE (name, identity, target, fields, options) = ($1, $2, $3, $4, coalesce($5::jsonb, '{}')) RETURNING 1
		) SELECT EXISTS (TABLE adopted)`,
		sink.Name, sink.Identity, sink.Target, sink.Fields, sink.Options, identity).
		QueryRow(func(row pgx.Row) error { return row.Scan(&adopted) })
	if err := db.Commit(ctx, batch); err != nil {
		return false, fmt.Errorf("adopt target: %w", err)
	}
	return adopted, nil
}

// SetMissingFields stores which of spec.Fields no product has, unless the sink's field list has changed. It only
// removes fields from an earlier result: a field that was found once is not reported again.
func SetMissingFields(ctx context.Context, db *postgres.DB, spec SinkSpec, missing []string) error {
	_, err := db.QueryRows[struct{}](ctx, postgres.AsyncCommit, "store missing fields", `
		UPDATE relay.sinks SET missing_fields = array(
			SELECT field FROM unnest(coalesce(missing_fields, fields)) field WHERE field = ANY($3))
		WHERE name = (SELECT name FROM relay.sinks WHERE name = $1 AND fields = $2 FOR UPDATE SKIP LOCKED)`,
		spec.Name, spec.Fields, missing)
	return err
}

// ListSinkNames returns the sorted names of the registered sinks.
func ListSinkNames(ctx context.Context, db *postgres.DB) ([]string, error) {
	row, err := db.QueryRow[struct{ Names []string }](ctx, postgres.AsyncCommit, "list sinks", "SELECT array(SELECT name FROM relay.sinks ORDER BY name)")
	return row.Names, err
}

// SetPaused blocks or unblocks a sink's claims, and reports whether the value changed.
func SetPaused(ctx context.Context, db *postgres.DB, sink string, paused bool) (changed bool, err error) {
	rows, err := db.QueryRows[struct{ Name string }](ctx, postgres.DurableCommit, "set paused",
		"UPDATE relay.sinks SET paused = $2 WHERE name = $1 AND paused <> $2 RETURNING name", sink, paused)
	return len(rows) > 0, err
}

// UnregisterSink deletes a sink from relay.sinks; outbox.PurgeRows deletes its rows. If it is a standby, its live
// sink writes through the alias again.
func UnregisterSink(ctx context.Context, db *postgres.DB, name string) error {
	batch := postgres.Begin(postgres.DurableCommit)
	batch.Queue("DELETE FROM relay.sinks WHERE name = $1", name)
	batch.Queue(`
		UPDATE relay.sinks SET last_concrete = concrete, concrete = '', identity = substr(identity, length(concrete) + 2)
		WHERE name = $1 AND concrete <> ''`, LiveName(name))
	batch.Queue("SELECT pg_advisory_xact_lock($1)", LockID)
	if err := db.Commit(ctx, batch); err != nil {
		return fmt.Errorf("unregister sink: %w", err)
	}
	return nil
}
