package main

import (
	"context"
	"log/slog"
	"time"

	"indexrelay/ingest"
	"indexrelay/ingest/rabbitmq"
	"indexrelay/internal/apperror"
	"indexrelay/migrations"
)

type rabbitMQCommand struct {
	Migrate rabbitMQMigrateCommand `cmd:"" help:"Replace a classic queue with the quorum queue, losing no message."`
	Replay  rabbitMQReplayCommand  `cmd:"" help:"Store the messages in the dead-letter queue."`
}

// migrationSettings holds the flags that `rabbitmq migrate` and the ingester's migrations share.
type migrationSettings struct {
	Wait time.Duration `name:"rabbitmq-migrate-wait" env:"RABBITMQ_MIGRATE_WAIT" default:"5s" help:"How long a migration waits for in-flight messages to reach the old queue, and again to check that no more arrive."`
}

// drainSettings holds the flags that `rabbitmq migrate` and `rabbitmq replay` share.
type drainSettings struct {
	Database databaseSettings `embed:""`
	Ingester ingest.Config    `embed:"" group:"Ingester"`
	RabbitMQ rabbitmq.Config  `embed:"" group:"RabbitMQ"`
	JSON     bool             `help:"Print the result as JSON."`
}

func (s drainSettings) withDrainer(ctx context.Context, log *slog.Logger, use func(*rabbitmq.Drainer) error) error {
	broker, err := rabbitmq.New(s.RabbitMQ)
	if err != nil {
		return apperror.WrapConfigError(err)
	}
	db, err := s.Database.open()
	if err != nil {
		return err
	}
	defer db.Close()
	ingester, err := ingest.New(s.Ingester, db, log)
	if err != nil {
		return apperror.WrapConfigError(err)
	}
	if err := migrations.Check(ctx, db.Pool()); err != nil {
		return err
	}
	progress := startProgress("draining")
	defer progress.Clear()
	showProgress := func(received, total int64) {
		if progress.Set(received, total); received == total {
			progress.Clear()
		}
	}
	return use(&rabbitmq.Drainer{Broker: broker, DB: db, Ingester: ingester, Log: log, Progress: showProgress})
}
