package main

import (
	"context"
	"log/slog"
	"net/http"

	"golang.org/x/sync/errgroup"

	"indexrelay/internal/apperror"
	"indexrelay/internal/postgres"
	"indexrelay/internal/telemetry"
)

// serviceSettings holds the settings that every long-running command has.
type serviceSettings struct {
	Database databaseSettings `embed:""`
	Listener listenerSettings `embed:""`
}

type listenerSettings struct {
	Addr string `name:"http-addr" env:"HTTP_ADDR" help:"Address of /healthz, /readyz and /metrics, such as :8080. Unset, nothing listens."`
}

// process holds the dependencies that the components of a long-running command share.
type process struct {
	db      *postgres.DB
	log     *slog.Logger
	monitor *telemetry.Monitor
	// routes are served on HTTP_ADDR. The field is nil if HTTP_ADDR is unset.
	routes *http.ServeMux
}

// task runs until ctx is cancelled.
type task func(ctx context.Context) error

// component is a component of a long-running command. It validates its settings and returns its task, without
// contacting a server.
type component func(process) (task, error)

// serve runs the parts until ctx is cancelled or one of them fails.
func (s serviceSettings) serve(ctx context.Context, log *slog.Logger, components ...component) error {
	db, err := s.Database.open()
	if err != nil {
		return err
	}
	defer db.Close()
	monitor := new(telemetry.Monitor)
	stopTraces, err := monitor.StartTraces(ctx, log)
	if err != nil {
		return apperror.WrapConfigError(err)
	}
	defer stopTraces()
	routes := http.NewServeMux()
	shared := process{db: db, log: log, monitor: monitor}
	if s.Listener.Addr != "" {
		shared.routes = routes
	}
	tasks := make([]task, len(components))
	for i, prepare := range components {
		if tasks[i], err = prepare(shared); err != nil {
			return apperror.WrapConfigError(err)
		}
	}
	health := telemetry.NewHealth(routes, db.Pool())
	if s.Listener.Addr != "" {
		// db.Close waits for a scrape's query, so that query must be cancelled first.
		scrapeCtx, stopScraping := context.WithCancel(ctx)
		defer stopScraping()
		ctx = monitor.ServeMetrics(scrapeCtx, routes, db, log)
		stop, err := telemetry.Serve(s.Listener.Addr, routes, log)
		if err != nil {
			return apperror.NewConfigError("HTTP_ADDR: %w", err)
		}
		defer stop()
	}
	if err := s.Database.waitForSchema(ctx, db, log); err != nil || ctx.Err() != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	health.MarkReady(ctx)
	for _, runTask := range tasks {
		group.Go(func() error { return runTask(ctx) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	log.Info("stopped")
	return nil
}
