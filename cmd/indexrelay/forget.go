package main

import (
	"context"

	"indexrelay/document"
	"indexrelay/internal/postgres"
	"indexrelay/outbox"
)

type forgetCommand struct {
	Output outputSettings `embed:""`
	ID     string         `arg:"" help:"A product id."`
}

func (*forgetCommand) Help() string {
	return `For a product whose events are superseded by one with a wrong version or time. The sinks keep their items until the next event, so publish the product again afterwards. Exits 3 if the product is unknown.

Example:

	indexrelay forget dc654c50-9df0-5c69-a70c-18b0b4ba902b`
}

func (c *forgetCommand) Run(ctx context.Context) error {
	return c.Output.withDatabase(ctx, func(db *postgres.DB) error {
		id, _ := document.CanonicalizeID(c.ID)
		if err := outbox.ForgetProduct(ctx, db, id); err != nil {
			return err
		}
		result := struct {
			Forgotten string `json:"forgotten"`
		}{id}
		return printResult(c.Output, result, newLinePrinter("Forgot the versions and times of "+id+". Its next event wins, so publish it again."))
	})
}
