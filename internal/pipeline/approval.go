package pipeline

import (
	"context"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/ops/notify"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
)

// approver gets one call its approval.
type approver struct {
	access    *access
	rec       *recorder
	approvals *approval.Approvals
	notifier  *notify.Notifier
	// name stands for the caller and the call's whole content. Calls with one name share a request.
	name string
	// identity stands for all wordings of the call, and viewer for its caller. Both may be empty.
	identity, viewer string
	// look finds the action with a key, or the call's own, and claims nothing.
	look func(actionKey string) idempotency.Verdict
	// run is the journal's name for the call's run, or empty if it has none.
	run        string
	maxPending int
	watcher    watcher
	// owner names the caller in whose MCP session a watched object is read.
	owner string
}

func newApprover(ctx context.Context, p *Pipeline, access *access, rec *recorder) *approver {
	c, tool := access.call, access.tool
	a := &approver{
		access: access, rec: rec, approvals: p.Approvals, notifier: p.Notifier,
		name: p.Actions.Content(c, tool), identity: p.Actions.Identity(c, tool), maxPending: p.Config.Approvals.MaxPending,
		watcher: p.watcher(), owner: p.Actions.Caller(c),
		look: func(actionKey string) idempotency.Verdict {
			return p.begin(ctx, access, idempotency.Beginning{Look: true, Follow: actionKey})
		},
	}
	if a.identity != "" {
		a.viewer = p.Actions.Owner(c)
	}
	if c.Run != "" {
		a.run = p.Journal.Name(c.Run)
	}
	return a
}

// approved is an approval that a call is about to spend.
type approved struct {
	approver *approver
	ticket   *approval.Ticket
}

// anyOperator is the need that one approval by anyone meets.
var anyOperator = &authz.Need{All: []config.Need{{Count: 1}}}

// spend uses the approval up, if the watched object is still the one that was approved. Otherwise
// it asks for a new approval.
func (ap *approved) spend(ctx context.Context, held *holds) *call.Problem {
	a, t := ap.approver, ap.ticket
	a.rec.approvalID = t.ID
	seen, problem := a.read(ctx)
	if problem != nil {
		return problem
	}
	ctx = context.WithoutCancel(ctx)
	if seen.digest != t.Watched {
		return a.afterChange(ctx, t, held, seen)
	}
	used, err := a.approvals.Use(ctx, approval.Spending(t.ID, held.holder()), held.actionKey, held.action, held.hasClaim)
	if err == nil && !used {
		return a.afterLoss(ctx, t.ID)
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
func (a *approver) afterChange(ctx context.Context, approved *approval.Ticket, held *holds, seen watched) *call.Problem {
	t, err := a.approvals.Outdate(ctx, approved, held.action)
	if err != nil {
		return call.CannotAsk("its store", err)
	}
	if t == nil || t.State != approval.Outdated { // an identical call has used it, and may itself have made the change
		return a.afterLoss(ctx, approved.ID)
	}
	t, problem := a.ask(ctx, t, held.actionKey, seen)
	if problem != nil {
		return problem
	}
	return a.pending(t, "What it acts on has changed since it was approved. ")
}

// afterLoss returns the problem of a call whose approval ended just before it could be spent.
func (a *approver) afterLoss(ctx context.Context, id string) *call.Problem {
	if t, err := a.approvals.Load(ctx, id); err == nil && a.approvals.Refuses(t) {
		return a.denied(t)
	}
	return justUsed()
}

func justUsed() *call.Problem {
	return call.Refuse(call.InProgress, "This call was not sent, because its approval has just been used by an identical call, "+
		"or is no longer valid. Send exactly the same call again.")
}

// afterDenial repeats a denial. If the watched object has changed since, it asks again.
func (a *approver) afterDenial(ctx context.Context, t *approval.Ticket, actionKey string) *call.Problem {
	seen, problem := a.read(ctx)
	if problem != nil || seen.digest == "" || seen.digest == t.Watched {
		return a.denied(t)
	}
	t, problem = a.ask(ctx, t, actionKey, seen)
	if problem != nil {
		return problem
	}
	return a.pending(t, "What it acts on has changed since it was denied. ")
}

func (a *approver) read(ctx context.Context) (watched, *call.Problem) {
	return a.watcher.readFor(ctx, a.access, a.owner)
}

// needs returns who has to approve the call.
func (a *approver) needs() []approval.Need { return needsOf(a.access.need) }

func needsOf(need *authz.Need) (needs []approval.Need) {
	if need != nil {
		for _, demand := range need.All {
			needs = append(needs, approval.Need(demand))
		}
	}
	return needs
}

// isStricter reports whether approvals that meet what was needed before may not meet what is needed now.
// Either may be nil.
func isStricter(now, before *authz.Need) bool {
	return slices.ContainsFunc(needsOf(now), func(need approval.Need) bool {
		return !slices.ContainsFunc(needsOf(before), func(met approval.Need) bool { return met.Implies(need) })
	})
}
