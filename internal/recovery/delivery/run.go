package delivery

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

const (
	// pollTime is how soon a gateway notices the deliveries that are due. If there are none at all, a poll is one read.
	pollTime = time.Second
	// longestLook is the longest pause between two looks at a delivery that is Sending or Unknown.
	longestLook = time.Minute
	// refusalPause slows a worker down whose delivery was told to wait by the gateway itself. A limit may
	// say so to a great many in a row.
	refusalPause = 50 * time.Millisecond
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
	r.deadlines = newLine(ds, "delivery/lease/deadlines", func() bool { return true })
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
	if !r.startIfDue(ctx, r.deadlines, []string{deadlineIndex}) {
		return
	}
	lanes, _ := ds.records.lanes(ctx)
	maps.DeleteFunc(r.upstreams, func(upstream string, l *line) bool { return lanes[upstream] == nil && !l.active.Load() })
	for upstream, indexes := range lanes {
		if r.upstreams[upstream] == nil {
			leaseKey := "delivery/lease/" + ds.records.keys.Name("upstream", upstream)
			r.upstreams[upstream] = newLine(ds, leaseKey, func() bool { return ds.courier.Serves(upstream) })
		}
		r.startIfDue(ctx, r.upstreams[upstream], indexes)
	}
}

// startIfDue makes a line work if one of its indexes has a delivery that is due. It reports whether the line may have
// any delivery at all.
func (r *runner) startIfDue(ctx context.Context, l *line, indexes []string) (hasAny bool) {
	l.indexes.Store(&indexes)
	if l.active.Load() {
		signal(l.wake)
		return true
	}
	for _, index := range indexes {
		first, _ := r.deliveries.records.store.Range(ctx, index, store.Page{Limit: 1})
		hasAny = hasAny || len(first) > 0
		if len(first) > 0 && r.deliveries.isDue(first[0]) && l.serves() {
			l.active.Store(true)
			r.running.Go(func() {
				defer l.active.Store(false)
				l.run(ctx)
			})
			break
		}
	}
	return hasAny
}

func (ds *Deliveries) isDue(m store.Member) bool { return m.Score <= ds.Now().UnixMicro() }

// work is what a worker does with a member of an index.
func (ds *Deliveries) work(ctx context.Context, index string, m store.Member) (Verdict, error) {
	// It may have been cancelled or postponed since its index was read.
	if now, err := store.GetOne(ctx, ds.records.store, m.Key); err != nil || now.Token != m.Token {
		return Verdict{}, cmp.Or(err, errChanged)
	}
	d, err := ds.records.decode(m.Key, m.Record)
	if err != nil { // a newer gateway may have written it; postpone it, so that it keeps no other from its turn
		ds.log.Warn("a queued call cannot be read", "error", err)
		later := []store.Place{{Index: index, Score: ds.Now().Add(longestLook).UnixMicro()}}
		_, err = store.Swap(ctx, ds.records.store, store.Write{Key: m.Key, If: m.Token, Token: store.NewToken(), Value: m.Value, Join: later})
		return Verdict{}, err
	}
	v, err := ds.advance(ctx, d)
	if v.Tool == Unasked && v.Wait > 0 && d.State.Open() {
		time.Sleep(refusalPause)
	}
	return v, err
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
	if behind, err := ds.records.stepBehind(ctx, d); behind || err != nil {
		return Verdict{}, err
	}
	v := ds.courier.Try(ctx, d)
	if v.Tool != Away { // there its lane waits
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
