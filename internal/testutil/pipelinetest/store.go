package pipelinetest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/memory"
)

// Outage is how long the store fails after a Fault.
const Outage = 3 * time.Second

// Fault is what becomes of the commit with which an outage begins. Its writer always gets an error.
type Fault string

// The faults. All but LostReply begin an Outage.
const (
	// Refused means that the commit is never applied.
	Refused Fault = "refused"
	// LostReply means that it is applied, and that the store goes on working.
	LostReply Fault = "lost reply"
	// Frozen means that it is applied when the outage ends.
	Frozen Fault = "frozen"
	// Straggler means that it is applied ten seconds after the outage has ended.
	Straggler Fault = "straggler"
	// OneSidedCut means that it and all commits of the outage are applied, but no reply comes.
	OneSidedCut Fault = "one-sided cut"
)

// Faults lists every Fault.
var Faults = []Fault{Refused, LostReply, Frozen, Straggler, OneSidedCut}

var errDown = errors.New("the store is down")

// Cost is what the store has been asked to do.
type Cost struct{ Trips, Bytes int64 }

// flakyStore is a store that can fail, and that counts its work.
type flakyStore struct {
	*memory.Store
	down         atomic.Bool
	trips, bytes atomic.Int64

	mu sync.Mutex
	// left counts down the commits with a key that has prefix, and the fault comes at zero.
	left   int
	prefix string
	fault  Fault
	until  time.Time
}

// SetStoreDown makes every commit fail, or work again.
func (g *Gateway) SetStoreDown(down bool) { g.store.down.Store(down) }

// FailAt makes a fault of the nth commit from now that writes a key with a prefix. happened reports
// whether it has come to that, and calls the fault off otherwise.
func (g *Gateway) FailAt(n int, prefix string, fault Fault) (happened func() bool) {
	s := g.store
	s.mu.Lock()
	defer s.mu.Unlock()
	s.left, s.prefix, s.fault = n, prefix, fault
	return func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		reached := s.left == 0
		s.left = 0
		return reached
	}
}

// CostOf returns the store's work during do, in which no time should pass. It includes the background work
// that do wakes, and none that was woken before.
func (g *Gateway) CostOf(do func()) Cost {
	synctest.Wait()
	trips, bytes := g.store.trips.Load(), g.store.bytes.Load()
	do()
	synctest.Wait()
	return Cost{g.store.trips.Load() - trips, g.store.bytes.Load() - bytes}
}

// faultOf returns the fault that a commit meets, if any, and whether that is the fault's first.
func (s *flakyStore) faultOf(batch store.Batch) (_ Fault, first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Now().Before(s.until) {
		return s.fault, false
	}
	if s.left == 0 || !slices.ContainsFunc(batch.Writes, func(w store.Write) bool { return strings.HasPrefix(w.Key, s.prefix) }) {
		return "", false
	}
	if s.left--; s.left > 0 {
		return "", false
	}
	if s.fault != LostReply {
		s.until = time.Now().Add(Outage)
	}
	return s.fault, true
}

func (s *flakyStore) Commit(ctx context.Context, batch store.Batch) ([]store.Result, error) {
	batch.Writes = slices.Clone(batch.Writes) // a late commit outlives the call, whose caller may change them
	apply := func() { _, _ = s.Store.Commit(context.WithoutCancel(ctx), batch) }
	switch fault, first := s.faultOf(batch); {
	case fault == "" && !s.down.Load():
		s.trips.Add(1)
		for _, w := range batch.Writes {
			s.bytes.Add(int64(len(w.Value)))
		}
		return s.Store.Commit(ctx, batch)
	case fault == LostReply, fault == OneSidedCut:
		apply()
	case fault == Frozen && first:
		time.AfterFunc(Outage-time.Nanosecond, apply)
	case fault == Straggler && first:
		time.AfterFunc(Outage+10*time.Second, apply)
	}
	return nil, errDown
}

func (s *flakyStore) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	if fault, _ := s.faultOf(store.Batch{}); fault != "" {
		return nil, errDown
	}
	records, err := s.Store.Get(ctx, keys...)
	s.trips.Add(1)
	for _, r := range records {
		s.bytes.Add(int64(len(r.Value)))
	}
	return records, err
}

func (s *flakyStore) Range(ctx context.Context, index string, page store.Page) ([]store.Member, error) {
	if fault, _ := s.faultOf(store.Batch{}); fault != "" {
		return nil, errDown
	}
	members, err := s.Store.Range(ctx, index, page)
	s.trips.Add(1)
	for _, m := range members {
		s.bytes.Add(int64(len(m.Value)))
	}
	return members, err
}
