package pipeline

import (
	"context"
	"time"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store/jobs"
)

// Any gateway may settle an action, so a call that waits for that asks the store. Its pauses double.
const (
	firstVerifyPoll   = 5 * time.Millisecond
	longestVerifyPoll = 200 * time.Millisecond
)

const (
	// verifyRetryAfter is when an agent is told to come back while verify is at work.
	verifyRetryAfter = 2 * time.Second
	// safelyHeld is how long retries must still be held for an agent to be told that.
	safelyHeld = time.Hour
)

// verifyWait lets a call wait for verify to settle its action.
type verifyWait struct {
	verifications *jobs.Queue[Verification]
	actions       *idempotency.Actions
	latest        func() *Pipeline
}

func (p *Pipeline) verifyWait() verifyWait { return verifyWait{p.Verifications, p.Actions, p.Latest} }

// await waits while verify is at work on an unknown action, until a time or the end of ctx. It
// returns the action as it then stands, or the zero Action if the store cannot say, and whether verify goes on.
func (w verifyWait) await(ctx context.Context, key, id string, until time.Time) (_ idempotency.Action, goesOn bool) {
	for pause := firstVerifyPoll; ; pause = min(2*pause, longestVerifyPoll) {
		// The job is read first, because it ends only after it has settled the action.
		atWork, _ := w.verifications.Has(ctx, id)
		action, _, _ := w.actions.Find(ctx, key, id)
		left := time.Until(until)
		goesOn = atWork && action.Outcome == call.Unknown
		if !goesOn || left <= 0 {
			return action, goesOn
		}
		select {
		case <-time.After(min(pause, left)):
		case <-ctx.Done():
			return action, true
		}
	}
}

// adviseWaiting corrects the problem of a call whose action verify is still at work on: the agent
// should come back for the result, and not ask a person. That is safe only if its retries stay held.
func (w verifyWait) adviseWaiting(problem *call.Problem, action idempotency.Action) {
	if problem == nil || problem.Code != call.OutcomeUnknown {
		return
	}
	retries, err := RetriesOf(w.latest().Config, w.actions, action)
	if err != nil || !retries.Held || retries.For != 0 && retries.For < safelyHeld {
		return
	}
	problem.Next, problem.RetryAfter = call.Wait, verifyRetryAfter
	problem.Detail = "This action was sent as call " + action.SentBy + ", and may or may not have happened. The gateway is asking the tool. " +
		"Do not reword it or try another way: wait, then send exactly the same call again, which cannot make it happen twice."
}

// mayRecover reports whether a call has lost its answer, and verify could still give it a result.
func mayRecover(access *access, end ending) bool {
	tool, last := access.tool, end.sent.last
	if end.outcome != call.Unknown || end.sent.count == 0 || tool.Verify == nil || tool.Verify.Result == nil || access.observer.on || access.rec.delivery != nil {
		return false
	}
	partlyGiven := last.Relayed && !last.OnlyNotifications
	return end.held.claim.Listed() && !end.held.claim.Diverted() && !partlyGiven
}

// finishAfterVerify is finish for a call that mayRecover. It stores the action as unknown at once, and
// waits up to the tool's hold for it to be settled. The call's record says what the agent was told, so
// it is stored last. Until then an intent stands for it.
func (f finisher) finishAfterVerify(agent context.Context, access *access, end ending) call.Answer {
	rec, held := access.rec, end.held
	intent := rec.record(end)
	intent.Type, end.heldBack = audit.TypeIntent, true
	onLoss := f.store(agent, rec, intent, end)
	held.freeSlot() // verify may need it

	action, goesOn := f.verify.await(agent, held.actionKey, held.action, time.Now().Add(access.tool.Hold))
	// If another call has sent the action since, its answer may be another caller's.
	own := action.SentBy == held.callID && agent.Err() == nil
	access.noteWait(true)
	recovered := own && action.Outcome == call.Done && action.Response != nil && access.check(agent) == nil
	toolAnswered := own && action.Outcome == call.Unknown && end.answer.Problem == nil
	if recovered {
		access.room.AwaitJudging(action.Response)
		end = end.with(access.screen(agent, call.Answer{Outcome: call.Done, Response: action.Response, Replayed: true}))
	} else if goesOn {
		f.verify.adviseWaiting(end.answer.Problem, action)
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(agent), finishTime)
	defer cancel()
	record := rec.record(end)
	_, _ = f.auditor.commit(rec, record)(ctx, f.enterCall(rec, record, end)...) // after an error the record stays queued
	if recovered || toolAnswered {
		_ = f.settler.actions.NoteDelivered(ctx, action) // otherwise the next equal call is taken for a retry, which is safe
	}
	if agent.Err() != nil && onLoss != nil { // the agent may have left just now
		_ = onLoss(ctx)
	}
	end.answer.OnLoss = onLoss
	return f.give(rec, record, end)
}
