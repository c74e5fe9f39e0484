package telemetry_test

import (
	"math"
	"strconv"
	"strings"
	"testing"

	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
)

func (s service) scrapeMetrics() string {
	s.t.Helper()
	status, text := httpGet(s.t, "http://"+s.addr+"/metrics")
	Equal(s.t, "status of /metrics", status, 200)
	return text
}

// readMetric returns the value of a series, named without its prefix, or NaN if there is none.
func (s service) readMetric(series string) float64 {
	s.t.Helper()
	for line := range strings.Lines(s.scrapeMetrics()) {
		if text, found := strings.CutPrefix(line, "indexrelay_"+series+" "); found {
			value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
			Must(s.t, err)
			return value
		}
	}
	return math.NaN()
}

func (s service) waitForMetrics(expected map[string]float64) {
	s.t.Helper()
	for series, value := range expected {
		s.waitForMetricInRange(series, value, value)
	}
}

func (s service) waitForMetricInRange(series string, minValue, maxValue float64) {
	s.t.Helper()
	got, isInRange := math.NaN(), false
	defer func() {
		if !isInRange {
			s.t.Logf("%s is %v, expected %v to %v", series, got, minValue, maxValue)
		}
	}()
	testenv.WaitUntil(s.t, series, func() bool { got = s.readMetric(series); return got >= minValue && got <= maxValue })
	isInRange = true
}

func TestMetrics_CountMessagesAndWrites(t *testing.T) {
	t.Parallel()
	fixture := New(t)
	relay := startPipeline(fixture)
	fixture.Publish(NewCatalogue(5, 2, "lamp")...)
	fixture.Publish(Upsert(0, 1, "older"))
	fixture.PublishRaw([]byte("not JSON"), []byte("{}"))
	fixture.Publish(newWrongDimensionProduct(9))
	fixture.WaitForDrain()

	relay.waitForMetrics(map[string]float64{
		`messages_total{outcome="current",source="pubsub"}`:    6,
		`messages_total{outcome="superseded",source="pubsub"}`: 1,
		`messages_total{outcome="rejected",source="pubsub"}`:   2,
		`sink_written_total{sink="opensearch"}`:                6,
		`sink_written_total{sink="qdrant"}`:                    5,
		`sink_errors_total{class="refused",sink="opensearch"}`: 0,
		`sink_errors_total{class="refused",sink="qdrant"}`:     1,
		`publish_to_sink_seconds_count{sink="opensearch"}`:     6,
		`publish_to_sink_seconds_count{sink="qdrant"}`:         5,
		`sink_dead_rows{sink="opensearch"}`:                    0,
		`sink_dead_rows{sink="qdrant"}`:                        1,
		`sink_backlog_rows{sink="qdrant"}`:                     0,
		`sink_lag_seconds{sink="qdrant"}`:                      0,
		`rejected_messages`:                                    2,
		`ingester`:                                             1,
	})
	relay.waitForMetricInRange("commit_duration_seconds_count", 4, 20)
	relay.waitForMetricInRange(`sink_write_duration_seconds_count{sink="opensearch"}`, 2, 20)
}

func TestMetrics_LatencyCoversOnlyLiveChanges(t *testing.T) {
	t.Parallel()
	fixture := New(t)
	relay := startPipeline(fixture)
	const sum, count, written = `publish_to_sink_seconds_sum{sink="opensearch"}`,
		`publish_to_sink_seconds_count{sink="opensearch"}`, `sink_written_total{sink="opensearch"}`

	Exec(t, fixture.DB, "UPDATE relay.sinks SET paused = true")
	fixture.Publish(Delete(1, 1))
	Exec(t, fixture.DB, "UPDATE relay.events SET source_time = source_time - interval '1 hour'")
	relay.waitForMetrics(map[string]float64{`sink_paused{sink="opensearch"}`: 1})
	Exec(t, fixture.DB, "UPDATE relay.sinks SET paused = false")
	relay.waitForMetricInRange(sum, 3600, 3900)
	fixture.WaitForDrain("opensearch")

	Exec(t, fixture.DB, "UPDATE relay.outbox SET due_at = now()") // triggers the repeated delete
	relay.waitForMetrics(map[string]float64{written: 2})
	fixture.WaitForCondition("SELECT due_at IS NULL FROM relay.outbox WHERE sink = 'opensearch'")
	Exec(t, fixture.DB, "UPDATE relay.outbox SET status = 'pending'")
	relay.waitForMetrics(map[string]float64{written: 3})
	Equal(t, "writes timed", relay.readMetric(count), 1)
}

