package pipeline

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/ops/notify"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/store"
)

// spend uses the approval up, if the watched object is still the one that was approved. Otherwise
// it asks for a new approval.
func (ap *approved) spend(ctx context.Context, held *holds) *call.Problem {
	a, t := ap.approver, ap.ticket
	a.rec.approvalID = t.ID
	seen, problem := a.watcher.read(ctx)
	if problem != nil {
		return problem
	}
	ctx = context.WithoutCancel(ctx)
	if seen.digest != t.Watched {
		return a.afterChange(ctx, t, held, seen)
	}
	used, err := a.approvals.Use(ctx, approval.Spending(t.ID, held.holder()), held.actionKey, held.action, held.hasClaim)
	if err == nil && !used {
		return approvalGone()
	}
	// After an error the store may have taken it all the same, so it is given back.
	held.receipt.Taken.Approval = approval.Spending(t.ID, strings.TrimSuffix(held.holder(), resent))
	if err != nil {
		return call.CannotAsk("its store", err)
	}
	held.ifMatch = seen.etag
	return nil
}

// afterChange ends an approval whose watched object has changed, and asks for a new one.
func (a *approver) afterChange(ctx context.Context, t *approval.Ticket, held *holds, seen watched) *call.Problem {
	t, err := a.approvals.Outdate(ctx, t, held.action)
	if err != nil {
		return call.CannotAsk("its store", err)
	}
	if t == nil || t.State != approval.Outdated { // an identical call has used it, and may itself have made the change
		return approvalGone()
	}
	t, problem := a.ask(ctx, t, held.actionKey, seen)
	if problem != nil {
		return problem
	}
	return a.pending(t, "What it acts on has changed since it was approved. ")
}

// afterDenial repeats a denial. If the watched object has changed since, it asks again.
func (a *approver) afterDenial(ctx context.Context, t *approval.Ticket, actionKey string) *call.Problem {
	seen, problem := a.watcher.read(ctx)
	if problem != nil || seen.digest == "" || seen.digest == t.Watched {
		return a.denied(t)
	}
	t, problem = a.ask(ctx, t, actionKey, seen)
	if problem != nil {
		return problem
	}
	return a.pending(t, "What it acts on has changed since it was denied. ")
}

// ask makes a request that follows previous, and tells the operators of it.
func (a *approver) ask(ctx context.Context, previous *approval.Ticket, actionKey string, seen watched) (*approval.Ticket, *call.Problem) {
	c, request := a.access.call, a.rec.request()
	path, content := a.rec.shown(seen)
	content.Message = a.access.need.Message
	ticket := approval.Ticket{Watched: seen.digest, Request: approval.Request{
		Rule: a.access.need.Rule, CallID: c.ID, Agent: request.Agent, User: request.User, Act: request.Act, Run: request.Run,
		Upstream: c.Upstream, Tool: request.Tool, Method: request.Method, Path: path,
	}}
	if actionKey != "" {
		ticket.Joined = []string{actionKey}
	}
	t, err := a.approvals.Ask(context.WithoutCancel(ctx), approval.Asking{
		Name: a.name, Run: a.run, Previous: previous, Ticket: ticket, Content: content,
		Expires: a.access.tool.Approval.Expires, MaxPending: a.maxPending,
		With: func(id string) []store.Write {
			data := noticeOf(a.rec.forNotice(), id, "needs approval", "toolgw approvals show "+id)
			data.ApprovalID, data.Rule = id, a.access.need.Rule
			return a.notifier.Queue(notify.ApprovalRequested, "", data)
		},
	})
	if errors.Is(err, approval.ErrTooMany) {
		p := call.Refusef(call.LimitExceeded, "This call was not sent. It needs approval, and this agent already has %d requests waiting. "+
			"Ask a person to decide those first.", a.maxPending)
		p.Rule, p.Next, p.RetryAfter = "approvals.max_pending", call.AskHuman, 0
		return nil, p
	}
	if err != nil {
		return nil, call.CannotAsk("its store", err)
	}
	return t, nil
}

// pending returns the problem of a call whose request is undecided. why, if any, is a sentence that says why it is a new one.
func (a *approver) pending(t *approval.Ticket, why string) *call.Problem {
	p := call.Refusef(call.ApprovalPending, "This call has not been sent. %sIt needs an operator's approval, which has been asked for as %s. %s",
		why, t.ID, strings.TrimSpace(a.access.need.Message+" Tell the user, and later send exactly the same call again: it will then run once. A changed call needs a new approval."))
	p.ApprovalID, p.Rule, p.RetryAfter, a.rec.approvalID = t.ID, a.access.need.Rule, 5*time.Second, t.ID
	return p
}

func (a *approver) denied(t *approval.Ticket) *call.Problem {
	p := call.Refusef(call.ApprovalDenied, "This call was not sent, because an operator denied it. The reason: %s. Do not send it again; tell the user.",
		strings.TrimSuffix(cmp.Or(t.Reason, "none was given"), "."))
	p.ApprovalID, p.Rule, a.rec.approvalID = t.ID, a.access.need.Rule, t.ID
	return p
}

func approvalGone() *call.Problem {
	return call.Refuse(call.InProgress, "This call was not sent, because its approval has just been used by an identical call, "+
		"or has expired. Send exactly the same call again.")
}
