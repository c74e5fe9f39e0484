package main

import (
	"context"
	"log/slog"

	"indexrelay/internal/apperror"
	"indexrelay/internal/postgres"
	"indexrelay/internal/target"
	"indexrelay/workers"
)

// findConfig returns the settings of that kind of sink, or nil for an unknown kind.
func (t sinkTable) findConfig(kind string) workers.SinkConfig {
	for _, config := range t.listConfigs() {
		if config.Kind() == kind {
			return config
		}
	}
	return nil
}

// withService calls use with a service that opens each kind of sink once, on first use. Only the
// settings of the kinds that are used are validated.
func (t sinkTable) withService(ctx context.Context, output outputSettings, log *slog.Logger, use func(target.Service) error) error {
	return output.withDatabase(ctx, func(db *postgres.DB) error {
		opened := map[string]workers.Sink{}
		defer func() {
			for _, sink := range opened {
				_ = sink.Close()
			}
		}()
		openSink := func(kind string) (workers.Sink, error) {
			if opened[kind] != nil {
				return opened[kind], nil
			}
			config := t.findConfig(kind)
			if config == nil {
				return nil, apperror.NewConfigError("this binary has no sink of kind %q", kind)
			}
			sink, err := config.OpenSink(kind, db)
			if err != nil {
				return nil, apperror.WrapConfigError(err)
			}
			opened[kind] = sink
			return sink, nil
		}
		return use(target.Service{DB: db, Log: log, OpenSink: openSink, StartProgress: startProgress})
	})
}

// deliverySettings are the settings of a command that runs its own dispatcher while it waits for a backlog.
type deliverySettings struct {
	Output outputSettings `embed:""`
	Sinks  sinkTable      `embed:""`
	Worker workers.Config `embed:"" group:"Worker"`
}

func (s deliverySettings) withService(ctx context.Context, log *slog.Logger, use func(target.Service) error) error {
	if err := s.Worker.Validate(); err != nil {
		return apperror.WrapConfigError(err)
	}
	return s.Sinks.withService(ctx, s.Output, log, func(service target.Service) error {
		service.Worker = s.Worker
		return use(service)
	})
}
