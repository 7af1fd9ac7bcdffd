package idempotency

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

// leases tells which gateways are alive, and ends the pending actions of those that are not.
//
// Each gateway has one lease for all its running actions: a record that expires unless the gateway
// renews it. So a call can run for any length of time without further writes of its own.
type leases struct {
	store   store.Store
	records *records
	claims  *claims
	intent  func(Action) Commit
	// giveBack is Options.GiveBack.
	giveBack func(context.Context, Action) error
	log      *slog.Logger
	// self is this process's name, which its claims carry as their Sender.
	self     string
	duration time.Duration
	// swept is when the last complete sweep began, or nil.
	swept atomic.Pointer[time.Time]
	// catchingUp lets the callers of EndOrphans share a sweep.
	catchingUp singleflight.Group
}

func leaseKey(sender string) string { return "lease/" + sender }

// run renews this gateway's lease and looks for dead gateways, until ctx ends. A store that is
// not shared needs no lease, because any other sender is an earlier process that has ended.
func (ls *leases) run(ctx context.Context) {
	var wg sync.WaitGroup
	if ls.store.Shared() {
		wg.Go(func() { every(ctx, ls.duration/4, ls.renew) })
	}
	every(ctx, min(ls.duration/2, 5*time.Second), func(ctx context.Context) {
		if err := ls.sweep(ctx, nil); err != nil {
			ls.log.Debug("could not look for the actions of dead gateways", "error", err)
		}
	})
	wg.Wait()
}

func (ls *leases) renew(ctx context.Context) {
	w := store.Write{Key: leaseKey(ls.self), Blind: true, Token: store.NewToken(), Value: []byte{recordFormat}}
	if _, err := store.Swap(ctx, ls.store, store.Lease(ls.store, w, ls.duration)); err != nil {
		ls.log.Debug("could not renew the lease", "error", err)
	}
}

// checkSender ends a pending action if nobody is working on it any more. It returns r itself if
// nothing has changed, and otherwise the newer record, or nil if there is none.
func (ls *leases) checkSender(ctx context.Context, r *record) (*record, error) {
	if r.Accepted || ls.claims.of(r.Call) != nil {
		return r, nil
	}
	// A recent claim shows that its gateway is alive, even if it has not yet renewed its lease
	// after an outage of the store.
	elsewhere := r.Sender != ls.self && r.Sender != nobody && ls.store.Shared()
	if elsewhere && ls.store.Now().Sub(r.written) < ls.duration {
		return r, nil
	}
	stored, err := ls.store.Get(ctx, leaseKey(r.Sender), r.key)
	if err != nil {
		return r, err
	}
	lease, current := stored[0], stored[1]
	if current.Token != r.token {
		return ls.records.decode(r.key, current)
	}
	if elsewhere && store.Held(ls.store, lease).Exists() || r.State != call.Pending {
		return r, nil
	}
	if err := ls.endOrphan(ctx, r); err != nil {
		return r, err
	}
	return ls.records.load(ctx, r.key)
}

// endOrphan ends a pending action whose sender is gone. A reservation or a partial claim was never
// sent, so it is freed. Any other action turns unknown, and its intent goes into the audit log.
func (ls *leases) endOrphan(ctx context.Context, r *record) error {
	if r.Reserved && !r.Doubt {
		return ls.free(ctx, r)
	}
	partial, err := ls.records.isPartial(ctx, r)
	if err != nil {
		return err
	}
	if partial {
		return ls.free(ctx, r)
	}
	next := *r
	next.State, next.Reserved = call.Unknown, false
	writes := ls.records.put(r.key, r, next)
	if r.Harmless && r.Basis == byCall { // neither a retry nor an operator would look for it
		writes = remove(r.key, r)
	}
	writes[0].Last = true
	if r.Sets != "" {
		writes = append(writes, markWrite(r.Sets, r))
	}
	_, err = ls.intent(next.view())(ctx, writes...)
	return err
}

// sweep calls checkSender for every pending action. If running is not nil, it is called with each
// action that another gateway still holds and may have sent.
func (ls *leases) sweep(ctx context.Context, running func(*record) error) error {
	began := time.Now()
	for m, err := range store.Members(ctx, ls.store, pendingIndex, store.Page{Limit: 256}) {
		if err != nil {
			return err
		}
		r, err := ls.records.decode(m.Key, m.Record)
		if err != nil {
			ls.log.Error("a pending action cannot be read", "error", err)
			continue
		}
		r, err = ls.checkSender(ctx, r)
		if err != nil {
			return err
		}
		if running != nil && r != nil && r.State == call.Pending && !r.Reserved && !r.Accepted && r.Sender != ls.self {
			if err := running(r); err != nil {
				return err
			}
		}
	}
	ls.swept.Store(&began)
	return nil
}

// EndOrphans makes unknown the actions of gateways that have been dead for longer than within. Run usually has
// done so, and it then costs no round trip. It does just after a start, and after an outage of the store.
func EndOrphans(ctx context.Context, a *Actions, within time.Duration) error {
	ls := a.leases
	if swept := ls.swept.Load(); swept != nil && time.Since(*swept) <= within {
		return nil
	}
	_, err, _ := ls.catchingUp.Do("", func() (any, error) { return nil, ls.sweep(context.WithoutCancel(ctx), nil) })
	return err
}

// AuditIntents puts into the audit log the intent of every action that another gateway has left
// pending. That gateway may have died just now, with its lease still running, and an export of the
// log would otherwise lack a write that was sent.
func (a *Actions) AuditIntents(ctx context.Context) error {
	return a.leases.sweep(ctx, func(r *record) error {
		_, err := a.leases.intent(r.view())(ctx)
		return err
	})
}
