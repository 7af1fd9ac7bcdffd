package idempotency

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

// ErrCannotResolve is wrapped by the error of a Resolve that was refused and changed nothing.
// That error's text tells an operator why.
var ErrCannotResolve = errors.New("cannot resolve")

// Action is an action as Open and Find return it.
type Action struct {
	ID      string
	Key     string
	Outcome call.Outcome
	// While the outcome is pending or unknown, Call is the call that last held
	// the claim and Intent is what it gave to Begin.
	Call   string
	Intent []byte
	// Attached is what was given to Claim.Attach.
	Attached []byte
	// Listed and Diverted are as for a Claim.
	Listed, Diverted bool
	// Accepted is set for a pending action whose tool has answered that it will do the work later.
	Accepted bool
	// LastSent is the latest time at which an unknown action's request may have been on its way.
	LastSent time.Time
	// Window is how long its result is remembered.
	Window time.Duration
	// Response is the tool's answer, or nil if none was kept. Caller is the ExactCaller who got it.
	Caller   string
	Response *call.Response
	// Cursor makes Open continue after this action.
	Cursor store.Cursor

	record *record
}

func (r *record) view() Action {
	return Action{
		ID: r.ID, Key: r.key, Outcome: r.State, Call: r.Call, Intent: r.Intent, Attached: r.Attached,
		Listed: !r.Harmless, Diverted: r.Diverted, Accepted: r.Accepted, LastSent: r.lastSent(), Window: r.window(),
		Caller: r.Caller, Response: r.response(), Cursor: store.Cursor{Score: r.Began, Key: r.key}, record: r,
	}
}

// Open lists the actions that have the given outcome, which is pending or unknown, newest first.
// It first ends the pending actions of dead gateways. An error is the last thing it yields.
func (a *Actions) Open(ctx context.Context, outcome call.Outcome, after store.Cursor) iter.Seq2[Action, error] {
	index := unknownIndex
	if outcome == call.Pending {
		index = pendingIndex
	}
	return func(yield func(Action, error) bool) {
		if err := a.leases.sweep(ctx, nil); err != nil {
			yield(Action{}, err)
			return
		}
		for m, err := range a.records.newestFirst(ctx, index, after) {
			var r *record
			if err == nil {
				r, err = a.records.decode(m.Key, m.Record)
			}
			if err != nil {
				yield(Action{}, err)
				return
			}
			if r.State == outcome && !yield(r.view(), nil) {
				return
			}
		}
	}
}

// Find returns an action by the key and id that its Verdict gave, if it is still
// remembered.
func (a *Actions) Find(ctx context.Context, key, id string) (Action, bool, error) {
	r, err := a.find(ctx, key, id)
	if r == nil || err != nil {
		return Action{}, false, err
	}
	return r.view(), true, nil
}

// find also looks under the action's own key, to which an unknown action may have been moved.
func (a *Actions) find(ctx context.Context, key, id string) (*record, error) {
	return a.findWith(ctx, a.records.load, key, id)
}

// findWith is find with another way to load a record.
func (a *Actions) findWith(ctx context.Context, load func(context.Context, string) (*record, error), key, id string) (*record, error) {
	for _, key := range []string{key, ownKey(id)} {
		r, err := load(ctx, key)
		if err == nil && r != nil && r.State == call.Pending {
			r, err = a.leases.checkSender(ctx, r)
		}
		if err != nil || r != nil && !r.isAlias() && r.ID == id {
			return r, err
		}
	}
	return nil, nil
}

// Resolve gives an unknown or accepted action the outcome done or not_run, through commit. It fails if the
// action has changed since it was found. It also refuses not_run while the action's request may
// still be on its way, unless force is set. If the caller has set action.Response, that is kept as
// the answer of a done action, and the next retry gets it as a replay.
func (a *Actions) Resolve(ctx context.Context, action Action, outcome call.Outcome, force bool, commit Commit) error {
	r := action.record
	switch {
	case r == nil:
		return fmt.Errorf("%w it: it is not an unknown action, or is no longer remembered", ErrCannotResolve)
	case r.State != call.Unknown && !r.Accepted:
		return fmt.Errorf("%w %s: its outcome is %s, not unknown", ErrCannotResolve, r.ID, r.State)
	}
	left := time.UnixMicro(r.SendBy).Sub(a.records.now())
	if outcome == call.NotRun && !force && (left > 0 || a.claims.of(r.Call) != nil) {
		return fmt.Errorf("%w %s as not run: the gateway that sent it may still be sending it; wait %s, "+
			"or add --force if you know that gateway is gone", ErrCannotResolve, r.ID, max(left, time.Second).Round(time.Second))
	}

	next := *r
	next.State, next.Accepted = outcome, false
	if outcome == call.NotRun {
		next = r.disowned()
	}
	if (r.Basis == byContent || r.Basis == byRetry) && r.Sets != "" {
		next.EndedBy = []string{r.Sets}
	}
	// The agent does not know the outcome, so its next equal call is a retry. But if it had the
	// tool's own answer, and its tool goes by dedupe.by: retry, an equal call is a repeat.
	next.Unseen = r.Basis != byRetry || !r.Answered
	if late := action.Response; late != nil && outcome == call.Done {
		next.Status, next.Header, next.body, next.Unseen = late.Status, replayHeader(late.Header), late.Body, true
	}
	writes := a.records.put(r.key, r, next)
	results, err := commit(ctx, writes...)
	if err == nil && !results[0].Applied {
		return fmt.Errorf("%w %s: it changed just now; look at it again", ErrCannotResolve, r.ID)
	}
	if err == nil && outcome == call.NotRun {
		next.token = writes[0].Token
		_ = a.leases.free(context.WithoutCancel(ctx), &next) // otherwise the next sweep or retry frees it
	}
	return err
}

// Forget ends the window of an action that has been undone, so that an equal call is a new action.
// An action with an idempotency key is kept, because a call with that key is still its retry. But
// its answer is no longer owed to anyone, so a call with a new made-up key is not.
func (a *Actions) Forget(ctx context.Context, key, id string) error {
	for {
		r, err := a.find(ctx, key, id)
		if err != nil || r == nil || r.State != call.Done || r.Basis == byKey && !r.Unseen {
			return err
		}
		writes := remove(r.key, r)
		if r.Basis == byKey {
			writes = a.records.putSeen(r)
		}
		if result, err := a.records.swap(ctx, writes); err != nil || result.Applied {
			return err
		}
	}
}
