package main

import (
	"context"
	"log/slog"

	"indexrelay/internal/rebuild"
	"indexrelay/internal/target"
)

type sinkRemoveCommand struct {
	Sink        string         `arg:"" help:"Name of the sink or standby."`
	DropTarget  bool           `help:"Also delete a standby's index or collection."`
	StopWorkers bool           `help:"Remove a sink whose workers still run, which makes them exit."`
	Output      outputSettings `embed:""`
	Sinks       sinkTable      `embed:""`
}

func (*sinkRemoveCommand) Help() string {
	return `The index or collection is kept unless --drop-target is given. If it is interrupted, run it again.

Examples:

	indexrelay sink remove opensearch:standby --drop-target
	indexrelay sink remove staging`
}

func (c *sinkRemoveCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.Sinks.withService(ctx, c.Output, log, func(service target.Service) error {
		result, err := rebuild.RemoveSink(ctx, service, c.Sink, rebuild.RemoveOptions{DropTarget: c.DropTarget, StopWorkers: c.StopWorkers})
		if err != nil {
			return err
		}
		return printResult(c.Output, result, newLinePrinter(result.String()))
	})
}
