package steps

import (
	lru "container/list"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxCacheSize bounds the memory of all the runs that a gateway holds.
	maxCacheSize = 128 << 20
	runOverhead  = 1 << 10
	// maxCacheAge is how long a run is held before it is read anew. That drops its expired steps from memory too.
	maxCacheAge = time.Hour
)

// cachedRun is a run in one gateway's memory.
type cachedRun struct {
	name  string
	since time.Time
	// begun counts the reads of the store that have begun.
	begun atomic.Uint64

	// mu is held during a read, so that the calls which come meanwhile share the next one.
	mu   sync.Mutex
	list *list
	// ended is the number of the last read, and missing and err are what it found.
	ended   uint64
	missing gap
	err     error

	// These belong to the cache's lock. place is nil once the run has been dropped.
	size  int
	place *lru.Element
}

// cache holds the runs whose steps were read last.
type cache struct {
	mu   sync.Mutex
	runs map[string]*cachedRun
	// order has the run that was used last at its front.
	order lru.List
	size  int
}

func newCache() *cache { return &cache{runs: map[string]*cachedRun{}} }

// run returns a run, which is empty if it was not held.
func (c *cache) run(name string) *cachedRun {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.runs[name]
	if r == nil {
		r = &cachedRun{name: name, since: time.Now(), list: newList()}
		c.runs[name], r.place = r, c.order.PushFront(r)
	}
	c.order.MoveToFront(r.place)
	return r
}

// weigh counts what a run holds now, and drops the runs that were used longest ago if that is too much.
// The caller holds r.mu.
func (c *cache) weigh(r *cachedRun) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.place == nil {
		return
	}
	size := runOverhead + r.list.size + r.list.extra
	c.size, r.size = c.size+size-r.size, size
	for c.size > maxCacheSize {
		oldest, _ := c.order.Back().Value.(*cachedRun)
		c.drop(oldest)
	}
}

// dropOld drops the runs that have been held for maxCacheAge.
func (c *cache) dropOld() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.runs {
		if time.Since(r.since) > maxCacheAge {
			c.drop(r)
		}
	}
}

func (c *cache) drop(r *cachedRun) {
	c.order.Remove(r.place)
	delete(c.runs, r.name)
	c.size, r.place = c.size-r.size, nil
}
