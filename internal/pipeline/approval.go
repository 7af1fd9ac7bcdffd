package pipeline

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/httpio/coding"
	"github.com/toolgw/toolgw/internal/ops/notify"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/redact"
	"github.com/toolgw/toolgw/internal/store"
)

// maxShown bounds the args, and the watched object, that an operator is shown.
const maxShown = 256 << 10

// awaitApproval returns when the call has an approval to use, or with its answer.
// It holds no claim, so a call can wait for days at no cost.
func (f *flight) awaitApproval(ctx context.Context) (answer call.Answer, answered bool) {
	var own idempotency.Verdict
	if f.call.Effect != call.Read {
		if own = f.look(ctx, idempotency.Beginning{Look: true}); own.Answered() {
			return own.Answer, true
		}
	}
	until := time.Now().Add(f.tool.Hold)
	quietly := context.WithoutCancel(ctx)
	t, err := f.Approvals.Latest(quietly, f.approvalName())
	for followed := false; err == nil; {
		switch {
		case t != nil && t.State == approval.Used && !followed && own.Key != "" && slices.Contains(t.Joined, own.Key):
			// It shared the request, so it is a retry of whichever action used that.
			used := f.look(ctx, idempotency.Beginning{Look: true, Follow: t.ActionKey})
			if used.Answered() && (used.Action == t.Action || used.Action == "") {
				return used.Answer, true
			}
			if f.action, f.actionKey, followed = "", "", true; t.ActionKey == own.Key && f.Approvals.Covers(t, used.Action) {
				f.ticket = t
				return call.Answer{}, false
			}
			t, err = f.Approvals.Latest(quietly, f.approvalName())
		case t != nil && f.Approvals.Refuses(t):
			return call.Answer{Problem: f.afterDenial(ctx, t, own.Key)}, true
		case t == nil || !t.Open():
			var problem *call.Problem
			if t, problem = f.ask(ctx, t, own.Key, nil); problem != nil {
				return call.Answer{Problem: problem}, true
			}
			followed = false
		case t.State == approval.Approved:
			// If a twin with another key uses it first, this call's retries are that twin's.
			if t, err = f.Approvals.Join(quietly, t, own.Key); err == nil && t != nil && t.State == approval.Approved {
				f.ticket = t
				return call.Answer{}, false
			}
			followed = false
		default:
			if t, err = f.Approvals.Join(quietly, t, own.Key); err == nil {
				t, err = f.Approvals.Wait(ctx, t, until)
			}
			if f.waited = true; err == nil && t != nil && (t.State == approval.Pending || t.State == approval.Expired) {
				return call.Answer{Problem: f.pending(t, "")}, true
			}
		}
	}
	return call.Answer{Problem: call.CannotAsk("its store", err)}, true
}

// afterDenial repeats a denial, unless the watched object is no longer the one denied.
func (f *flight) afterDenial(ctx context.Context, t *approval.Ticket, actionKey string) *call.Problem {
	seen, problem := f.readWatched(ctx)
	if problem != nil || seen.digest == "" || seen.digest == t.Watched {
		return f.denied(t)
	}
	if t, problem = f.ask(ctx, t, actionKey, seen); problem != nil {
		return problem
	}
	return f.pending(t, "What it acts on has changed since it was denied. ")
}

func approvalGone() *call.Problem {
	return call.Refuse(call.InProgress, "This call was not sent, because its approval has just been used by an identical call, "+
		"or has expired. Send exactly the same call again.")
}

func (f *flight) approvalName() string { return f.Actions.Content(f.call, f.tool) }

// useApproval is the last gate, so that the watched object is read just before sending.
func (f *flight) useApproval(ctx context.Context) *call.Problem {
	if f.ticket == nil {
		return nil
	}
	t, action := f.ticket, cmp.Or(f.action, f.call.ID)
	f.approvalID = t.ID
	seen, problem := f.readWatched(ctx)
	if problem != nil {
		return problem
	}
	ctx = context.WithoutCancel(ctx)
	if seen.digest != t.Watched {
		t, err := f.Approvals.Outdate(ctx, t, action)
		if err != nil {
			return call.CannotAsk("its store", err)
		}
		if t == nil || t.State != approval.Outdated { // the twin that used it may have made the change
			return approvalGone()
		}
		if t, problem = f.ask(ctx, t, f.actionKey, seen); problem != nil {
			return problem
		}
		return f.pending(t, "What it acts on has changed since it was approved. ")
	}
	spending := approval.Spending(t.ID, f.call.ID)
	used, err := f.Approvals.Use(ctx, spending, f.actionKey, action)
	if err != nil {
		f.receipt.Approval = spending // it may have been spent all the same
		return call.CannotAsk("its store", err)
	}
	if !used {
		return approvalGone()
	}
	f.receipt.Approval, f.ifMatch = spending, seen.etag
	return nil
}

// watched is an object as it was read.
type watched struct {
	digest, etag string
	contentType  string
	body         []byte
}

