package idempotency

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// Commit stores an audit record and then, in the same round trip, the given writes. A result is
// stored through a Commit, so that it is never missing from the audit log.
//
// If a Commit fails, the audit log keeps the record and the writes, and tries again by itself.
type Commit func(ctx context.Context, with ...store.Write) ([]store.Result, error)

// Options are what Actions needs from the rest of the gateway.
type Options struct {
	Store store.Store
	Keys  *keyring.Keyring
	Log   *slog.Logger
	// Lease is how long a gateway may be silent before its running actions turn
	// unknown.
	Lease time.Duration
	// Intent returns the Commit for an action whose gateway died before it could store a
	// result. Its audit record is made from the action's intent.
	Intent func(Action) Commit
	// GiveBack gives back what is attached to an action that had no effect, when its own call
	// cannot: its gateway died before it was sent, or it was resolved as not run. The action is
	// freed only after that has succeeded, so it can be called more than once. It may be nil.
	GiveBack func(context.Context, Action) error
}

// Actions is one gateway's access to the actions in a store. It is safe for concurrent use.
type Actions struct {
	names   names
	records *records
	marks   *marks
	claims  *claims
	leases  *leases
}

// New returns the actions of a store. Run must be running while they are used.
func New(o Options) *Actions {
	records := &records{store: o.Store, keys: o.Keys}
	claims := &claims{byCall: map[string]*Claim{}, backlog: backlog{added: make(chan struct{}, 1)}}
	return &Actions{
		names:   names{keys: o.Keys},
		records: records,
		marks:   &marks{store: o.Store, keys: o.Keys},
		claims:  claims,
		leases: &leases{
			store: o.Store, records: records, claims: claims, intent: o.Intent, giveBack: o.GiveBack, log: o.Log,
			self: call.NewID("gw"), duration: o.Lease,
		},
	}
}

// Run renews this gateway's lease, stores the results that the store could not
// take at first, and turns the actions of dead gateways unknown, until ctx ends.
func (a *Actions) Run(ctx context.Context) {
	var wg sync.WaitGroup
	wg.Go(func() { a.claims.backlog.run(ctx) })
	wg.Go(func() { a.leases.run(ctx) })
	wg.Wait()
}

// Drain waits until the result of every claim is stored and all postponed work is done, or until ctx ends.
func (a *Actions) Drain(ctx context.Context) error { return a.claims.drain(ctx) }

// Now is the time on the store's clock.
func (a *Actions) Now() time.Time { return a.records.now() }

// every calls do at once, and then after each interval until ctx ends.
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
