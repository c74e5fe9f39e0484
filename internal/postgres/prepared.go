package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// Planning costs more than running when batches are small, so the statements that every event
// passes through are prepared. Behind a pooler they are not: a later transaction may get another
// server connection, which PgBouncer hides only from 1.21, and only if it is set to.

const directKey = "direct"

// detectDirectConnection relies on a pooler giving its clients process ids that differ from the server's.
func detectDirectConnection(ctx context.Context, conn *pgx.Conn) error {
	var pid uint32
	err := conn.QueryRow(ctx, "SELECT pg_backend_pid()", pgx.QueryExecModeExec).Scan(&pid)
	conn.PgConn().CustomData()[directKey] = pid == conn.PgConn().PID()
	return err
}

// SendPrepared runs a batch whose plans are kept, so they must suit tables of any size.
func SendPrepared(ctx context.Context, conn *pgx.Conn, batch *pgx.Batch) error {
	if direct, _ := conn.PgConn().CustomData()[directKey].(bool); direct {
		for _, query := range batch.QueuedQueries {
			if _, err := conn.Prepare(ctx, query.SQL, query.SQL); err != nil {
				return err
			}
		}
	}
	return conn.SendBatch(ctx, batch).Close()
}

// CommitPrepared is Commit with SendPrepared.
func (db *DB) CommitPrepared(ctx context.Context, batch *pgx.Batch) error {
	batch.Queue("COMMIT")
	return db.WithConn(ctx, func(ctx context.Context, conn *pgx.Conn) error { return SendPrepared(ctx, conn, batch) })
}
