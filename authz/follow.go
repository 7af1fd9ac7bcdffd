package authz

import (
	"context"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

const (
	// A read of the feed waits sharedWait, which renews a lease well in time, or
	// soleWait where there is no lease.
	sharedWait = 150 * time.Millisecond
	soleWait   = time.Minute

	retryPause     = 250 * time.Millisecond
	reloadInterval = 5 * time.Minute
	feedRetention  = time.Hour
)

// Run keeps the copy in memory current until ctx ends. It outlasts any failure
// of the store.
func (r *Revocations) Run(ctx context.Context) {
	var upkeep sync.WaitGroup
	defer upkeep.Wait()
	upkeep.Go(func() {
		for sleep(ctx, reloadInterval) {
			r.reload(ctx)
			r.trim(ctx)
		}
	})
	for ctx.Err() == nil {
		if err := r.follow(ctx); err != nil {
			sleep(ctx, retryPause)
		}
	}
}

// follow waits for a change, and renews the lease if none comes. It waits
// without the turn, so that a read that hangs holds nobody up.
func (r *Revocations) follow(ctx context.Context) error {
	v := r.view.Load()
	after, ok := v.cursor()
	if !ok {
		return r.repair(ctx)
	}
	wait := soleWait
	if v.leased {
		wait = sharedWait
	}
	start := time.Now()
	entries, err := r.readFeed(ctx, store.Span{After: after, Limit: 1, Wait: wait})
	if err != nil {
		r.fail(ctx, err)
		return err
	}
	if len(entries) > 0 {
		return r.sync(ctx)
	}
	v.confirm(start)
	return nil
}

// reload replaces the view, which finds a change whose writer died before
// announcing it. The old view stays in use while the new one loads.
func (r *Revocations) reload(ctx context.Context) {
	v, err := r.load(ctx)
	if err != nil {
		r.fail(ctx, err)
		return
	}
	_ = r.inTurn(ctx, func() error { return r.install(ctx, v) }) // inTurn deals with a failure
}

func (r *Revocations) trim(ctx context.Context) {
	err := r.store.Trim(ctx, feedName, store.PositionAt(r.store.Now().Add(-feedRetention)))
	if err != nil && ctx.Err() == nil {
		r.log.Warn("cannot trim the feed of revocations", "error", err)
	}
}
