package audit

import (
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/toolgw/toolgw/internal/store"
)

// rationPart is how many times more must be spare than an owner has added since space became short.
const rationPart = 4

var errRationUsed = fmt.Errorf("%w for this agent and upstream, which have had their share of what was left", store.ErrFull)

// rations share out the last space of a store that is nearly full. Whoever is filling it is stopped
// after a part of that space, and the rest stays for the others. That needs no knowledge of who has
// stored what before, so it works across gateways and restarts.
type rations struct {
	store   store.Store
	logger  *slog.Logger
	warning rate.Sometimes
	// active is set while added has entries, so that calls take no lock while there is plenty.
	active atomic.Bool

	mu sync.Mutex
	// added holds the bytes that each owner has queued since space became short.
	added map[owner]int64
	// last and most are the latest and the highest spare space that was seen in that time.
	last, most int64
}

func newRations(s store.Store, logger *slog.Logger) *rations {
	return &rations{store: s, logger: logger, warning: rate.Sometimes{Interval: time.Minute}, added: map[owner]int64{}}
}

func (r *rations) charge(o owner, size int64) {
	spare := r.store.Spare()
	if spare == store.Plenty {
		return
	}
	o.refusals = false
	r.mu.Lock()
	defer r.mu.Unlock()
	r.note(spare)
	r.added[o] += size
	r.active.Store(true)
}

// check returns an error that wraps store.ErrFull unless the store has room for an owner.
func (r *rations) check(o owner) error {
	if err := r.store.Room(); err != nil || !r.active.Load() {
		return err
	}
	o.refusals = false
	if r.hasLeft(o) {
		return nil
	}
	r.warning.Do(func() {
		r.logger.Warn("the store is nearly full, so calls are refused for those who add the most", "agent", o.agent, "upstream", o.upstream)
	})
	return errRationUsed
}

func (r *rations) hasLeft(o owner) bool {
	spare := r.store.Spare()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.note(spare)
	return r.added[o] <= spare/rationPart
}

// note takes in the store's spare space. When some has come back, no owner is charged for more than
// is still gone. Otherwise an owner would be stopped for good in a store that another program keeps
// nearly full. The caller holds mu.
func (r *rations) note(spare int64) {
	if spare == store.Plenty {
		clear(r.added)
		r.last, r.most = 0, 0
		r.active.Store(false)
		return
	}
	r.most = max(r.most, spare)
	if spare > r.last {
		for o, added := range r.added {
			r.added[o] = min(added, r.most-spare)
		}
	}
	r.last = spare
}
