package telemetry_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2"

	"indexrelay/ingest"
	"indexrelay/internal/telemetry"
	"indexrelay/outbox"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/workers"
)

func TestTraces_PropagateFromPublisherToSinks(t *testing.T) {
	t.Parallel()
	collector, fixture := startReceiver(t), New(t)
	fixture.Env["QDRANT_VECTOR_SIZE"] = "4"
	fixture.Env["OTEL_BSP_SCHEDULE_DELAY"] = "600000" // so only the flush at shutdown sends anything
	start := func(env Env, args ...string) service {
		fixtureCopy := *fixture
		fixtureCopy.Env = fixture.WithEnv(env)
		return startService(&fixtureCopy, args...)
	}
	ingester := start(Env{"OTEL_EXPORTER_OTLP_ENDPOINT": "http://" + collector.httpAddr}, "ingest")
	opensearch := start(Env{
		"OTEL_EXPORTER_OTLP_ENDPOINT": "http://" + collector.grpcAddr, "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc", "OTEL_SERVICE_NAME": "search",
	}, "worker", "opensearch")
	fixture.WaitForCondition("SELECT identity <> '' AND backfill_after IS NULL FROM relay.sinks")

	message := func(body []byte, attribute, value string) *pubsub.Message {
		return &pubsub.Message{Data: body, Attributes: map[string]string{attribute: value}}
	}
	fixture.WaitForStored(fixture.Topic.PublishMessages(t,
		message(Upsert(1, 1, "private name").JSON(), "traceparent", formatTraceParent(1)),
		message(newWrongDimensionProduct(2).JSON(), "googclient_traceparent", formatTraceParent(2)),
		message([]byte(`{"private name": 1}`), "traceparent", formatTraceParent(3)),
		message(Upsert(4, 1, "unsampled").JSON(), "traceparent", strings.TrimSuffix(formatTraceParent(4), "1")+"0"),
		message(Upsert(5, 1, "malformed").JSON(), "traceparent", "00-"+formatTraceID(5)+"-nonsense"),
	))
	ingester.stop()
	// This worker is new and starts after the ingester has exited: only Postgres can give it the context.
	qdrant := start(Env{
		"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://" + collector.httpAddr + "/v1/traces", "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "http/json",
		"OTEL_RESOURCE_ATTRIBUTES": "service.name=vectors",
	}, "worker", "qdrant")
	fixture.WaitForDrain()
	opensearch.stop()
	qdrant.stop()

	Equal(t, "a delivered event", collector.describeTrace(1), "indexrelay: ingest, search: write opensearch, vectors: write qdrant")
	Equal(t, "a dead row", collector.describeTrace(2), "indexrelay: ingest, search: write opensearch, vectors: write qdrant refused")
	Equal(t, "an invalid message", collector.describeTrace(3), "indexrelay: ingest rejected")
	Equal(t, "an unsampled trace", collector.describeTrace(4), "")
	Equal(t, "a malformed context", collector.describeTrace(5), "")
	fixture.ExpectName(5, "malformed")
	Equal(t, "a span holds product text", strings.Contains(readFile(t, collector.output), "private name"), false)
}

func TestTraces_CollectorOutageBlocksNeitherDeliveryNorShutdown(t *testing.T) {
	t.Parallel()
	fixture, collector := New(t), testenv.NewProxy(t, "")
	collector.Down()
	fixture.Env = fixture.WithEnv(Env{
		"OTEL_EXPORTER_OTLP_ENDPOINT": "http://" + collector.Addr(), "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
		"OTEL_EXPORTER_OTLP_HEADERS": "authorization: hunter2", "OTEL_BSP_MAX_QUEUE_SIZE": "1", "OTEL_BSP_SCHEDULE_DELAY": "1",
	})
	relay := startPipeline(fixture)
	for version := range int64(3) {
		fixture.Publish(Upsert(1, version+1, fmt.Sprint("lamp ", version)))
		fixture.WaitForDrain()
	}
	fixture.ExpectName(1, "lamp 2")
	relay.stop()
	Equal(t, "the log quotes a malformed header", strings.Contains(relay.Log(), "hunter2"), false)
}

func TestTraces_InvalidSettingExitsWithCode2(t *testing.T) {
	t.Parallel()
	fixture, collector := New(t), testenv.NewProxy(t, "")
	collector.Down()
	fixture.Env["OTEL_EXPORTER_OTLP_ENDPOINT"] = "http://" + collector.Addr()
	for name, value := range (Env{
		"OTEL_EXPORTER_OTLP_ENDPOINT": collector.Addr(), "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "user:hunter2@" + collector.Addr(),
		"OTEL_EXPORTER_OTLP_PROTOCOL": "thrift", "OTEL_TRACES_EXPORTER": "zipkin", "OTEL_RESOURCE_ATTRIBUTES": "team",
	}) {
		_, stderr, code := testenv.Run(t, fixture.WithEnv(Env{name: value}), "ingest")
		Equal(t, "exit code for "+name, code, 2)
		Equal(t, "names the setting and no password: "+stderr, strings.Contains(stderr, name) && !strings.Contains(stderr, "hunter2"), true)
	}
}

// newTracingMonitor returns a monitor configured by env, and a function that flushes its spans.
func newTracingMonitor(t *testing.T, env Env) (*telemetry.Monitor, func()) {
	t.Helper()
	for _, name := range []string{"OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_TRACES_EXPORTER", "OTEL_SDK_DISABLED"} {
		t.Setenv(name, env[name])
	}
	monitor := new(telemetry.Monitor)
	stop, err := monitor.StartTraces(t.Context(), slog.New(slog.DiscardHandler))
	Must(t, err)
	return monitor, stop
}

func TestTraces_RewriteOfOldEventAddsNoSpan(t *testing.T) {
	collector := startReceiver(t)
	monitor, flush := newTracingMonitor(t, Env{"OTEL_EXPORTER_OTLP_ENDPOINT": "http://" + collector.httpAddr})
	report := workers.WriteReport{Sink: "s", Started: time.Now(), Rows: []outbox.Row{{}, {Background: true}, {Repeat: true}}, Failures: make([]*workers.Failure, 3)}
	for n := 1; n <= 3; n++ {
		report.Items = append(report.Items, outbox.Item{ProductID: ID(n), TraceParent: formatTraceParent(n), SourceTime: time.Now().Add(-2 * time.Hour)})
	}
	monitor.ObserveWrite(report)
	flush()
	Equal(t, "a live change after a long outage", collector.describeTrace(1), "indexrelay: write s")
	Equal(t, "a backfill", collector.describeTrace(2), "")
	Equal(t, "a repeated delete", collector.describeTrace(3), "")
}

func TestTraces_ExportSpanWithInvalidUTF8MessageID(t *testing.T) {
	collector := startReceiver(t)
	monitor, flush := newTracingMonitor(t, Env{"OTEL_EXPORTER_OTLP_ENDPOINT": "http://" + collector.httpAddr})
	monitor.WatchIngester()(ingest.CommitReport{Started: time.Now(), Rejections: []outbox.Rejection{
		{Origin: outbox.Origin{Source: "rabbitmq", MessageID: "\xff", TraceParent: formatTraceParent(1)}},
	}})
	flush()
	Equal(t, "spans", collector.describeTrace(1), "indexrelay: ingest rejected")
}
