package authz

import (
	"context"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

const (
	// One read of the feed waits this long for a change. On a shared store the wait is short,
	// because each read also renews the lease. An unshared store has no lease.
	sharedWait   = 150 * time.Millisecond
	unsharedWait = time.Minute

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

// follow waits for one change in the feed, and renews the lease if none comes. It does not
// hold viewLock while it waits, so a read that hangs blocks nobody else.
func (r *Revocations) follow(ctx context.Context) error {
	v := r.view.Load()
	after, ok := v.cursor()
	if !ok {
		return r.revalidate(ctx)
	}
	wait := unsharedWait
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

// reload reads all revocations into a new view. That picks up a change whose writer died
// before adding it to the feed. The old view stays in use meanwhile.
func (r *Revocations) reload(ctx context.Context) {
	v, err := r.load(ctx)
	if err != nil {
		r.fail(ctx, err)
		return
	}
	_ = r.withViewLock(ctx, func() error { return r.install(ctx, v) }) // withViewLock logs and handles a failure
}

func (r *Revocations) trim(ctx context.Context) {
	err := r.store.Trim(ctx, feedName, store.PositionAt(r.store.Now().Add(-feedRetention)))
	if err != nil && ctx.Err() == nil {
		r.log.Warn("cannot trim the feed of revocations", "error", err)
	}
}
