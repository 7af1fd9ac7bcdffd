package idempotency

import (
	"cmp"
	"context"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/call/guess"
)

// search is the state of one Begin while it looks for the call's action.
type search struct {
	names   names
	records *records
	marks   *marks
	claims  *claims
	leases  *leases

	lookup *lookup
	how    Beginning
	// agent ends when the agent hangs up.
	agent context.Context
	// arrived is when Begin was called, on the store's clock.
	arrived time.Time
	// holdUntil is when the call stops waiting for a running action.
	holdUntil time.Time
	// pollInterval is how long it last waited for an action that another gateway is running.
	pollInterval time.Duration

	// found is the action's record as it was last seen, or nil.
	found   *record
	verdict Verdict
}

// run takes steps until there is a verdict.
//
// Most actions are new, so it does not read first. It starts with no record found and tries to
// claim. If there is a record after all, the failed claim returns it, in the same round trip.
func (s *search) run(ctx context.Context) error {
	if err := s.chooseKey(ctx); err != nil {
		return err
	}
	if s.how.Look { // no claim will be tried, so the record has to be read
		if err := s.reload(ctx); err != nil {
			return err
		}
	}
	for s.verdict.Key == "" && !s.verdict.Answered() { // a claim sets Key, and so does a Look that could claim
		if err := s.step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// chooseKey changes the key that is searched if Begin was told to follow another action, or if an
// earlier version of toolgw stored this one under the legacy key.
func (s *search) chooseKey(ctx context.Context) error {
	l := s.lookup
	if s.how.Follow != "" {
		l.key = s.how.Follow
		return nil
	}
	if l.legacyKey == "" {
		return nil
	}
	r, err := s.records.load(ctx, l.legacyKey)
	if r != nil && l.mismatch(r) == nil {
		l.key = l.legacyKey
	}
	return err
}

func (s *search) reload(ctx context.Context) (err error) {
	s.found, err = s.records.load(ctx, s.lookup.key)
	return err
}

func (s *search) refuse(p *call.Problem) { s.verdict.Answer = call.Answer{Problem: p} }

// step acts on the record that was found. It either reaches a verdict, or leaves a newer record
// in s.found for the next step.
func (s *search) step(ctx context.Context) error {
	switch r := s.found; {
	case r == nil || r.State == call.NotRun:
		return s.claim(ctx)
	case r.State == call.Pending:
		return s.onRunning(ctx, r)
	case r.State == call.Unknown:
		return s.onUnknown(ctx, r)
	default:
		return s.onEnded(ctx, r)
	}
}

// onRunning handles an action that another call is sending now.
func (s *search) onRunning(ctx context.Context, r *record) error {
	if s.lookup.isSeparateFrom(r) {
		return s.claimOwnKey(ctx)
	}
	// A different call that has the same identity is not refused yet. The running one may
	// still fail, and leave the identity free.
	if problem := s.lookup.mismatch(r); problem != nil && s.lookup.basis != byIdentity {
		s.refuse(problem)
		return nil
	}
	return s.wait(ctx, r)
}

// onUnknown handles an action that may or may not have run.
func (s *search) onUnknown(ctx context.Context, r *record) error {
	now := s.records.now()
	resendable := r.resendable(s.lookup, now)
	switch {
	case !resendable && r.Basis == byContent && r.age(now) > longWindow:
		// Without a key, an unknown action blocks equal calls for a day at most. One that can
		// be resent stays, because a resend gives the upstream the same key as before.
		return s.moveToOwnKey(ctx, r)
	case s.claims.of(r.Call) != nil:
		// This gateway was taken for dead, but it is still sending the action.
		return s.onRunning(ctx, r)
	case s.isRepeat(r):
		return s.moveToOwnKey(ctx, r)
	case s.lookup.isSeparateFrom(r):
		return s.claimOwnKey(ctx)
	}
	if problem := s.lookup.mismatch(r); problem != nil {
		s.refuse(problem)
		return nil
	}
	if resendable {
		return s.claim(ctx)
	}
	s.refuse(s.stillUnknown(r))
	return nil
}

// onEnded handles an action that is done, or has failed for good.
func (s *search) onEnded(ctx context.Context, r *record) error {
	l := s.lookup
	over, err := s.isOver(ctx, r)
	if err != nil {
		return err
	}
	if over || s.isRepeat(r) {
		return s.claim(ctx)
	}
	if l.isSeparateFrom(r) {
		return s.claimOwnKey(ctx)
	}
	later, err := s.marks.writesAfter(ctx, l, r)
	if err != nil {
		return err
	}
	// A call that only reads, such as a search by POST, is sent again if its caller has written
	// since. The stored answer may be out of date.
	outdated := later.byCaller && !s.verdict.Waited && !guess.Kind(l.call.Guess).Changes()
	if later.reversed || outdated {
		return s.claim(ctx)
	}
	if problem := l.mismatch(r); problem != nil {
		s.refuse(problem)
		if l.basis == byIdentity && r.State == call.Done && l.repeatable() {
			s.verdict.Answer.Repeat = s.names.repeatToken(l.baseKey, r.ID)
		}
		return nil
	}
	s.verdict.Doubtful = later.byCaller && l.basis == byContent && !r.Unseen && !s.verdict.Waited
	return s.answer(ctx, r)
}

// wait waits for a running action and then reads its record again. If this gateway runs the action,
// the wait ends when its result is stored. Otherwise it is a pause of 5 to 100 ms, and the steps
// poll. The call is refused once its hold has passed.
func (s *search) wait(ctx context.Context, r *record) error {
	var ended <-chan struct{}
	wait := time.Until(s.holdUntil)
	if running := s.claims.of(r.Call); running != nil {
		ended = running.removed
	} else {
		newer, err := s.leases.checkSender(ctx, r)
		if err != nil || newer != r {
			s.found = newer
			return err
		}
		s.pollInterval = min(max(2*s.pollInterval, 5*time.Millisecond), 100*time.Millisecond)
		wait = min(wait, s.pollInterval)
	}
	if wait > 0 && s.agent.Err() == nil {
		s.verdict.Waited = true
		select {
		case <-ended:
			return s.reload(ctx)
		case <-time.After(wait):
			return s.reload(ctx)
		case <-s.agent.Done():
		}
	}
	s.refuse(cmp.Or(s.lookup.mismatch(r), inProgressProblem(r)))
	return nil
}

// claimOwnKey leaves the action that was found alone, and makes the call an action that no
// other call finds.
func (s *search) claimOwnKey(ctx context.Context) error {
	l := s.lookup
	l.basis, l.key, s.found = byCall, ownKey(l.call.ID), nil
	return s.claim(ctx)
}

// moveToOwnKey frees the key of an unknown action that no longer blocks equal calls. The action
// moves to a key of its own, where it stays listed until it is resolved. A harmless one is not
// listed, so it is just deleted.
func (s *search) moveToOwnKey(ctx context.Context, r *record) error {
	if !r.Harmless {
		if _, err := s.records.swap(ctx, s.records.put(ownKey(r.ID), nil, *r)); err != nil {
			return err
		}
	}
	result, err := s.records.swap(ctx, remove(s.lookup.key, r))
	if err != nil {
		return err
	}
	s.found, err = s.records.decode(s.lookup.key, result.Current)
	return err
}
