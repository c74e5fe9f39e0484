package main

import (
	"context"
	"log/slog"
	"os"

	"indexrelay/ingest/rabbitmq"
	"indexrelay/internal/terminal"
)

type rabbitMQReplayCommand struct {
	Settings drainSettings `embed:""`
}

func (*rabbitMQReplayCommand) Help() string {
	return `Moves the dead-letter queue's messages into the outbox. None overwrites a later event. It exits with 3 if the queue has another consumer.

Examples:

	indexrelay rabbitmq replay
	indexrelay rabbitmq replay --json`
}

func (c *rabbitMQReplayCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.Settings.withDrainer(ctx, log, func(drainer *rabbitmq.Drainer) error {
		counts, err := drainer.Replay(ctx)
		switch {
		case err != nil:
			return err
		case c.Settings.JSON:
			return terminal.WriteJSON(os.Stdout, counts)
		}
		return counts.Print(os.Stdout)
	})
}
