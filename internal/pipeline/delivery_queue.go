package pipeline

import (
	"context"
	"errors"
	"time"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/recovery/delivery"
)

// notQueuedHeader is added to a tool's own answer, and says why the call was not queued.
const notQueuedHeader = "Toolgw-Not-Queued"

// firstTryAfter is the least time from a write's failure to its delivery's first try.
const firstTryAfter = time.Second

// errBehind is the cause of the refusal that keeps a write from overtaking queued ones.
var errBehind = errors.New("an earlier write of its run, or to the same object, is still queued")

// queuer turns an agent's write that has not run into a delivery, if its tool has queue.
type queuer struct {
	config     *config.Config
	deliveries *delivery.Deliveries
	finisher   finisher
	handover   handover
}

// newQueuer returns the queuer of one call. approved is nil unless the call needs approval.
func newQueuer(p *Pipeline, approved *approved) queuer {
	return queuer{p.Config, p.Deliveries, p.finisher(), newHandover(p, approved)}
}

// takeTurn comes between a call's claim and its gates. It stops an agent's write that has to go behind the queued
// writes of its run or its object, and a delivery that has been cancelled meanwhile.
func (q queuer) takeTurn(ctx context.Context, access *access, held *holds) *call.Problem {
	if try := access.rec.delivery; try != nil {
		return try.noteSending(ctx, held)
	}
	// A resend settles an action that was sent before the others were queued.
	if access.tool.QueueFor == 0 || held.claim == nil || held.isResend() {
		return nil
	}
	waits, err := q.deliveries.Waits(ctx, q.deliveries.ScopeOfCall(access.call))
	if err != nil {
		return call.CannotAsk("its store", err)
	}
	if !waits {
		return nil
	}
	p := call.Refusef(call.Unavailable, "This call was not sent, because %v. Wait, then send the same call again.", errBehind)
	p.Cause = errBehind
	return p
}

// finish is finisher.finish for a call that got as far as the gates. It queues the call if that is to be done.
func (q queuer) finish(ctx context.Context, access *access, end ending) call.Answer {
	rec := access.rec
	// An agent that has left may have cancelled the call, and cannot be told that it is queued.
	if access.tool.QueueFor == 0 && q.handover.id == "" || rec.delivery != nil || end.held.claim == nil || ctx.Err() != nil || whyItWaits(end) == "" {
		return q.finisher.finish(ctx, rec, end)
	}
	existing, err := q.handover.find(ctx)
	if err != nil {
		return mayBeQueued(q.finisher.finish(ctx, rec, instead(end, call.CannotAsk("its store", err))))
	}
	var stored *delivery.Call
	if existing == nil {
		if access.tool.QueueFor == 0 {
			return q.finisher.finish(ctx, rec, end)
		}
		var whyNot string
		if stored, whyNot = storeCall(access); whyNot != "" {
			return q.finisher.finish(ctx, rec, notQueued(end, whyNot))
		}
	}
	if isBehind(end) { // it has not come as far as the check that a write must pass before it is sent
		if refused := rec.launch.announce(ctx, end.held); refused != nil {
			return q.finisher.finish(ctx, rec, stoppedByLaunch(ctx, access, end.held, *refused))
		}
	}
	if existing != nil {
		answer := q.finishQueued(ctx, rec, end, existing)
		if end.held.claim.Queued() {
			q.handover.note(ctx, end.held)
		}
		return answer
	}
	d := newDelivery(access, access.tool.QueueFor)
	d.Action, d.ActionKey, d.Detail = end.held.action, end.held.actionKey, whyItWaits(end)
	// The delivery is stored first. It sends nothing unless it finds its action queued, so it is harmless by itself.
	if problem := q.add(ctx, d, stored, end); problem != nil {
		return q.finisher.finish(ctx, rec, instead(end, problem))
	}
	return q.finishQueued(ctx, rec, end, &d)
}

