package pipeline

import (
	"context"

	"github.com/toolgw/toolgw/internal/call"
)

// unlessOvertaken replaces the refusal of a call whose action has passed to a retry,
// as after a pause. That is an answer from the store, so the caller must still be allowed.
func (f *flight) unlessOvertaken(ctx context.Context, answer call.Answer) call.Answer {
	if f.claim == nil || answer.Problem == nil || answer.Outcome != call.NotRun {
		return answer
	}
	if p := f.claim.Overtaken(context.WithoutCancel(ctx)); p != nil {
		if f.waited = true; f.stillAllowed(ctx) == nil {
			return call.Answer{Problem: p, Outcome: p.Outcome}
		}
	}
	return answer
}
