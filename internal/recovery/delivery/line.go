package delivery

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

const (
	// workers is how many of an upstream's deliveries are sent at once, by all gateways together.
	workers = 4
	// While a tool is away, the pause between two tries doubles from firstPause to longestPause.
	firstPause   = time.Second
	longestPause = 15 * time.Second
	// refusalPause slows a worker down whose delivery was told to wait by the gateway itself. A limit may
	// say so to a great many in a row.
	refusalPause = 50 * time.Millisecond
)

// line works through one index of deliveries. Only the goroutine in run may use its fields, but for active and wake.
type line struct {
	deliveries *Deliveries
	index      string
	// serves reports whether this gateway may work on the line at present.
	serves func() bool
	lease  lease
	active atomic.Bool
	wake   chan struct{}

	// busy has the keys of the deliveries that have a worker, and width is how many may have one.
	busy  map[string]bool
	width int
	done  chan step
	// pause is how long the line last waited for its tool. No worker starts before resume.
	pause  time.Duration
	resume time.Time
}

// step is what a worker has done with one delivery.
type step struct {
	key     string
	verdict Verdict
	err     error
}

func newLine(ds *Deliveries, index string, serves func() bool) *line {
	return &line{
		deliveries: ds, index: index, serves: serves, lease: lease{store: ds.records.store, key: index + "/lease"},
		wake: make(chan struct{}, 1), busy: map[string]bool{}, done: make(chan step),
	}
}

func (l *line) isDue(m store.Member) bool { return m.Score <= l.deliveries.Now().UnixMicro() }

// run works until nothing is due, or this gateway may not go on.
func (l *line) run(ctx context.Context) {
	defer l.lease.release(ctx)
	l.width = 1 // the tool may have gone away since it last answered
	if time.Since(l.resume) > longestPause {
		l.pause = 0
	}
	for {
		goesOn := ctx.Err() == nil && l.lease.hold(ctx) && l.serves()
		wait := time.Until(l.resume)
		if goesOn && wait <= 0 {
			l.startWorkers(ctx)
		}
		if len(l.busy) == 0 && (!goesOn || wait <= 0) {
			return
		}
		l.await(ctx, wait)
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
	case <-resumed:
	case <-l.wake:
	case <-stopped:
	}
}

func (l *line) startWorkers(ctx context.Context) {
	if len(l.busy) >= l.width {
		return
	}
	members, _ := l.deliveries.records.store.Range(ctx, l.index, store.Page{Limit: l.width}) // after an error the next poll tries again
	for _, m := range members {
		if l.busy[m.Key] || !l.isDue(m) || len(l.busy) >= l.width {
			continue
		}
		l.busy[m.Key] = true
		go func() {
			v, err := l.work(ctx, m)
			l.done <- step{m.Key, v, err}
		}()
	}
}

func (l *line) work(ctx context.Context, m store.Member) (Verdict, error) {
	ds := l.deliveries
	d, err := ds.records.decode(m.Key, m.Record)
	if err != nil { // a newer gateway may have written it; postpone it, so that it keeps no other from its turn
		ds.log.Warn("a queued call cannot be read", "error", err)
		later := []store.Place{{Index: l.index, Score: ds.Now().Add(longestLook).UnixMicro()}}
		_, err = store.Swap(ctx, ds.records.store, store.Write{Key: m.Key, If: m.Token, Token: store.NewToken(), Value: m.Value, Join: later})
		return Verdict{}, err
	}
	v, err := ds.advance(ctx, d)
	if v.Tool == Unasked && v.Wait > 0 && d.State.Open() {
		time.Sleep(refusalPause)
	}
	return v, err
}

// note sets the pace by what a worker has found.
func (l *line) note(s step) {
	delete(l.busy, s.key)
	paused := time.Now().Before(l.resume)
	switch {
	case s.verdict.Tool == Away:
		if !paused { // workers that fail together count once
			l.pause = min(max(2*l.pause, firstPause), longestPause)
		}
		l.width = 1
		l.pauseFor(min(max(l.pause, s.verdict.Wait), longestPause))
	case s.err != nil && !errors.Is(s.err, errChanged):
		l.deliveries.log.Debug("a queued call has to wait for the store", "error", s.err)
		l.pauseFor(firstPause)
	case !paused && (s.verdict.Tool == Up || l.index == deadlineIndex):
		l.width, l.pause = workers, 0
	}
}

func (l *line) pauseFor(d time.Duration) {
	if until := time.Now().Add(d); until.After(l.resume) {
		l.resume = until
	}
}
