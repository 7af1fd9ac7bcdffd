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

// Span is a call or an attempt. All text given to it must be redacted already.
type Span struct {
	tracer trace.Tracer
	span   trace.Span
}

// Start begins the span of a call that arrived earlier, below the first traceparent
// that is valid. It takes no tracestate, which is an agent's text and would be
// exported as it is.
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

// Traceparent is what makes s the parent of a tool's spans.
func (s *Span) Traceparent() string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(s.context(), carrier)
	return carrier[traceparentKey]
}

// Sampled reports whether anything that is set will be kept.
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

// End ends the span, as an error if failure names one.
func (s *Span) End(failure string) {
	if failure != "" {
		s.SetText("error.type", failure)
		s.span.SetStatus(codes.Error, failure)
	}
	s.span.End()
}
