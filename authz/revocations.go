package authz

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

const (
	// checkTimeout is how long a call waits for a valid view.
	checkTimeout = 2 * time.Second
	// leaseMargin covers clocks that run at different rates, and calls admitted
	// in a lease's last moment.
	leaseMargin = 100 * time.Millisecond
)

// Revocations keeps revocations in a store, and judges calls by a copy in
// memory. It is safe for concurrent use. A process needs one for each store.
type Revocations struct {
	store   store.Store
	keyring *keyring.Keyring
	log     *slog.Logger

	view atomic.Pointer[view]
	// turn is held to change or replace the view, so that an older reading of a
	// record never overwrites a newer one.
	turn    chan struct{}
	repairs singleflight.Group
	failing atomic.Bool

	watchers watchers
}

// NewRevocations makes no round trip. Start Run to keep them off the path of
// calls as well.
func NewRevocations(s store.Store, k *keyring.Keyring, log *slog.Logger) *Revocations {
	r := &Revocations{store: s, keyring: k, log: log, turn: make(chan struct{}, 1)}
	r.view.Store(newView(k, s.Shared()))
	return r
}

// Check returns a problem if anything about a call is revoked, or if the store
// cannot say. While Run keeps up, a call that passes costs no round trip and no
// allocation.
func (r *Revocations) Check(ctx context.Context, c *call.Call) *call.Problem {
	v, err := r.validView(ctx, checkTimeout)
	if err != nil {
		return call.CannotAsk("the store", err)
	}
	s := subjectOf(c)
	if kind := v.match(&s); kind != "" {
		return refusal(kind)
	}
	return nil
}

// Revoke stores a revocation, at the store's time if it has none. Once it
// returns nil, Check refuses the party on every replica. After an error the
// revocation may or may not be stored, and revoking again is safe.
func (r *Revocations) Revoke(ctx context.Context, revocation Revocation) error {
	if err := revocation.Validate(); err != nil {
		return err
	}
	if revocation.Time.IsZero() {
		revocation.Time = r.store.Now()
	}
	revocation.Time = revocation.Time.UTC()
	key := recordKey(r.keyring, revocation.party())
	return r.change(ctx, store.Write{
		Key: key, Blind: true, Token: store.NewToken(),
		Value: keyring.SealValue(r.keyring, key, revocation),
		Join:  []store.Place{placeOf(key)},
	})
}

// Restore ends a revocation, as promptly as Revoke begins one, and reports
// whether there was one.
func (r *Revocations) Restore(ctx context.Context, kind, name string) (found bool, err error) {
	revocation := Revocation{Kind: kind, Name: name}
	if err := revocation.Validate(); err != nil {
		return false, err
	}
	key := recordKey(r.keyring, revocation.party())
	record, err := store.GetOne(ctx, r.store, key)
	if err != nil {
		return false, fmt.Errorf("reading the revocation: %w", err)
	}
	// Announced even if there is no record: an earlier Restore may have deleted
	// it and then failed.
	return record.Exists(), r.change(ctx, store.Write{Key: key, Blind: true, Leave: []string{indexName}})
}

// List returns every revocation in the store, the oldest first.
func (r *Revocations) List(ctx context.Context) ([]Revocation, error) {
	var list []Revocation
	for m, err := range store.Members(ctx, r.store, indexName, store.Page{Limit: pageSize}) {
		if err != nil {
			return nil, fmt.Errorf("listing revocations: %w", err)
		}
		revocation, err := keyring.UnsealValue[Revocation](r.keyring, m.Key, m.Value)
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", m.Key, err)
		}
		list = append(list, revocation)
	}
	slices.SortFunc(list, func(a, b Revocation) int {
		return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return list, nil
}

// change makes one write and waits until no view without it is in use.
func (r *Revocations) change(ctx context.Context, w store.Write) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// An operator who hangs up must not leave a change stored but unannounced.
	detached := context.WithoutCancel(ctx)
	if err := r.publish(detached, w); err != nil {
		r.fail(detached, err)
		return fmt.Errorf("the change may not have been stored; make it again: %w", err)
	}
	leasesOver := time.Now().Add(lease + leaseMargin)
	if err := r.sync(detached); err != nil {
		return fmt.Errorf("the change is stored, but could not be read back: %w", err)
	}
	if r.store.Shared() && !sleep(ctx, time.Until(leasesOver)) {
		return fmt.Errorf("the change is stored, but may not have reached every replica: %w", ctx.Err())
	}
	return nil
}

// publish takes two commits, because a batch applies its appends first and a
// replica would then read the record before it changed.
func (r *Revocations) publish(ctx context.Context, w store.Write) error {
	ctx, cancel := context.WithTimeout(ctx, 2*storeTimeout)
	defer cancel()
	if _, err := store.Swap(ctx, r.store, w); err != nil {
		return err
	}
	_, err := r.store.Commit(ctx, store.Batch{Appends: []store.Append{{Log: feedName, Data: []byte(w.Key)}}})
	return err
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
