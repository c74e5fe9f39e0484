package telemetry

import (
	"context"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"indexrelay/ingest"
	"indexrelay/outbox"
	"indexrelay/workers"
)

// maxTraceAge is how long after publication a backfill or a reset still joins the publisher's
// trace. Without a limit, a rebuild would add a span to every trace that ever touched a product.
const maxTraceAge = time.Hour

// tracer records spans retroactively, from reports, so the pipeline does not depend on tracing.
// A batch holds messages of many traces: it has a span of its own, and each message that came with
// a trace context has a span in that trace, linked to the batch's. No span holds product text.
type tracer struct{ spans trace.Tracer }

// batchSpan is the span of a commit or a write.
type batchSpan struct {
	spans     trace.Tracer
	span      trace.Span
	started   time.Time
	endOption trace.SpanEventOption
}

func (t *tracer) startBatch(name string, started time.Time, duration time.Duration, attributes ...attribute.KeyValue) batchSpan {
	_, span := t.spans.Start(context.Background(), name,
		trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(started), trace.WithAttributes(attributes...))
	return batchSpan{spans: t.spans, span: span, started: started, endOption: trace.WithTimestamp(started.Add(duration))}
}

// startMessageSpan returns nil if the message has no valid trace context or is not sampled.
func (b batchSpan) startMessageSpan(name string, kind trace.SpanKind, traceParent string) trace.Span {
	if traceParent == "" {
		return nil
	}
	publisher := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{"traceparent": traceParent})
	if !trace.SpanContextFromContext(publisher).IsValid() {
		return nil
	}
	_, span := b.spans.Start(publisher, name, trace.WithSpanKind(kind), trace.WithTimestamp(b.started))
	if !span.IsRecording() {
		return nil
	}
	if b.span.IsRecording() {
		span.AddLink(trace.Link{SpanContext: b.span.SpanContext()})
	}
	return span
}

func (t *tracer) recordCommit(report ingest.CommitReport) {
	b := t.startBatch("commit batch", report.Started, report.Duration,
		attribute.Int("messaging.batch.message_count", len(report.Events)+len(report.Rejections)))
	defer b.span.End(b.endOption)
	startIngestSpan := func(origin *outbox.Origin, outcome outbox.AppendOutcome) trace.Span {
		span := b.startMessageSpan("ingest", trace.SpanKindConsumer, origin.TraceParent)
		if span != nil {
			span.SetAttributes(newStringAttribute("indexrelay.source", origin.Source), newStringAttribute("messaging.message.id", origin.MessageID),
				newStringAttribute("indexrelay.outcome", string(outcome)))
		}
		return span
	}
	for i, event := range report.Events {
		if span := startIngestSpan(&event.Origin, report.Outcomes[i]); span != nil {
			span.SetAttributes(newStringAttribute("indexrelay.product_id", event.ProductID))
			span.End(b.endOption)
		}
	}
	for i := range report.Rejections {
		if span := startIngestSpan(&report.Rejections[i].Origin, outbox.OutcomeRejected); span != nil {
			span.SetStatus(codes.Error, "invalid message; relay.rejected has the reason")
			span.End(b.endOption)
		}
	}
}

func (t *tracer) recordWrite(report workers.WriteReport) {
	name, sink := "write "+report.Sink, newStringAttribute("indexrelay.sink", report.Sink)
	b := t.startBatch(name+" batch", report.Started, report.Duration, sink, attribute.Int("db.operation.batch.size", len(report.Items)))
	defer b.span.End(b.endOption)
	var lastFailure *workers.Failure
	for i := range report.Items {
		row, item, failure := &report.Rows[i], &report.Items[i], report.Failures[i]
		if failure != nil {
			lastFailure = failure
		}
		if row.Repeat || row.Background && report.Started.Sub(item.SourceTime) > maxTraceAge {
			continue
		}
		if span := b.startMessageSpan(name, trace.SpanKindClient, item.TraceParent); span != nil {
			span.SetAttributes(sink, newStringAttribute("indexrelay.product_id", item.ProductID), attribute.Bool("indexrelay.deleted", item.Deleted))
			markFailed(span, failure)
			span.End(b.endOption)
		}
	}
	markFailed(b.span, lastFailure)
}

func markFailed(span trace.Span, failure *workers.Failure) {
	if failure != nil {
		span.SetAttributes(newStringAttribute("error.type", string(failure.Class)))
		span.SetStatus(codes.Error, toValidUTF8(failure.Cause))
	}
}

func newStringAttribute(key, value string) attribute.KeyValue {
	return attribute.String(key, toValidUTF8(value))
}

// toValidUTF8 is required because one invalid string fails a whole OTLP export.
func toValidUTF8(value string) string { return strings.ToValidUTF8(value, "\uFFFD") }
