package history

import (
	"context"
	"slices"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

const (
	// deletesAtOnce keeps a commit short, since the commits of calls wait behind it.
	deletesAtOnce = 128

	// sweepKey is a lease whose value is sweeping or resting. It only saves work: two sweeps at once do no harm.
	sweepKey   = "history:sweep"
	sweeping   = "sweeping"
	resting    = "resting"
	sweepLease = 15 * time.Second
	// After a sweep, all gateways rest for sweepRest, and for restPerPage more for each thousand keys in Redis.
	// So sweeps take about 2% of Redis's time, however much it holds.
	sweepRest   = 5 * time.Second
	restPerPage = 50 * time.Millisecond
)

// Unmoved returns how many records this gateway knows to be waiting. Another gateway may count some of them too.
func (r *Records) Unmoved() int {
	held, dropped := r.unmoved.count()
	return held + dropped
}

// Move is the Mover of the records that this gateway has written, or that its Sweep has found.
func (r *Records) Move(ctx context.Context) (more bool, _ error) {
	keys, more := r.unmoved.take()
	if len(keys) == 0 {
		return false, nil
	}
	err := r.move(ctx, keys)
	r.unmoved.settle(keys, err == nil)
	return more, err
}

func (r *Records) move(ctx context.Context, keys []string) error {
	found, err := r.source.Inspect(ctx, keys...)
	found = slices.DeleteFunc(found, func(p store.Placed) bool { return !p.Exists() })
	if err != nil || len(found) == 0 {
		return err
	}
	if err := r.copyOut(ctx, found); err != nil {
		return err
	}
	return r.remove(ctx, found)
}

// copyOut does all that has to be done before records leave Redis.
func (r *Records) copyOut(ctx context.Context, found []store.Placed) error {
	var latest, earliest []string
	var digests []store.Digest
	for _, p := range found {
		kind := r.kindOf(p.Key)
		if kind.CreateOnly {
			earliest = append(earliest, p.Key)
		} else if kind.Rewritten {
			latest = append(latest, p.Key)
		}
		if digest, ok := digestOf(kind, p); ok {
			digests = append(digests, digest)
		}
	}
	if err := r.db.Records().Add(ctx, found); err != nil {
		return err
	}
	if err := r.db.Records().DeleteOutdated(ctx, latest, earliest); err != nil {
		return err
	}
	if err := r.source.AddDigests(ctx, digests...); err != nil {
		return err
	}
	return r.Confirm(ctx)
}

// remove deletes records from Redis, with their places. One that has been written again stays, and its writer moves it.
func (r *Records) remove(ctx context.Context, found []store.Placed) error {
	for some := range slices.Chunk(found, deletesAtOnce) {
		deletes := make([]store.Write, len(some))
		for i, p := range some {
			deletes[i] = store.Write{Key: p.Key, If: p.Token}
		}
		if _, err := r.Store.Commit(ctx, store.Batch{Writes: deletes}); err != nil {
			return err
		}
	}
	return nil
}

// Sweep is the Mover that finds the records which no gateway has in its queue: those from before history was
// turned on, those of a gateway that has ended, and those that did not fit. It leaves them to Move. It also drops
// expired records from PostgreSQL. One gateway sweeps at a time.
func (r *Records) Sweep(ctx context.Context) (more bool, _ error) {
	_, dropped := r.unmoved.count()
	stored, err := store.GetOne(ctx, r.Store, sweepKey)
	if state := string(store.Held(r, stored).Value); err != nil || state == sweeping || state == resting && dropped == 0 {
		return false, err
	}
	lease := sweeper{store: r.Store, token: stored.Token}
	var prefixes []string
	for _, kind := range r.movable.Records {
		prefixes = append(prefixes, kind.Prefix)
	}
	rest := sweepRest
	for keys, err := range r.source.Keys(ctx, prefixes...) {
		if err != nil {
			return false, err
		}
		r.awaitRoom(ctx)
		if held, err := lease.keep(ctx); !held {
			return false, err
		}
		r.unmoved.add(keys...)
		rest += restPerPage
	}
	r.unmoved.found(dropped)
	if err := lease.set(ctx, resting, rest); err != nil {
		return false, err
	}
	return false, r.db.Records().DropExpired(ctx, r.Now())
}

// awaitRoom waits until half of the queue is free, so that a sweep leaves room for the records of calls.
func (r *Records) awaitRoom(ctx context.Context) {
	for held, _ := r.unmoved.count(); held > maxUnmoved/2 && ctx.Err() == nil; held, _ = r.unmoved.count() {
		sleep(ctx, moveEvery/10)
	}
}

// sweeper is one sweep's hold on sweepKey.
type sweeper struct {
	store store.Store
	// token is that of the lease as it was last seen or set, and renewAt is when to look again.
	token   store.Token
	renewAt time.Time
}

// keep takes or renews the lease when that is due. It reports false if another gateway has set it since.
func (s *sweeper) keep(ctx context.Context) (bool, error) {
	if s.store.Now().Before(s.renewAt) {
		return true, nil
	}
	stored, err := store.GetOne(ctx, s.store, sweepKey)
	if err != nil || stored.Token != s.token {
		return false, err
	}
	err = s.set(ctx, sweeping, sweepLease)
	return err == nil, err
}

// set writes the lease blindly, because Redis reports the loss of any other kind of write.
func (s *sweeper) set(ctx context.Context, state string, d time.Duration) error {
	s.token, s.renewAt = store.NewToken(), s.store.Now().Add(d/3)
	_, err := store.Swap(ctx, s.store, store.Lease(s.store, store.Write{Key: sweepKey, Blind: true, Token: s.token, Value: []byte(state)}, d))
	return err
}
