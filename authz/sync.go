package authz

import (
	"context"
	"fmt"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

const (
	pageSize = 500
	// storeTimeout bounds one round trip. A whole load has no bound of its own,
	// or a large one might never finish.
	storeTimeout = 2 * time.Second
)

// validView returns a view that is valid now, and waits for one if it must. All
// who wait share one repair, which outlives their patience.
func (r *Revocations) validView(ctx context.Context, patience time.Duration) (*view, error) {
	if v := r.view.Load(); v.valid() {
		return v, nil
	}
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		select {
		case result := <-r.repairs.DoChan("", func() (any, error) { return nil, r.repair(context.Background()) }):
			if result.Err != nil {
				return nil, result.Err
			}
		case <-waiting.Done():
			return nil, fmt.Errorf("waiting for the revocations: %w", waiting.Err())
		}
		if v := r.view.Load(); v.valid() {
			return v, nil
		}
	}
}

// sync gives the view every change that was announced before it was called.
func (r *Revocations) sync(ctx context.Context) error {
	return r.inTurn(ctx, func() error { return r.update(ctx) })
}

// repair is sync, unless somebody else has made the view good meanwhile.
func (r *Revocations) repair(ctx context.Context) error {
	return r.inTurn(ctx, func() error {
		v := r.view.Load()
		if _, ok := v.cursor(); ok && v.valid() {
			return nil
		}
		return r.update(ctx)
	})
}

// inTurn does work on the view, and tells the watchers what came of it.
func (r *Revocations) inTurn(ctx context.Context, work func() error) error {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := work(); err != nil {
		r.fail(ctx, err)
		return err
	}
	if r.failing.Swap(false) {
		r.log.Info("revocations are current again")
	}
	r.watchers.judge(r.view.Load())
	return nil
}

// fail drops the view: a store that failed may come back with other contents.
// The end of ctx is no failure of the store.
func (r *Revocations) fail(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return
	}
	r.view.Load().drop()
	if !r.failing.Swap(true) {
		r.log.Warn("cannot read revocations; calls are refused until the store answers", "error", err)
	}
	r.schedulePatrol()
}

// update catches up if the feed allows, and else loads anew. It needs the turn.
func (r *Revocations) update(ctx context.Context) error {
	v := r.view.Load()
	if _, ok := v.cursor(); ok {
		return r.catchUp(ctx, v)
	}
	v, err := r.load(ctx)
	if err != nil {
		return err
	}
	return r.install(ctx, v)
}

// load reads every record into a new view. It takes the feed's end first, so
// that whatever changes during the walk is read again.
func (r *Revocations) load(ctx context.Context) (*view, error) {
	v := newView(r.keyring, r.store.Shared())
	v.confirmed = time.Now()
	last, err := r.readFeed(ctx, store.Span{Limit: 1, Reverse: true})
	if err != nil {
		return nil, err
	}
	if len(last) > 0 {
		v.position = last[0].Position
	}
	for page := (store.Page{Limit: pageSize}); ; {
		members, err := r.readIndex(ctx, page)
		if err != nil {
			return nil, err
		}
		for _, m := range members {
			v.apply(m.Key, m.Record)
			page.After = m.Cursor
		}
		if len(members) < page.Limit {
			return v, nil
		}
	}
}

// install puts a loaded view to use. It needs the turn.
func (r *Revocations) install(ctx context.Context, v *view) error {
	if err := r.catchUp(ctx, v); err != nil {
		return err
	}
	r.view.Store(v)
	return nil
}

// catchUp applies the feed up to its end. It needs the turn.
func (r *Revocations) catchUp(ctx context.Context, v *view) error {
	for {
		after, _ := v.cursor()
		start := time.Now()
		entries, err := r.readFeed(ctx, store.Span{After: after, Limit: pageSize})
		if err == nil && len(entries) > 0 {
			err = r.applyChanges(ctx, v, entries)
		}
		if err != nil {
			return err
		}
		if len(entries) < pageSize {
			v.confirm(start)
			return nil
		}
	}
}

func (r *Revocations) applyChanges(ctx context.Context, v *view, entries []store.Entry) error {
	keys := make([]string, len(entries))
	for i, e := range entries {
		keys[i] = string(e.Data)
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	records, err := r.store.Get(ctx, keys...)
	if err != nil {
		return err
	}
	for i, record := range records {
		v.apply(keys[i], record)
	}
	v.advance(entries[len(entries)-1].Position)
	return nil
}

func (r *Revocations) readFeed(ctx context.Context, span store.Span) ([]store.Entry, error) {
	ctx, cancel := context.WithTimeout(ctx, span.Wait+storeTimeout)
	defer cancel()
	span.Confirmed = true // a primary that was replaced would never tell of a revocation
	return r.store.Read(ctx, feedName, span)
}

func (r *Revocations) readIndex(ctx context.Context, page store.Page) ([]store.Member, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	return r.store.Range(ctx, indexName, page)
}
