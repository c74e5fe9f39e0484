package telemetry_test

import (
	"log/slog"
	"net/http"
	"slices"
	"testing"
	"time"

	"indexrelay/ingest"
	"indexrelay/internal/telemetry"
	"indexrelay/outbox"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/workers"
)

// newBatchObserver returns a function that reports the commit and the write of that many traced events.
func newBatchObserver(monitor *telemetry.Monitor, events int) func() {
	commit := ingest.CommitReport{
		Started:  time.Now(),
		Events:   slices.Repeat([]*outbox.Event{{Origin: outbox.Origin{Source: "pubsub", TraceParent: formatTraceParent(1)}}}, events),
		Outcomes: slices.Repeat([]outbox.AppendOutcome{outbox.OutcomeCurrent}, events),
	}
	write := workers.WriteReport{
		Sink: "opensearch", Started: time.Now(), Rows: make([]outbox.Row, events), Failures: make([]*workers.Failure, events),
		Items: slices.Repeat([]outbox.Item{{SourceTime: time.Now(), TraceParent: formatTraceParent(1)}}, events),
	}
	observeCommit := monitor.WatchIngester()
	return func() {
		observeCommit(commit)
		monitor.ObserveWrite(write)
	}
}

func newMetricsMonitor(t testing.TB) *telemetry.Monitor {
	monitor := new(telemetry.Monitor)
	monitor.ServeMetrics(t.Context(), http.NewServeMux(), nil, slog.New(slog.DiscardHandler))
	return monitor
}

func TestMonitor_DisabledTracingDoesNotAllocate(t *testing.T) {
	collector := testenv.NewProxy(t, "")
	collector.Down()
	endpoint := "http://" + collector.Addr()
	for name, env := range map[string]Env{
		"nothing set": {},
		"disabled":    {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_SDK_DISABLED": "TRUE"},
		"no exporter": {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_TRACES_EXPORTER": "none"},
	} {
		monitor, stop := newTracingMonitor(t, env)
		Equal(t, name, testing.AllocsPerRun(100, newBatchObserver(monitor, 1000)), 0)
		stop()
	}
}

func TestMonitor_MetricsDoNotAllocatePerEvent(t *testing.T) {
	monitor := newMetricsMonitor(t)
	Equal(t, "allocations for 1,000 events and for one",
		testing.AllocsPerRun(100, newBatchObserver(monitor, 1000)), testing.AllocsPerRun(100, newBatchObserver(monitor, 1)))
}

// BenchmarkObserve measures the cost of one event's commit and one write of it, with tracing off.
func BenchmarkObserve(b *testing.B) {
	const events = 1000
	for name, monitor := range map[string]*telemetry.Monitor{"off": {}, "metrics": newMetricsMonitor(b)} {
		b.Run(name, func(b *testing.B) {
			observe := newBatchObserver(monitor, events)
			for b.Loop() {
				observe()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/events, "ns/event")
		})
	}
}
