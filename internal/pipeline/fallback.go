package pipeline

import (
	"cmp"
	"context"
	"net/http"

	"github.com/toolgw/toolgw/breaker"
	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

// fallBack tries the tool's fallbacks in order. If none answers, the tool's own failure stands.
func (d *dispatch) fallBack(ctx context.Context) (call.Answer, bool) {
	effect := d.access.call.Effect
	if d.sent.once { // a stale or static answer would claim that it was done
		effect = call.Write
	}
	for _, fallback := range breaker.Fallbacks(d.access.tool, effect, d.sent.outcome()) {
		if d.access.check(ctx) != nil {
			break
		}
		if answer, ok := d.tryFallback(ctx, fallback); ok {
			return answer, true
		}
	}
	return call.Answer{}, false
}

func (d *dispatch) tryFallback(ctx context.Context, fallback config.Fallback) (call.Answer, bool) {
	switch {
	case d.isRevoked(ctx, fallback):
		return call.Answer{}, false
	case fallback.URL != nil:
		result, refused := d.attempt(ctx, &fallback, reportNothing)
		// The next fallback may be tried only if this one certainly did nothing and showed the agent nothing.
		mayHaveRun := d.sent.inDoubt || d.sent.once && result.Outcome != call.NotRun
		if refused != nil || result.Faulty && !result.Relayed && !mayHaveRun {
			return call.Answer{}, false
		}
		d.sent.last = result
		return d.answer(call.FallbackURL), true
	case fallback.Static != nil:
		static := fallback.Static
		response := &call.Response{Status: static.Status, Header: http.Header{"Content-Type": {static.ContentType}}, Body: static.Body}
		return call.Answer{Outcome: d.sent.outcome(), Response: response, Fallback: call.FallbackStatic}, true
	default:
		// If the store cannot be read there is no stale answer, and the next fallback is tried.
		response, _ := d.stale.Find(ctx, staleName(d.actions, d.access.call, d.access.tool), fallback.Stale)
		return call.Answer{Outcome: d.sent.outcome(), Response: response, Fallback: call.FallbackStale}, response != nil
	}
}

// isRevoked reports whether a fallback names a tool or an upstream that is revoked.
func (d *dispatch) isRevoked(ctx context.Context, fallback config.Fallback) bool {
	if fallback.Tool == "" && fallback.Upstream == "" {
		return false
	}
	other := *d.access.call
	other.Upstream, other.Tool = cmp.Or(fallback.Upstream, other.Upstream), cmp.Or(fallback.Tool, other.Tool)
	return d.access.revocations.Check(ctx, &other) != nil
}

// staleName names a read and its caller, so that a stale answer goes only to the same read by the same caller.
func staleName(actions *idempotency.Actions, c *call.Call, tool *config.Tool) string {
	return actions.Request(c, tool, "Accept", "Accept-Language")
}
