package main

import (
	"context"
	"log/slog"

	"indexrelay/internal/rebuild"
	"indexrelay/internal/target"
)

type switchOverrides struct {
	AcceptDead    bool `help:"Switch although the new target lacks the changes of dead rows."`
	AcceptUnknown bool `help:"Switch although the old target holds products unknown to indexrelay."`
}

func (o switchOverrides) toOptions() rebuild.SwitchOptions {
	return rebuild.SwitchOptions{AcceptDead: o.AcceptDead, AcceptUnknown: o.AcceptUnknown}
}

type sinkSwitchCommand struct {
	Sink      string           `arg:"" help:"Name of the sink."`
	To        string           `placeholder:"NAME" help:"The index or collection that readers should use. With it, a second run changes nothing; without it, a second run switches back."`
	Overrides switchOverrides  `embed:""`
	Settings  deliverySettings `embed:""`
}

func (*sinkSwitchCommand) Help() string {
	return `Waits for the standby to catch up, then moves the alias atomically. The former target becomes the standby and is still written to. Exits 3 if it refuses to switch.

Examples:

	indexrelay sink switch qdrant
	indexrelay sink switch opensearch --to products_relay_1`
}

func (c *sinkSwitchCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.Settings.withService(ctx, log, func(service target.Service) error {
		options := c.Overrides.toOptions()
		options.To = c.To
		result, err := rebuild.SwitchSink(ctx, service, c.Sink, options)
		if err != nil {
			return err
		}
		return printResult(c.Settings.Output, result, result.Print)
	})
}
