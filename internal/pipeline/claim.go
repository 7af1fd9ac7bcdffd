package pipeline

import (
	"context"
	"time"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/call"
)

// claim claims the action of a call that is not a read. If the action exists already, the call is
// not sent, and claim returns the answer that the action gives it: a replay or a refusal.
func (p *Pipeline) claim(ctx context.Context, access *access, rec *recorder, approved *approved) (*holds, *call.Answer) {
	c, tool := access.call, access.tool
	held := &holds{action: c.ID, callID: c.ID, bill: p.Limits.Bill(c, tool, access.admission.variables)}
	if err := p.Actions.Room(); err != nil && (c.Effect != call.Read || hasGates(access)) {
		return held, &call.Answer{Problem: call.CannotAsk("its store", err)}
	}
	if c.Effect == call.Read {
		return held, nil
	}
	if approved != nil { // so that the intent names it
		rec.approvalID = approved.ticket.ID
	}
	held.receipt = p.settler().newReceipt(c, tool)
	planned := held.receipt
	if hasGates(access) {
		planned.Taken, held.receipt.Taken.Holder = plan(c, p.Locks, held.bill, approved), c.ID
	}
	how := idempotency.Beginning{
		Intent: rec.intent(), Attached: planned.encode(),
		// A call that has gates to pass is not about to be sent yet.
		Reserve: hasGates(access),
		// Enforce mode would have refused this call, so later calls must not be taken for its retries.
		Apart: access.observer.wouldRefuse(),
	}
	verdict := p.begin(ctx, access, how)
	rec.noteAction(verdict)
	storeFailed := verdict.Answer.Problem != nil && verdict.Answer.Problem.Code == call.Unavailable
	if verdict.Claim == nil && access.observer.on && !storeFailed {
		// Observe mode records that this is a duplicate, and sends it as an action of its own.
		access.observer.would, how.Apart = decisionOf(verdict.Answer), true
		verdict = p.begin(ctx, access, how)
		rec.noteAction(verdict)
	}
	if verdict.Unknown && rec.launch.asksAgain() {
		how.Apart = true
		verdict = p.begin(ctx, access, how)
		rec.noteAction(verdict)
	}
	if verdict.Claim == nil {
		return held, new(verdict.Answer)
	}
	held.setClaim(verdict)
	return held, nil
}

// begin is Actions.Begin. If an unknown action is in the way and its tool has verify, begin first
// asks the tool what became of that action. With verify.result it then waits up to the tool's hold
// for verify's further tries.
func (p *Pipeline) begin(ctx context.Context, access *access, how idempotency.Beginning) idempotency.Verdict {
	if found := access.steps.takeFound(); found != nil {
		return *found
	}
	c, tool := access.call, access.tool
	// An approved call is remembered even if its tool does not deduplicate. Its retry would otherwise ask for a new approval.
	how.Remember = access.need != nil
	how.BeforeWait, how.Delivery = access.rest, access.rec.delivery.beginning()
	if c.Run != "" {
		how.StillNeeded = func(ctx context.Context, ended time.Time, window time.Duration) (bool, error) {
			return p.Approvals.Awaited(ctx, p.Journal.Name(c.Run), ended, window)
		}
	}
	until := time.Now().Add(tool.Hold)
	verdict := p.Actions.Begin(ctx, c, tool, how)
	access.noteWait(verdict.Waited)
	if !verdict.Unknown || tool.Verify == nil || access.observer.on {
		return verdict
	}
	access.rest()
	if action, found, _ := p.Actions.Find(ctx, verdict.Key, verdict.Action); found {
		p.verifier().verify(ctx, action)
	}
	access.noteWait(true)
	if tool.Verify.Result == nil {
		return p.Actions.Begin(ctx, c, tool, how)
	}
	action, goesOn := p.verifyWait().await(ctx, verdict.Key, verdict.Action, until)
	how.Waited = true
	if verdict = p.Actions.Begin(ctx, c, tool, how); goesOn {
		p.verifyWait().adviseWaiting(verdict.Answer.Problem, action)
	}
	return verdict
}
