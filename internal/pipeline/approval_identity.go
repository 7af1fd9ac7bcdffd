package pipeline

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
)

// maxQuoted bounds the content of a request that a reworded call is shown.
const maxQuoted = 32 << 10

// wordings holds a call to the request that another wording of its action has made.
type wordings struct {
	*approver
}

// mayHaveAsked reports whether another wording of a call that needs no approval can have needed one.
func mayHaveAsked(access *access) bool {
	asks := func(r config.Rule) bool { return r.Then == config.RequireApproval }
	return access.call.Identity != "" && !access.observer.on &&
		(access.tool.Approval.Asked || slices.ContainsFunc(access.admission.config.Rules, asks))
}

// checkWithoutNeed is check for a call that needs no approval itself, as when its amount has been lowered.
// It returns nil if the call may go on.
func (w wordings) checkWithoutNeed(ctx context.Context) *call.Answer {
	standing, problem := w.check(context.WithoutCancel(ctx))
	if problem == nil {
		return nil
	}
	if standing.Ticket == nil || standing.Ticket.State == approval.Used {
		return &call.Answer{Problem: problem}
	}
	if own := w.look(""); own.Answered() { // a retry must never be told that its action has not run
		w.rec.noteAction(own)
		return &own.Answer
	}
	return &call.Answer{Problem: problem}
}

// check returns the latest request of the call's identity. If that stands for other content, or has
// just been used, it returns the call's problem too.
func (w wordings) check(ctx context.Context) (approval.Standing, *call.Problem) {
	for looked := ""; ; {
		standing, err := w.approvals.Identities.Find(ctx, w.identity)
		t := standing.Ticket
		switch {
		case err != nil:
			return standing, call.CannotAsk("its store", err)
		case t == nil || t.Name == w.name:
			return standing, nil
		case t.State == approval.Used && looked != t.Spending:
			// Its action may have been claimed since this call looked for one. If that action did not
			// run, the approval has been given back by now, so the request is read once more.
			if action := w.look(""); action.Answered() {
				w.rec.noteAction(action)
				return standing, cmp.Or(action.Answer.Problem, justUsed())
			}
			looked = t.Spending
		case !w.approvals.Identities.Stands(t):
			return standing, nil
		case t.Open():
			return standing, w.afterOpen(ctx, t)
		default:
			return standing, w.afterDenied(ctx, t)
		}
	}
}

// afterOpen tells the call which request stands. A revoked caller's request stops nobody else.
func (w wordings) afterOpen(ctx context.Context, t *approval.Ticket) *call.Problem {
	state := "waits for an operator's approval as " + t.ID
	if t.State == approval.Approved {
		state = "has been approved as " + t.ID
	}
	if t.Viewer == w.viewer {
		return w.showOwn(ctx, t, state)
	}
	revoked, err := w.access.revocations.Covering(ctx, t.Call())
	if err != nil {
		return call.CannotAsk("its store", err)
	}
	if revoked != "" {
		return nil
	}
	p := call.Refusef(call.ApprovalPending, "This call has not been sent, and no approval was asked for it. The same action %s, for another "+
		"caller or another credential. That request covers only its own call, which is not shown to you. Rewording will not help; tell the user.", state)
	p.ApprovalID, p.Rule, p.RetryAfter = t.ID, t.Rule, 5*time.Second
	return p
}

// showOwn gives the caller who made a request the content that it covers. The call's run then waits for
// that request too. It returns nil if the call may make a request of its own.
func (w wordings) showOwn(ctx context.Context, t *approval.Ticket, state string) *call.Problem {
	content, err := w.approvals.Content(ctx, t.ID)
	if err != nil {
		return call.CannotAsk("its store", err)
	}
	// A new config may name the very same call differently, and then no wording could use that request.
	if content.PolicyVersion != w.rec.policyVersion && !t.Send && w.looksLike(t, content) {
		return nil
	}
	asker, problem := w.asker(ctx)
	if problem != nil {
		return problem
	}
	joined, err := w.approvals.Join(ctx, t, asker, "")
	if err != nil {
		return call.CannotAsk("its store", err)
	}
	if joined == nil || !joined.Open() {
		return justUsed()
	}
	quote, next := w.quote(t, content), "Send exactly that call again: it runs once when it is approved."
	if t.Send {
		next = "With its approval the gateway sends that call by itself, once. Send exactly that call again to get its result."
	}
	p := call.Refusef(call.ApprovalPending, "This call has not been sent, and no approval was asked for it. You have asked for the same action before, "+
		"in other words, and that call %s. An approval covers only the exact content that the operator was shown, so sending this wording again will not help. "+
		"%s If its content is wrong, tell the user. %s", state, next, quote)
	p.Unrecorded = quote // an approver is shown more than the audit log is
	p.ApprovalID, p.Rule, p.Next, p.RetryAfter, w.rec.approvalID = t.ID, t.Rule, call.Fix, 0, t.ID
	return p
}

// quote describes a request's call as its approver sees it, with its secrets masked.
func (w wordings) quote(t *approval.Ticket, content approval.Content) string {
	if content.Shortened || len(content.Args)+len(content.Query)+len(content.WholePath) > maxQuoted {
		return "That call is too large or not plain enough to be shown here."
	}
	text := "That call was " + t.Method + " " + cmp.Or(content.WholePath, t.Path, t.Tool)
	if content.Query != nil {
		text += fmt.Sprintf(", with the query %s", []byte(content.Query))
	}
	if content.Args != nil {
		text += fmt.Sprintf(", with the arguments %s", []byte(content.Args))
	}
	if w.looksLike(t, content) {
		return text + ". It differs from this one in a header, or in a value that is masked here."
	}
	if bytes.Contains(content.Args, []byte("[redacted]")) || bytes.Contains(content.Query, []byte("[redacted]")) {
		return text + ". Where a value is masked, send the one that you sent then."
	}
	return text
}

// looksLike reports whether an approver would be shown the same path, query and arguments for the call as for a request.
func (w wordings) looksLike(t *approval.Ticket, content approval.Content) bool {
	path, own := w.rec.shown(watched{})
	return path == t.Path && bytes.Equal(own.Query, content.Query) && bytes.Equal(own.Args, content.Args)
}

// afterDenied extends a denial to this wording, unless what the denied call acts on has changed since.
// That is read as the denied call read it, because other words may name another object.
func (w wordings) afterDenied(ctx context.Context, t *approval.Ticket) *call.Problem {
	if t.Watched != "" && w.approvals.Watches.Allow(t, approval.ByAgent) {
		stored, _, _ := w.approvals.Watches.Recall(ctx, t) // the denial holds if the object cannot be read
		if how, watch, why := w.watcher.open(stored, t); why == "" {
			seen, failed := w.watcher.readAgain(ctx, t, how, watch)
			w.access.noteWait(true)
			if failed == nil && seen.digest != t.Watched {
				return nil
			}
		}
	}
	reason := ""
	if t.Viewer == w.viewer {
		reason, w.rec.approvalID = reasonOf(t)+" ", t.ID
	}
	p := call.Refusef(call.ApprovalDenied, "This call was not sent, because an operator denied the same action, and that holds for every wording of it. "+
		"%sDo not send it again; tell the user.", reason)
	p.ApprovalID, p.Rule = t.ID, t.Rule
	return p
}
