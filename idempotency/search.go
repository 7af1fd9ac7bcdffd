package idempotency

import (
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
	// arrived is when Begin was called on the store's clock, and began is the same on the gateway's.
	arrived, began time.Time
	// pollInterval is how long it last waited for an action that another gateway is running.
	pollInterval time.Duration

	slots slots
	// tentative is a claim that has been written, but has not got all of its keys.
	tentative *Claim
	// continued is an earlier try at the action that did not run. A claim keeps its id, and so the
	// idempotency key that the upstream is given.
	continued *record
	// found is the action that was judged last.
	found   *record
	verdict Verdict
}

// run takes steps until there is a verdict.
//
// Most actions are new, so it does not read first. It starts with empty slots and tries to claim. If
// there is a record after all, the failed claim returns it, in the same round trip.
func (s *search) run(ctx context.Context) error {
	if d := s.how.Delivery; d != nil && d.Key != "" {
		return s.runDelivery(ctx)
	}
	if err := (overwrites{s}).begin(ctx); err != nil {
		return err
	}
	if s.how.Look { // no claim will be tried, so the slots have to be read
		if err := s.reload(ctx); err != nil {
			return err
		}
	}
	for s.verdict.Key == "" && !s.verdict.Answered() { // a claim sets Key, and so does a Look that could claim
		if err := s.step(ctx); err != nil {
			return err
		}
	}
	if s.tentative == nil {
		return nil
	}
	return s.withdraw(ctx)
}

// reload must not be called while the search has a tentative claim, which it would take for another call's.
func (s *search) reload(ctx context.Context) error {
	s.continued = nil
	return s.slots.load(ctx, s.records)
}

func (s *search) refuse(p *call.Problem) { s.verdict.Answer = call.Answer{Problem: p} }

// step judges the next action that was found, or claims if none is left. It reaches a verdict, or
// else changes the slots for the next step.
func (s *search) step(ctx context.Context) error {
	slot := s.slots.next()
	if slot == nil {
		return s.claim(ctx)
	}
	r := slot.action
	if slot.held.isAlias() && slot.held.Request == s.lookup.request {
		s.lookup.retryOf = r.ID
	}
	link, linked := slot.linkTo(s.lookup)
	if !linked {
		slot.state = separate
		return nil
	}
	if link == likely && s.arrival().isOver(r) {
		slot.state = passed
		return nil
	}
	if passed, err := (overwrites{s}).pass(ctx, slot, link); passed || err != nil {
		return err
	}
	s.found = r
	switch r.State {
	case call.NotRun:
		if s.lookup.sameContent(r) {
			s.continued = r
		}
		s.slots.supersede(r)
		return nil
	case call.Pending:
		return s.onRunning(ctx, r, link)
	case queued:
		return s.onQueued(ctx, r)
	case call.Unknown:
		return s.onUnknown(ctx, r, link)
	default:
		return s.onEnded(ctx, r)
	}
}

// onUnknown handles an action that may or may not have run.
func (s *search) onUnknown(ctx context.Context, r *record, link link) error {
	// A call that may be another user's must not settle this user's action.
	resendable := s.arrival().resendable(r) && (link == same || s.lookup.owns(r))
	switch {
	case !resendable && r.Basis == byContent && r.age(s.records.now()) > longWindow:
		// Without a key, an unknown action blocks equal calls for a day at most. One that can
		// be resent stays, because a resend gives the upstream the same key as before.
		return s.moveToOwnKey(ctx, r)
	case s.claims.of(r.Call) != nil:
		// This gateway was taken for dead, but it is still sending the action.
		return s.onRunning(ctx, r, link)
	case s.arrival().isRepeat(r):
		return s.moveToOwnKey(ctx, r)
	case s.lookup.isSeparateFrom(r):
		return s.claimOwnKey(ctx)
	}
	if problem := s.lookup.mismatch(r); problem != nil {
		s.refuse(problem)
		return nil
	}
	if err := s.joinAction(ctx, r); err != nil {
		return err
	}
	if resendable {
		return s.resend(ctx, r)
	}
	s.refuse(s.stillUnknown(r))
	return nil
}

// onEnded handles an action that is done, or has failed for good.
func (s *search) onEnded(ctx context.Context, r *record) error {
	l := s.lookup
	lapsed, err := s.hasLapsed(ctx, r)
	if err != nil {
		return err
	}
	if lapsed || s.arrival().isRepeat(r) || r.ShownOnce && l.mismatch(r) != nil { // a refusal stops no corrected call
		s.slots.supersede(r)
		return nil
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
		s.slots.supersede(r)
		return nil
	}
	if problem := l.mismatch(r); problem != nil {
		s.refuse(problem)
		if l.basis == byIdentity && r.State == call.Done && l.repeatable() {
			s.verdict.Answer.Repeat = s.names.repeatToken(l.baseKey, r.ID)
		}
		return nil
	}
	if err := s.joinAction(ctx, r); err != nil {
		return err
	}
	s.verdict.Doubtful = later.byCaller && l.basis == byContent && !r.Unseen && !s.verdict.Waited
	return s.answer(ctx, r)
}

// claimOwnKey leaves the action that was found alone, and makes the call an action that no
// other call finds.
func (s *search) claimOwnKey(ctx context.Context) error {
	err := s.withdraw(ctx)
	l := s.lookup
	l.basis, l.key, l.aliases = byCall, ownKey(l.call.ID), nil
	s.slots, s.continued = l.slots(), nil
	return err
}

// moveToOwnKey frees the keys of an unknown action that no longer blocks equal calls. The action
// moves to a key of its own, where it stays listed until it is resolved. A harmless one is not
// listed, so it is just deleted.
func (s *search) moveToOwnKey(ctx context.Context, r *record) error {
	if err := s.withdraw(ctx); err != nil {
		return err
	}
	if !r.Harmless {
		moved := *r
		moved.Aliases, moved.LikelyAliases, moved.QueuedUntil = nil, nil, 0
		if _, err := s.records.swap(ctx, s.records.put(ownKey(r.ID), nil, moved)); err != nil {
			return err
		}
	}
	if _, err := s.records.swap(ctx, remove(r.key, r)); err != nil {
		return err
	}
	return s.reload(ctx)
}
