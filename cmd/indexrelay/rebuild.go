package main

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"indexrelay/internal/rebuild"
	"indexrelay/internal/target"
	"indexrelay/outbox/registry"
)

type rebuildCommand struct {
	Sink      string           `arg:"" help:"Name of the sink."`
	NoSwitch  bool             `help:"Stop when the new target has caught up; \"sink switch\" moves the alias later."`
	Overrides switchOverrides  `embed:""`
	Settings  deliverySettings `embed:""`
}

func (*rebuildCommand) Help() string {
	return `Pass the new settings as you would to a worker; a setting that is not given keeps its current value. Running workers write to both targets until "sink remove". After a kill, run it again with the same settings. Exits 3 if it refuses to switch.

Examples:

	indexrelay rebuild opensearch --opensearch-mapping-file mapping.json
	indexrelay rebuild opensearch --opensearch-fields product_name,description,tags,brand
	indexrelay rebuild qdrant --qdrant-vector-field embedding_v2 --no-switch`
}

func (c *rebuildCommand) Run(ctx context.Context, log *slog.Logger, parsed *kong.Context) error {
	return c.Settings.withService(ctx, log, func(service target.Service) error {
		pair, err := registry.GetPair(ctx, service.DB, c.Sink)
		if err != nil {
			return err
		}
		spec, err := service.ReadConfiguredSpec(pair.Live.Kind, pair.Live.Name)
		if err != nil {
			return err
		}
		options := c.Overrides.toOptions()
		options.NoSwitch = c.NoSwitch
		result, err := rebuild.RebuildSink(ctx, service, inheritUnsetSettings(spec, pair.Live.SinkSpec, parsed), options)
		if err != nil {
			return err
		}
		return printResult(c.Settings.Output, result, result.Print)
	})
}

// inheritUnsetSettings replaces each setting of spec that no flag or variable gave with its value in current. A
// default would drop fields from search when the command is run without the workers' environment. A flag's spec
// tag names the part of the spec that it sets.
func inheritUnsetSettings(spec, current registry.SinkSpec, parsed *kong.Context) registry.SinkSpec {
	for _, flag := range parsed.Flags() {
		specPart, isOfKind := strings.CutPrefix(flag.Tag.Get("spec"), spec.Kind+" ")
		if !isOfKind || os.Getenv(flag.Envs[0]) != "" || slices.ContainsFunc(parsed.Path, func(element *kong.Path) bool { return element.Flag == flag }) {
			continue
		}
		switch specPart {
		case "target":
			spec.Target = current.Target
		case "fields":
			spec.Fields = current.Fields
		default:
			spec.Options = spec.Options.With(specPart, current.Options[specPart])
		}
	}
	return spec
}
