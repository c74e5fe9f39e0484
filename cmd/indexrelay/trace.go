package main

import (
	"cmp"
	"context"
	"math"

	"indexrelay/internal/admin"
	"indexrelay/internal/apperror"
	"indexrelay/internal/postgres"
)

type traceCommand struct {
	Output outputSettings `embed:""`
	ID     string         `arg:"" help:"A product id or a message id."`
	Limit  uint16         `help:"Most events to show of a product; by default all."`
}

func (*traceCommand) Help() string {
	return `Exits 3 if the id is unknown.

Examples:

	indexrelay trace dc654c50-9df0-5c69-a70c-18b0b4ba902b
	indexrelay trace 12837465019283     # a Pub/Sub message
	indexrelay trace export.jsonl:42    # a line of an import`
}

func (c *traceCommand) Run(ctx context.Context) error {
	if c.ID == "" {
		return apperror.NewConfigError("the id is empty")
	}
	return c.Output.withDatabase(ctx, func(db *postgres.DB) error {
		trace, err := admin.ReadTrace(ctx, db, c.ID, cmp.Or(int(c.Limit), math.MaxInt32))
		if err != nil {
			return err
		}
		if err := printResult(c.Output, trace, trace.Print); err != nil || trace.Found() {
			return err
		}
		return apperror.NewPreconditionError("no product or message has the id %q; a superseded message is kept only for RETENTION", c.ID)
	})
}
