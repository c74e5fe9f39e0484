package telemetry

import (
	"context"
	"log/slog"
	"net/http"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"indexrelay/ingest"
	"indexrelay/internal/backoff"
	"indexrelay/internal/postgres"
	"indexrelay/workers"
)

// Monitor records the pipeline's reports as metrics and traces. The zero value records nothing.
type Monitor struct {
	metrics    *metrics
	tracer     *tracer
	isIngester atomic.Bool
}

// ServeMetrics adds /metrics to routes. Under the context that it returns, retries are counted.
func (m *Monitor) ServeMetrics(ctx context.Context, routes *http.ServeMux, db *postgres.DB, log *slog.Logger) context.Context {
	registry := prometheus.NewRegistry()
	registry.MustRegister(&stateCollector{ctx: ctx, db: db, log: log})
	registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "indexrelay_ingester", Help: "1 if this process ingests."},
		func() float64 { return boolToFloat(m.isIngester.Load()) }))
	m.metrics = newMetrics(registry)
	routes.Handle("GET "+MetricsPath, promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}))
	return backoff.WithObserver(ctx, func(operation string) { m.metrics.retries.WithLabelValues(operation).Inc() })
}

// WatchIngester sets indexrelay_ingester to 1, and returns the callback for ingest.Config.Observe.
func (m *Monitor) WatchIngester() func(ingest.CommitReport) {
	m.isIngester.Store(true)
	return m.observeCommit
}

func (m *Monitor) observeCommit(report ingest.CommitReport) {
	if m.metrics != nil {
		m.metrics.recordCommit(report)
	}
	if m.tracer != nil {
		m.tracer.recordCommit(report)
	}
}

// ObserveWrite is the callback for workers.Config.Observe.
func (m *Monitor) ObserveWrite(report workers.WriteReport) {
	if m.metrics != nil {
		m.metrics.recordWrite(report)
	}
	if m.tracer != nil {
		m.tracer.recordWrite(report)
	}
}
