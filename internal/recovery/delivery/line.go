package delivery

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

const (
	// workers is how many of an upstream's deliveries are sent at once, by all gateways together.
	workers = 4
	// While an upstream is away, the pause between two tries doubles from firstPause to longestPause.
	firstPause   = time.Second
	longestPause = 15 * time.Second
	// lanePage is how many deliveries of a lane are read together while its tool is up. On Redis, reading an index
	// costs several times as much as sending a delivery.
	lanePage = 32
)

// line sends the deliveries of one upstream, whose lanes take turns. A lane whose last try was answered may use all
// the workers. The other lanes share one, and pause together after each try that fails. So an upstream that is away
// gets one try at a time, while a tool that is away by itself holds up no other.
//
// Only the goroutine in run may use the fields that are not atomic.
type line struct {
	deliveries *Deliveries
	// serves reports whether this gateway may work on the line at present.
	serves func() bool
	lease  lease
	active atomic.Bool
	// indexes are those of the line's lanes. A change takes effect with the next signal on wake.
	indexes atomic.Pointer[[]string]
	wake    chan struct{}

	// lanes has the one whose turn is next at its front.
	lanes []*lane
	// busy has the lane of each delivery that has a worker, by its key.
	busy map[string]*lane
	done chan step
	// pause is how long the line last waited for its upstream, and resume is when that ends.
	pause  time.Duration
	resume time.Time
}

// lane is one index of deliveries by when they are due.
type lane struct {
	index string
	// up is set if its last try was answered, and empty if it had nothing due when it was last read.
	up, empty bool
	// from is where it is read from until the next poll. The embedded store is slow to pass the places of the many
	// deliveries that have just left its front.
	from store.Cursor
	// due are the deliveries that were due when it was last read, and have had no worker yet.
	due []store.Member
}

// step is what a worker has done with one delivery.
type step struct {
	key     string
	verdict Verdict
	err     error
}

func newLine(ds *Deliveries, leaseKey string, serves func() bool) *line {
	return &line{
		deliveries: ds, serves: serves, lease: lease{store: ds.records.store, key: leaseKey},
		wake: make(chan struct{}, 1), busy: map[string]*lane{}, done: make(chan step),
	}
}

// run works until nothing is due, or this gateway may not go on.
func (l *line) run(ctx context.Context) {
	defer l.lease.release(ctx)
	l.lanes = nil // the upstream may have gone away since it last answered
	l.updateLanes()
	if time.Since(l.resume) > longestPause {
		l.pause = 0
	}
	for {
		goesOn := ctx.Err() == nil && l.lease.hold(ctx) && l.serves()
		pause := time.Until(l.resume)
		if goesOn {
			l.startWorkers(ctx, pause > 0)
		}
		if len(l.busy) == 0 && (!goesOn || pause <= 0) {
			return
		}
		l.await(ctx, pause)
	}
}

// updateLanes adds the lanes that are new, and has all of them read again.
func (l *line) updateLanes() {
	for _, index := range *l.indexes.Load() {
		if !slices.ContainsFunc(l.lanes, func(la *lane) bool { return la.index == index }) {
			l.lanes = append(l.lanes, &lane{index: index, up: index == deadlineIndex})
		}
	}
	for _, la := range l.lanes {
		la.empty, la.from, la.due = false, store.Cursor{}, nil
	}
}

// await waits for a worker to end, for a pause to be over, or for the next poll, which keeps the lease renewed.
func (l *line) await(ctx context.Context, pause time.Duration) {
	var resumed <-chan time.Time
	if pause > 0 {
		resumed = time.After(pause)
	}
	stopped := ctx.Done()
	if len(l.busy) > 0 { // a write is never cut short
		stopped = nil
	}
	select {
	case s := <-l.done:
		l.note(s)
	case <-l.wake:
		l.updateLanes()
	case <-resumed:
	case <-stopped:
	}
}

func (l *line) startWorkers(ctx context.Context, paused bool) {
	for len(l.busy) < workers {
		mayProbe := !paused
		for _, la := range l.busy {
			mayProbe = mayProbe && la.up
		}
		i := slices.IndexFunc(l.lanes, func(la *lane) bool { return !la.empty && (la.up || mayProbe) })
		if i < 0 {
			return
		}
		la := l.lanes[i]
		l.lanes = append(slices.Delete(l.lanes, i, i+1), la)
		la.empty = !l.startWorker(ctx, la)
	}
}

// startWorker starts on a lane's first delivery that is due and has no worker, and reports whether there is one.
func (l *line) startWorker(ctx context.Context, la *lane) bool {
	if len(la.due) == 0 {
		l.readDue(ctx, la)
	}
	if len(la.due) == 0 {
		return false
	}
	m := la.due[0]
	l.busy[m.Key], la.due = la, la.due[1:]
	go func() {
		v, err := l.deliveries.work(ctx, la.index, m)
		l.done <- step{m.Key, v, err}
	}()
	return true
}

// readDue finds the next deliveries of a lane. After an error the next poll tries again.
func (l *line) readDue(ctx context.Context, la *lane) {
	page := store.Page{After: la.from, Limit: len(l.busy) + 1}
	if la.up {
		page.Limit += lanePage
	}
	members, _ := l.deliveries.records.store.Range(ctx, la.index, page)
	if len(members) == 0 {
		return
	}
	from := store.Cursor{Score: members[0].Score - 1}
	la.due = slices.DeleteFunc(members, func(m store.Member) bool { return l.busy[m.Key] != nil || !l.deliveries.isDue(m) })
	if len(la.due) > 0 {
		la.from = from
	}
}

// note sets the pace by what a worker has found.
func (l *line) note(s step) {
	la, paused := l.busy[s.key], time.Now().Before(l.resume)
	delete(l.busy, s.key)
	la.empty = false // the next delivery of the same run may be due now
	switch {
	case s.verdict.Tool == Away:
		if !paused { // workers that fail together count once
			l.pause = min(max(2*l.pause, firstPause), longestPause)
			l.resume = time.Now().Add(min(max(l.pause, s.verdict.Wait), longestPause))
		}
		la.up = false
	case s.err != nil && !errors.Is(s.err, errChanged):
		l.deliveries.log.Debug("a queued call has to wait for the store", "error", s.err)
		la.empty = true // until the next poll
	case s.verdict.Tool == Up && !la.up && !paused:
		la.up, l.pause = true, 0
	}
}
