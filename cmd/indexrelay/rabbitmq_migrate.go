package main

import (
	"context"
	"errors"
	"log/slog"
	"os"

	"indexrelay/ingest/rabbitmq"
	"indexrelay/internal/apperror"
	"indexrelay/internal/terminal"
)

type rabbitMQMigrateCommand struct {
	From      string            `required:"" placeholder:"OLD" help:"The classic or quorum queue to replace."`
	DryRun    bool              `help:"Print the steps and change nothing."`
	Migration migrationSettings `embed:"" group:"RabbitMQ"`
	Settings  drainSettings     `embed:""`
}

func (*rabbitMQMigrateCommand) Help() string {
	return `Binds RABBITMQ_QUEUE, unbinds the old queue from RABBITMQ_EXCHANGE for each of RABBITMQ_ROUTING_KEYS, drains it into the outbox and deletes it. Publishers need not pause, and it is safe to run again. It deletes nothing, and exits with 3, if the old queue has a consumer or still receives messages. It changes nothing, and exits with 2, unless RABBITMQ_EXCHANGE is set to an exchange that exists already.

Examples:

	indexrelay rabbitmq migrate --from products --rabbitmq-exchange shop --dry-run
	indexrelay rabbitmq migrate --from products --rabbitmq-exchange shop --rabbitmq-routing-keys product.saved,product.deleted`
}

func (c *rabbitMQMigrateCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.Settings.withDrainer(ctx, log, func(drainer *rabbitmq.Drainer) error {
		migration := rabbitmq.Migration{From: c.From, DryRun: c.DryRun, Wait: c.Migration.Wait}
		if err := migration.Validate(drainer.Broker); err != nil {
			return apperror.WrapConfigError(err)
		}
		result, err := drainer.Migrate(ctx, migration)
		switch {
		case err != nil && !result.Found:
			return err
		case c.Settings.JSON:
			return errors.Join(err, terminal.WriteJSON(os.Stdout, result))
		case errors.As(err, new(*apperror.ConfigError)):
			return err
		}
		return errors.Join(err, result.Print(os.Stdout))
	})
}
