package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
)

// QueryRows runs one statement in a transaction of its own and scans its columns into Row's fields.
func (db *DB) QueryRows[Row any](ctx context.Context, commitLevel, operation, sql string, args ...any) (result []Row, err error) {
	batch := Begin(commitLevel)
	batch.Queue(sql, args...).Query(func(rows pgx.Rows) (err error) {
		result, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Row])
		return err
	})
	if err := db.Commit(ctx, batch); err != nil {
		return nil, fmt.Errorf("%s: %w", operation, err)
	}
	return result, nil
}

// QueryRow is QueryRows for a statement that always gives one row.
func (db *DB) QueryRow[Row any](ctx context.Context, commitLevel, operation, sql string, args ...any) (row Row, err error) {
	rows, err := db.QueryRows[Row](ctx, commitLevel, operation, sql, args...)
	if err != nil {
		return row, err
	}
	return rows[0], nil
}

// ReadClock reads the database's clock, the one that every process shares.
func (db *DB) ReadClock(ctx context.Context) (time.Time, error) {
	row, err := db.QueryRow[struct{ Now time.Time }](ctx, AsyncCommit, "read the clock", "SELECT clock_timestamp()")
	return row.Now, err
}

// QueueSettings opens each transaction on the large tables. A queue's statistics are always
// stale, so plans are pinned to index lookups. The timeouts release the locks of a frozen process;
// only transaction_timeout (Postgres 17) also reaches one that froze in the middle of a COPY.
const QueueSettings = `SELECT
	set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true),
	set_config('enable_sort', 'off', true), set_config('jit', 'off', true),
	set_config('plan_cache_mode', 'force_generic_plan', true),
	set_config('idle_in_transaction_session_timeout', '5s', true),
	CASE WHEN current_setting('transaction_timeout', true) IS NOT NULL
		THEN set_config('transaction_timeout', '20s', true) END`

// DurableCommit raises synchronous_commit from off and leaves any other level as it is.
const DurableCommit = `, CASE WHEN current_setting('synchronous_commit') = 'off'
	THEN set_config('synchronous_commit', 'on', true) END`

// AsyncCommit is for work that is repeated if a crash undoes it, such as a claim.
const AsyncCommit = `, set_config('synchronous_commit', 'off', true)`

// Begin starts a batch that holds an open transaction until it, or a later one, queues COMMIT.
// The level is explicit because each statement must see what was committed before it.
func Begin(commitLevel string) *pgx.Batch {
	batch := &pgx.Batch{}
	batch.Queue("BEGIN ISOLATION LEVEL READ COMMITTED")
	batch.Queue(QueueSettings + commitLevel)
	return batch
}

// Commit runs a batch from Begin as one transaction, in one round trip.
func (db *DB) Commit(ctx context.Context, batch *pgx.Batch) error {
	batch.Queue("COMMIT")
	return db.WithConn(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.SendBatch(ctx, batch).Close()
	})
}
