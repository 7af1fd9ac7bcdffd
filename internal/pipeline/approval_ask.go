package pipeline

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
)

// asker returns the call's entry in a request, unless its caller is revoked by now.
func (a *approver) asker(ctx context.Context) (approval.Asker, *call.Problem) {
	asker := approval.Asker{Run: a.rec.request().Run, Digest: a.run, Time: a.approvals.Now()}
	return asker, cmp.Or(a.access.lost.Load(), a.access.revocations.Check(ctx, a.access.call))
}

// ask makes a request that follows previous, and tells the operators of it. It makes none while that of
// another wording stands.
func (a *approver) ask(ctx context.Context, previous *approval.Ticket, actionKey string, seen watched) (*approval.Ticket, *call.Problem) {
	ctx = context.WithoutCancel(ctx)
	for {
		standing, problem := wordings{a}.check(ctx)
		if problem != nil {
			return nil, problem
		}
		asker, problem := a.asker(ctx)
		if problem != nil {
			return nil, problem
		}
		ask := a.asking(asker, actionKey, seen)
		ask.Previous, ask.Standing = previous, standing
		if err := a.keepCall(ctx, &ask); err != nil {
			return nil, a.cannotAsk(err)
		}
		if t, err := a.approvals.Ask(ctx, ask); !errors.Is(err, approval.ErrOvertaken) {
			return t, a.cannotAsk(err)
		}
	}
}

// asking describes the call's request.
func (a *approver) asking(asker approval.Asker, actionKey string, seen watched) approval.Asking {
	c, request, notice := a.access.call, a.rec.request(), aboutCall(a.rec.forNotice())
	path, content := a.rec.shown(seen)
	content.Message, content.PolicyVersion, content.AgentReason = a.access.need.Message, a.rec.policyVersion, request.AgentReason
	ask := approval.Asking{
		Content: content, Expires: a.access.tool.Approval.Expires, MaxPending: a.maxPending, With: announceRequest(a.notifier, notice),
		Ticket: approval.Ticket{
			Name: a.name, Identity: a.identity, Viewer: a.viewer,
			Origin: approval.OriginOf(c), Askers: []approval.Asker{asker}, NoticePath: notice.Path, Watched: seen.digest,
			Request: approval.Request{
				Rule: a.access.need.Rule, Needs: a.needs(), CallID: c.ID, Agent: request.Agent, User: request.User, Act: request.Act, Run: request.Run,
				Upstream: c.Upstream, Tool: request.Tool, Method: request.Method, Path: path, Summary: summaryOf(content),
			},
		},
	}
	if actionKey != "" {
		ask.Ticket.Joined = []string{actionKey}
	}
	if seen.digest != "" {
		ask.Recipe, _ = json.Marshal(newRecipe(c, seen, a.rec.base.WithCredential(c.Credential.Token), notice), lenient) // strings and bytes only
	}
	return ask
}

// cannotAsk returns the problem for an error of Ask, or nil if there is none.
func (a *approver) cannotAsk(err error) *call.Problem {
	if errors.Is(err, approval.ErrTooMany) {
		p := call.Refusef(call.LimitExceeded, "This call was not sent. It needs approval, and this agent already has as many requests waiting as it may (%d). "+
			"Ask a person to decide those first.", a.maxPending)
		p.Rule, p.Next, p.RetryAfter = "approvals.max_pending", call.AskHuman, 0
		return p
	}
	if err != nil {
		return call.CannotAsk("its store", err)
	}
	return nil
}

// pending returns the problem of a call whose request is undecided. why, if any, is a sentence that says why it is a new one.
func (a *approver) pending(t *approval.Ticket, why string) *call.Problem {
	lacks := ""
	if missing := t.View().StillNeeded; missing != "" && isStricter(a.access.need, anyOperator) {
		lacks = "That request still needs " + missing + ". "
	}
	p := call.Refusef(call.ApprovalPending, "This call has not been sent. %sIt needs an operator's approval, which has been asked for as %s. %s%s",
		why, t.ID, lacks, strings.TrimSpace(a.access.need.Message+" "+whatFollows(t)+" A changed call needs a new approval."))
	p.ApprovalID, p.Rule, p.RetryAfter, a.rec.approvalID = t.ID, a.access.need.Rule, 5*time.Second, t.ID
	return p
}

func (a *approver) denied(t *approval.Ticket) *call.Problem {
	p := call.Refusef(call.ApprovalDenied, "This call was not sent, because an operator denied it. %s Do not send it again; tell the user.", reasonOf(t))
	p.ApprovalID, p.Rule, a.rec.approvalID = t.ID, a.access.need.Rule, t.ID
	return p
}

// reasonOf returns a sentence with the operator's reason for a denial.
func reasonOf(t *approval.Ticket) string {
	return "The reason: " + strings.TrimSuffix(cmp.Or(t.Reason, "none was given"), ".") + "."
}
