package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"indexrelay/internal/buildinfo"
)

const (
	// flushTimeout bounds how long an unavailable collector can delay shutdown.
	flushTimeout = 3 * time.Second
	// spanQueueSize fits the spans of several full batches; the SDK's default of 2,048 would drop part of one.
	spanQueueSize = 16384
)

// StartTraces exports spans if OpenTelemetry's environment variables enable it. The call itself
// contacts no server. An error names the invalid variable. stop flushes the queued spans.
//
// The provider is not made the global one: Google's client would then trace each of its own calls.
func (m *Monitor) StartTraces(ctx context.Context, log *slog.Logger) (stop func(), err error) {
	if isEnabled, err := isTracingEnabled(); err != nil || !isEnabled {
		return func() {}, err
	}
	otel.SetLogger(logr.FromSlogHandler(log.Handler()))
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("tracing failed; delivery continues", "error", err) }))
	serviceResource, err := resource.New(ctx, resource.WithTelemetrySDK(), resource.WithHost(),
		resource.WithAttributes(attribute.String("service.name", "indexrelay"), attribute.String("service.version", buildinfo.Read().Version)),
		resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	exporter, err := newExporter(ctx)
	if err != nil {
		return nil, err
	}
	var batcherOptions []sdktrace.BatchSpanProcessorOption
	if os.Getenv("OTEL_BSP_MAX_QUEUE_SIZE") == "" {
		batcherOptions = append(batcherOptions, sdktrace.WithMaxQueueSize(spanQueueSize))
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithResource(serviceResource), sdktrace.WithBatcher(exporter, batcherOptions...))
	m.tracer = &tracer{provider.Tracer("indexrelay")}
	log.Info("exporting traces")
	return func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			log.Warn("the last spans were not exported", "error", err)
		}
	}, nil
}

// isTracingEnabled deviates from the specification in one way: with no variable set, it does not default to localhost.
func isTracingEnabled() (bool, error) {
	exporter := strings.ToLower(os.Getenv("OTEL_TRACES_EXPORTER"))
	name, endpoint := getOTLPSetting("ENDPOINT")
	switch {
	case strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"), exporter == "none":
		return false, nil
	case exporter != "" && exporter != "otlp":
		return false, errors.New("OTEL_TRACES_EXPORTER must be otlp or none")
	case endpoint == "":
		return exporter == "otlp", nil
	}
	// The SDK would ignore a malformed endpoint, and export to localhost.
	if address, err := url.Parse(endpoint); err != nil || address.Hostname() == "" || address.Scheme != "http" && address.Scheme != "https" {
		return false, fmt.Errorf("%s must be an http or https address, such as http://collector:4318", name)
	}
	return true, nil
}

func newExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	name, protocol := getOTLPSetting("PROTOCOL")
	switch cmp.Or(strings.ToLower(protocol), "http/protobuf") {
	case "http/protobuf", "http/json":
		return otlptracehttp.New(ctx)
	case "grpc":
		return otlptracegrpc.New(ctx)
	}
	return nil, fmt.Errorf("%s must be http/protobuf, http/json or grpc", name)
}

// getOTLPSetting prefers the variable for traces to the one for all signals.
func getOTLPSetting(suffix string) (name, value string) {
	for _, name = range []string{"OTEL_EXPORTER_OTLP_TRACES_" + suffix, "OTEL_EXPORTER_OTLP_" + suffix} {
		if value = strings.TrimSpace(os.Getenv(name)); value != "" {
			break
		}
	}
	return name, value
}
