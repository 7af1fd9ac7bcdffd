package delivery

import (
	"context"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

const (
	// pollTime is how soon a gateway notices the deliveries that are due. If there are none at all, a poll is one read.
	pollTime = time.Second
	// longestLook is the longest pause between two looks at a delivery that is Sending or Unknown.
	longestLook = time.Minute
)

// runner starts the lines that have work.
type runner struct {
	deliveries *Deliveries
	// deadlines expires and closes deliveries, and upstreams sends them.
	deadlines *line
	upstreams map[string]*line
	running   sync.WaitGroup
}

// Run sends, expires and closes deliveries until ctx ends.
func (ds *Deliveries) Run(ctx context.Context) {
	r := &runner{deliveries: ds, upstreams: map[string]*line{}}
	r.deadlines = newLine(ds, deadlineIndex, func() bool { return true })
	defer r.running.Wait()
	r.running.Go(func() { ds.census.run(ctx) })
	ticker := time.NewTicker(pollTime)
	defer ticker.Stop()
	for {
		r.poll(ctx)
		select {
		case <-ds.wake:
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// poll ignores the store's errors, since an outage is reported elsewhere.
func (r *runner) poll(ctx context.Context) {
	ds := r.deliveries
	if !r.startIfDue(ctx, r.deadlines) {
		return
	}
	names, _ := ds.records.upstreams(ctx)
	for _, name := range names {
		if r.upstreams[name] == nil {
			r.upstreams[name] = newLine(ds, ds.records.dueIndex(name), func() bool { return ds.courier.Serves(name) })
		}
		r.startIfDue(ctx, r.upstreams[name])
	}
}

// startIfDue makes a line work if its first delivery is due, and reports whether it may have any delivery.
func (r *runner) startIfDue(ctx context.Context, l *line) bool {
	if l.active.Load() {
		signal(l.wake)
		return true
	}
	first, _ := r.deliveries.records.store.Range(ctx, l.index, store.Page{Limit: 1})
	if len(first) > 0 && l.isDue(first[0]) && l.serves() {
		l.active.Store(true)
		r.running.Go(func() {
			defer l.active.Store(false)
			l.run(ctx)
		})
	}
	return len(first) > 0
}

// advance takes the next step with a delivery that is due.
func (ds *Deliveries) advance(ctx context.Context, d *Delivery) (Verdict, error) {
	switch {
	case !d.State.Open():
		return Verdict{}, ds.close(ctx, d)
	case !ds.Now().Before(d.Expires):
		return Verdict{}, ds.expire(ctx, d)
	case d.State != Queued:
		return Verdict{}, ds.look(ctx, d)
	}
	if behind, err := ds.stepBehind(ctx, d); behind || err != nil {
		return Verdict{}, err
	}
	v := ds.courier.Try(ctx, d)
	if v.Tool != Away { // there the whole line waits
		v.Wait = max(v.Wait, ds.pauseFor(d, longestPause))
	}
	return v, ds.apply(context.WithoutCancel(ctx), d, v)
}

// look follows a delivery that another gateway was sending, or whose outcome is unknown.
func (ds *Deliveries) look(ctx context.Context, d *Delivery) error {
	v, err := ds.courier.Check(ctx, d)
	if err != nil {
		return err
	}
	if v.State != Queued {
		v.Wait = ds.pauseFor(d, longestLook)
	}
	return ds.apply(ctx, d, v)
}

// pauseFor returns how long a delivery that cannot go on is left alone. That grows with its age.
func (ds *Deliveries) pauseFor(d *Delivery, longest time.Duration) time.Duration {
	return min(max(ds.Now().Sub(d.Queued)/8, firstPause/4), longest)
}
