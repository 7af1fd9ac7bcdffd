package delivery

import (
	"context"
	"errors"

	"github.com/toolgw/toolgw/internal/store"
)

// A delivery steps behind an earlier one of its run by a swap of its own record, after it has seen that one open.
// Whoever closes a delivery first ends it, and then writes the record of the next, even if that is not behind. One of
// the two swaps therefore fails or comes last, and no delivery can be left waiting for one that has gone.

// runPage is small, because the first or the last delivery of a run is nearly always the one that is looked for.
const runPage = 4

// RunWaits reports whether a run has an ordered delivery that a new write must not overtake.
func (ds *Deliveries) RunWaits(ctx context.Context, run Scope) (bool, error) {
	last, err := ds.lastOfRun(ctx, run)
	if last == nil || last.State == Queued {
		return last != nil, err
	}
	// An agent may have the result of its run's last delivery a moment before that delivery has ended.
	v, err := ds.courier.Check(ctx, last)
	return v.State == "" || v.State.Open(), err
}

// lastOfRun returns a run's newest ordered delivery that is open, or nil.
func (ds *Deliveries) lastOfRun(ctx context.Context, run Scope) (*Delivery, error) {
	return ds.firstOpen(ctx, run, store.Page{Limit: runPage, Reverse: true})
}

func (ds *Deliveries) firstOpen(ctx context.Context, run Scope, page store.Page) (*Delivery, error) {
	for d, err := range ds.records.members(ctx, runIndex(run), page) {
		if err != nil || d.Ordered && d.State.Open() {
			return d, err
		}
	}
	return nil, nil
}

// stepBehind takes a delivery out of its lane if an earlier one of its run is open, and reports whether
// there is one.
func (ds *Deliveries) stepBehind(ctx context.Context, d *Delivery) (bool, error) {
	if !d.Ordered {
		return false, nil
	}
	first, err := ds.firstOpen(ctx, d.Scope, store.Page{Limit: runPage})
	if err != nil || first == nil || first.ID == d.ID {
		return false, err
	}
	next := *d
	next.Behind = true
	return true, ds.records.replace(ctx, d, next)
}

// releaseNext lets the delivery go that was next after one which has ended.
func (ds *Deliveries) releaseNext(ctx context.Context, ended *Delivery) error {
	for ended.Ordered {
		first, err := ds.firstOpen(ctx, ended.Scope, store.Page{Limit: runPage})
		if err != nil || first == nil || first.State != Queued && !first.Behind || first.Queued.Before(ended.Queued) {
			return err
		}
		next := *first
		next.Behind = false
		if now := ds.Now(); next.Due.Before(now) { // it joins the end of its lane, so that runs take turns
			next.Due = now
		}
		if err := ds.records.replace(ctx, first, next); !errors.Is(err, errChanged) {
			if ds.records.laneOf(first) != ds.records.laneOf(ended) {
				ds.Wake()
			}
			return err
		}
	}
	return nil
}
