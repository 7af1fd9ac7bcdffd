package pipeline

import (
	"cmp"
	"context"
	"time"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/recovery/delivery"
)

// approvedDelivery is a delivery as its request for approval sees it. The request decides whether it is sent.
// The methods do nothing for a delivery that no approval has made.
type approvedDelivery struct {
	*delivery.Delivery
	sends   approval.Sends
	actions *idempotency.Actions
	now     time.Time
}

func newApprovedDelivery(p *Pipeline, d *delivery.Delivery) approvedDelivery {
	return approvedDelivery{d, p.Approvals.Sends, p.Actions, p.Deliveries.Now()}
}

func dropped(why string) delivery.Verdict {
	return delivery.Verdict{State: delivery.Dropped, Detail: why}
}

// check returns the verdict that ends a queued delivery whose approval it can no longer use. Otherwise its state is empty.
func (d approvedDelivery) check(ctx context.Context) (delivery.Verdict, error) {
	if d.Approval == "" || d.State != delivery.Queued {
		return delivery.Verdict{}, nil
	}
	t, err := d.sends.Confirm(ctx, d.Approval, d.ID)
	switch {
	case err != nil:
		return delivery.Verdict{}, err
	case t == nil:
		return dropped("the decision that made it does not stand"), nil
	case t.State == approval.Denied:
		return delivery.Verdict{State: delivery.Cancelled, Operator: t.Operator, Detail: cmp.Or(t.Reason, "its approval was withdrawn")}, nil
	case t.State == approval.Outdated && t.Successor != "":
		return dropped("what it acts on has changed, and " + t.Successor + " asks again"), nil
	case t.State == approval.Used && t.Action != d.Action:
		return d.afterAgent(ctx, t)
	case t.State == approval.Approved && t.ToolRefused && d.Action == "":
		return dropped("its agent has sent it, and its tool has refused it"), nil
	case t.State == approval.Approved && !t.Send:
		return delivery.Verdict{State: delivery.Refused, Detail: t.NotSent}, nil
	default:
		return delivery.Verdict{}, nil
	}
}

// afterAgent is check for an approval that the agent's own call has used. The delivery waits for that call, because
// the approval is given back if the call does not run.
func (d approvedDelivery) afterAgent(ctx context.Context, used *approval.Ticket) (delivery.Verdict, error) {
	action, _, err := d.actions.Find(ctx, used.ActionKey, used.Action)
	undecided := action.Outcome == call.Pending || action.Outcome == call.NotRun
	if err != nil || undecided && d.now.Before(d.Expires) {
		return delivery.Verdict{}, err
	}
	// The action may be gone only because it has just ended with no effect.
	t, err := d.sends.Confirm(ctx, d.Approval, d.ID)
	if err != nil || t == nil || t.Spending != used.Spending {
		return delivery.Verdict{}, err
	}
	return dropped("its agent has sent it"), nil
}

// withdraw comes before a cancel. It is one swap of the request, and so is the agent's use of the approval, so only
// one of the two succeeds.
func (d approvedDelivery) withdraw(ctx context.Context, operator, reason string) error {
	if d.Approval == "" {
		return nil
	}
	t, err := d.sends.Withdraw(ctx, d.Approval, d.ID, operator, reason)
	// If the request has become pending again or has a successor, a try has just asked anew. The next check sees that.
	if err == nil && (t == nil || t.State == approval.Used || t.Successor != "") {
		return delivery.ErrSending
	}
	return err
}

// close tells the request that its delivery has ended.
func (d approvedDelivery) close(ctx context.Context) error {
	if d.Approval == "" {
		return nil
	}
	t, err := d.sends.Confirm(ctx, d.Approval, d.ID)
	switch {
	case err != nil || t == nil:
		return err
	case d.State == delivery.Done:
		return d.sends.End(ctx, t, "")
	case d.State == delivery.Failed:
		return d.sends.End(ctx, t, "it has sent it once, and its tool has refused it")
	default:
		return d.sends.End(ctx, t, d.Detail)
	}
}

// forDelivery is awaitApproval for a try at an approved call. It takes no approval but that of the delivery, and
// makes no request unless the watched object has changed.
func (a *approver) forDelivery(ctx context.Context, try *deliveryTry) (*approved, *call.Answer) {
	a.rec.approvalID = try.Approval
	if sendRule(a.access) == "" || a.access.call.Effect == call.Read {
		return nil, &call.Answer{Problem: call.Refusef(call.Denied, "This call was not sent, because %s.", sendIsOff)}
	}
	own := a.look("")
	if own.Answered() {
		a.rec.noteAction(own)
		return nil, &own.Answer
	}
	t, err := a.approvals.Sends.Confirm(ctx, try.Approval, try.ID)
	w := approvalWait{approver: a, actionKey: own.Key}
	end := endWith(justUsed())
	switch {
	case err != nil:
		end = endWith(call.CannotAsk("its store", err))
	case t == nil || !t.Send:
	case t.Name != a.name:
		end = endWith(call.Refuse(call.Denied, "This call was not sent, because the config has changed what its approval would have to cover."))
	case t.State == approval.Approved && t.Meets(a.needs()) && (!t.ToolRefused || try.Action != ""):
		return &approved{a, t}, nil
	case t.State == approval.Approved && !t.Meets(a.needs()):
		end = w.thenPending(w.reopen(ctx, t))
	case t.State == approval.Outdated: // an earlier try could not store its successor
		w.why = "What it acts on has changed since it was approved. "
		end = w.thenPending(w.ask(ctx, t))
	}
	return nil, &end.answer
}

// thenPending ends the wait of a call that has just asked, and does not stay for a decision.
func (w *approvalWait) thenPending(t *approval.Ticket, end *waitEnd) *waitEnd {
	switch {
	case end != nil:
		return end
	case t == nil:
		return endWith(justUsed())
	default:
		return endWith(w.approver.pending(t, w.why))
	}
}
