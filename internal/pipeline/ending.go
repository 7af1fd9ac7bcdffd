package pipeline

import (
	"context"

	"github.com/toolgw/toolgw/internal/call"
)

// ending is all that has become of a call.
type ending struct {
	answer call.Answer
	// outcome is that of this call. It differs from the answer's only if a retry has overtaken the call.
	outcome call.Outcome
	held    *holds
	sent    attempts
	// heldBack is set if the agent is not given the answer once it is stored, but waits for verify.
	heldBack bool
}

// answered returns the ending of a call that holds nothing and was not sent.
func answered(answer call.Answer) ending { return ending{held: &holds{}}.with(answer) }

func refusal(problem *call.Problem) ending { return answered(call.Answer{Problem: problem}) }

// with returns e with an answer. A problem's outcome replaces the answer's own.
func (e ending) with(answer call.Answer) ending {
	if answer.Problem != nil {
		answer.Outcome = answer.Problem.Outcome
	}
	e.answer, e.outcome = answer, answer.Outcome
	return e
}

// conclude returns the ending of a call that got as far as the gates. An agent must not be told
// "not run" if another call of the same action may have run, so it corrects such an answer.
func conclude(ctx context.Context, access *access, held *holds, sent attempts, answer call.Answer) ending {
	end := ending{held: held, sent: sent}.with(answer)
	if held.claim == nil || answer.Problem == nil || end.outcome != call.NotRun {
		return end
	}
	if held.isResend() {
		answer.Problem = stillInDoubt(answer.Problem)
		return end.with(answer)
	}
	// If this gateway was paused, a retry on another one may have taken the action over. That is an
	// answer from the store, so the caller must still be allowed to have it.
	overtaken := held.claim.Overtaken(context.WithoutCancel(ctx))
	if overtaken == nil {
		return end
	}
	access.noteWait(true)
	if access.check(ctx) == nil {
		end.answer = call.Answer{Problem: overtaken, Outcome: overtaken.Outcome}
	}
	return end
}

// stoppedByLaunch returns the ending of a call that its launch has refused just before it was to be sent. The refusal
// may say that an earlier launch's write is pending or unknown. This call's own action has not run all the same.
func stoppedByLaunch(ctx context.Context, access *access, held *holds, refusal call.Answer) ending {
	end := conclude(ctx, access, held, attempts{}, refusal)
	if !held.isResend() {
		end.outcome = call.NotRun
	}
	return end
}
