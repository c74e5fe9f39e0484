package main

import (
	"context"
	"errors"
	"log/slog"

	"indexrelay/internal/apperror"
	"indexrelay/internal/humanize"
	"indexrelay/internal/sinkimport"
	"indexrelay/internal/target"
	"indexrelay/outbox/registry"
	"indexrelay/workers"
	"indexrelay/workers/opensearch"
	"indexrelay/workers/qdrant"
)

// fromSinksSettings holds the settings of `import --from-sinks`.
type fromSinksSettings struct {
	IsSelected bool                  `name:"from-sinks" help:"Load what OpenSearch and Qdrant already hold, in place of a file."`
	Show       uint                  `default:"100" placeholder:"N" help:"With --from-sinks, how many products of each kind that was left out to name."`
	Sinks      sinkTable             `embed:""`
	Sharing    workers.TargetSharing `embed:"" group:"Worker"`
}

func (c *importCommand) loadFromSinks(ctx context.Context, log *slog.Logger) error {
	if c.File != "" || c.AsOf != "" {
		return apperror.NewConfigError("--from-sinks takes no file and no --as-of")
	}
	return c.FromSinks.Sinks.withService(ctx, c.Output, log, func(service target.Service) error {
		service.Worker.TargetSharing = c.FromSinks.Sharing
		var specs [2]registry.SinkSpec
		for i, kind := range []string{opensearch.Kind, qdrant.Kind} {
			stored, err := registry.GetSink(ctx, service.DB, kind)
			if specs[i] = stored.SinkSpec; errors.Is(err, registry.ErrNoSink) || err == nil && stored.Identity == "" {
				specs[i], err = service.ReadConfiguredSpec(kind, kind)
			}
			if err != nil {
				return err
			}
		}
		result, err := sinkimport.LoadProducts(ctx, service, specs, c.Format.ProductIDFormat, int(c.FromSinks.Show))
		if err != nil {
			return err
		}
		if err := printResult(c.Output, result, result.Print); err != nil || result.CountSkipped() == 0 {
			return err
		}
		return apperror.NewPreconditionError("%s did not load", humanize.FormatQuantity(result.CountSkipped(), "product"))
	})
}
