package main

import (
	"context"
	"errors"
	"log/slog"

	"indexrelay/internal/rebuild"
	"indexrelay/internal/target"
	"indexrelay/outbox/registry"
	"indexrelay/workers"
)

type sinkTakeOverCommand struct {
	Sink    string                `arg:"" help:"Name of the sink."`
	Sharing workers.TargetSharing `embed:"" group:"Worker"`
	Output  outputSettings        `embed:""`
	Sinks   sinkTable             `embed:""`
}

func (*sinkTakeOverCommand) Help() string {
	return `Pass the settings of the sink's workers. Afterwards, this database's products overwrite those in the target, so load it first.

Example:

	indexrelay sink take-over opensearch`
}

func (c *sinkTakeOverCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.Sinks.withService(ctx, c.Output, log, func(service target.Service) error {
		service.Worker.TargetSharing = c.Sharing
		if err := c.registerSink(ctx, service); err != nil {
			return err
		}
		result, err := rebuild.TakeOverSink(ctx, service, c.Sink)
		if err != nil {
			return err
		}
		return printResult(c.Output, result, newLinePrinter(result.String()))
	})
}

// registerSink allows a take-over before the first worker has started. It registers only a sink that is named
// after its kind; any other is registered by its worker, even if that worker then exits.
func (c *sinkTakeOverCommand) registerSink(ctx context.Context, service target.Service) error {
	_, err := registry.GetSink(ctx, service.DB, c.Sink)
	if !errors.Is(err, registry.ErrNoSink) || c.Sinks.findConfig(c.Sink) == nil {
		return err
	}
	spec, err := service.ReadConfiguredSpec(c.Sink, c.Sink)
	if err == nil {
		_, err = registry.RegisterSink(ctx, service.DB, spec)
	}
	return err
}
