package pipeline

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"time"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/ops/telemetry"
)

// The labels of what the config has no name for.
const (
	labelNone     = "(none)"
	labelUnlisted = "(unlisted)"
	labelSide     = "(side)"
)

const traceparentHeader = "Traceparent"

// Traced is a Target whose messages can carry a traceparent themselves.
type Traced interface {
	// Traceparent returns the message's, if it has been read and has one.
	Traceparent() string
	// ReplaceTraceparent changes the message's for the next Send, if it has one.
	ReplaceTraceparent(traceparent string)
}

// toolLabel never returns a name that a caller chose.
func (f *flight) toolLabel() string {
	switch tool := f.tool; {
	case f.errand != nil:
		return labelSide
	case tool == nil:
		return labelNone
	default:
		return cmp.Or(f.label, tool.Name, labelUnlisted)
	}
}

func (f *flight) spanName() string { return cmp.Or(f.call.Upstream, labelNone) + " " + f.toolLabel() }

// measure counts a call that has ended, and ends its span.
func (f *flight) measure(story *audit.Call) {
	f.Metrics.Count(
		telemetry.Labels{Upstream: cmp.Or(f.call.Upstream, labelNone), Tool: f.toolLabel(), Decision: story.Decision, Outcome: string(story.Outcome)},
		telemetry.Sample{Duration: time.Since(f.call.Time), Untimed: f.result.Relayed, Duplicate: f.attempts == 0 && isDuplicate(story.Decision)},
	)
	if f.Tracer != nil {
		f.endSpan(story)
	}
}

func isDuplicate(decision string) bool {
	code := call.Code(decision)
	return decision == DecisionReplayed || code == call.Duplicate || code == call.InProgress || code == call.OutcomeUnknown
}

// callSpan starts the span late and dates it back, since its parent may be named in
// a body that is read only once the caller is known.
func (f *flight) callSpan() *telemetry.Span {
	if f.span == nil {
		var inMessage string
		if traced, ok := f.target.(Traced); ok {
			inMessage = traced.Traceparent()
		}
		f.span = f.Tracer.Start(f.spanName(), f.call.Time, f.errand != nil, inMessage, f.call.Header.Get(traceparentHeader))
	}
	return f.span
}

func (f *flight) endSpan(story *audit.Call) {
	span := f.callSpan()
	if !span.Sampled() {
		return
	}
	span.SetText("toolgw.call_id", story.CallID)
	span.SetText("toolgw.upstream", story.Upstream)
	span.SetText("toolgw.effect", string(story.Effect))
	span.SetText("toolgw.decision", story.Decision)
	span.SetText("toolgw.outcome", string(story.Outcome))
	span.SetText("toolgw.rule", story.Rule)
	span.SetText("toolgw.side", string(story.Side))
	span.SetNumber("toolgw.attempts", story.Attempts)
	span.SetNumber("toolgw.status", story.Status)
	// Unlike the record's request, these also lose the secrets that the call itself held.
	span.SetText("toolgw.agent", f.redactor.Short(f.call.Caller.Agent))
	span.SetText("toolgw.run", f.redactor.Short(f.call.Run))
	span.SetText("toolgw.tool", f.redactor.Short(f.call.Tool))
	span.SetText("toolgw.method", f.redactor.Short(f.call.Method))

	var failure string
	switch {
	case story.Outcome == call.Unknown:
		failure = string(call.OutcomeUnknown)
	case story.Status < http.StatusInternalServerError:
	case story.Decision == DecisionSent:
		failure = "upstream_error"
	default:
		failure = story.Decision
	}
	span.End(failure)
}

// sendTraced is the target's Send, in a span of its own if tracing is on.
func (f *flight) sendTraced(ctx context.Context, attempt Attempt) call.Result {
	if f.Tracer == nil {
		return f.target.Send(ctx, attempt)
	}
	span := f.callSpan().Attempt(f.spanName())
	if !f.observing() { // which forwards a call unchanged
		// The agent's headers come back, since they are what is recorded and compared.
		c, agents, traceparent := f.call, f.call.Header, span.Traceparent()
		defer func() { c.Header = agents }()
		c.Header = make(http.Header, len(agents)+1)
		maps.Copy(c.Header, agents)
		c.Header.Set(traceparentHeader, traceparent)
		if traced, ok := f.target.(Traced); ok {
			traced.ReplaceTraceparent(traceparent)
		}
	}
	result := f.target.Send(ctx, attempt)

	span.SetNumber("toolgw.attempt", f.attempts)
	span.SetText("toolgw.outcome", string(result.Outcome))
	span.SetText("toolgw.fallback", string(attempt.Fallback))
	if result.Response != nil {
		span.SetNumber("http.response.status_code", result.Response.Status)
	}
	span.End(attemptFailure(result))
	return result
}

// attemptFailure is a fixed word, since an error's text may quote the tool.
func attemptFailure(r call.Result) string {
	switch {
	case r.TimedOut:
		return "timeout"
	case !r.Faulty:
		return ""
	case r.Response == nil:
		return "no_answer"
	default:
		return "upstream_error"
	}
}
