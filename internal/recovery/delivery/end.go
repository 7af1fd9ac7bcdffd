package delivery

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

// closeTime is how long the gateway that has ended a delivery has to close it, before any other does.
const closeTime = 2 * time.Second

// The errors of Cancel.
var (
	ErrNotFound = errors.New("there is no such delivery")
	ErrSending  = errors.New("it is being sent just now")
	ErrEnded    = errors.New("it has ended already")
)

// outcomes has the outcome that each state implies. Expired, Cancelled and Dropped may also follow a send.
var outcomes = map[State]call.Outcome{
	Queued: call.Pending, Sending: call.Pending, Unknown: call.Unknown, Done: call.Done, Failed: call.Failed,
	Refused: call.NotRun, Expired: call.NotRun, Cancelled: call.NotRun, Dropped: call.NotRun,
}

// Cancel ends a delivery for an operator, and returns it. With ErrEnded or ErrSending it returns the delivery as it
// is. If the delivery's outcome is unknown it stays so, and cancelling only lets the rest of its run go on.
func (ds *Deliveries) Cancel(ctx context.Context, id, operator, reason string) (*Delivery, error) {
	for {
		d, err := ds.records.load(ctx, id)
		if err != nil || d == nil {
			return nil, cmp.Or(err, ErrNotFound)
		}
		if err := ds.cancel(ctx, d, operator, reason); !errors.Is(err, errChanged) {
			return d, err
		}
	}
}

func (ds *Deliveries) cancel(ctx context.Context, d *Delivery, operator, reason string) error {
	if !d.State.Open() {
		return ErrEnded
	}
	if err := ds.catchUp(ctx, d); err != nil {
		return err
	}
	switch {
	case !d.State.Open():
		return ErrEnded
	case d.State == Sending:
		return ErrSending
	case d.State == Queued:
		if err := ds.courier.Withdraw(ctx, d, operator, reason); err != nil {
			return err
		}
	}
	next := ds.after(d, Verdict{State: Cancelled, Outcome: unlessQueued(d), Operator: operator})
	next.Detail = reason
	if err := ds.records.replace(ctx, d, next); err != nil {
		return err
	}
	_ = ds.close(context.WithoutCancel(ctx), d) // it is cancelled all the same, and Run closes it
	return nil
}

// unlessQueued returns the outcome with which a delivery is given up.
func unlessQueued(d *Delivery) call.Outcome {
	if d.State == Queued {
		return call.NotRun
	}
	return call.Unknown
}

// catchUp brings an open delivery's state into line with its action's.
func (ds *Deliveries) catchUp(ctx context.Context, d *Delivery) error {
	v, err := ds.courier.Check(ctx, d)
	if err != nil || v.State == "" || v.State == d.State {
		return err
	}
	return ds.apply(ctx, d, v)
}

// expire ends an open delivery whose time is over, unless it is being sent.
func (ds *Deliveries) expire(ctx context.Context, d *Delivery) error {
	if err := ds.catchUp(ctx, d); err != nil || !d.State.Open() {
		return err
	}
	v := Verdict{State: Expired, Outcome: unlessQueued(d)}
	switch {
	case d.State == Sending:
		v = Verdict{Wait: firstPause}
	case d.State == Unknown:
		v.Detail = "its outcome is still unknown, and later writes no longer wait for it"
	case d.Behind:
		v.Detail = "an earlier write had not ended"
	}
	return ds.apply(ctx, d, v)
}

// after returns a delivery as a verdict leaves it.
func (ds *Deliveries) after(d *Delivery, v Verdict) Delivery {
	next := *d
	next.State, next.Detail, next.Due = cmp.Or(v.State, d.State), cmp.Or(v.Detail, d.Detail), ds.Now().Add(v.Wait)
	next.Outcome, next.Operator = cmp.Or(v.Outcome, outcomes[next.State]), v.Operator
	if !next.State.Open() {
		next.Due = ds.Now().Add(closeTime)
	}
	return next
}

// apply stores a verdict, and closes the delivery if that has ended it.
func (ds *Deliveries) apply(ctx context.Context, d *Delivery, v Verdict) error {
	if err := ds.records.replace(ctx, d, ds.after(d, v)); err != nil || d.State.Open() {
		return err
	}
	return ds.close(ctx, d)
}

// close does all that follows from a delivery's end. It is safe to repeat.
func (ds *Deliveries) close(ctx context.Context, d *Delivery) error {
	event, err := ds.courier.Close(ctx, d)
	if err != nil {
		return err
	}
	if err := ds.releaseNext(ctx, d); err != nil {
		return err
	}
	results, err := ds.records.store.Commit(ctx, store.Batch{Writes: append(event, ds.records.closed(d)...)})
	if err == nil && results[len(results)-1].Applied {
		ds.census.remove(d)
	}
	return err
}
