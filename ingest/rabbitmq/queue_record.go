package rabbitmq

import (
	"context"
	"fmt"

	"indexrelay/internal/postgres"
)

// registerQueue inserts the queue's row if it is missing. It fails unless Postgres accepts writes.
func registerQueue(ctx context.Context, db *postgres.DB, queueKey string) error {
	batch := postgres.Begin(postgres.DurableCommit)
	batch.Queue("INSERT INTO relay.broker_queues (name) VALUES ($1) ON CONFLICT DO NOTHING", queueKey)
	if err := db.Commit(ctx, batch); err != nil {
		return fmt.Errorf("register the queue: %w", err)
	}
	return nil
}

// queueRecord is part of a row of relay.broker_queues.
type queueRecord struct {
	// Epoch is 0 until the queue's first delivery.
	Epoch int64
	// CreatedExchange is the last exchange that an ingester had to create for the queue.
	CreatedExchange string
}

// readQueueRecord returns the zero value for a queue that is not registered.
func readQueueRecord(ctx context.Context, db *postgres.DB, queueKey string) (queueRecord, error) {
	rows, err := db.QueryRows[queueRecord](ctx, postgres.AsyncCommit, "read the queue's record",
		"SELECT epoch, created_exchange FROM relay.broker_queues WHERE name = $1", queueKey)
	if len(rows) == 0 {
		return queueRecord{}, err
	}
	return rows[0], nil
}

// recordCreatedExchange sets CreatedExchange for a registered queue.
func recordCreatedExchange(ctx context.Context, db *postgres.DB, queueKey, exchange string) error {
	_, err := db.QueryRows[struct{}](ctx, postgres.DurableCommit, "record the exchange",
		"UPDATE relay.broker_queues SET created_exchange = $2 WHERE name = $1", queueKey, exchange)
	return err
}
