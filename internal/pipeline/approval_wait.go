package pipeline

import (
	"context"
	"slices"
	"time"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/ops/notify"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
)

// awaitApproval returns once a call that needs approval has it, or else with the call's answer.
// The call holds no claim meanwhile, so a request can wait for days at no cost.
func (p *Pipeline) awaitApproval(ctx context.Context, access *access, rec *recorder) (*approved, *call.Answer) {
	if try := rec.delivery; try != nil && try.Approval != "" {
		return newApprover(ctx, p, access, rec).forDelivery(ctx, try)
	}
	if access.need == nil {
		return nil, heedRequests(ctx, p, access)
	}
	a, c, tool := newApprover(ctx, p, access, rec), access.call, access.tool
	var own idempotency.Verdict
	if c.Effect != call.Read {
		own = a.look("")
	}
	if own.Answered() { // a retry of an action that was sent needs no new approval
		rec.noteAction(own)
		return nil, &own.Answer
	}
	wait := approvalWait{approver: a, actionKey: own.Key, until: time.Now().Add(tool.Hold)}
	end := wait.run(ctx)
	if end.ticket == nil {
		return nil, &end.answer
	}
	return &approved{a, end.ticket}, nil
}

// heedRequests is awaitApproval for a call that needs none. An earlier call of its action may have needed one.
func heedRequests(ctx context.Context, p *Pipeline, access *access) *call.Answer {
	if mayHaveAsked(access) {
		if answer := (wordings{newApprover(ctx, p, access, access.rec)}).checkWithoutNeed(ctx); answer != nil {
			return answer
		}
	}
	if mayHaveBeenKept(access) {
		if problem := newApprover(ctx, p, access, access.rec).overtake(ctx); problem != nil {
			return &call.Answer{Problem: problem}
		}
	}
	return nil
}

// approvalWait follows the requests for a call's content until one of them decides the call.
type approvalWait struct {
	approver *approver
	// actionKey is the key that the call's own action would have. It is empty for a read.
	actionKey string
	until     time.Time
	// followed names the last use of an approval that did not answer this call.
	followed string
	// checked is set once the call has made a request, or has brought a pending one up to date.
	checked bool
	// why is a sentence that tells the agent why its request is pending again, or is empty.
	why string
}

// waitEnd is how a wait ends: with an approved request, or else with the call's answer.
type waitEnd struct {
	ticket *approval.Ticket
	answer call.Answer
}

func endWith(problem *call.Problem) *waitEnd {
	if problem == nil {
		return nil
	}
	return &waitEnd{answer: call.Answer{Problem: problem}}
}

func endIfFailed(t *approval.Ticket, err error) (*approval.Ticket, *waitEnd) {
	if err != nil {
		return nil, endWith(call.CannotAsk("its store", err))
	}
	return t, nil
}

func (w *approvalWait) run(ctx context.Context) waitEnd {
	t, end := w.latest(ctx)
	if a := w.approver; end == nil {
		t, end = endIfFailed(a.approvals.Identities.Adopt(context.WithoutCancel(ctx), t, a.identity, a.viewer))
	}
	for end == nil {
		t, end = w.step(ctx, t)
	}
	return *end
}

// step acts on the latest request, which is nil if there is none. It returns a newer view of the
// request, or the end of the wait.
func (w *approvalWait) step(ctx context.Context, t *approval.Ticket) (*approval.Ticket, *waitEnd) {
	switch {
	case t == nil:
		return w.ask(ctx, nil)
	case t.State == approval.Pending && !w.checked:
		return w.check(ctx, t)
	case t.State == approval.Approved && !t.Meets(w.approver.needs()):
		return w.reopen(ctx, t)
	case t.State == approval.Pending:
		return w.awaitDecision(ctx, t)
	case t.State == approval.Approved:
		return w.take(ctx, t)
	case t.State == approval.Used && w.actionKey != "" && slices.Contains(t.Joined, w.actionKey) && w.followed != t.ID+t.Spending:
		return w.follow(ctx, t)
	case w.approver.approvals.Refuses(t):
		return nil, endWith(w.approver.afterDenial(ctx, t, w.actionKey))
	default:
		return w.ask(ctx, t)
	}
}

func (w *approvalWait) latest(ctx context.Context) (*approval.Ticket, *waitEnd) {
	return endIfFailed(w.approver.approvals.Latest(context.WithoutCancel(ctx), w.approver.name))
}

