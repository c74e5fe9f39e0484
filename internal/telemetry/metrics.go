package telemetry

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"indexrelay/ingest"
	"indexrelay/internal/buildinfo"
	"indexrelay/outbox"
	"indexrelay/workers"
)

var (
	requestBuckets = []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30}
	latencyBuckets = []float64{.01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600, 21600}

	outcomes = [...]outbox.AppendOutcome{outbox.OutcomeCurrent, outbox.OutcomeSuperseded, outbox.OutcomeDuplicate, outbox.OutcomeRejected}
	classes  = [...]workers.ErrorClass{workers.ErrorUnavailable, workers.ErrorTimeout, workers.ErrorUnknown, workers.ErrorPermanent}
)

// metrics holds this process's counters and histograms. Each series is looked up once per batch, not per
// event.
type metrics struct {
	messages       *prometheus.CounterVec
	commitDuration prometheus.Histogram
	written        *prometheus.CounterVec
	errors         *prometheus.CounterVec
	writeDuration  *prometheus.HistogramVec
	latency        *prometheus.HistogramVec
	retries        *prometheus.CounterVec
}

func newMetrics(registry prometheus.Registerer) *metrics {
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(registry)
	newCounter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	newSinkHistogram := func(name, help string, buckets []float64) *prometheus.HistogramVec {
		return factory.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, []string{"sink"})
	}
	factory.NewGauge(prometheus.GaugeOpts{
		Name: "indexrelay_build_info", Help: "Always 1; the label gives the version.",
		ConstLabels: prometheus.Labels{"version": buildinfo.Read().Version},
	}).Set(1)
	return &metrics{
		messages: newCounter("indexrelay_messages_total", "Messages committed, by outcome.", "source", "outcome"),
		commitDuration: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "indexrelay_commit_duration_seconds", Help: "Time to commit a batch of messages, retries included.", Buckets: requestBuckets,
		}),
		written:       newCounter("indexrelay_sink_written_total", "Upserts and deletes that the sink accepted.", "sink"),
		errors:        newCounter("indexrelay_sink_errors_total", "Upserts and deletes that failed, by class.", "sink", "class"),
		writeDuration: newSinkHistogram("indexrelay_sink_write_duration_seconds", "Time to write a batch to the sink.", requestBuckets),
		latency:       newSinkHistogram("indexrelay_publish_to_sink_seconds", "Time from a live change's publication until the sink accepted it.", latencyBuckets),
		retries:       newCounter("indexrelay_retries_total", "Calls to Postgres or a broker that failed and are retried.", "operation"),
	}
}

func (m *metrics) recordCommit(report ingest.CommitReport) {
	m.commitDuration.Observe(report.Duration.Seconds())
	var counts sourceCounts
	for i, event := range report.Events {
		counts.add(m.messages, event.Source, report.Outcomes[i])
	}
	for i := range report.Rejections {
		counts.add(m.messages, report.Rejections[i].Source, outbox.OutcomeRejected)
	}
	counts.flush(m.messages)
}

// sourceCounts counts consecutive messages from one source, by outcome.
type sourceCounts struct {
	source string
	counts [len(outcomes)]float64
}

func (c *sourceCounts) add(messages *prometheus.CounterVec, source string, outcome outbox.AppendOutcome) {
	if source != c.source {
		c.flush(messages)
		*c = sourceCounts{source: source}
	}
	for i := range outcomes {
		if outcomes[i] == outcome {
			c.counts[i]++
			return
		}
	}
}

// flush also adds zeros, because rate() misses the first increase of a series that did not exist before.
func (c *sourceCounts) flush(messages *prometheus.CounterVec) {
	if c.source == "" {
		return
	}
	for i, outcome := range outcomes {
		messages.WithLabelValues(c.source, string(outcome)).Add(c.counts[i])
	}
}

func (m *metrics) recordWrite(report workers.WriteReport) {
	m.writeDuration.WithLabelValues(report.Sink).Observe(report.Duration.Seconds())
	latency, ended := m.latency.WithLabelValues(report.Sink), report.Started.Add(report.Duration)
	written, failed := 0.0, make(map[workers.ErrorClass]float64, len(classes))
	for i, failure := range report.Failures {
		if failure != nil {
			failed[failure.Class]++
			continue
		}
		written++
		// Backfills, resets and repeated deletes write old events, which would distort the latency.
		if row := &report.Rows[i]; !row.Background && !row.Repeat {
			latency.Observe(max(ended.Sub(report.Items[i].SourceTime), 0).Seconds())
		}
	}
	m.written.WithLabelValues(report.Sink).Add(written)
	for _, class := range classes {
		m.errors.WithLabelValues(report.Sink, string(class)).Add(failed[class])
	}
}
