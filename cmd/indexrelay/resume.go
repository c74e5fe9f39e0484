package main

import (
	"context"

	"indexrelay/internal/admin"
	"indexrelay/internal/postgres"
)

type resumeCommand struct {
	Selection sinkSelection `embed:""`
}

func (*resumeCommand) Help() string {
	return `When run for all sinks, it also clears the problem database_behind, so run it only once the replay is complete.

Examples:

	indexrelay resume qdrant
	indexrelay resume    # every sink`
}

func (c *resumeCommand) Run(ctx context.Context) error {
	return c.Selection.applyChange(ctx, func(db *postgres.DB) (admin.PauseResults, error) {
		return admin.Resume(ctx, db, c.Selection.Sinks...)
	})
}
