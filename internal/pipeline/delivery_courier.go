package pipeline

import (
	"cmp"
	"context"
	"errors"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/ops/notify"
	"github.com/toolgw/toolgw/internal/recovery/delivery"
	"github.com/toolgw/toolgw/internal/store"
)

// Courier is the delivery.Courier of a gateway. It sends stored calls through Do, as their callers.
type Courier struct {
	// Latest returns the pipeline of the config that is in force.
	Latest func() *Pipeline
	// Acquire is Latest for a pipeline that has to stay usable until release is called. It returns nil once the
	// gateway is shutting down.
	Acquire func() (_ *Pipeline, release func())
	// Target returns what reads a stored call into c and sends it, in its protocol.
	Target func(p *Pipeline, c *call.Call, stored *delivery.Call) Target
}

// Serves implements delivery.Courier. An upstream that is not in the config may be in another gateway's.
func (co Courier) Serves(upstream string) bool {
	p, release := co.Acquire()
	if p == nil {
		return false
	}
	defer release()
	return p.Config.Upstream(upstream) != nil
}

// Try implements delivery.Courier.
func (co Courier) Try(ctx context.Context, d *delivery.Delivery) delivery.Verdict {
	p, release := co.Acquire()
	if p == nil {
		return delivery.Verdict{}
	}
	defer release()
	if v, err := newApprovedDelivery(p, d).check(ctx); err != nil || v.State != "" {
		return v
	}
	stored, err := p.Deliveries.Call(ctx, d)
	if errors.Is(err, delivery.ErrNoCall) {
		return delivery.Verdict{State: delivery.Refused, Detail: err.Error()}
	}
	if err != nil {
		return delivery.Verdict{}
	}
	c := stored.Restore()
	try := &deliveryTry{Delivery: d, Target: co.Target(p, c, stored), deliveries: p.Deliveries, keep: p.Config.Runs.Keep}
	p.Do(ctx, c, try)
	if try.verdict.State != "" {
		return try.verdict
	}
	v, _ := co.Check(ctx, d) // after an error it is looked at again
	return v
}

// Check implements delivery.Courier.
func (co Courier) Check(ctx context.Context, d *delivery.Delivery) (delivery.Verdict, error) {
	p := co.Latest()
	if v, err := newApprovedDelivery(p, d).check(ctx); err != nil || v.State != "" || d.Action == "" {
		return v, err
	}
	action, found, err := p.Actions.Find(ctx, d.ActionKey, d.Action)
	if err != nil {
		return delivery.Verdict{}, err
	}
	if found && (action.Delivery == d.ID || isHandingOver(action, d)) {
		return verdictOfAction(action), nil
	}
	switch {
	case d.State != delivery.Queued:
		return delivery.Verdict{State: delivery.Expired, Outcome: cmp.Or(action.Outcome, call.Unknown), Detail: "its action has ended in another way"}, nil
	case p.Deliveries.Now().Before(d.Expires):
		return delivery.Verdict{State: delivery.Dropped, Detail: "its agent was never told that it was queued"}, nil
	default: // an equal call may have taken the place of an action that was overdue
		return delivery.Verdict{}, nil
	}
}

// isHandingOver reports whether the agent's own call still has the action, which it has yet to store as queued.
func isHandingOver(action idempotency.Action, d *delivery.Delivery) bool { return action.Call == d.ID }

// verdictOfAction returns the state of a delivery whose action this is.
func verdictOfAction(action idempotency.Action) delivery.Verdict {
	switch {
	case action.Queued:
		return delivery.Verdict{State: delivery.Queued}
	case action.Outcome == call.Done:
		return delivery.Verdict{State: delivery.Done, Detail: "its tool has carried it out"}
	case action.Outcome == call.Failed:
		return delivery.Verdict{State: delivery.Failed, Detail: "its tool has refused it"}
	case action.Outcome == call.Unknown:
		return delivery.Verdict{State: delivery.Unknown, Detail: "it may or may not have run"}
	case action.Outcome == call.NotRun:
		return delivery.Verdict{State: delivery.Expired, Detail: "it was resolved as not run, after an equal call had been let through"}
	default:
		return delivery.Verdict{}
	}
}

