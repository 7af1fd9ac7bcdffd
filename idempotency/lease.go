package idempotency

import (
	"context"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

// A gateway holds one lease for all its running actions: a record that expires
// unless it is renewed. A call can therefore run for any time at no cost.

func leaseKey(sender string) string { return "lease/" + sender }

func (a *Actions) renewLease(ctx context.Context) {
	w := store.Write{Key: leaseKey(a.self), Blind: true, Token: store.NewToken(), Value: []byte{recordFormat}, TTL: a.lease}
	if _, err := store.Swap(ctx, a.store, w); err != nil {
		a.log.Debug("could not renew the lease", "error", err)
	}
}

// checkSender turns a pending action unknown if nobody is working on it any
// more. It returns r itself if nothing has changed, else the newer record.
func (a *Actions) checkSender(ctx context.Context, r *record) (*record, error) {
	foreign := r.Sender != a.self && a.store.Shared()
	// A claim counts as a renewal, since the lease may lag behind after an outage.
	if a.held(r.Call) != nil || foreign && a.store.Now().Sub(r.written) < a.lease {
		return r, nil
	}
	stored, err := a.store.Get(ctx, leaseKey(r.Sender), r.key)
	switch {
	case err != nil:
		return r, err
	case stored[1].Token != r.token:
		return a.decode(r.key, stored[1])
	case foreign && stored[0].Exists(), r.State != call.Pending:
		return r, nil
	}

	next := *r
	if next.State, next.Reserved = call.Unknown, false; r.Reserved && !r.Doubt {
		next.State = call.NotRun
		if _, err := store.Swap(ctx, a.store, a.put(r.key, r, next)); err != nil {
			return r, err
		}
		return a.load(ctx, r.key)
	}
	writes := []store.Write{a.put(r.key, r, next)}
	if r.Harmless && r.Basis == byCall {
		writes[0] = remove(r.key, r)
	}
	writes[0].Last = true
	if r.Sets != "" {
		writes = append(writes, r.leave(r.Sets))
	}
	if _, err := a.intent(next.view())(ctx, writes...); err != nil {
		return r, err
	}
	return a.load(ctx, r.key)
}

// sweep checks the sender of every pending action, and passes those that other
// gateways still hold to running, if it is not nil.
func (a *Actions) sweep(ctx context.Context, running func(*record) error) error {
	for m, err := range store.Members(ctx, a.store, pendingIndex, store.Page{Limit: 256}) {
		if err != nil {
			return err
		}
		r, err := a.decode(m.Key, m.Record)
		if err != nil {
			a.log.Error("a pending action cannot be read", "error", err)
			continue
		}
		if r, err = a.checkSender(ctx, r); err != nil {
			return err
		}
		if running != nil && r != nil && r.State == call.Pending && !r.Reserved && r.Sender != a.self {
			if err := running(r); err != nil {
				return err
			}
		}
	}
	return nil
}

// AuditIntents puts the intent of every action that another process left
// pending into the audit log. Such a process may be dead although its lease has
// not yet ended.
func (a *Actions) AuditIntents(ctx context.Context) error {
	return a.sweep(ctx, func(r *record) error {
		_, err := a.intent(r.view())(ctx)
		return err
	})
}
