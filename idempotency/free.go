package idempotency

import (
	"context"

	"github.com/toolgw/toolgw/internal/call"
)

// An action that had no effect gives back what it holds before it is freed. A retry, which waits
// for the action, then finds its charges, its lock and its approval available again. And if the
// gateway dies halfway, the action is still pending, so another gateway finishes the work.

// nobody is the Sender of a reservation that has been taken away from its gateway. Any gateway may
// free it at once.
const nobody = ""

// GiveBackFirst makes Finish store the result only once giveBack has succeeded. giveBack must be
// safe to repeat.
func (c *Claim) GiveBackFirst(giveBack func(context.Context) error) { c.giveBack = giveBack }

// disowned returns r as a reservation of nobody's.
func (r *record) disowned() record {
	next := *r
	next.WasUnknown = r.WasUnknown || r.State == call.Unknown || r.Accepted
	next.State, next.Sender, next.Reserved, next.Doubt = call.Pending, nobody, true, false
	next.Accepted = false
	return next
}

// free ends a reservation whose call will not end it. It does nothing if the record has changed.
func (ls *leases) free(ctx context.Context, r *record) error {
	if r.Sender != nobody {
		// Its gateway may only be paused. This write makes its Confirm fail, so that it cannot
		// send the call after the charges have been given back.
		next := r.disowned()
		writes := ls.records.put(r.key, r, next)
		if result, err := ls.records.swap(ctx, writes); err != nil || !result.Applied {
			return err
		}
		next.token = writes[0].Token
		r = &next
	}
	if ls.giveBack != nil {
		if err := ls.giveBack(ctx, r.view()); err != nil {
			return err
		}
	}
	next := *r
	next.State, next.Reserved = r.freed(), false
	_, err := ls.records.swap(ctx, ls.records.put(r.key, r, next))
	return err
}

// fence stores an abandoned claim's action as not run, under a key that holds nothing. The claim's
// write expects an empty key, so it can no longer be applied, however late it arrives.
func (e *ending) fence(ctx context.Context) (bool, error) {
	c := e.claim
	next := c.record
	next.State, next.Reserved, next.Window = call.NotRun, false, shortWindow.Microseconds()
	result, err := c.records.swap(ctx, c.records.put(next.key, nil, next))
	return result.Applied, err
}
