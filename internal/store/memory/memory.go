// Package memory is a store.Store for tests, which keeps everything in memory.
//
// It starts no goroutines, reads the time from time.Now, and waits only on
// channels and timers. A store that is created inside a testing/synctest bubble
// therefore follows the bubble's clock: time.Sleep(ttl) expires a record at once.
package memory

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

var errClosed = errors.New("the store is closed")

// Store implements store.Store. Several gateways in one test may use the same one.
type Store struct {
	mu     sync.Mutex
	rows   map[string]row
	logs   map[string][]store.Entry
	closed bool
	loss   store.Loss
	// lastTime is the latest time given to a write or an append.
	lastTime time.Time
	// changed is closed and replaced to wake the readers that wait for an append.
	changed chan struct{}
}

// New returns an empty store. It holds no resources, so a test need not close it.
func New() *Store {
	return &Store{rows: map[string]row{}, logs: map[string][]store.Entry{}, changed: make(chan struct{})}
}

// Commit implements store.Store.
func (s *Store) Commit(ctx context.Context, batch store.Batch) ([]store.Result, error) {
	if err := batch.Validate(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.usable(ctx); err != nil {
		return nil, err
	}
	for _, a := range batch.Appends {
		s.append(a)
	}
	results := make([]store.Result, len(batch.Writes))
	for i, w := range batch.Writes {
		results[i] = s.write(w)
	}
	return results, nil
}

// Ping implements store.Store.
func (s *Store) Ping(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.usable(ctx)
}

// Room implements store.Store.
func (s *Store) Room() error { return nil }

// Spare implements store.Store.
func (s *Store) Spare() int64 { return store.Plenty }

// Space implements store.Store.
func (s *Store) Space() store.Space { return store.Space{} }

// Now implements store.Store. It is time.Now, but never earlier than the latest
// write. Each write needs a time of its own, so while a bubble's clock stands
// still, Now runs ahead of it by one microsecond for each write.
func (s *Store) Now() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.UnixMicro(max(time.Now().UnixMicro(), s.lastTime.UnixMicro()))
}

// TimeOf implements store.Store.
func (s *Store) TimeOf(t time.Time) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return t.Round(0).Add(max(0, time.Until(s.lastTime)))
}

// Skew implements store.Store. The store has no clock of its own.
func (s *Store) Skew() time.Duration { return 0 }

// Shared implements store.Store. No other process can reach the store.
func (s *Store) Shared() bool { return false }

// Close implements store.Store. Every later call fails, as do reads that are waiting.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.wakeReaders()
	return nil
}

// usable returns the reason why a call must fail, if any. Like the other
// unexported methods that take no lock, it needs s.mu to be held.
func (s *Store) usable(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if s.closed {
		return errClosed
	}
	return nil
}

// nextTime returns a time, in whole microseconds, that is later than all it returned before.
func (s *Store) nextTime() time.Time {
	s.lastTime = time.UnixMicro(max(time.Now().UnixMicro(), s.lastTime.UnixMicro()+1))
	return s.lastTime
}
