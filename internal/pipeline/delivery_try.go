package pipeline

import (
	"context"
	"strings"
	"time"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/recovery/delivery"
)

// deliveryHold replaces a longer hold for a delivery. It can be tried again later, and must not keep a worker waiting.
const deliveryHold = time.Second

// deliveryTry is the Target of one try at a delivery. The try takes the same steps as an agent's call, and the
// methods here are where it differs.
type deliveryTry struct {
	*delivery.Delivery
	Target
	deliveries *delivery.Deliveries
	// keep is how long the result waits for the agent.
	keep time.Duration
	// verdict is set when the call ends. Its state is empty if only the action can say what has become of the delivery.
	verdict delivery.Verdict
}

// Parse implements Target.
func (t *deliveryTry) Parse(c *call.Call) (Parsed, *call.Problem) {
	parsed, problem := t.Target.Parse(c)
	if problem != nil {
		return parsed, problem
	}
	if whyNot := whyNotLater(parsed.Tool.Upstream); whyNot != "" {
		return parsed, call.Refusef(call.Denied, "This call was not sent, because %s.", whyNot)
	}
	return parsed, nil
}

// noteTarget tells a new recorder whether its call can be stored, or is a delivery.
func noteTarget(r *recorder, target Sender) {
	r.storable, _ = target.(Storable)
	if try, ok := target.(*deliveryTry); ok {
		// Deliveries ignore observe mode, in which a call is sent even if its action is not its own to send.
		r.delivery, r.action, r.actionKey, r.observer.on = try, try.Action, try.ActionKey, false
	}
}

// id returns the id of the delivery that a call sends or is told of, or "". t and problem may be nil.
func (t *deliveryTry) id(problem *call.Problem) string {
	switch {
	case t != nil:
		return t.ID
	case problem != nil:
		return problem.DeliveryID
	default:
		return ""
	}
}

// settings returns a tool's settings as they apply to the call. t is nil for an agent's call.
func (t *deliveryTry) settings(tool *config.Tool) *config.Tool {
	if t == nil {
		return tool
	}
	brief := *tool
	brief.Hold, brief.RetryHold = min(tool.Hold, deliveryHold), min(tool.RetryHold, deliveryHold)
	return &brief
}

// beginning returns what Actions.Begin needs to know of the delivery, or nil if t is.
func (t *deliveryTry) beginning() *idempotency.Delivery {
	if t == nil {
		return nil
	}
	return &idempotency.Delivery{ID: t.ID, Key: t.ActionKey, Until: t.Expires, Keep: t.keep}
}

// noteSending refuses a try that has its claim, unless the delivery's own record can be moved to Sending too.
func (t *deliveryTry) noteSending(ctx context.Context, held *holds) *call.Problem {
	switch {
	case held.claim == nil && t.Action != "":
		return call.Refuse(call.Denied, "This call was not sent, because its tool has turned out to be a read, whose answer nobody would get.")
	case held.claim == nil:
		return nil
	case held.isResend():
		return call.Refuse(call.OutcomeUnknown, "This call was not sent, because its agent has sent it.")
	}
	if err := t.deliveries.NoteSending(context.WithoutCancel(ctx), t.Delivery, held.callID, held.action, held.actionKey); err != nil {
		p := call.Refuse(call.InProgress, "This call was not sent, because its delivery could not be marked as being sent.")
		p.Cause = err
		return p
	}
	return nil
}

// judge sets the verdict of a try that has ended, and reports whether its call is to be recorded. One that only has
// to wait is not, or a tool that is away for a day would fill the log.
func (t *deliveryTry) judge(rec *recorder, end ending) (recorded bool) {
	problem, v := end.answer.Problem, &t.verdict
	if why := whyItWaits(end); why != "" {
		*v = delivery.Verdict{State: delivery.Queued, Detail: why, Wait: askedToWait(end), Tool: delivery.Away}
		return false
	}
	if end.sent.count > 0 && end.outcome != call.NotRun {
		*v = verdictOfSend(end)
		return true
	}
	// A delivery that has no action yet may find that an equal call has sent it. While that is pending, it waits.
	if t.Action == "" && end.sent.count == 0 && (problem == nil || problem.Outcome != call.NotRun && problem.Outcome != call.Pending) {
		*v = delivery.Verdict{State: delivery.Dropped, Outcome: end.answer.Outcome, Detail: "an equal call has taken its place"}
		return false
	}
	if problem == nil {
		*v = delivery.Verdict{State: delivery.Refused, Detail: Explain(end.answer), Tool: delivery.Up}
		return true
	}
	rec.request()
	*v = t.verdictOfRefusal(problem)
	v.Detail = rec.learned.Short(v.Detail)
	// A request for approval names the call that made it, so that one is recorded.
	return v.State == delivery.Refused || problem.Code == call.ApprovalPending && v.Detail != t.Detail
}

// verdictOfSend is for a try that may have had an effect, or that its tool has refused.
func verdictOfSend(end ending) delivery.Verdict {
	v := delivery.Verdict{State: delivery.Unknown, Detail: "it was sent, and got no answer that shows whether it ran", Tool: delivery.Up}
	switch end.outcome {
	case call.Done:
		v.State, v.Detail = delivery.Done, "its tool has carried it out"
	case call.Failed:
		v.State, v.Detail = delivery.Failed, Explain(end.answer)
	}
	if end.sent.last.Faulty {
		v.Tool = delivery.Away
	}
	return v
}

// verdictOfRefusal is for a try that the gateway has refused. It waits if the refusal may pass by itself.
func (t *deliveryTry) verdictOfRefusal(problem *call.Problem) delivery.Verdict {
	v := delivery.Verdict{State: delivery.Queued, Detail: problem.Detail, Wait: problem.RetryAfter}
	switch {
	case problem.Code == call.InProgress, problem.Code == call.ApprovalDenied && t.Approval != "" && problem.ApprovalID == t.Approval: // Check knows who has withdrawn it
		return delivery.Verdict{}
	case problem.Code == call.ApprovalPending && t.Approval == "":
		v.Detail = "it needs the approval " + problem.ApprovalID
	case problem.Code == call.ApprovalPending: // that request has its own event, and makes its own delivery
		return dropped("it has to be approved again, as " + problem.ApprovalID)
	case problem.Code == call.Unavailable, problem.Code == call.CredentialRefused, isAway(problem) && problem.Next != call.AskHuman:
		v.Tool = delivery.Away // the upstream's other deliveries would fare no better
	case problem.Code == call.Locked, problem.Code == call.LimitExceeded && problem.RetryAfter > 0: // an agent is not told to wait for long
		// It looks again now and then, because a refund or a new config may free a limit early.
		v.Wait = min(v.Wait, max(time.Minute, t.deliveries.Now().Sub(t.Queued)/2))
	case problem.Next != call.Wait && problem.Next != call.Retry:
		v.State = delivery.Refused
	}
	if reason, ok := strings.CutPrefix(v.Detail, "This call was not sent, because "); ok {
		v.Detail, _, _ = strings.Cut(reason, ". ") // the rest is advice for an agent
		v.Detail = strings.TrimSuffix(v.Detail, ".")
	}
	return v
}

// putBack ends a try that is not recorded. It gives back what the try has taken, and its action is queued again.
func putBack(ctx context.Context, s *settler, end ending) call.Answer {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTime)
	defer cancel()
	end.outcome = call.NotRun
	s.release(ctx, end) // a call that had no effect leaves nothing to store
	if claim := end.held.claim; claim != nil {
		_ = claim.Finish(ctx, call.Result{Outcome: call.NotRun}, true, nil) // after an error it keeps trying
	}
	return end.answer
}
