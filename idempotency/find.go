package idempotency

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

// Action is an action as Open and Find return it.
type Action struct {
	ID      string
	Key     string
	Outcome call.Outcome
	// While the outcome is pending or unknown, Call is the call that last held
	// the claim and Intent is what it gave to Begin.
	Call   string
	Intent []byte
	// SentBy is the last call that may have reached the tool. It is empty if the action has ended
	// without being resolved.
	SentBy string
	// Attached is what was given to Claim.Attach.
	Attached []byte
	// Listed and Diverted are as for a Claim.
	Listed, Diverted bool
	// Accepted is set for a pending action whose tool has answered that it will do the work later.
	Accepted bool
	// Delivery is the id of the stored call that has sent the action or is to send it. Queued is set for a
	// pending action that waits for that.
	Delivery string
	Queued   bool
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
		ID: r.ID, Key: r.key, Outcome: r.outcome(), Call: r.Call, Intent: r.Intent, SentBy: r.sentBy(), Attached: r.Attached,
		Listed: !r.Harmless, Diverted: r.Diverted, Accepted: r.Accepted, LastSent: r.lastSent(), Window: r.window(),
		Caller: r.Caller, Response: r.response(), Cursor: store.Cursor{Score: r.Began, Key: r.key}, record: r,
		Delivery: r.Delivery, Queued: r.State == queued,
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

// Ref is the key and the id that a Verdict gave for an action.
type Ref struct{ Key, ID string }

// FindAll is Find for several actions, and gives the zero Action for one that is not remembered. It
// reads them in one round trip, answers included, so the caller must keep their number small.
func (a *Actions) FindAll(ctx context.Context, refs []Ref) ([]Action, error) {
	var keys []string
	for _, ref := range refs {
		keys = append(keys, ref.Key, ownKey(ref.ID))
	}
	slices.Sort(keys)
	keys = slices.Compact(keys)
	stored, err := a.records.store.Get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	load := func(_ context.Context, key string) (*record, error) {
		i, _ := slices.BinarySearch(keys, key)
		return a.records.decode(key, stored[i])
	}
	actions := make([]Action, len(refs))
	for i, ref := range refs {
		r, err := a.findWith(ctx, load, ref.Key, ref.ID)
		if err != nil {
			return nil, err
		}
		if r != nil {
			actions[i] = r.view()
		}
	}
	return actions, nil
}
