package idempotency

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// Commit stores an audit record and then, in the same round trip, the writes. If
// it fails it keeps trying by itself, so that no action changes off the record,
// unless its error is ErrDropped.
type Commit func(ctx context.Context, with ...store.Write) ([]store.Result, error)

// ErrDropped is the error of a Commit that has kept nothing, and has to be called
// again.
var ErrDropped = errors.New("the audit log has no room for the record")

// Options are what Actions needs from the rest of the gateway.
type Options struct {
	Store store.Store
	Keys  *keyring.Keyring
	Log   *slog.Logger
	// Lease is how long a gateway may be silent before its running actions turn
	// unknown.
	Lease time.Duration
	// Intent returns the Commit that audits the intent of an action whose sender
	// has not reported back.
	Intent func(Action) Commit
}

// Actions is one gateway's handle on the actions in a store.
type Actions struct {
	store  store.Store
	keys   *keyring.Keyring
	log    *slog.Logger
	lease  time.Duration
	intent func(Action) Commit
	// self names this process as a sender.
	self string

	mu sync.Mutex
	// claims holds, by call, every claim of ours whose end is not yet stored.
	claims map[string]*Claim
	// late holds those of them that have ended while the store was away.
	late []*Claim
}

// New returns the actions of a store. Run must be running while they are used.
func New(o Options) *Actions {
	return &Actions{
		store: o.Store, keys: o.Keys, log: o.Log, lease: o.Lease, intent: o.Intent,
		self: call.NewID("gw"), claims: map[string]*Claim{},
	}
}

// Run renews this gateway's lease, stores the results that the store could not
// take at first, and turns the actions of dead gateways unknown, until ctx ends.
func (a *Actions) Run(ctx context.Context) {
	var wg sync.WaitGroup
	if a.store.Shared() {
		wg.Go(func() { every(ctx, a.lease/4, a.renewLease) })
	}
	wg.Go(func() { every(ctx, 200*time.Millisecond, a.settleLate) })
	wg.Go(func() {
		every(ctx, min(a.lease/2, 5*time.Second), func(ctx context.Context) {
			if err := a.sweep(ctx, nil); err != nil {
				a.log.Debug("could not look for the actions of dead gateways", "error", err)
			}
		})
	})
	wg.Wait()
}

// Drain waits until the end of every claim is stored, or until ctx ends.
func (a *Actions) Drain(ctx context.Context) error {
	for {
		var next *Claim
		a.mu.Lock()
		for _, next = range a.claims {
			break
		}
		a.mu.Unlock()
		if next == nil {
			return nil
		}
		select {
		case <-next.settled:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func every(ctx context.Context, interval time.Duration, do func(context.Context)) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		do(ctx)
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

func (a *Actions) load(ctx context.Context, key string) (*record, error) {
	stored, err := store.GetOne(ctx, a.store, key)
	if err != nil {
		return nil, err
	}
	return a.decode(key, stored)
}

// held returns our own claim for a call, if its end is not yet stored.
func (a *Actions) held(callID string) *Claim {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.claims[callID]
}
