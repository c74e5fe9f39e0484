package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"indexrelay/internal/postgres"
)

// standbySuffix contains a colon, which SINK_NAME cannot contain.
const standbySuffix = ":standby"

// StandbyName returns the name of a sink's standby, which writes to a second target.
func StandbyName(sink string) string { return LiveName(sink) + standbySuffix }

// LiveName returns the name of a standby's live sink. Any other name is returned unchanged.
func LiveName(sink string) string { return strings.TrimSuffix(sink, standbySuffix) }

// TargetID is the inverse of SinkSpec.FormatIdentity.
func (s Sink) TargetID() string { return strings.TrimPrefix(s.Identity, s.FormatIdentity("")) }

// HasHadSpec reports whether the sink had spec before or after one of its rebuilds.
func (s Sink) HasHadSpec(spec SinkSpec) bool {
	return slices.Contains(s.knownSettings, spec.formatSettings())
}

// Pair is a consistent snapshot of a sink and its standby.
type Pair struct {
	Live Sink
	// Standby is nil unless a rebuild has begun.
	Standby *Sink
}

// List returns the live sink, and then the standby if there is one.
func (p Pair) List() []Sink {
	if p.Standby == nil {
		return []Sink{p.Live}
	}
	return []Sink{p.Live, *p.Standby}
}

// GetPair accepts the name of either sink. It returns ErrNoSink if the live one is not registered.
func GetPair(ctx context.Context, db *postgres.DB, name string) (Pair, error) {
	sinks, err := ListSinks(ctx, db, LiveName(name), StandbyName(name))
	switch {
	case err != nil:
		return Pair{}, err
	case len(sinks) == 0 || sinks[0].Name != LiveName(name):
		return Pair{}, fmt.Errorf("%w: %q", ErrNoSink, LiveName(name))
	case len(sinks) == 1:
		return Pair{Live: sinks[0]}, nil
	}
	return Pair{Live: sinks[0], Standby: &sinks[1]}, nil
}

// ErrSinkChanged means that a sink was modified after the caller read it.
var ErrSinkChanged = errors.New("the sink was modified concurrently; run the command again")

// sinkLockClass and the hash of a sink's name are the key of the advisory lock that serializes commands that
// change both Postgres and an alias.
const sinkLockClass = int32(0x72656c04)

// WithSinkLock calls change with the sink's current pair, while holding the sink's advisory lock.
func WithSinkLock(ctx context.Context, db *postgres.DB, name string, change func(Pair) error) error {
	return pgx.BeginTxFunc(ctx, db.Pool(), pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock($1, hashtext($2))", sinkLockClass, LiveName(name)); err != nil {
			return fmt.Errorf("lock sink: %w", err)
		}
		pair, err := GetPair(ctx, db, name)
		if err != nil {
			return err
		}
		return change(pair)
	})
}

// AddStandby registers a standby and pins the live sink to concrete, its current target. The live sink takes the
// standby's alias, which the caller must have resolved to concrete.
func AddStandby(ctx context.Context, db *postgres.DB, live Sink, concrete string, standby Sink) error {
	pinned := live.SinkSpec
	pinned.Target, pinned.Concrete = standby.Target, concrete
	var added bool
	batch := postgres.Begin(postgres.DurableCommit)
	// Lock the row first: ingest must not block on LockID while this transaction waits for the row.
	batch.Queue("SELECT FROM relay.sinks WHERE name = $1 FOR UPDATE", live.Name)
	batch.Queue("SELECT pg_advisory_xact_lock($1)", LockID)
	batch.Queue(`
		WITH pinned AS (
			UPDATE relay.sinks SET target = $3, concrete = $4, identity = $5,
				known_settings = array(SELECT DISTINCT unnest(known_settings || $6::text[]))
			WHERE name = $1 AND identity = $2 RETURNING kind, target
		), added AS (
			INSERT INTO relay.sinks (name, kind, target, fields, options, concrete, definition,
				identity, identity_seen_at, backfill_after)
			SELECT $7, kind, target, coalesce($8::text[], '{}'), coalesce($9::jsonb, '{}'), $10, $11, $12, now(), '' FROM pinned RETURNING 1
		) SELECT EXISTS (TABLE added)`,
		live.Name, live.Identity, pinned.Target, concrete, pinned.FormatIdentity(live.Identity),
		[]string{live.formatSettings(), pinned.formatSettings(), standby.formatSettings()},
		StandbyName(live.Name), standby.Fields, standby.Options, standby.Concrete, standby.Definition,
		standby.Identity).QueryRow(func(row pgx.Row) error { return row.Scan(&added) })
	if err := db.Commit(ctx, batch); err != nil {
		return fmt.Errorf("add standby: %w", err)
	} else if !added {
		return ErrSinkChanged
	}
	return nil
}
