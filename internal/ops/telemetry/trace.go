package telemetry

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

const (
	// flushTime is how long a collector can hold up the gateway's exit.
	flushTime      = 2 * time.Second
	traceparentKey = "traceparent"
)

// Tracer exports spans in the background, and drops those that it has no room for.
type Tracer struct {
	provider *sdk.TracerProvider
	exporter *exporter
	tracer   trace.Tracer
}

// NewTracer follows the standard OTEL_ variables. It returns nil if they do not ask
// for traces.
func NewTracer(ctx context.Context, log *slog.Logger) (*Tracer, error) {
	if !tracingWanted() {
		return nil, nil
	}
	service, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", "toolgw"), attribute.String("service.version", version())),
		resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	exporter, err := newExporter(ctx, log)
	if err != nil {
		return nil, err
	}
	provider := sdk.NewTracerProvider(sdk.WithResource(service), sdk.WithBatcher(exporter))
	return &Tracer{provider: provider, exporter: exporter, tracer: provider.Tracer(module)}, nil
}

// Close sends the spans that are left. It does nothing on nil.
func (t *Tracer) Close() {
	if t == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), flushTime)
	defer cancel()
	if t.provider.Shutdown(ctx) != nil {
		t.exporter.log.Warn("the collector did not take the last spans in time")
		_ = t.exporter.Shutdown(ctx) // ends the export that is under way
	}
}

// Span is the span of a call, or of one attempt to send it. All text given to it must be redacted already.
type Span struct {
	tracer trace.Tracer
	span   trace.Span
}

// Start begins a call's span at the time when the call arrived. Its parent is the first valid
// traceparent. side is set for a call that the gateway makes itself. The agent's tracestate is not
// used, because it is free text that would be exported without redaction.
func (t *Tracer) Start(name string, arrived time.Time, side bool, traceparents ...string) *Span {
	ctx := context.Background()
	for _, traceparent := range traceparents {
		if !trace.SpanContextFromContext(ctx).IsValid() {
			ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{traceparentKey: traceparent})
		}
	}
	kind := trace.SpanKindServer
	if side {
		kind = trace.SpanKindInternal
	}
	_, span := t.tracer.Start(ctx, valid(name), trace.WithSpanKind(kind), trace.WithTimestamp(arrived))
	return &Span{t.tracer, span}
}

// Attempt begins a client span below s.
func (s *Span) Attempt(name string) *Span {
	_, span := s.tracer.Start(s.context(), valid(name), trace.WithSpanKind(trace.SpanKindClient))
	return &Span{s.tracer, span}
}

func (s *Span) context() context.Context { return trace.ContextWithSpan(context.Background(), s.span) }

// Traceparent returns the header value that makes s the parent of a tool's spans.
func (s *Span) Traceparent() string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(s.context(), carrier)
	return carrier[traceparentKey]
}

// Sampled reports whether the span will be exported. If not, setting attributes is wasted work.
func (s *Span) Sampled() bool { return s.span.IsRecording() }

// SetText sets an attribute, unless it is empty.
func (s *Span) SetText(key, value string) {
	if value != "" {
		s.span.SetAttributes(attribute.String(key, valid(value)))
	}
}

// SetNumber sets an attribute, unless it is zero.
func (s *Span) SetNumber(key string, value int) {
	if value != 0 {
		s.span.SetAttributes(attribute.Int(key, value))
	}
}

// End ends the span. If failure is not empty, the span is marked as an error of that type.
func (s *Span) End(failure string) {
	if failure != "" {
		s.SetText("error.type", failure)
		s.span.SetStatus(codes.Error, failure)
	}
	s.span.End()
}
