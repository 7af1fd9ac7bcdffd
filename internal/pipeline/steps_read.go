package pipeline

import (
	"cmp"
	"context"
	"slices"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/recovery/steps"
	"github.com/toolgw/toolgw/internal/store"
)

// maxAsked is how many steps in doubt one decision asks the store about. Any others stay in doubt.
const maxAsked = 64

// stepReader gives one call's conditions the steps of its run. It asks the store only if a condition cannot be
// decided without them. It is nil under a config that never reads steps. The pipeline may call it all the same.
type stepReader struct {
	access *access
	// view is nil until the steps have been read for the present decision.
	view *steps.View
	// asked has the ids of the steps in doubt whose actions have been looked up, and notRun those that did not run.
	asked, notRun []string
	// used is set once a condition has read the steps.
	used bool
	// earlier is the call that this one was taken to stand for when it was admitted.
	earlier steps.Earlier
	// found is what the call's action answers, if the call was admitted only as its retry.
	found *idempotency.Verdict
}

// freshSteps returns the reader for a new decision under a config.
func (a *access) freshSteps(cfg *config.Config) *stepReader {
	if a.steps == nil && len(cfg.Steps) > 0 {
		a.steps = &stepReader{access: a}
	}
	if r := a.steps; r != nil {
		r.view, r.asked, r.notRun = nil, nil, nil
	}
	return a.steps
}

// judgeCall returns judge's verdict on the call. A call that the steps refuse may only be asking again for
// an earlier call's answer, as the retry of a payment does under "no payment yet". It is then judged by the
// steps that the earlier call was allowed by.
func (r *stepReader) judgeCall(ctx context.Context, v *expr.Variables, judge func() authz.Verdict) authz.Verdict {
	verdict, err := r.judge(ctx, v, judge)
	if r != nil && err == nil && verdict.Problem != nil && r.used && r.access.admission.config == nil {
		if problem := r.findEarlier(ctx, verdict.Settings); problem != nil {
			return authz.Verdict{Problem: problem, Settings: verdict.Settings}
		}
		if r.earlier != (steps.Earlier{}) {
			verdict, err = r.judge(ctx, v, judge)
		}
	}
	if err != nil {
		return authz.Verdict{Problem: call.CannotAsk("its store", err), Settings: verdict.Settings}
	}
	return verdict
}

// judge calls judge until its conditions lack nothing that the store can give. With an error it still returns
// the last verdict, in which those conditions could not be evaluated.
func (r *stepReader) judge(ctx context.Context, v *expr.Variables, judge func() authz.Verdict) (authz.Verdict, error) {
	if r == nil {
		return judge(), nil
	}
	for {
		given := r.variable()
		v.SetSteps(given)
		verdict := judge()
		if given.Used {
			r.used, r.access.rec.stepsSeen = true, r.view.Position
		}
		if verdict.Halt { // nothing can outrank it
			return verdict, nil
		}
		if further, err := r.supply(context.WithoutCancel(ctx), given.Wanted); err != nil || !further {
			return verdict, err
		}
	}
}

func (r *stepReader) variable() *expr.Steps {
	switch rec := r.access.rec; {
	case rec.call.Run == "":
		return &expr.Steps{Unusable: expr.NoRun}
	case r.view == nil:
		return &expr.Steps{}
	case r.earlier != steps.Earlier{}:
		return r.view.For(r.earlier, r.notRun)
	case rec.action == "" && rec.launch != nil:
		return r.view.For(steps.Earlier{Step: rec.launch.resumed}, r.notRun)
	default:
		return r.view.For(steps.Earlier{Step: rec.action}, r.notRun)
	}
}

// supply gets some of what the conditions lacked, and reports whether there was anything to get.
func (r *stepReader) supply(ctx context.Context, wanted expr.Wanted) (further bool, err error) {
	if wanted.List {
		p := r.access.latest()
		// The write of a dead gateway must be in doubt among the steps before its lock runs out, one time-out later.
		if err := idempotency.EndOrphans(ctx, p.Actions, r.access.tool.Timeout/2); err != nil {
			return false, err
		}
		r.view, err = p.Steps.Read(ctx, p.Journal.Name(r.access.call.Run))
		return true, err
	}
	if further, err := r.lookUp(ctx, wanted.Outcomes); further || err != nil {
		return further, err
	}
	if wanted.Contents == nil {
		return false, nil
	}
	return r.view.Fetch(ctx, wanted.Contents)
}

// lookUp asks what has become of the actions of steps in doubt. An action that turns out done is made a step
// before it ends, so the steps are read again afterwards.
func (r *stepReader) lookUp(ctx context.Context, doubts []*expr.Step) (further bool, _ error) {
	var refs []idempotency.Ref
	for _, step := range doubts {
		if len(r.asked) < maxAsked && !slices.Contains(r.asked, step.ID) {
			r.asked, refs = append(r.asked, step.ID), append(refs, idempotency.Ref{Key: r.view.ActionKey(step), ID: step.ID})
		}
	}
	if refs == nil {
		return false, nil
	}
	actions, err := r.access.latest().Actions.FindAll(ctx, refs)
	for i, action := range actions {
		if outcome := action.Outcome; outcome != call.Done && outcome != call.Pending && outcome != call.Unknown {
			r.notRun = append(r.notRun, refs[i].ID)
		}
	}
	r.view = nil
	return true, err
}

// findEarlier sets earlier if the call would get the answer that an earlier launch got, or is the retry of a write
// that has a step in its run.
func (r *stepReader) findEarlier(ctx context.Context, settings authz.Settings) *call.Problem {
	a, c := r.access, r.access.call
	settings.Apply(c) // the call's action goes by these
	c.Guess = string(guessAt(c, a.tool))
	p := a.latest()
	kept, err := peekResumed(ctx, p.Launches, p.Actions, a)
	if err != nil {
		return call.CannotAsk("its store", err)
	}
	if kept != nil {
		r.earlier = steps.Earlier{Step: cmp.Or(kept.Action, kept.Call), Ended: store.Position(cmp.Or(kept.Ended, kept.Began))}
		return nil
	}
	if c.Effect == call.Read || r.view == nil || !r.view.Has(c.Upstream, c.Tool) {
		return nil
	}
	found := p.begin(ctx, a, idempotency.Beginning{Look: true})
	if problem := found.Answer.Problem; problem != nil && problem.Code == call.Unavailable {
		return problem
	}
	r.earlier.Step = found.Action
	if found.Answered() {
		r.found = &found
	}
	if found.Waited {
		r.view = nil
	}
	return nil
}

// takeFound returns, once, the answer that findEarlier got from the call's action. The action must not be asked
// again, because it may owe its answer to one retry only.
func (r *stepReader) takeFound() *idempotency.Verdict {
	if r == nil {
		return nil
	}
	found := r.found
	r.found = nil
	return found
}

// beforeSending has a call judged again if the steps allowed it, and that may no longer hold: the last holder
// of its lock may have added one even if the call did not wait, or the call was taken for a retry and is none.
func (r *stepReader) beforeSending() {
	if r != nil && r.used {
		r.access.noteWait(r.access.call.Lock != "" || r.earlier != steps.Earlier{})
		r.earlier = steps.Earlier{}
	}
}
