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

// view calls read with the latest durable state.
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

// bells wakes the readers that wait for a log. Logs share a fixed number of
// bells, so a reader may wake for nothing.
type bells struct {
	mu    sync.Mutex
	bells [256]chan struct{}
}

var bellSeed = maphash.MakeSeed()

func (b *bells) of(log string) *chan struct{} {
	return &b.bells[maphash.String(bellSeed, log)%uint64(len(b.bells))]
}

// listen returns a channel that the next ring closes.
func (b *bells) listen(log string) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	bell := b.of(log)
	if *bell == nil {
		*bell = make(chan struct{})
	}
	return *bell
}

func (b *bells) ring(log string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if bell := b.of(log); *bell != nil {
		close(*bell)
		*bell = nil
	}
}
