package report

import (
	"context"

	"indexrelay/internal/postgres"
)

// InboxOverview describes the enqueued events that wait for an ingester.
type InboxOverview struct {
	Waiting    int64   `json:"waiting"`
	LagSeconds float64 `json:"lag_seconds"`
}

// ReadInboxOverview counts the enqueued events.
func ReadInboxOverview(ctx context.Context, db *postgres.DB) (InboxOverview, error) {
	return db.QueryRow[InboxOverview](ctx, postgres.AsyncCommit, "count enqueued events", `
		SELECT count(*), greatest(extract(epoch FROM clock_timestamp() - min(enqueued_at)), 0)::float8 FROM relay.inbox`)
}

// SourceFailure describes a source that fails repeatedly in at least one ingester.
type SourceFailure struct {
	Source string `json:"source"`
	Error  string `json:"error"`
	// Stopped means that the error terminated the ingester.
	Stopped        bool    `json:"stopped"`
	FailingSeconds float64 `json:"failing_seconds"`
}

// ListSourceFailures returns the longest current failure of each source.
func ListSourceFailures(ctx context.Context, db *postgres.DB) ([]SourceFailure, error) {
	return db.QueryRows[SourceFailure](ctx, postgres.AsyncCommit, "list source failures", `
		SELECT DISTINCT ON (source) source, error, stopped, extract(epoch FROM now() - failing_since)::float8
		FROM relay.source_failures WHERE expires_at > now() ORDER BY source, failing_since`)
}
