package pipeline

import (
	"cmp"
	"context"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/recovery/delivery"
	"github.com/toolgw/toolgw/internal/store"
)

// sendIsOff is the Request.NotSent of a request whose config has been replaced.
const sendIsOff = "the config no longer tells the gateway to send it"

// callToSend is stored with a request whose call the gateway sends once it is approved.
type callToSend struct {
	Delivery delivery.Delivery `json:"delivery"`
	Call     *delivery.Call    `json:"call"`
}

// DeliverApproved returns the function that makes a delivery of an approved call.
func DeliverApproved(latest func() *Pipeline) approval.Deliver {
	return func(t *approval.Ticket, id string, stored []byte) ([]store.Write, error) {
		var kept callToSend
		if err := json.Unmarshal(stored, &kept, lenient); err != nil {
			return nil, err
		}
		d := kept.Delivery
		// Its place in its run's order would be that of an operator's decision, which means nothing to the agent.
		d.ID, d.Approval, d.Expires, d.Ordered = id, t.ID, t.Expires, false
		return latest().Deliveries.Writes(d, kept.Call), nil
	}
}

// sendRule names the part of the policy that has the gateway send a call once it is approved, or returns "".
func sendRule(access *access) string {
	if access.need == nil || access.tool.Upstream.Observe {
		return ""
	}
	if own := access.tool.Approval; own.Send {
		return own.Need.Rule
	}
	for _, need := range access.need.All {
		if access.admission.config.Sends(need.Rule) {
			return need.Rule
		}
	}
	return ""
}

// keepCall adds the call to its new request, if the gateway is to send it. If it cannot, the request says why.
func (a *approver) keepCall(ctx context.Context, ask *approval.Asking) (err error) {
	t, kept := &ask.Ticket, callToSend{}
	t.SendRule = sendRule(a.access)
	switch try := a.rec.delivery; {
	case t.SendRule == "":
		return nil
	case a.access.call.Effect == call.Read:
		t.NotSent = "it is a read, whose answer is of use only to its agent"
	case try != nil:
		kept.Call, err = try.deliveries.Call(ctx, try.Delivery)
	default:
		kept.Call, t.NotSent = storeCall(a.access)
	}
	if watch := a.access.tool.Approval.Watch; watch != nil && watch.Upstream != "" {
		t.NotSent = cmp.Or(t.NotSent, whyNotLater(a.watcher.config.Upstream(watch.Upstream)))
	}
	if err != nil || t.NotSent != "" {
		return err
	}
	kept.Delivery, t.Send = newDelivery(a.access, 0), true
	ask.Call, err = json.Marshal(kept, lenient)
	return err
}

// underConfig brings an open request up to date with a config, under which its call has these needs.
func underConfig(ctx context.Context, approvals *approval.Approvals, cfg *config.Config, t *approval.Ticket, needs []approval.Need) (_ *approval.Ticket, err error) {
	if t.Send && !cfg.Sends(t.SendRule) {
		if t, err = approvals.Sends.Stop(ctx, t, sendIsOff); err != nil {
			return nil, err
		}
	}
	return approvals.Require(ctx, t, needs)
}

// whatFollows tells an agent what to do about a pending request.
func whatFollows(t *approval.Ticket) string {
	const resend = "Tell the user, and later send exactly the same call again: it will then run once."
	switch {
	case t.Send:
		return "As soon as it is approved the gateway sends it, once, even if you are gone. Do not reword it or try another way. " +
			"Tell the user, and later send exactly the same call again to get its result."
	case t.NotSent != "":
		return "The gateway will not send it by itself, because " + t.NotSent + ". " + resend
	default:
		return resend
	}
}

// mayHaveBeenKept reports whether an equal call can have been stored with a request, when it needed approval.
func mayHaveBeenKept(access *access) bool {
	sends := func(r config.Rule) bool { return r.Send }
	return access.call.Effect != call.Read && !access.tool.Exempt &&
		(access.tool.Approval.Send || slices.ContainsFunc(access.admission.config.Rules, sends))
}

// overtake is for a call that needs no approval now, as a condition on the time of day may decide. It keeps the
// gateway from sending an equal call too, whose request may be approved when this one is long forgotten.
func (a *approver) overtake(ctx context.Context) *call.Problem {
	err := a.approvals.Sends.StopPending(context.WithoutCancel(ctx), a.name, "an equal call has since been let through without approval")
	if err != nil {
		return a.access.observer.enforce(call.CannotAsk("its store", err))
	}
	return nil
}