// finishQueued ends a call with its action queued for a delivery that is in the store.
func (q queuer) finishQueued(ctx context.Context, rec *recorder, end ending, d *delivery.Delivery) call.Answer {
	end.held.claim.Queue(idempotency.Delivery{ID: d.ID, Until: d.Expires, Keep: q.config.Runs.Keep})
	answer := q.finisher.finish(ctx, rec, instead(end, idempotency.QueuedProblem(d.ID, whyItWaits(end))))
	if !end.held.claim.Queued() {
		return mayBeQueued(answer)
	}
	return answer
}

// mayBeQueued replaces the problem of a call that the gateway may yet send, although its store has failed.
func mayBeQueued(answer call.Answer) call.Answer {
	answer.Problem = call.Refuse(call.Unavailable, "This call has not run. It may or may not be queued, because the gateway got no answer "+
		"from its store. Do not reword it or try another way: wait, then send exactly the same call again.")
	answer.Problem.Outcome = call.Pending
	return answer
}

func (q queuer) add(ctx context.Context, d delivery.Delivery, stored *delivery.Call, end ending) *call.Problem {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storingTime)
	defer cancel()
	wait := max(askedToWait(end), firstTryAfter)
	if isBehind(end) {
		wait = 0
	}
	most := q.config.Deliveries
	err := q.deliveries.Add(ctx, d, stored, wait, delivery.Bounds{Count: most.MaxQueued, Bytes: most.MaxBytes, Split: len(q.config.Upstreams) > 1})
	if errors.Is(err, delivery.ErrFull) {
		p := call.Refusef(call.Unavailable, "This call has not run, because %s. It was not queued either, because %v. "+
			"Wait, then send the same call again.", d.Detail, err)
		p.Rule = "deliveries"
		return p
	}
	if err != nil {
		return call.CannotAsk("its store", err)
	}
	return nil
}

// instead returns the ending of a call that had no effect, with another answer.
func instead(end ending, problem *call.Problem) ending {
	end = end.with(call.Answer{Problem: problem})
	end.outcome = call.NotRun
	return end
}

// notQueued adds to a failure why the call was not queued.
func notQueued(end ending, whyNot string) ending {
	sentence := "It was not queued, because " + whyNot + "."
	if p := end.answer.Problem; p != nil {
		p := *p
		p.Detail += " " + sentence
		end.answer.Problem = &p
		return end
	}
	end.answer.Response.Header.Set(notQueuedHeader, sentence)
	end.sent.conditionErr = errors.New(sentence) // so that the record has it
	return end
}

func isBehind(end ending) bool {
	return end.answer.Problem != nil && errors.Is(end.answer.Problem.Cause, errBehind)
}

// whyItWaits returns a clause that says why a call had no effect, if it should be sent later for that reason, or else "".
func whyItWaits(end ending) string {
	problem, last := end.answer.Problem, end.sent.last
	switch {
	case last.Relayed && !last.OnlyNotifications: // the agent has part of the tool's own answer
		return ""
	case isBehind(end):
		return errBehind.Error()
	case end.outcome == call.Failed && problem == nil && idempotency.AsksToWait(last.Response):
		return "its tool says to wait"
	case end.outcome != call.NotRun:
		return ""
	case problem == nil && (last.Faulty || end.answer.Fallback != "" && end.answer.Fallback != call.FallbackURL),
		problem != nil && isAway(problem) && (last.Faulty || end.sent.count == 0):
		return "its tool is away"
	default:
		return ""
	}
}

func isAway(p *call.Problem) bool {
	return p.Code == call.UpstreamUnreachable || p.Code == call.CircuitOpen
}

// waitsForTool reports whether a Resolver's problem, which may be nil, should only keep the call from being sent, so
// that it can still be queued.
func waitsForTool(tool *config.Tool, problem *call.Problem) bool {
	return problem != nil && tool.QueueFor > 0 && isAway(problem)
}

// askedToWait returns how long the tool, or whatever refused the call, wants to be left alone.
func askedToWait(end ending) time.Duration {
	if p := end.answer.Problem; p != nil {
		return max(p.RetryAfter, end.sent.last.RetryAfter)
	}
	return end.sent.last.RetryAfter
}
