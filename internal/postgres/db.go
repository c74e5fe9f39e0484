// Package postgres has the connection pool and the transaction settings that all queries share.
package postgres

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// callTimeout ends a call whose connection stopped responding. It is longer than the server-side
// limits in QueueSettings, which give the better error.
const callTimeout = 30 * time.Second

// DB is a pool of connections. It is safe for concurrent use.
type DB struct {
	pool *pgxpool.Pool
}

// ErrInvalidURL replaces the driver's parse error, which can quote the password.
var ErrInvalidURL = errors.New("not a Postgres connection string, such as postgres://user:password@host:5432/database")

// Open prepares a pool and connects on first use.
func Open(databaseURL string) (*DB, error) {
	config, err := pgxpool.ParseConfig(databaseURL)
	if err != nil {
		return nil, ErrInvalidURL
	}
	if !strings.Contains(databaseURL, "pool_max_conns") {
		config.MaxConns = 10
	}
	config.AfterConnect = detectDirectConnection
	conn := config.ConnConfig
	conn.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe // see SendPrepared
	// Behind PgBouncer a pooled connection can inherit a LISTEN, and pgx would keep every notification.
	conn.OnNotification = func(*pgconn.PgConn, *pgconn.Notification) {}
	if conn.ConnectTimeout == 0 {
		conn.ConnectTimeout = 10 * time.Second
	}
	conn.RuntimeParams["client_encoding"] = "UTF8"
	if conn.RuntimeParams["application_name"] == "" {
		conn.RuntimeParams["application_name"] = "indexrelay"
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, err
	}
	return &DB{pool: pool}, nil
}

// Pool exposes the connections, for migrations and tests.
func (db *DB) Pool() *pgxpool.Pool { return db.pool }

// Close waits for calls in progress and closes the connections.
func (db *DB) Close() { db.pool.Close() }

// These errors are specific to one connection. After a failover, the next one may reach the new primary;
// after a migration, it prepares its statements anew.
const readOnlyTransaction, outdatedPlan = "25006", "0A000"

// WithConn calls use with a connection and a deadline of callTimeout, and rolls back a transaction that it leaves open.
func (db *DB) WithConn(ctx context.Context, use func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return db.pool.AcquireFunc(ctx, func(pooled *pgxpool.Conn) error {
		conn := pooled.Conn()
		err := use(ctx, conn)
		if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && (pgErr.Code == readOnlyTransaction || pgErr.Code == outdatedPlan) {
			_ = conn.Close(ctx)
		}
		if !conn.IsClosed() && conn.PgConn().TxStatus() != 'I' {
			_, _ = conn.Exec(ctx, "ROLLBACK") // if this fails, the pool discards the connection
		}
		return err
	})
}

// IsPermissionDenied reports whether err is SQLSTATE 42501, which is not retryable.
func IsPermissionDenied(err error) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && pgErr.Code == "42501"
}
