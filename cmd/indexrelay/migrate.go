package main

import (
	"context"
	"log/slog"

	"indexrelay/migrations"
)

type migrateCommand struct {
	Database databaseSettings `embed:""`
}

func (c *migrateCommand) Run(ctx context.Context, log *slog.Logger) error {
	db, err := c.Database.open()
	if err != nil {
		return err
	}
	defer db.Close()
	if err := migrations.Apply(ctx, db.Pool()); err != nil {
		return err
	}
	log.Info("schema relay is up to date")
	return nil
}
