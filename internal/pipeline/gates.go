package pipeline

import (
	"context"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/limit"
)

// receipt is what a call holds while it runs. It is stored with the action, so
// that whoever resolves an unknown one can give it back.
type receipt struct {
	Charges []limit.Charge `json:"charges,omitempty"`
}

// begin claims the call's action, or returns the answer that the action gives it.
func (f *flight) begin(ctx context.Context) (answer call.Answer, answered bool) {
	gated := len(f.tool.Limits) > 0 || f.tool.Upstream.Concurrency.Max > 0
	// An observed call that enforce would have refused makes no action.
	how := idempotency.Beginning{Intent: f.intent(), Reserve: gated, Apart: f.would != ""}
	verdict := f.Actions.Begin(ctx, f.call, f.tool, how)

	if p := verdict.Answer.Problem; verdict.Claim == nil && f.tool.Upstream.Observe && (p == nil || p.Code != call.Unavailable) {
		if f.would = decisionReplayed; p != nil {
			f.would = string(p.Code)
		}
		how.Apart = true
		verdict = f.Actions.Begin(ctx, f.call, f.tool, how)
	}
	f.claim, f.action, f.actionKey, f.waited = verdict.Claim, verdict.Action, verdict.Key, verdict.Waited
	return verdict.Answer, verdict.Claim == nil
}

// passGates takes what the call needs before it may be sent.
func (f *flight) passGates(ctx context.Context) *call.Problem {
	if f.claim != nil {
		if problem := f.enforce(f.claim.Looping()); problem != nil {
			return problem
		}
	}
	if f.would != "" {
		return nil
	}
	if problem := f.enforce(f.charge(ctx)); problem != nil {
		return problem
	}
	// A running call may be waiting for an answer that comes as plumbing.
	if f.tool.Upstream.Concurrency.Max == 0 || f.tool.Unjudged {
		return nil
	}
	var problem *call.Problem
	var waited bool
	f.leaveQueue, waited, problem = f.Queues.Enter(ctx, f.tool.Upstream, f.tool.Hold)
	f.waited = f.waited || waited && problem == nil
	return f.enforce(problem)
}

func (f *flight) charge(ctx context.Context) *call.Problem {
	if len(f.tool.Limits) == 0 || f.claim != nil && f.claim.InDoubt() { // an unknown action has paid already
		return nil
	}
	var problem *call.Problem
	if f.receipt.Charges, problem = f.Limits.Charge(ctx, f.call, f.tool, f.variables); f.claim != nil {
		encoded, _ := json.Marshal(f.receipt) // strings and numbers only
		f.claim.Attach(encoded)
	}
	return problem
}

// refund gives back the charges of a call that failed or did not run.
func (f *flight) refund(ctx context.Context, outcome call.Outcome) {
	// A read that was cut off has failed, but the tool may have done the work.
	cutOff := f.result.Err != nil && f.result.Outcome == call.Unknown
	if cutOff || outcome != call.Failed && outcome != call.NotRun {
		return
	}
	if err := f.Limits.Refund(ctx, f.receipt.Charges); err != nil {
		f.Log.Warn("a call that did not run stays counted against its limits", "call_id", f.call.ID, "error", f.Redactor.Text(err.Error()))
	}
}

// release lets go of whatever the call still holds, also after a panic.
func (f *flight) release() {
	if f.leaveQueue != nil {
		f.leaveQueue()
	}
	if f.claim != nil {
		f.claim.Release()
	}
	f.unwatch()
}

// Resolve gives an unknown action its outcome, as idempotency.Actions.Resolve
// does, and gives back what one that did not run was charged.
func (p *Pipeline) Resolve(ctx context.Context, key, id string, outcome call.Outcome, force bool, commit idempotency.Commit) error {
	action, err := p.Actions.Resolve(ctx, key, id, outcome, force, commit)
	var held receipt
	if err != nil || outcome != call.NotRun || json.Unmarshal(action.Attached, &held) != nil {
		return err
	}
	if err := p.Limits.Refund(ctx, held.Charges); err != nil {
		p.Log.Warn("an action that did not run stays counted against its limits", "action", id, "error", p.Redactor.Text(err.Error()))
	}
	return nil
}
