package idempotency

import (
	"context"
	"sync"
)

// claims are the claims that this gateway holds. A claim stays here until its result is stored.
type claims struct {
	mu     sync.Mutex
	byCall map[string]*Claim
	// postponed holds the results that the store has not taken yet.
	postponed []*ending
}

func (cs *claims) add(c *Claim) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.byCall[c.record.Call] = c
}

// remove drops a claim, and wakes the calls that are waiting for it.
func (cs *claims) remove(c *Claim) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	delete(cs.byCall, c.record.Call)
	close(c.removed)
}

// of returns the claim of a call, or nil if this gateway does not hold one.
func (cs *claims) of(callID string) *Claim {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return cs.byCall[callID]
}

// postpone leaves a result for storePostponed.
func (cs *claims) postpone(e *ending) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.postponed = append(cs.postponed, e)
}

// storePostponed tries once more to store the postponed results. After one error it leaves the
// rest for the next time, since the store is probably still down.
func (cs *claims) storePostponed(ctx context.Context) {
	cs.mu.Lock()
	postponed := cs.postponed
	cs.postponed = nil
	cs.mu.Unlock()

	var err error
	for _, e := range postponed {
		stored := false
		if err == nil {
			stored, err = e.store(ctx)
		}
		if stored {
			cs.remove(e.claim)
		} else {
			cs.postpone(e)
		}
	}
}

// drain waits until no claim is left, or until ctx ends.
func (cs *claims) drain(ctx context.Context) error {
	for c := cs.pick(); c != nil; c = cs.pick() {
		select {
		case <-c.removed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// pick returns any one of the claims, or nil if there are none.
func (cs *claims) pick() *Claim {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for _, c := range cs.byCall {
		return c
	}
	return nil
}
