package authz

import (
	"context"
	"fmt"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

const (
	pageSize = 500
	// storeTimeout limits one round trip. Loading all revocations has no overall limit,
	// because a large load might then never finish.
	storeTimeout = 2 * time.Second
)

// validView returns a view that is valid now, and waits up to timeout for one. All who wait
// share one revalidation, which goes on even after they have given up.
func (r *Revocations) validView(ctx context.Context, timeout time.Duration) (*view, error) {
	if v := r.view.Load(); v.valid() {
		return v, nil
	}
	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for {
		select {
		case result := <-r.revalidations.DoChan("", func() (any, error) { return nil, r.revalidate(context.Background()) }):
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

// sync applies to the view every change that was in the feed when sync was called.
func (r *Revocations) sync(ctx context.Context) error {
	return r.withViewLock(ctx, func() error { return r.update(ctx) })
}

// revalidate is like sync, but does nothing if the view became valid while it waited for the
// lock.
func (r *Revocations) revalidate(ctx context.Context) error {
	return r.withViewLock(ctx, func() error {
		v := r.view.Load()
		if _, ok := v.cursor(); ok && v.valid() {
			return nil
		}
		return r.update(ctx)
	})
}

// withViewLock runs work while it holds viewLock. Afterwards it checks the watched calls
// against the view.
func (r *Revocations) withViewLock(ctx context.Context, work func() error) error {
	select {
	case r.viewLock <- struct{}{}:
		defer func() { <-r.viewLock }()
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

// fail discards the view after an error of the store, because the store may come back with
// different contents. It does nothing if ctx has ended, which is not the store's fault.
func (r *Revocations) fail(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return
	}
	r.view.Load().drop()
	if !r.failing.Swap(true) {
		r.log.Warn("cannot read revocations; calls are refused until the store answers", "error", err)
	}
	r.scheduleLeaseCheck()
}

// update applies the feed to the view, or loads a new view if this one is too old or was
// discarded. The caller holds viewLock.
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

// load reads every revocation into a new view. It notes the end of the feed first, so that
// catchUp later applies whatever changes during the load.
func (r *Revocations) load(ctx context.Context) (*view, error) {
	v := newView(r.keyring, r.store.Shared())
	v.confirmed, v.signs = time.Now(), r.store.Loss().Signs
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

// install brings a loaded view up to date and makes it the current one. The caller holds
// viewLock.
func (r *Revocations) install(ctx context.Context, v *view) error {
	if err := r.catchUp(ctx, v); err != nil {
		return err
	}
	if err := r.keepLost(ctx, r.view.Load(), v); err != nil {
		return err
	}
	r.view.Store(v)
	return nil
}

// catchUp applies the feed up to its end. The caller holds viewLock.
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
	span.Confirmed = true // a Redis primary that has been replaced would never show new revocations
	return r.store.Read(ctx, feedName, span)
}

func (r *Revocations) readIndex(ctx context.Context, page store.Page) ([]store.Member, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	return r.store.Range(ctx, indexName, page)
}
