package pipeline

import (
	"cmp"
	"context"
	"net/http"

	"github.com/toolgw/toolgw/breaker"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/store"
)

// fallBack tries the tool's fallbacks in order. If none answers, the tool's own
// failure stands.
func (f *flight) fallBack(ctx context.Context) (call.Answer, bool) {
	for _, fallback := range breaker.Fallbacks(f.tool, f.call.Effect, f.outcome()) {
		if f.stillAllowed(ctx) != nil {
			break
		}
		switch {
		case (fallback.Tool != "" || fallback.Upstream != "") && f.revoked(ctx, fallback):
		case fallback.URL != nil:
			result, refusal := f.attempt(ctx, &fallback, func(call.Result) {})
			if refusal == nil && (!result.Faulty || result.Relayed || f.doubt) {
				f.result = result
				return f.answer(call.FallbackURL), true
			}
		case fallback.Static != nil:
			static := fallback.Static
			header := http.Header{"Content-Type": {static.ContentType}}
			response := &call.Response{Status: static.Status, Header: header, Body: static.Body}
			return call.Answer{Outcome: f.outcome(), Response: response, Fallback: call.FallbackStatic}, true
		default:
			// A store that cannot be read has no stale answer; the next fallback may do.
			if response, _ := f.Stale.Find(ctx, f.staleName(), fallback.Stale); response != nil {
				return call.Answer{Outcome: f.outcome(), Response: response, Fallback: call.FallbackStale}, true
			}
		}
	}
	return call.Answer{}, false
}

// revoked reports whether the call would be refused if it were to a fallback's tool.
func (f *flight) revoked(ctx context.Context, fallback config.Fallback) bool {
	other := *f.call
	other.Upstream, other.Tool = cmp.Or(fallback.Upstream, other.Upstream), cmp.Or(fallback.Tool, other.Tool)
	return f.Revocations.Check(ctx, &other) != nil
}

func (f *flight) staleName() string {
	return f.Actions.Request(f.call, f.tool, "Accept", "Accept-Language")
}

// keepForStale returns the write that saves a read's answer for a later fallback.
func (f *flight) keepForStale(answer call.Answer) []store.Write {
	if f.attempts == 0 || answer.Problem != nil || answer.Fallback != "" {
		return nil
	}
	return f.Stale.Keep(f.tool, f.staleName, f.kept(answer.Outcome))
}
