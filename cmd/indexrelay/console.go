package main

import (
	"context"
	"log/slog"

	"indexrelay/document"
	"indexrelay/internal/apperror"
	"indexrelay/internal/console"
)

type consoleCommand struct {
	Database databaseSettings `embed:""`
	Console  console.Config   `embed:"" group:"Console"`
	Format   document.Format  `embed:"" group:"Retrying rejected messages"`
}

func (*consoleCommand) Help() string {
	return `Examples:

	indexrelay console    # then open http://127.0.0.1:8090
	CONSOLE_ADDR=:8090 CONSOLE_HOSTS=relay.example.com CONSOLE_TOKEN=... indexrelay console`
}

func (c *consoleCommand) Run(ctx context.Context, log *slog.Logger) error {
	db, err := c.Database.open()
	if err != nil {
		return err
	}
	defer db.Close()
	server, err := console.New(c.Console, c.Format, db, log)
	if err != nil {
		return apperror.WrapConfigError(err)
	}
	if err := c.Database.waitForSchema(ctx, db, log); err != nil || ctx.Err() != nil {
		return err
	}
	if err := server.Run(ctx); err != nil {
		return apperror.NewConfigError("CONSOLE_ADDR: %w", err)
	}
	return nil
}
