package delivery

import (
	"context"
	"errors"

	"github.com/toolgw/toolgw/internal/store"
)

// An ordered delivery is in up to two sequences: that of its run, and that of the object which it overwrites. All
// sequences go by when their deliveries were queued, so no two deliveries can wait for each other.
//
// A delivery steps behind an earlier one by a swap of its own record, after it has seen that one open. Whoever closes
// a delivery first ends it, and then writes the record of the next, even if that is not behind. One of the two swaps
// therefore fails or comes last, and no delivery can be left waiting for one that has gone.

// sequencePage is small, because the first or the last of a sequence is nearly always the one that is looked for.
const sequencePage = 4

var fromFirst, fromLast = store.Page{Limit: sequencePage}, store.Page{Limit: sequencePage, Reverse: true}

// sequences returns the indexes of a scope's run and object.
func (s Scope) sequences() (indexes []string) {
	if s.Run != "" {
		indexes = append(indexes, runIndex(s))
	}
	if s.Object != "" {
		indexes = append(indexes, "delivery/object/"+s.Object)
	}
	return indexes
}

// sequences returns the indexes in whose order a delivery is sent.
func (d *Delivery) sequences() []string {
	if !d.Ordered {
		return nil
	}
	return d.Scope.sequences()
}

// Waits reports whether a scope's run or object has an ordered delivery that a new write must not overtake.
func (ds *Deliveries) Waits(ctx context.Context, scope Scope) (bool, error) {
	for _, index := range scope.sequences() {
		last, err := ds.records.firstOpen(ctx, index, fromLast)
		if err != nil || last != nil && last.State == Queued {
			return last != nil, err
		}
		if last == nil {
			continue
		}
		// An agent may have the result of the last delivery a moment before that delivery has ended.
		if v, err := ds.courier.Check(ctx, last); err != nil || v.State == "" || v.State.Open() {
			return true, err
		}
	}
	return false, nil
}

// lastBefore returns the newest open delivery in the sequences of a new one, or nil.
func (rs records) lastBefore(ctx context.Context, d *Delivery) (newest *Delivery, _ error) {
	for _, index := range d.sequences() {
		last, err := rs.firstOpen(ctx, index, fromLast)
		if err != nil {
			return nil, err
		}
		if last != nil && (newest == nil || last.Queued.After(newest.Queued)) {
			newest = last
		}
	}
	return newest, nil
}

func (rs records) firstOpen(ctx context.Context, index string, page store.Page) (*Delivery, error) {
	for d, err := range rs.members(ctx, index, page) {
		if err != nil || d.Ordered && d.State.Open() {
			return d, err
		}
	}
	return nil, nil
}

// stepBehind takes a delivery out of its lane if an earlier one of its sequences is open, and reports whether
// there is one.
func (rs records) stepBehind(ctx context.Context, d *Delivery) (bool, error) {
	for _, index := range d.sequences() {
		first, err := rs.firstOpen(ctx, index, fromFirst)
		if err != nil {
			return false, err
		}
		if first != nil && first.ID != d.ID {
			next := *d
			next.Behind = true
			return true, rs.replace(ctx, d, next)
		}
	}
	return false, nil
}

// releaseNext lets the deliveries go that were next after one which has ended. One that has to wait in its other
// sequence steps behind again.
func (ds *Deliveries) releaseNext(ctx context.Context, ended *Delivery) error {
	for _, index := range ended.sequences() {
		if err := ds.releaseFirst(ctx, index, ended); err != nil {
			return err
		}
	}
	return nil
}

func (ds *Deliveries) releaseFirst(ctx context.Context, index string, ended *Delivery) error {
	for {
		first, err := ds.records.firstOpen(ctx, index, fromFirst)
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
}
