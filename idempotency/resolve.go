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

// ErrCannotResolve is wrapped by the errors of Resolve that changed nothing and
// that say why.
var ErrCannotResolve = errors.New("cannot resolve")

// Action is what an operator may know of an action.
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
	// LastSent is the latest that a request of an unknown action may have been on its way.
	LastSent time.Time
	// Response is the one that was kept, or nil.
	Response *call.Response
	// Cursor is where Open goes on after this action.
	Cursor store.Cursor

	record *record
}

func (r *record) view() Action {
	return Action{
		ID: r.ID, Key: r.key, Outcome: r.State, Call: r.Call, Intent: r.Intent, Attached: r.Attached,
		Listed: !r.Harmless, Diverted: r.Diverted, LastSent: r.lastSent(),
		Response: r.response(), Cursor: store.Cursor{Score: r.Began, Key: r.key}, record: r,
	}
}

// Now is the time on the store's clock.
func (a *Actions) Now() time.Time { return a.store.Now() }

// Open lists the actions whose outcome is pending, or else those whose outcome
// is unknown, newest first. An error is the last thing it yields.
func (a *Actions) Open(ctx context.Context, outcome call.Outcome, after store.Cursor) iter.Seq2[Action, error] {
	index := unknownIndex
	if outcome == call.Pending {
		index = pendingIndex
	}
	return func(yield func(Action, error) bool) {
		if err := a.sweep(ctx, nil); err != nil {
			yield(Action{}, err)
			return
		}
		for m, err := range store.Members(ctx, a.store, index, store.Page{After: after, Limit: 256, Reverse: true}) {
			var r *record
			if err == nil {
				r, err = a.decode(m.Key, m.Record)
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

func (a *Actions) find(ctx context.Context, key, id string) (*record, error) {
	for _, key := range []string{key, asideKey(id)} {
		r, err := a.load(ctx, key)
		if err == nil && r != nil && r.State == call.Pending {
			r, err = a.checkSender(ctx, r)
		}
		if err != nil || r != nil && r.ID == id {
			return r, err
		}
	}
	return nil, nil
}

// Resolve gives an unknown action the outcome done or not_run, through commit,
// unless it has changed since it was found. Freeing an action that its gateway may
// still be sending needs force. If action.Response has been set, it is kept as the
// result of a done action, and the next retry is replayed.
func (a *Actions) Resolve(ctx context.Context, action Action, outcome call.Outcome, force bool, commit Commit) error {
	r := action.record
	switch {
	case r == nil:
		return fmt.Errorf("%w it: it is not an unknown action, or is no longer remembered", ErrCannotResolve)
	case r.State != call.Unknown:
		return fmt.Errorf("%w %s: its outcome is %s, not unknown", ErrCannotResolve, r.ID, r.State)
	}
	left := time.UnixMicro(r.SendBy).Sub(a.store.Now())
	if outcome == call.NotRun && !force && (left > 0 || a.held(r.Call) != nil) {
		return fmt.Errorf("%w %s as not run: the gateway that sent it may still be sending it; wait %s, "+
			"or add --force if you know that gateway is gone", ErrCannotResolve, r.ID, max(left, time.Second).Round(time.Second))
	}

	next := *r
	next.State = outcome
	if (r.Basis == byContent || r.Basis == byRetry) && r.Sets != "" {
		next.EndedBy = []string{r.Sets}
	}
	// Its agent is still owed the news, unless it had the tool's own answer.
	next.Unseen = r.Basis == byRetry && !r.Answered
	if late := action.Response; late != nil && outcome == call.Done {
		next.Status, next.Header, next.body, next.Unseen = late.Status, replayHeader(late.Header), late.Body, true
	}
	results, err := commit(ctx, a.put(r.key, r, next))
	if err == nil && !results[0].Applied {
		return fmt.Errorf("%w %s: it changed just now; look at it again", ErrCannotResolve, r.ID)
	}
	return err
}

// Forget ends the window of a done action that has been undone, so that the same
// call is a new action. One with a key stays: that key still means the old action.
func (a *Actions) Forget(ctx context.Context, key, id string) error {
	for {
		r, err := a.find(ctx, key, id)
		if err != nil || r == nil || r.State != call.Done || r.Basis == byKey {
			return err
		}
		if result, err := store.Swap(ctx, a.store, remove(r.key, r)); err != nil || result.Applied {
			return err
		}
	}
}
