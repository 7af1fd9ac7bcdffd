package idempotency

import (
	"context"
	"sync"
)

// claims are the claims that this gateway holds. A claim stays here until its result is stored.
type claims struct {
	backlog backlog

	mu     sync.Mutex
	byCall map[string]*Claim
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

// postpone leaves a result that the store has not taken to the backlog.
func (cs *claims) postpone(e *ending) {
	cs.backlog.add(func(ctx context.Context) (bool, error) {
		stored, err := e.store(ctx)
		if stored {
			cs.remove(e.claim)
		}
		return stored, err
	})
}

// drain waits until no claim and no postponed work is left, or until ctx ends.
func (cs *claims) drain(ctx context.Context) error {
	for c := cs.pick(); c != nil; c = cs.pick() {
		select {
		case <-c.removed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return cs.backlog.drain(ctx)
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