func (w *approvalWait) ask(ctx context.Context, previous *approval.Ticket) (*approval.Ticket, *waitEnd) {
	seen, problem := w.approver.read(ctx)
	if problem != nil {
		return nil, endWith(problem)
	}
	return w.askWith(ctx, previous, seen)
}

func (w *approvalWait) askWith(ctx context.Context, previous *approval.Ticket, seen watched) (*approval.Ticket, *waitEnd) {
	w.checked = true
	t, problem := w.approver.ask(ctx, previous, w.actionKey, seen)
	return t, endWith(problem)
}

// check brings a pending request up to date with the config and with its watched object. If that
// object cannot be read, the request stays as it is.
func (w *approvalWait) check(ctx context.Context, t *approval.Ticket) (*approval.Ticket, *waitEnd) {
	w.checked = true
	a, detached := w.approver, context.WithoutCancel(ctx)
	t, end := endIfFailed(underConfig(detached, a.approvals, a.access.admission.config, t, a.needs()))
	if t == nil || t.State != approval.Pending || t.Watched == "" || !a.approvals.Watches.Allow(t, approval.ByAgent) {
		return t, end
	}
	reading, cancel := context.WithTimeout(ctx, rereadTime)
	defer cancel()
	seen, problem := a.read(reading)
	if problem != nil {
		return w.latest(ctx)
	}
	if seen.digest == t.Watched {
		a.approvals.Watches.NoteUnchanged(detached, t)
		return w.latest(ctx)
	}
	t, end = endIfFailed(a.approvals.Outdate(detached, t, ""))
	if t == nil || t.State != approval.Outdated {
		return t, end
	}
	w.why = "What it acts on has changed since approval was first asked for. "
	return w.askWith(ctx, t, seen)
}

// reopen makes a request pending again whose approvals are not enough for this call, as after a reload.
func (w *approvalWait) reopen(ctx context.Context, t *approval.Ticket) (*approval.Ticket, *waitEnd) {
	ctx, a := context.WithoutCancel(ctx), w.approver
	t, err := a.approvals.Require(ctx, t, a.needs())
	if err == nil && t != nil && t.State == approval.Pending {
		w.why = "The policy asks for more than the approvals that it has. "
		err = a.notifier.Send(ctx, notify.ApprovalRequested, a.access.call.ID, aboutRequest(aboutCall(a.rec.forNotice()), t, "needs more approvals"))
	}
	return endIfFailed(t, err)
}

// join notes that this call shares the request. If a call with another idempotency key uses the
// approval first, this call's retries are then answered from that call's action.
func (w *approvalWait) join(ctx context.Context, t *approval.Ticket) (*approval.Ticket, *waitEnd) {
	ctx, a := context.WithoutCancel(ctx), w.approver
	asker, problem := a.asker(ctx)
	if problem != nil {
		return nil, endWith(problem)
	}
	return endIfFailed(a.approvals.Join(ctx, t, asker, w.actionKey))
}

// awaitDecision waits for an operator until the tool's hold is over.
func (w *approvalWait) awaitDecision(ctx context.Context, t *approval.Ticket) (*approval.Ticket, *waitEnd) {
	w.approver.access.noteWait(true)
	t, end := w.join(ctx, t)
	if end != nil {
		return nil, end
	}
	t, end = endIfFailed(w.approver.approvals.Wait(ctx, t, w.until))
	if t != nil && (t.State == approval.Pending || t.State == approval.Expired) {
		return nil, endWith(w.approver.pending(t, w.why))
	}
	return t, end
}

// take ends the wait with an approved request, unless another call has just used it.
func (w *approvalWait) take(ctx context.Context, t *approval.Ticket) (*approval.Ticket, *waitEnd) {
	t, end := w.join(ctx, t)
	if t != nil && t.State == approval.Approved && t.Meets(w.approver.needs()) {
		return nil, &waitEnd{ticket: t}
	}
	return t, end
}

// follow treats a call that shared a request as a retry of the action that used the approval.
func (w *approvalWait) follow(ctx context.Context, t *approval.Ticket) (*approval.Ticket, *waitEnd) {
	used := w.approver.look(t.ActionKey)
	if used.Answered() && (used.Action == t.Action || used.Action == "") {
		w.approver.rec.noteAction(used)
		return nil, &waitEnd{answer: used.Answer}
	}
	if t.ActionKey == w.actionKey && w.approver.approvals.Covers(t, used.Action) {
		return nil, &waitEnd{ticket: t} // a safe resend of the approved action
	}
	w.followed = t.ID + t.Spending
	return w.latest(ctx)
}
