package report

import (
	"context"
	"time"

	"indexrelay/internal/postgres"
)

// VacuumBlocker is a row of relay.vacuum_blockers.
type VacuumBlocker struct {
	Kind, Name, Owner string
	// OpenFor is 0 if Postgres does not report a start time.
	OpenFor            time.Duration
	TransactionsBehind int64
}

// ListVacuumBlockers returns the five oldest blockers that have been open for at least minOpenFor, or are at least
// 1,000,000 transactions old.
func ListVacuumBlockers(ctx context.Context, db *postgres.DB, minOpenFor time.Duration) ([]VacuumBlocker, error) {
	return db.QueryRows[VacuumBlocker](ctx, postgres.AsyncCommit, "list vacuum blockers", `
		SELECT kind, name, coalesce(owner, ''), coalesce(open_for, interval '0'), coalesce(transactions_behind, 0)
		FROM relay.vacuum_blockers WHERE open_for >= $1 OR transactions_behind >= 1000000
		ORDER BY 5 DESC LIMIT 5`, minOpenFor)
}