func TestMetrics_ReportLagWithoutWorkers(t *testing.T) {
	t.Parallel()
	fixture := New(t)
	opensearch := fixture.AddProxy("OPENSEARCH_URL")
	ingester, worker := startService(fixture, "ingest"), startService(fixture, "worker", "opensearch")
	fixture.WaitForCondition("SELECT identity <> '' AND backfill_after IS NULL FROM relay.sinks")
	opensearch.Down()
	fixture.Publish(NewCatalogue(3, 1, "lamp")...)
	worker.waitForMetricInRange(`sink_errors_total{class="unavailable",sink="opensearch"}`, 1, math.Inf(1))
	worker.waitForMetrics(map[string]float64{`sink_failing{sink="opensearch"}`: 1, "ingester": 0})

	worker.Kill()
	Exec(t, fixture.DB, "UPDATE relay.outbox SET changed_at = changed_at - interval '1 hour'")
	Exec(t, fixture.DB, "UPDATE relay.sinks SET last_heartbeat = last_heartbeat - interval '10 minutes'")
	ingester.waitForMetricInRange(`sink_lag_seconds{sink="opensearch"}`, 3600, 3900)
	ingester.waitForMetricInRange(`sink_heartbeat_age_seconds{sink="opensearch"}`, 600, 900)
	ingester.waitForMetrics(map[string]float64{`sink_backlog_rows{sink="opensearch"}`: 3})

	Exec(t, fixture.DB, "UPDATE relay.sinks SET last_heartbeat = NULL")
	ingester.waitForMetrics(map[string]float64{`sink_heartbeat_age_seconds{sink="opensearch"}`: math.Inf(1)})
}

func TestMetrics_OmitGaugesDuringPostgresOutage(t *testing.T) {
	t.Parallel()
	fixture := New(t)
	postgres := fixture.AddProxy("DATABASE_URL")
	ingester := startService(fixture, "ingest")
	ingester.waitForMetrics(map[string]float64{"database_up": 1, "rejected_messages": 0})

	postgres.Down()
	fixture.Topic.Publish(t, Upsert(1, 1, "lamp").JSON())
	ingester.waitForMetrics(map[string]float64{"database_up": 0})
	Equal(t, "rejected_messages is omitted", math.IsNaN(ingester.readMetric("rejected_messages")), true)
	ingester.waitForMetricInRange(`retries_total{operation="commit"}`, 1, math.Inf(1))

	postgres.Up()
	ingester.waitForMetrics(map[string]float64{"database_up": 1, `messages_total{outcome="current",source="pubsub"}`: 1})
}

func TestMetrics_SlowQueryBlocksNeitherScrapeNorShutdown(t *testing.T) {
	t.Parallel()
	fixture := New(t)
	ingester := startService(fixture, "ingest")
	ingester.waitForMetrics(map[string]float64{"database_up": 1})
	lock, err := fixture.DB.Begin(t.Context())
	Must(t, err)
	defer func() { Must(t, lock.Rollback(t.Context())) }()
	_, err = lock.Exec(t.Context(), "LOCK relay.rejected")
	Must(t, err)

	const waiting = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
	testenv.WaitUntil(t, "a scrape reads Postgres", func() bool {
		Equal(t, "the last snapshot is served", ingester.readMetric("rejected_messages"), 0)
		return Query[int](t, fixture.DB, waiting) > 0
	})
	Equal(t, "queries that the scrapes left waiting", Query[int](t, fixture.DB, waiting), 1)
	ingester.stop()
}

func TestMetrics_CountRetriesForMissingSubscription(t *testing.T) {
	t.Parallel()
	fixture := New(t)
	fixture.Env["PUBSUB_SUBSCRIPTION_ID"] += "-absent"
	startService(fixture, "ingest").waitForMetricInRange(`retries_total{operation="receive"}`, 1, math.Inf(1))
}

func TestMetrics_WorkerReportsInboxWithoutIngester(t *testing.T) {
	t.Parallel()
	fixture := New(t)
	worker := startService(fixture, "worker", "qdrant")
	Exec(t, fixture.DB, "SELECT relay.enqueue($1::text)", string(Upsert(1, 1, "lamp").JSON()))
	Exec(t, fixture.DB, "UPDATE relay.inbox SET enqueued_at = enqueued_at - interval '1 hour'")
	worker.waitForMetricInRange("inbox_lag_seconds", 3600, 3900)
	worker.waitForMetrics(map[string]float64{"inbox_events": 1})

	startService(fixture, "ingest").waitForMetrics(map[string]float64{`messages_total{outcome="current",source="sql"}`: 1, "inbox_events": 0})
}
