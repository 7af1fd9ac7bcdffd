package pipeline

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/call/model"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/recovery/resume"
	"github.com/toolgw/toolgw/internal/store"
)

// launch is one call's part in a launch of its agent. A call that names no launch has a nil one, which does nothing.
type launch struct {
	store     *resume.Launch
	access    *access
	actions   *idempotency.Actions
	journal   *journal.Journal
	approvals *approval.Approvals
	limits    *config.Requests

	launchCall
	// resumed and live are as in the call's record.
	resumed, live string
	// doubt is as in resume.Found.
	doubt *resume.Entry
	// guarded is set once the guard has let the call pass.
	guarded bool
	// entry is set once the call has been announced.
	entry *resume.Entry
	// owed is the entry whose answer the call has got from its action, and again is set if the launch has had that before.
	owed  *resume.Entry
	again bool
}

// enterLaunch enters a call in its launch. It returns an answer if the call is not to be sent: the one that an
// earlier launch got, or a refusal.
func enterLaunch(ctx context.Context, p *Pipeline, access *access) *call.Answer {
	c := access.call
	if c.Launch == "" || access.tool.Exempt || access.observer.on {
		return nil
	}
	if c.Run == "" {
		// Where the config names runs from the arguments, a model call or a read often has none, and can do no harm.
		if (c.Effect == call.Read || model.Is(c)) && slices.ContainsFunc(p.Config.Upstreams, (*config.Upstream).NamesRuns) {
			return nil
		}
		return &call.Answer{Problem: call.Refuse(call.BadRequest, "This call was not sent, because it names a launch but no run. "+
			"A launch is one life of an agent within a run, so name the run too: with Toolgw-Run, or with the token's run_id.")}
	}
	l := &launch{access: access, actions: p.Actions, journal: p.Journal, approvals: p.Approvals, limits: &p.Config.Requests}
	var err error
	if l.launchCall, err = describeForLaunch(ctx, p.Launches, p.Actions, access); err == nil {
		l.store, err = p.Launches.Enter(ctx, l.launcher, p.Config.Runs.Keep)
	}
	if err != nil {
		return launchRefusal(err)
	}
	if l.store.HasExpired() {
		return nil
	}
	access.rec.launch = l
	switch {
	case l.role == roleOutside, l.store.IsFirst():
		return nil
	case l.role == roleSignIn:
		l.live = resume.LiveSignIn
		return nil
	}
	if answer := l.replay(ctx); answer != nil {
		return answer
	}
	return l.guard(ctx)
}

// peekResumed returns the entry of the earlier call whose answer a call would get, or nil. It changes nothing,
// so it can be asked about a call that has not been admitted.
func peekResumed(ctx context.Context, launches *resume.Launches, actions *idempotency.Actions, access *access) (*resume.Entry, error) {
	if c := access.call; c.Launch == "" || c.Run == "" || access.tool.Exempt || access.observer.on {
		return nil, nil
	}
	d, err := describeForLaunch(ctx, launches, actions, access)
	if err != nil {
		return nil, err
	}
	return launches.Peek(ctx, d.launcher, d.request)
}

// replay returns the answer that an earlier launch got for the call, or nil if the call is live.
func (l *launch) replay(ctx context.Context) *call.Answer {
	if l.access.tool.ResumeLive && !l.request.Kind.Lasting() {
		l.live = resume.LiveByConfig
		return nil
	}
	found, err := l.find(ctx)
	l.doubt, l.live = found.Doubt, found.Live
	if err = cmp.Or(err, ctx.Err()); err != nil {
		l.giveBack(ctx)
		return launchRefusal(err)
	}
	switch {
	case found.Entry == nil:
		return nil
	case l.access.tool.ResumeLive: // its action answers it, as without a launch
		l.live = resume.LiveByConfig
		return nil
	case found.Entry.Kind == resume.Looks && !found.Running && found.Answer.Response == nil:
		l.live = resume.LiveTooLarge
		return nil
	}
	e, rec := found.Entry, l.access.rec
	l.live, rec.action, rec.actionKey = "", e.Action, e.ActionKey
	if found.Running {
		return &call.Answer{Problem: earlierProblem(e, call.Pending)}
	}
	if found.Delivery != "" {
		p := idempotency.QueuedProblem(found.Delivery, "an earlier launch asked for it, and it is still waiting to be sent")
		p.DuplicateOf = found.Delivery
		return &call.Answer{Problem: p}
	}
	l.resumed = e.Call
	l.noteDelivered(ctx, e)
	if found.Answer.Response == nil {
		return &call.Answer{Problem: notKeptProblem(e)}
	}
	return &call.Answer{Outcome: found.Answer.Outcome, Response: found.Answer.Response, Repeat: found.Answer.Repeat, Replayed: true}
}

// giveBack frees the position of a call that does not get its answer.
func (l *launch) giveBack(ctx context.Context) {
	if l.store.GiveBack(context.WithoutCancel(ctx)) != nil {
		l.actions.Postpone(l.store.GiveBack)
	}
}

// find waits while the earlier call is still with its tool, for as long as the tool may take to answer this one.
// A model's stream has no such limit, but it ends soon once its agent has gone.
func (l *launch) find(ctx context.Context) (found resume.Found, err error) {
	patience := max(l.access.tool.Hold, l.access.tool.Timeout)
	if l.role == roleModel {
		patience = longestStream
	}
	l.poll(ctx, patience, func() bool {
		found, err = l.store.Find(ctx, l.request, l.judgeEqual)
		return err != nil || !found.Running
	})
	return found, err
}

// longestStream bounds the wait for a model's answer to an earlier launch.
const longestStream = time.Hour

// poll calls done until it reports true, patience has passed or ctx ends.
func (l *launch) poll(ctx context.Context, patience time.Duration, done func() bool) {
	until := time.Now().Add(patience)
	for pause := firstVerifyPoll; !done() && time.Now().Before(until); pause = min(2*pause, longestVerifyPoll) {
		l.access.rest()
		l.access.noteWait(true)
		select {
		case <-time.After(min(pause, time.Until(until))):
		case <-ctx.Done():
			return
		}
	}
}

// launchRefusal returns the answer for an error of package resume.
func launchRefusal(err error) *call.Answer {
	p := call.CannotAsk("its store", err)
	switch {
	case errors.Is(err, context.Canceled):
		p.Detail = "This call was not sent, because its agent left before it could be answered."
	case errors.Is(err, store.ErrHistoryAway):
		p = call.CannotAsk("the database that holds the earlier launch's answers", err)
	case errors.Is(err, resume.ErrAnswerLost):
		p.Detail = "This call was not sent, because an earlier launch has made it, and the database that held its answer has lost that. " +
			"Ask a person to restore the database, or to check what the run has done with `toolgw runs show` and then use a new run id."
		p.Next = call.AskHuman
	case errors.Is(err, resume.ErrFenced):
		p = call.Refuse(call.Revoked, "This call was not sent, because a later launch of this agent has taken over the run. Stop: that launch goes on with the work.")
		p.Rule = resume.RuleFenced
	case errors.Is(err, resume.ErrExpired):
		p = call.Refuse(call.Denied, "This call was not sent, because the answers that were kept for this run have expired (runs.keep), so it cannot be resumed. "+
			"Starting it over could repeat its writes. Ask a person to check what the run has done with `toolgw runs show`, "+
			"and then to use a new run id, or to name no launch (`toolgw run --no-replay`).")
		p.Rule, p.Next = resume.RuleExpired, call.AskHuman
	}
	return &call.Answer{Problem: p}
}
