package pipeline

import (
	"context"
	"errors"
	"math"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/ops/notify"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/recovery/delivery"
	"github.com/toolgw/toolgw/internal/redact"
	"github.com/toolgw/toolgw/internal/store"
)

// Reviews shows operators the requests for approval, and takes their decisions. It first brings a
// request up to date with the config and with its watched object, so that nobody decides on the past.
type Reviews struct {
	config      *config.Config
	redactor    *redact.Redactor
	approvals   *approval.Approvals
	revocations *authz.Revocations
	notifier    *notify.Notifier
	deliveries  *delivery.Deliveries
	watcher     watcher
}

// Reviews returns the operators' side of approvals, under the pipeline's config.
func (p *Pipeline) Reviews() *Reviews {
	return &Reviews{p.Config, p.Redactor, p.Approvals, p.Revocations, p.Notifier, p.Deliveries, p.watcher()}
}

// List is Approvals.List, with the requests of revoked callers marked. It asks no tool.
func (r *Reviews) List(ctx context.Context, state approval.State, after store.Cursor, limit int) ([]approval.Request, store.Cursor, error) {
	tickets, next, err := r.approvals.List(ctx, state, after, limit)
	requests := make([]approval.Request, len(tickets))
	for i := 0; err == nil && i < len(tickets); i++ {
		requests[i], err = r.view(ctx, tickets[i])
	}
	return requests, next, err
}

// Show returns a request with all of its content, for an operator.
func (r *Reviews) Show(ctx context.Context, id string, to config.Operator) (request approval.Request, content approval.Content, _ approval.Freshness, _ error) {
	t, fresh, err := r.refresh(ctx, id, true)
	if err == nil {
		request, err = r.view(ctx, t)
	}
	if err == nil && t.State == approval.Pending {
		request.Objection = t.Objection(approval.Decision{Kind: approval.Approval, Operator: to.Name, Groups: to.Groups, Aliases: to.Aliases})
	}
	if err == nil {
		content, err = r.approvals.Content(ctx, id)
	}
	return request, content, fresh, err
}

// Decide takes an operator's approval or denial. commit must store its writes after the record of who decided.
func (r *Reviews) Decide(ctx context.Context, id string, kind approval.Kind, by config.Operator, reason string, commit approval.Commit) (approval.Request, error) {
	d := approval.Decision{Kind: kind, Operator: by.Name, Reason: reason}
	if kind == approval.Approval { // a denial must never wait for a tool
		if _, _, err := r.refresh(ctx, id, false); err != nil {
			return approval.Request{}, err
		}
		d.Groups, d.Aliases = by.Groups, by.Aliases
	}
	t, err := r.approvals.Decide(ctx, id, d, commit)
	if err != nil {
		return approval.Request{}, err
	}
	r.notifier.Wake()
	r.deliveries.Wake()
	if t.State == approval.Denied && t.Delivery != "" {
		// Until its delivery has ended, equal calls are told that it is queued. If this fails, its next try ends it.
		_, _ = r.deliveries.Cancel(ctx, t.Delivery, by.Name, reason)
	}
	request, _ := r.view(ctx, t) // the decision stands, even if it is not known whether the caller is revoked
	return request, nil
}

func (r *Reviews) view(ctx context.Context, t *approval.Ticket) (request approval.Request, err error) {
	request = t.View()
	if t.Open() && t.Send && !r.config.Sends(t.SendRule) {
		request.Send, request.NotSent = false, sendIsOff
	}
	if t.Open() {
		request.Revoked, err = r.revocations.Covering(ctx, t.Call())
	}
	return request, err
}

// refresh returns a request after it has been brought up to date. paced limits how often its object is read.
func (r *Reviews) refresh(ctx context.Context, id string, paced bool) (_ *approval.Ticket, fresh approval.Freshness, _ error) {
	t, err := r.approvals.Load(ctx, id)
	if err != nil || !t.Open() {
		return t, fresh, err
	}
	// Only the agent's next call can show that another rule has come to apply.
	needs := make([]approval.Need, len(t.Needs))
	for i, need := range t.Needs {
		needs[i] = approval.Need(r.config.Need(need.Rule))
	}
	t, err = underConfig(ctx, r.approvals, r.config, t, needs)
	if err == nil && t != nil && t.Open() && t.Watched != "" {
		fresh, err = r.reread(ctx, t, paced)
	}
	if err == nil {
		t, err = r.approvals.Load(ctx, id)
	}
	if err != nil || !t.Open() {
		return t, approval.Freshness{}, err
	}
	return t, fresh, nil
}

// reread reads the object of an open request again. If it has changed, the request gets a successor.
func (r *Reviews) reread(ctx context.Context, t *approval.Ticket, paced bool) (approval.Freshness, error) {
	stored, read, err := r.approvals.Watches.Recall(ctx, t)
	stale := func(why string) (approval.Freshness, error) {
		return approval.Freshness{WatchedAt: read, WatchError: why}, err
	}
	how, watch, why := r.watcher.open(stored, t)
	switch {
	case why != "":
		return stale(why)
	case !paced || r.approvals.Watches.Allow(t, approval.ByOperator):
	case r.approvals.Watches.IsRecent(read):
		return stale("")
	default:
		return stale("it was tried several times just now; open the request again in a few seconds")
	}
	seen, failed := r.watcher.readAgain(ctx, t, how, watch)
	switch {
	case failed != nil:
		return stale(failed.why)
	case seen.digest == t.Watched:
		return approval.Freshness{WatchedAt: r.approvals.Watches.NoteUnchanged(ctx, t)}, nil
	}
	return approval.Freshness{}, r.succeed(context.WithoutCancel(ctx), t, seen, how.Notice, stored)
}

// succeed outdates a request, and makes the one that its agent's next call would make.
func (r *Reviews) succeed(ctx context.Context, t *approval.Ticket, seen watched, notice notify.Data, recipe jsontext.Value) error {
	stored, err := r.approvals.Sends.Call(ctx, t)
	if err != nil {
		return err
	}
	content, err := r.approvals.Content(ctx, t.ID)
	if err == nil {
		t, err = r.approvals.Outdate(ctx, t, "")
	}
	if err != nil || t == nil || t.State != approval.Outdated || t.Successor != "" {
		return err
	}
	standing, err := r.approvals.Identities.Find(ctx, t.Identity)
	if err != nil || r.approvals.Identities.Stands(standing.Ticket) { // a call has been quicker to ask
		return err
	}
	showWatched(&content, r.redactor.ForApprover(), seen)
	_, err = r.approvals.Ask(ctx, approval.Asking{
		Previous: t, Standing: standing, Ticket: t.Again(seen.digest, summaryOf(content)), Content: content, Recipe: recipe, Call: stored,
		Expires:    t.Expires.Sub(t.Created),
		MaxPending: math.MaxInt, // it only takes the place of another
		With:       announceRequest(r.notifier, notice),
	})
	if errors.Is(err, approval.ErrOvertaken) {
		return nil
	}
	return err
}
