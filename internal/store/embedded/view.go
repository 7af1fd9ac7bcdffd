package embedded

import (
	"context"
	"hash/maphash"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

// views hands readers the latest durable state.
type views struct {
	mu      sync.Mutex
	current *view // nil once closed
	open    sync.WaitGroup
}

type view struct {
	snapshot *pebble.Snapshot
	users    atomic.Int32
}

func (vs *views) publish(snapshot *pebble.Snapshot) {
	v := &view{snapshot: snapshot}
	v.users.Store(1)
	vs.open.Add(1)
	vs.replace(v)
}

// close refuses new readers and waits for the others.
func (vs *views) close() {
	vs.replace(nil)
	vs.open.Wait()
}

func (vs *views) replace(v *view) {
	vs.mu.Lock()
	old := vs.current
	vs.current = v
	vs.mu.Unlock()
	if old != nil {
		vs.release(old)
	}
}

func (vs *views) acquire() *view {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	if vs.current != nil {
		vs.current.users.Add(1)
	}
	return vs.current
}

func (vs *views) release(v *view) {
	if v.users.Add(-1) == 0 {
		_ = v.snapshot.Close() // never fails
		vs.open.Done()
	}
}

// view calls read with a snapshot of the latest durable state.
func (s *Store) view(ctx context.Context, read func(pebble.Reader) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	v := s.views.acquire()
	if v == nil {
		return errClosed
	}
	defer s.views.release(v)
	return read(v.snapshot)
}

// signals wakes the readers that wait for an append to a log. Logs are hashed to a fixed
// number of channels, so a reader may be woken by an append to another log.
type signals struct {
	mu       sync.Mutex
	channels [256]chan struct{}
}

var signalSeed = maphash.MakeSeed()

func (b *signals) of(log string) *chan struct{} {
	return &b.channels[maphash.String(signalSeed, log)%uint64(len(b.channels))]
}

// subscribe returns a channel that the next notify for the log closes.
func (b *signals) subscribe(log string) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	signal := b.of(log)
	if *signal == nil {
		*signal = make(chan struct{})
	}
	return *signal
}

func (b *signals) notify(log string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if signal := b.of(log); *signal != nil {
		close(*signal)
		*signal = nil
	}
}
