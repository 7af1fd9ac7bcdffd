package idempotency

import (
	"context"
	"math/rand/v2"
	"time"
)

// onRunning handles an action that another call is sending now, or that its tool has accepted.
func (s *search) onRunning(ctx context.Context, r *record, link link) error {
	l := s.lookup
	if l.isSeparateFrom(r) {
		return s.claimOwnKey(ctx)
	}
	// A different call that has the same identity is not refused yet. The running one may
	// still fail, and leave the identity free.
	problem := l.mismatch(r)
	if problem != nil && l.basis != byIdentity {
		s.refuse(problem)
		return nil
	}
	if r.Accepted && r.Status != 0 && problem == nil && l.owns(r) { // the retry gets the tool's acceptance
		if err := s.joinAction(ctx, r); err != nil {
			return err
		}
		return s.answer(ctx, r)
	}
	hold := l.tool.Hold
	if l.basis == byRetry || link == likely { // the agent may want both calls, and not expect a refusal
		hold = l.tool.RetryHold
	}
	if waited, err := s.wait(ctx, r, s.began.Add(hold)); waited || err != nil {
		return err
	}
	if problem != nil {
		s.refuse(problem)
		return nil
	}
	s.refuse(inProgressProblem(r))
	return s.joinAction(ctx, r)
}

// wait waits for a running action and then reads the slots again. If this gateway runs the action, the
// wait ends when its result is stored. Otherwise it is a pause of 5 to 100 ms, and the steps poll. It
// returns false if the call cannot wait any longer.
func (s *search) wait(ctx context.Context, r *record, until time.Time) (bool, error) {
	// The other call may be waiting for a key that this one has taken.
	if err := s.withdraw(ctx); err != nil {
		return false, err
	}
	var ended <-chan struct{}
	wait := time.Until(until)
	if running := s.claims.of(r.Call); running != nil {
		ended = running.removed
	} else {
		newer, err := s.leases.checkSender(ctx, r)
		if err != nil {
			return false, err
		}
		if newer != r {
			return true, s.reload(ctx)
		}
		// The random part keeps two calls that have each taken one of the other's keys from meeting again.
		s.pollInterval = min(max(2*s.pollInterval, 5*time.Millisecond), 100*time.Millisecond)
		wait = min(wait, s.pollInterval-rand.N(s.pollInterval/4))
	}
	if wait <= 0 || s.agent.Err() != nil {
		return false, nil
	}
	s.verdict.Waited = true
	if s.how.BeforeWait != nil {
		s.how.BeforeWait()
	}
	select {
	case <-ended:
	case <-time.After(wait):
	case <-s.agent.Done():
		return false, nil
	}
	return true, s.reload(ctx)
}
