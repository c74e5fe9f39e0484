package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"golang.org/x/term"

	"indexrelay/ingest/rabbitmq"
	"indexrelay/internal/admin"
	"indexrelay/internal/apperror"
	"indexrelay/internal/backoff"
	"indexrelay/internal/humanize"
	"indexrelay/internal/postgres"
)

type statusCommand struct {
	Output   outputSettings `embed:""`
	Watch    bool           `help:"Print repeatedly, until interrupted."`
	Interval time.Duration  `default:"2s" help:"Time between two reports of --watch."`
	MaxLag   *time.Duration `placeholder:"DURATION" help:"Exit 3 if a change has waited longer than this."`

	RabbitMQ rabbitmq.QueueConfig `embed:"" group:"RabbitMQ, for the dead-letter queue's depth"`
}

func (*statusCommand) Help() string {
	return `Examples:

	indexrelay status
	indexrelay status --watch
	indexrelay status --max-lag 1m    # a health check
	indexrelay status --json | jq '.sinks[] | {sink, state, lag_seconds}'`
}

func (c *statusCommand) Run(ctx context.Context, log *slog.Logger) error {
	if c.Interval <= 0 {
		return apperror.NewConfigError("--interval=%s is out of range: expected a positive duration", c.Interval)
	}
	if c.MaxLag != nil && *c.MaxLag < 0 {
		return apperror.NewConfigError("--max-lag=%s is out of range: expected 0s or more", *c.MaxLag)
	}
	var broker *rabbitmq.Broker
	if c.RabbitMQ.URL != "" {
		var err error
		if broker, err = rabbitmq.NewFromQueues(c.RabbitMQ); err != nil {
			return apperror.WrapConfigError(err)
		}
	}
	return c.Output.withDatabase(ctx, func(db *postgres.DB) error {
		for {
			err := c.printStatus(ctx, db, broker)
			if !c.Watch || errors.As(err, new(*apperror.PreconditionError)) {
				return err
			}
			if err != nil && ctx.Err() == nil {
				log.Warn("cannot read the status; retrying", "error", err)
			}
			if !backoff.Sleep(ctx, c.Interval) {
				return nil
			}
		}
	})
}

func (c *statusCommand) printStatus(ctx context.Context, db *postgres.DB, broker *rabbitmq.Broker) error {
	status, err := admin.ReadStatus(ctx, db)
	if err != nil {
		return err
	}
	if broker != nil {
		status.AddDeadLetters(ctx, broker)
	}
	if c.Watch && !c.Output.JSON {
		if term.IsTerminal(int(os.Stdout.Fd())) {
			fmt.Print("\x1b[H\x1b[2J")
		}
		fmt.Printf("\n%s\n", humanize.FormatTime(status.At))
	}
	if err := printResult(c.Output, status, status.Print); err != nil || c.MaxLag == nil {
		return err
	}
	if err := status.CheckLag(*c.MaxLag); err != nil {
		return &apperror.PreconditionError{Err: err}
	}
	return nil
}
