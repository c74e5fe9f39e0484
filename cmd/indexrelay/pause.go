package main

import (
	"context"

	"indexrelay/internal/admin"
	"indexrelay/internal/postgres"
)

// sinkSelection holds the arguments that pause and resume share.
type sinkSelection struct {
	Output outputSettings `embed:""`
	Sinks  []string       `arg:"" optional:"" name:"sink" help:"Names of sinks; by default all."`
}

func (c sinkSelection) applyChange(ctx context.Context, change func(*postgres.DB) (admin.PauseResults, error)) error {
	return c.Output.withDatabase(ctx, func(db *postgres.DB) error {
		sinks, err := change(db)
		if err != nil {
			return err
		}
		return printResult(c.Output, sinks, newLinePrinter(sinks.String()))
	})
}

type pauseCommand struct {
	Selection sinkSelection `embed:""`
}

func (*pauseCommand) Help() string {
	return `Writes in flight finish. Ingest continues, and a pause persists across restarts.

Examples:

	indexrelay pause qdrant
	indexrelay pause    # every sink`
}

func (c *pauseCommand) Run(ctx context.Context) error {
	return c.Selection.applyChange(ctx, func(db *postgres.DB) (admin.PauseResults, error) {
		return admin.SetPaused(ctx, db, true, c.Selection.Sinks...)
	})
}
