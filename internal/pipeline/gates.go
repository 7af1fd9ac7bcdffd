package pipeline

import (
	"cmp"
	"context"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/call"
)

// begin claims the call's action, or returns the answer that the action gives it.
func (f *flight) begin(ctx context.Context) (answer call.Answer, answered bool) {
	f.openReceipt()
	how := idempotency.Beginning{
		Intent: f.intent(), Attached: f.receipt.encode(),
		Reserve: len(f.tool.Limits) > 0 || f.tool.Upstream.Concurrency.Max > 0 || f.call.Lock != "" || f.needs != nil,
		Apart:   f.would != "", // an observed call that enforce would have refused makes no action
	}
	verdict := f.look(ctx, how)
	if p := verdict.Answer.Problem; verdict.Claim == nil && f.observing() && (p == nil || p.Code != call.Unavailable) {
		if f.would = DecisionReplayed; p != nil {
			f.would = string(p.Code)
		}
		how.Apart = true
		verdict = f.look(ctx, how)
	}
	if f.claim = verdict.Claim; f.claim != nil && f.claim.InDoubt() { // an unknown action has paid already
		f.receipt.Charges = decodeReceipt(f.claim.Earlier()).Charges
		f.claim.Attach(f.receipt.encode())
	}
	return verdict.Answer, f.claim == nil
}

// look is Begin, but it first has verify try to settle an unknown action that is in
// the way.
func (f *flight) look(ctx context.Context, how idempotency.Beginning) idempotency.Verdict {
	how.Remember = f.needs != nil // or the retry of an approved call that is not deduplicated would ask anew
	verdict := f.Actions.Begin(ctx, f.call, f.tool, how)
	if f.waited = f.waited || verdict.Waited; verdict.Unknown && f.tool.Verify != nil && !f.observing() {
		if action, found, _ := f.Actions.Find(ctx, verdict.Key, verdict.Action); found {
			f.verify(ctx, action)
		}
		verdict, f.waited = f.Actions.Begin(ctx, f.call, f.tool, how), true
	}
	if f.doubtful = f.doubtful || verdict.Doubtful; verdict.Answered() || !how.Look {
		f.action, f.actionKey = verdict.Action, verdict.Key
	}
	return verdict
}

// openReceipt notes, once, what the journal, verify and undo will need of the call.
func (f *flight) openReceipt() {
	c := f.call
	if f.tool == nil || f.tool.Exempt {
		return
	}
	if c.Run != "" && f.receipt.Entry == nil {
		f.receipt.Entry = f.Journal.NewEntry(c.Run, c.ID, f.Actions.ExactCaller(c))
	}
	if c.Effect != call.Read && f.receipt.Call == nil && (f.tool.Verify != nil || f.tool.Undo != nil) {
		f.receipt.Call = keep(c, f.Actions.Caller(c))
	}
}

// passGates takes what the call needs before it may be sent.
func (f *flight) passGates(ctx context.Context) *call.Problem {
	for _, gate := range [...]func(context.Context) *call.Problem{f.checkLoop, f.takeLock, f.charge, f.enterQueue, f.useApproval} {
		if f.would != "" {
			break
		}
		if problem := f.enforce(gate(ctx)); problem != nil {
			return problem
		}
	}
	if f.claim != nil && (f.receipt.Charges != nil || f.receipt.Approval != "") {
		f.claim.Attach(f.receipt.encode())
	}
	return nil
}

func (f *flight) checkLoop(context.Context) *call.Problem {
	if f.claim == nil {
		return nil
	}
	return f.claim.Looping()
}

func (f *flight) takeLock(ctx context.Context) (problem *call.Problem) {
	if f.call.Lock == "" || f.claim == nil {
		return nil
	}
	var waited bool
	f.lock, waited, problem = f.Locks.Take(ctx, f.call.Lock, f.action, f.tool.Hold, f.tool.Timeout)
	f.waited = f.waited || waited && problem == nil
	return problem
}

func (f *flight) enterQueue(ctx context.Context) *call.Problem {
	// A running call may be waiting for an answer that comes as plumbing.
	if f.tool.Upstream.Concurrency.Max == 0 || f.tool.Exempt {
		return nil
	}
	var problem *call.Problem
	var waited bool
	f.leaveQueue, waited, problem = f.Queues.Enter(ctx, f.tool.Upstream, f.tool.Hold)
	f.waited = f.waited || waited && problem == nil
	return problem
}

func (f *flight) charge(ctx context.Context) *call.Problem {
	if len(f.tool.Limits) == 0 || f.claim != nil && f.claim.InDoubt() {
		return nil
	}
	var problem *call.Problem
	f.receipt.Charges, problem = f.Limits.Charge(ctx, f.call, f.tool, f.variables)
	return problem
}

// refund gives back the charges and the approval of a call that failed or did not run.
func (f *flight) refund(ctx context.Context, outcome call.Outcome) {
	// A read that was cut off has failed, but the tool may have done the work.
	cutOff := f.result.Err != nil && f.result.Outcome == call.Unknown
	if cutOff || outcome != call.Failed && outcome != call.NotRun {
		return
	}
	f.giveBack(ctx, f.receipt, cmp.Or(f.action, f.call.ID))
}

// release lets go of whatever the call still holds, also after a panic.
func (f *flight) release() {
	if f.leaveQueue != nil {
		f.leaveQueue()
	}
	if f.lock != nil {
		f.lock.End(call.Unknown) // unless finish has freed it, it expires
	}
	if f.claim != nil {
		f.claim.Release()
	}
	f.unwatch()
}
