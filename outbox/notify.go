package outbox

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"indexrelay/internal/postgres"
)

const notifyChannel = "relay_outbox"

// queueNotify goes after a durable COMMIT: NOTIFY holds a cluster-wide lock until its own
// transaction has committed, so that transaction must not wait for the disk.
func queueNotify(batch *pgx.Batch) {
	batch.Queue("SELECT pg_notify('" + notifyChannel + "', '')" + postgres.AsyncCommit)
}

// ListenForWork calls notify when rows may have become due, until ctx ends or the connection fails. It
// only reduces latency: behind PgBouncer it receives nothing, and workers poll in any case.
func ListenForWork(ctx context.Context, db *postgres.DB, notify func()) error {
	config := db.Pool().Config().ConnConfig.Config
	config.OnNotification = func(*pgconn.PgConn, *pgconn.Notification) { notify() }
	conn, err := pgconn.ConnectConfig(ctx, &config)
	if err != nil {
		return fmt.Errorf("listen: %w", err)
	}
	defer func() { _ = conn.Close(ctx) }()
	err = conn.Exec(ctx, "LISTEN "+notifyChannel).Close()
	for err == nil {
		err = conn.WaitForNotification(ctx)
	}
	return fmt.Errorf("listen: %w", err)
}
