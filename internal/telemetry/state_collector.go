package telemetry

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/singleflight"

	"indexrelay/internal/postgres"
	"indexrelay/outbox/report"
)

const (
	// scrapeTimeout is well below Prometheus's default scrape timeout of 10 s.
	scrapeTimeout = 3 * time.Second
	// cacheTTLFactor is the ratio of a snapshot's TTL to its query time. It limits the counting of a large
	// backlog to a bounded share of one connection, at any scrape rate.
	cacheTTLFactor = 10
	maxCacheTTL    = time.Minute
)

var (
	sinkLabel = []string{"sink"}

	databaseUp       = prometheus.NewDesc("indexrelay_database_up", "1 if this process could read the pipeline's state from Postgres.", nil, nil)
	databaseBehind   = prometheus.NewDesc("indexrelay_database_behind", "1 if a sink holds the effect of an event that Postgres lacks.", nil, nil)
	rejected         = prometheus.NewDesc("indexrelay_rejected_messages", "Invalid messages waiting in relay.rejected.", nil, nil)
	vacuumHeld       = prometheus.NewDesc("indexrelay_vacuum_held_transactions", "Transactions since the oldest entry of relay.vacuum_blockers.", nil, nil)
	inboxEvents      = prometheus.NewDesc("indexrelay_inbox_events", "Events from relay.enqueue that no ingester has stored yet.", nil, nil)
	inboxLag         = prometheus.NewDesc("indexrelay_inbox_lag_seconds", "Age of the oldest event from relay.enqueue that is not stored yet.", nil, nil)
	sinkBacklog      = prometheus.NewDesc("indexrelay_sink_backlog_rows", "Rows that are pending or processing.", sinkLabel, nil)
	sinkDead         = prometheus.NewDesc("indexrelay_sink_dead_rows", "Rows that are dead and are not retried automatically.", sinkLabel, nil)
	sinkLag          = prometheus.NewDesc("indexrelay_sink_lag_seconds", "Age of the oldest change not yet delivered.", sinkLabel, nil)
	sinkHeartbeatAge = prometheus.NewDesc("indexrelay_sink_heartbeat_age_seconds", "Time since any worker of the sink was last alive.", sinkLabel, nil)
	sinkPaused       = prometheus.NewDesc("indexrelay_sink_paused", "1 if the sink is paused.", sinkLabel, nil)
	sinkFailing      = prometheus.NewDesc("indexrelay_sink_failing", "1 if relay.sink_lag shows an error for the sink.", sinkLabel, nil)
)

// stateCollector reports the whole pipeline's state from Postgres. Every process has one, so a
// sink's lag is still reported when all its workers are dead.
type stateCollector struct {
	ctx context.Context
	db  *postgres.DB
	log *slog.Logger

	reads singleflight.Group
	last  atomic.Pointer[stateSnapshot] // nil if the last read failed
}

type stateSnapshot struct {
	report.Gauges
	expiresAt time.Time
}

// Describe implements prometheus.Collector. It sends nothing, so that registration does not query Postgres.
func (c *stateCollector) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector. Without a snapshot it omits the gauges, because zeros
// would indicate a healthy pipeline.
func (c *stateCollector) Collect(out chan<- prometheus.Metric) {
	sendGauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, labels...)
		if err != nil {
			metric = prometheus.NewInvalidMetric(desc, err)
		}
		out <- metric
	}
	state := c.getSnapshot()
	if sendGauge(databaseUp, boolToFloat(state != nil)); state == nil {
		return
	}
	sendGauge(databaseBehind, boolToFloat(state.DatabaseBehind))
	sendGauge(rejected, float64(state.Rejected))
	sendGauge(vacuumHeld, float64(state.VacuumBlockerAge))
	sendGauge(inboxEvents, float64(state.Inbox.Waiting))
	sendGauge(inboxLag, state.Inbox.LagSeconds)
	for _, sink := range state.Sinks {
		sendGauge(sinkBacklog, float64(sink.Pending+sink.Processing), sink.Sink)
		sendGauge(sinkDead, float64(sink.Dead), sink.Sink)
		sendGauge(sinkLag, sink.LagSeconds, sink.Sink)
		sendGauge(sinkHeartbeatAge, sink.HeartbeatAgeSeconds, sink.Sink)
		sendGauge(sinkPaused, boolToFloat(sink.Paused), sink.Sink)
		sendGauge(sinkFailing, boolToFloat(sink.Failing), sink.Sink)
	}
}

// getSnapshot returns the previous snapshot if a read exceeds scrapeTimeout. The read continues, for the
// next scrape.
func (c *stateCollector) getSnapshot() *stateSnapshot {
	if last := c.last.Load(); last != nil && time.Now().Before(last.expiresAt) {
		return last
	}
	select {
	case <-c.reads.DoChan("", func() (any, error) { c.last.Store(c.readSnapshot()); return nil, nil }):
	case <-time.After(scrapeTimeout):
	}
	return c.last.Load()
}

func (c *stateCollector) readSnapshot() *stateSnapshot {
	started := time.Now()
	gauges, err := report.ReadGauges(c.ctx, c.db)
	if err != nil {
		if c.ctx.Err() == nil {
			c.log.Warn("/metrics omits the pipeline's state", "error", err)
		}
		return nil
	}
	return &stateSnapshot{Gauges: gauges, expiresAt: time.Now().Add(min(cacheTTLFactor*time.Since(started), maxCacheTTL))}
}

func boolToFloat(value bool) float64 {
	if value {
		return 1
	}
	return 0
}
