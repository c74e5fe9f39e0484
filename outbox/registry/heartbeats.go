package registry

import (
	"context"
	"fmt"
	"uuid"

	"indexrelay/internal/postgres"
)

// WorkerHeartbeat is a worker's row in relay.workers.
type WorkerHeartbeat struct {
	ID   uuid.UUID
	Sink string
	Rate float64
	// ConfigProblem is the configuration error that stopped the worker, if any.
	ConfigProblem string
}

// SaveWorkerHeartbeat upserts a worker's row. It also deletes the sink's rows that are older than 10 s: those of
// killed workers, and those that only record a ConfigProblem.
func SaveWorkerHeartbeat(ctx context.Context, db *postgres.DB, heartbeat WorkerHeartbeat) error {
	batch := postgres.Begin(postgres.AsyncCommit)
	batch.Queue(`
		INSERT INTO relay.workers (id, sink, rate, refusal) VALUES ($1, $2, $3, nullif($4, ''))
		ON CONFLICT (id) DO UPDATE SET seen_at = now(), rate = excluded.rate, refusal = excluded.refusal`,
		[16]byte(heartbeat.ID), heartbeat.Sink, heartbeat.Rate, postgres.SanitizeText(heartbeat.ConfigProblem))
	batch.Queue(`
		DELETE FROM relay.workers WHERE id = ANY(array(
			SELECT id FROM relay.workers WHERE sink = $1 AND seen_at < now() - interval '10 seconds' FOR UPDATE SKIP LOCKED))`, heartbeat.Sink)
	if err := db.Commit(ctx, batch); err != nil {
		return fmt.Errorf("save worker heartbeat: %w", err)
	}
	return nil
}

// DeleteWorkerHeartbeat removes the row of a worker that stops.
func DeleteWorkerHeartbeat(ctx context.Context, db *postgres.DB, id uuid.UUID) error {
	_, err := db.QueryRows[struct{}](ctx, postgres.AsyncCommit, "delete worker heartbeat", "DELETE FROM relay.workers WHERE id = $1", [16]byte(id))
	return err
}

// RecordSinkHeartbeat updates the sink's last_heartbeat. identity is the target identity that the worker has just
// read, and lastError is its current write error; either may be empty.
func RecordSinkHeartbeat(ctx context.Context, db *postgres.DB, name, identity, lastError string) error {
	batch := postgres.Begin(postgres.AsyncCommit)
	batch.Queue(`
		UPDATE relay.sinks SET last_heartbeat = now(), last_error = nullif($3, ''),
			identity_seen_at = CASE WHEN identity = $2 AND $2 <> '' THEN now() ELSE identity_seen_at END
		WHERE name = (SELECT name FROM relay.sinks WHERE name = $1 FOR UPDATE SKIP LOCKED)`,
		name, identity, postgres.SanitizeText(lastError))
	if err := db.Commit(ctx, batch); err != nil {
		return fmt.Errorf("record sink heartbeat: %w", err)
	}
	return nil
}
