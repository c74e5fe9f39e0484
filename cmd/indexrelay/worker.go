package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"regexp"

	"github.com/alecthomas/kong"

	"indexrelay/internal/apperror"
	"indexrelay/workers"
)

// workerCommands has a subcommand for each line of sinkTable.
type workerCommands struct{ kong.Plugins }

// newWorkerCommands gives each subcommand the flags of its own kind only, so that it reads no
// variable of another kind.
func newWorkerCommands() (commands workerCommands) {
	for field := range reflect.TypeFor[sinkTable]().Fields() {
		flags := reflect.New(reflect.StructOf([]reflect.StructField{field}))
		sink := flags.Elem().Field(0).Addr().Interface().(workers.SinkConfig)
		tag := fmt.Sprintf(`cmd:"" name:%q help:"Deliver outbox rows to %s."`, sink.Kind(), field.Tag.Get("group"))
		subcommand := reflect.New(reflect.StructOf([]reflect.StructField{
			{Name: field.Name, Type: reflect.TypeFor[workerCommand](), Tag: reflect.StructTag(tag)},
		}))
		subcommand.Elem().Field(0).Set(reflect.ValueOf(workerCommand{Plugins: kong.Plugins{flags.Interface()}, sink: sink}))
		commands.Plugins = append(commands.Plugins, subcommand.Interface())
	}
	return commands
}

type workerCommand struct {
	Service  serviceSettings `embed:""`
	SinkName string          `name:"sink-name" env:"SINK_NAME" group:"Worker" help:"Name of the sink; by default its kind. Another name makes a second sink."`
	Worker   workers.Config  `embed:"" group:"Worker"`
	// Plugins holds the flags of this kind of sink, and sink points to the same struct.
	kong.Plugins
	sink workers.SinkConfig
}

var sinkNamePattern = regexp.MustCompile(`^[\w.-]{0,63}$`)

func (c *workerCommand) Run(ctx context.Context, log *slog.Logger) error {
	if !sinkNamePattern.MatchString(c.SinkName) {
		return apperror.NewConfigError("SINK_NAME may have up to 63 letters, digits, dots, hyphens and underscores")
	}
	return c.Service.serve(ctx, log, newWorkerComponent(c.sink, cmp.Or(c.SinkName, c.sink.Kind()), c.Worker))
}

// newWorkerComponent returns the part that delivers to the sink with the given name.
func newWorkerComponent(sinkConfig workers.SinkConfig, name string, config workers.Config) component {
	return func(p process) (task, error) {
		sink, err := sinkConfig.OpenSink(name, p.db)
		if err != nil {
			return nil, err
		}
		config.Observe = p.monitor.ObserveWrite
		supervisor, err := workers.NewSupervisor(config, sink, p.db, p.log)
		return supervisor.Run, err
	}
}
