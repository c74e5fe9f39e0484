package ingest

import (
	"context"
	"time"
	"uuid"

	"indexrelay/internal/postgres"
	"indexrelay/outbox/report"
)

// saveSourceFailure saves a reporter's row, which expires after ttl.
func saveSourceFailure(ctx context.Context, db *postgres.DB, reporter uuid.UUID, failure report.SourceFailure, ttl time.Duration) error {
	_, err := db.QueryRows[struct{}](ctx, postgres.AsyncCommit, "report a source failure", `
		INSERT INTO relay.source_failures (reporter, source, error, stopped, failing_since, expires_at)
		VALUES ($1, $2, $3, $4, now() - make_interval(secs => $5), now() + $6::interval)
		ON CONFLICT (reporter) DO UPDATE SET error = excluded.error, stopped = excluded.stopped,
			failing_since = excluded.failing_since, expires_at = excluded.expires_at`,
		[16]byte(reporter), failure.Source, postgres.SanitizeText(failure.Error), failure.Stopped, failure.FailingSeconds, ttl)
	return err
}

// clearSourceFailure removes a reporter's row, the source's rows from stopped ingesters, and expired rows.
func clearSourceFailure(ctx context.Context, db *postgres.DB, reporter uuid.UUID, source string) error {
	_, err := db.QueryRows[struct{}](ctx, postgres.AsyncCommit, "clear a source failure", `
		DELETE FROM relay.source_failures WHERE reporter = ANY(array(
			SELECT reporter FROM relay.source_failures
			WHERE reporter = $1 OR source = $2 AND stopped OR expires_at < now() FOR UPDATE SKIP LOCKED))`,
		[16]byte(reporter), source)
	return err
}
