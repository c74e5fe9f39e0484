package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"

	"indexrelay/internal/apperror"
	"indexrelay/internal/target"
	"indexrelay/internal/verify"
	"indexrelay/outbox/registry"
)

type verifyCommand struct {
	Sinks         []string         `arg:"" optional:"" name:"sink" help:"Names of sinks; by default all."`
	Repair        bool             `help:"Rewrite missing and different items, and remove deleted products."`
	RemoveUnknown bool             `help:"With --repair, also remove items unknown to indexrelay."`
	Rewind        bool             `help:"With --repair, proceed although a sink is ahead of Postgres."`
	Show          uint             `default:"10" placeholder:"N" help:"Number of products to list per category."`
	Settings      deliverySettings `embed:""`
}

func (*verifyCommand) Help() string {
	return `Reads every item, vectors included, and is safe during live traffic. Exits 3 if a sink differs from Postgres, or still differs after --repair.

Examples:

	indexrelay verify
	indexrelay verify qdrant --repair
	indexrelay verify opensearch --show 1000 --json
	indexrelay verify opensearch --repair --remove-unknown`
}

func (c *verifyCommand) Run(ctx context.Context, log *slog.Logger) error {
	if !c.Repair && (c.RemoveUnknown || c.Rewind) {
		return apperror.NewConfigError("--remove-unknown and --rewind need --repair")
	}
	options := verify.Options{Repair: c.Repair, RemoveUnknown: c.RemoveUnknown, Rewind: c.Rewind, MaxExamples: int(c.Show)}
	return c.Settings.withService(ctx, log, func(service target.Service) error {
		sinks, err := registry.ListSinks(ctx, service.DB, c.Sinks...)
		if err != nil {
			return err
		}
		for _, name := range c.Sinks {
			if !slices.ContainsFunc(sinks, func(sink registry.Sink) bool { return sink.Name == name }) {
				return fmt.Errorf("%w: %q", registry.ErrNoSink, name)
			}
		}
		if len(sinks) == 0 {
			return apperror.NewPreconditionError("no sink is registered; a worker registers its sink when it first starts")
		}
		results, err := verify.CompareSinks(ctx, service, sinks, options)
		if len(results) == 0 || ctx.Err() != nil {
			return err
		}
		printErr := printResult(c.Settings.Output, results, func(out io.Writer) error { return verify.PrintResults(out, results) })
		if err = errors.Join(err, printErr); err == nil && slices.ContainsFunc(results, func(r verify.SinkResult) bool { return !r.IsConsistent() }) {
			return apperror.NewPreconditionError("the sinks differ from Postgres")
		}
		return err
	})
}