// Withdraw implements delivery.Courier.
func (co Courier) Withdraw(ctx context.Context, d *delivery.Delivery, operator, reason string) error {
	return newApprovedDelivery(co.Latest(), d).withdraw(ctx, operator, reason)
}

// Close implements delivery.Courier.
func (co Courier) Close(ctx context.Context, d *delivery.Delivery) ([]store.Write, error) {
	p := co.Latest()
	if err := newApprovedDelivery(p, d).close(ctx); err != nil {
		return nil, err
	}
	if d.State == delivery.Done || d.State == delivery.Failed { // the call that sent it has its record
		writes := p.Notifier.Queue(notify.ActionDelivered, "", deliveryNotice(d, "was sent for its agent"))
		if d.Action != "" && d.Launch != "" { // a later launch may ask when the action is no longer remembered
			writes = append(writes, p.Journal.NoteResolved(d.Action, d.Outcome))
		}
		return writes, nil
	}
	if err := withdraw(ctx, p, d); err != nil || d.State == delivery.Dropped {
		return nil, err
	}
	// While the store is down, the log would queue one more record for each try at closing.
	if err := p.Audit.Err(); err != nil {
		return nil, err
	}
	entry := audit.Operation{Operator: cmp.Or(d.Operator, "delivery"), Command: endings[d.State], Target: d.ID, Reason: d.Detail}
	if d.Outcome == call.NotRun {
		entry.Resolves = d.Action
	}
	if _, err := p.Audit.Append(ctx, entry.Record()); err != nil {
		return nil, err
	}
	return p.Notifier.Queue(notify.ActionExpired, "", deliveryNotice(d, "will not be sent")), nil
}

// endings names the command in the audit record of a delivery that is given up.
var endings = map[delivery.State]string{delivery.Cancelled: "cancel", delivery.Expired: "expire", delivery.Refused: "refuse"}

// withdraw frees the action of a delivery that is given up.
func withdraw(ctx context.Context, p *Pipeline, d *delivery.Delivery) error {
	if d.Action == "" {
		return nil
	}
	action, _, err := p.Actions.Find(ctx, d.ActionKey, d.Action)
	if err != nil {
		return err
	}
	if action.Outcome == call.Pending && isHandingOver(action, d) {
		return idempotency.ErrRunning
	}
	// Without this note, the journal would show the step as unknown once its action is gone.
	if d.Outcome == call.NotRun && (d.State != delivery.Dropped || action.Delivery == d.ID) {
		if err := p.Journal.Commit(ctx, p.Journal.NoteResolved(d.Action, call.NotRun)); err != nil {
			return err
		}
	}
	return p.Actions.Withdraw(ctx, idempotency.Ref{Key: d.ActionKey, ID: d.Action}, d.ID)
}

// deliveryNotice returns the notice of a delivery's end. what completes the sentence "A call of AGENT to TOOL".
func deliveryNotice(d *delivery.Delivery, what string) notify.Data {
	data := notify.Data{
		ID: d.ID, CallID: d.ID, ApprovalID: d.Approval, Agent: d.Agent, User: d.User, Run: d.Run, Upstream: d.Upstream, Tool: d.Tool,
		Method: d.Method, Path: d.Path, State: string(d.State), Outcome: string(d.Outcome), Operator: d.Operator, Reason: d.Detail,
	}
	if d.Outcome != call.NotRun {
		data.CallID = cmp.Or(d.SentBy, d.ID)
	}
	data.Summary, data.Command = summarize(data, what+" ("+string(d.State)+")"), "toolgw calls show "+data.CallID
	return data
}
