package gateway

import (
	"errors"
	"sync"
	"sync/atomic"
)

var errClosed = errors.New("the gateway is closed")

// shutdown lets Close wait for all the work that is using the store, and turns away the work
// that comes later.
type shutdown struct {
	draining atomic.Bool
	// active is read-locked by each piece of work. wait takes the write lock and never gives it back.
	active sync.RWMutex
}

// begin announces the shutdown. From then on /readyz fails and the config is not reloaded,
// but calls are still served.
func (s *shutdown) begin() { s.draining.Store(true) }

func (s *shutdown) begun() bool { return s.draining.Load() }

// enter reports whether a piece of work may start. If so, it must call leave when it ends.
func (s *shutdown) enter() bool { return s.active.TryRLock() }

func (s *shutdown) leave() { s.active.RUnlock() }

// wait makes enter fail from now on, and waits until all work has left.
func (s *shutdown) wait() { s.active.Lock() }
