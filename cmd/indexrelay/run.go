package main

import (
	"context"
	"log/slog"
	"strings"

	"indexrelay/internal/apperror"
	"indexrelay/workers"
)

type runCommand struct {
	Service serviceSettings `embed:""`
	Ingest  ingestSettings  `embed:""`
	Worker  workers.Config  `embed:"" group:"Workers"`
	Sinks   sinkTable       `embed:""`
}

func (c *runCommand) Run(ctx context.Context, log *slog.Logger) error {
	components := []component{c.Ingest.prepare}
	var urlSettings []string
	for _, sink := range c.Sinks.listConfigs() {
		urlSettings = append(urlSettings, strings.ToUpper(sink.Kind())+"_URL")
		if sink.IsConfigured() {
			components = append(components, newWorkerComponent(sink, sink.Kind(), c.Worker))
		}
	}
	// As a component, this error follows those of the database and ingest settings.
	if len(components) == 1 {
		components = append(components, func(process) (task, error) {
			return nil, apperror.NewConfigError("no sink is configured: set %s", strings.Join(urlSettings, " or "))
		})
	}
	return c.Service.serve(ctx, log, components...)
}
