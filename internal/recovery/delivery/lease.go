package delivery

import (
	"context"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

// leaseTime is how soon another gateway takes over the line of one that has died.
const leaseTime = 5 * time.Second

// lease keeps other gateways off a line. It only sets the pace: if two gateways ever worked on one line, each
// delivery would still be sent at most once. A store that is not shared needs none.
type lease struct {
	store store.Store
	key   string
	// token is that of this gateway's last write, which began at renewed.
	token   store.Token
	renewed time.Time
}

// hold takes or renews the lease, and reports whether this gateway has it.
func (l *lease) hold(ctx context.Context) bool {
	if !l.store.Shared() || l.token != store.Absent && time.Since(l.renewed) < leaseTime/3 {
		return true
	}
	began := time.Now()
	current, err := store.GetOne(ctx, l.store, l.key)
	if err != nil || current.Token != l.token && store.Held(l.store, current).Exists() {
		return false
	}
	w := store.Write{Key: l.key, If: current.Token, Token: store.NewToken(), Value: []byte{1}}
	result, _ := store.Swap(ctx, l.store, store.Lease(l.store, w, leaseTime))
	if result.Applied {
		l.token, l.renewed = w.Token, began
	}
	return result.Applied
}

// release gives the lease up, even if ctx has ended. If that fails, it runs out.
func (l *lease) release(ctx context.Context) {
	if l.token == store.Absent {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_, _ = store.Swap(ctx, l.store, store.Write{Key: l.key, If: l.token})
	l.token = store.Absent
}
