package authz

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgw/toolgw/internal/call"
)

// A lapsed view gets lapseGrace to be repaired, so that one slow read does not
// end every open stream. With the lease, the two stay below a second.
const (
	patrolInterval = 100 * time.Millisecond
	lapseGrace     = 250 * time.Millisecond
)

// Watch calls alarm whenever Check comes to fail for c as it is now: with code
// revoked, also for a revocation that came before Watch, or with unavailable
// within a second of losing the store. A revocation may follow an unavailable.
//
// Alarms come from other goroutines, one at a time, and never after stop has
// returned. As stop waits for an alarm that is running, alarm must not call stop
// or wait for whoever does.
func (r *Revocations) Watch(c *call.Call, alarm func(*call.Problem)) (stop func()) {
	w := &watcher{subject: subjectOf(c), alarm: alarm}
	r.watchers.add(w) // first, so that no change falls between the look and the watch
	v := r.view.Load()
	valid := v.valid()
	if valid {
		w.judge(v)
	}
	if v.leased || !valid {
		r.schedulePatrol()
	}
	return func() {
		r.watchers.remove(w)
		w.stop()
	}
}

func (r *Revocations) schedulePatrol() {
	if pending := &r.watchers.patrolPending; !pending.Load() && r.watchers.exist() && pending.CompareAndSwap(false, true) {
		time.AfterFunc(patrolInterval, r.patrol)
	}
}

// patrol notices a lapse by the clock, which a store that hangs cannot delay. It
// goes on only while calls are watched and the view can lapse.
func (r *Revocations) patrol() {
	if r.watchers.exist() {
		if v, err := r.validView(context.Background(), lapseGrace); err != nil {
			r.watchers.lapse(err)
		} else {
			r.watchers.judge(v)
		}
	}
	r.watchers.patrolPending.Store(false)
	if v := r.view.Load(); v.leased || !v.valid() {
		r.schedulePatrol()
	}
}

// watchers is the set of watched calls.
type watchers struct {
	patrolPending atomic.Bool

	mu  sync.Mutex
	set map[*watcher]struct{}
}

func (ws *watchers) add(w *watcher) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.set == nil {
		ws.set = map[*watcher]struct{}{}
	}
	ws.set[w] = struct{}{}
}

func (ws *watchers) remove(w *watcher) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	delete(ws.set, w)
}

func (ws *watchers) exist() bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return len(ws.set) > 0
}

func (ws *watchers) list() []*watcher {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return slices.Collect(maps.Keys(ws.set))
}

func (ws *watchers) judge(v *view) {
	for _, w := range ws.list() {
		w.judge(v)
	}
}

func (ws *watchers) lapse(cause error) {
	for _, w := range ws.list() {
		if w.told.CompareAndSwap(toldNothing, toldLapse) {
			go w.deliver(call.CannotAsk("the store", cause))
		}
	}
}

// What a watcher was told since its call last passed.
const (
	toldNothing = iota
	toldLapse
	toldRevoked
)

type watcher struct {
	subject subject
	told    atomic.Int32

	mu    sync.Mutex
	alarm func(*call.Problem) // nil once stopped
}

func (w *watcher) judge(v *view) {
	kind := v.match(&w.subject)
	if kind == "" {
		w.told.Store(toldNothing)
	} else if w.told.Swap(toldRevoked) != toldRevoked {
		go w.deliver(refusal(kind))
	}
}

func (w *watcher) deliver(p *call.Problem) {
	w.mu.Lock()
	defer w.mu.Unlock()
	overtaken := p.Code == call.Unavailable && w.told.Load() == toldRevoked
	if w.alarm != nil && !overtaken {
		w.alarm(p)
	}
}

func (w *watcher) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.alarm = nil
}