// readWatched reads as the agent, since it is the agent's object.
func (f *flight) readWatched(ctx context.Context) (*watched, *call.Problem) {
	if f.tool.Approval.Watch == nil {
		return &watched{}, nil
	}
	side, err := f.fillSide(f.tool.Approval.Watch, f.call, f.tool, f.Actions.Caller(f.call), f.variables)
	if err != nil {
		return nil, call.CannotEvaluate("its tool's approval.watch", err)
	}
	answer, _ := f.sendSide(ctx, errand{kind: call.Watch, side: side, about: f.call.ID, run: f.call.Run, as: f.call})
	f.waited = true
	response := answer.Response
	if answer.Problem == nil && answer.Outcome == call.Done && response.Status/100 == 2 && !response.Partial {
		if body, err := coding.Decode(response.Body, coding.Of(response.Header), f.Config.Requests.MaxBody); err == nil {
			sum := sha256.Sum256(body)
			seen := &watched{digest: hex.EncodeToString(sum[:]), contentType: response.Header.Get("Content-Type"), body: body}
			if etag := response.Header.Get("Etag"); !strings.HasPrefix(etag, "W/") { // If-Match never matches a weak one
				seen.etag = etag
			}
			return seen, nil
		}
	}
	p := call.Refusef(call.Unavailable, "This call was not sent. It needs approval, and what it acts on could not be read: %s.", Explain(answer))
	if answer.Problem == nil && response.Status < 500 {
		p = call.Refuse(call.Denied, p.Detail)
		p.Next = call.Fix
	}
	return nil, p
}

// ask makes a request. seen is the watched object, if it has just been read.
func (f *flight) ask(ctx context.Context, previous *approval.Ticket, actionKey string, seen *watched) (*approval.Ticket, *call.Problem) {
	if seen == nil {
		var problem *call.Problem
		if seen, problem = f.readWatched(ctx); problem != nil {
			return nil, problem
		}
	}
	c, story, paths := f.call, f.request(), f.tool.Redact
	ticket := approval.Ticket{Watched: seen.digest, Request: approval.Request{
		Rule: f.needs.Rule, CallID: c.ID, Agent: story.Agent, User: story.User, Act: story.Act, Run: story.Run,
		Upstream: c.Upstream, Tool: story.Tool, Method: story.Method, Path: story.Path,
	}}
	if actionKey != "" {
		ticket.Joined = []string{actionKey}
	}
	content := approval.Content{
		Message: f.needs.Message, Query: story.Query, Headers: story.Headers, Shortened: max(len(c.Body.Bytes), len(seen.body)) > maxShown/2,
		Args: f.Redactor.With(c.Credential.Token).Body(c.Header.Get("Content-Type"), c.Body.Bytes, paths.Args, maxShown),
	}
	if seen.digest != "" {
		// The watch was sent with the call's headers, whose credentials the tool may echo.
		echoes := f.Redactor.With(c.Credential.Token).Learn(c.Header, "", "", nil, redact.Paths{Headers: paths.Headers})
		content.Watched = echoes.Body(seen.contentType, seen.body, paths.Result, maxShown)
	}
	t, err := f.Approvals.Ask(context.WithoutCancel(ctx), approval.Asking{
		Name: f.approvalName(), Previous: previous, Ticket: ticket, Content: content,
		Expires: f.tool.Approval.Expires, MaxPending: f.Config.Approvals.MaxPending,
		With: func(id string) []store.Write {
			data := noticeOf(story, id, "needs approval", "toolgw approvals show "+id)
			data.ApprovalID, data.Rule = id, f.needs.Rule
			return f.Notifier.Queue(notify.ApprovalRequested, "", data)
		},
	})
	if errors.Is(err, approval.ErrTooMany) {
		p := call.Refusef(call.LimitExceeded, "This call was not sent. It needs approval, and this agent already has %d requests waiting. "+
			"Ask a person to decide those first.", f.Config.Approvals.MaxPending)
		p.Rule, p.Next, p.RetryAfter = "approvals.max_pending", call.AskHuman, 0
		return nil, p
	}
	if err != nil {
		return nil, call.CannotAsk("its store", err)
	}
	return t, nil
}

func (f *flight) pending(t *approval.Ticket, why string) *call.Problem {
	p := call.Refusef(call.ApprovalPending, "This call has not been sent. %sIt needs an operator's approval, which has been asked for as %s. %s",
		why, t.ID, strings.TrimSpace(f.needs.Message+" Tell the user, and later send exactly the same call again: it will then run once. A changed call needs a new approval."))
	p.ApprovalID, p.Rule, p.RetryAfter, f.approvalID = t.ID, f.needs.Rule, 5*time.Second, t.ID
	return p
}

func (f *flight) denied(t *approval.Ticket) *call.Problem {
	p := call.Refusef(call.ApprovalDenied, "This call was not sent, because an operator denied it. The reason: %s. Do not send it again; tell the user.",
		strings.TrimSuffix(cmp.Or(t.Reason, "none was given"), "."))
	p.ApprovalID, p.Rule, f.approvalID = t.ID, f.needs.Rule, t.ID
	return p
}
