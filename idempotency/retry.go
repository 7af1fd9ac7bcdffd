package idempotency

import (
	"context"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/call/guess"
)

// This file has the rules for the basis byRetry, which is for tools such as shells and searches,
// where an equal call is usually meant. Such an action stops only its evident retries: an equal
// call that comes while it runs, or after its answer was lost. Any other equal call is a repeat.

// deliveredWindow is how long an answer is kept after the agent was given it. It is kept for calls
// that were already waiting for it, and for an agent that later reports that it timed out and
// never read it.
const deliveredWindow = 2 * time.Minute

// arrival is a call as it stands at one moment of its search. It judges an earlier action by
// times alone, and asks the store nothing.
type arrival struct {
	names  names
	lookup *lookup
	// time is when the call came. Both times are on the store's clock.
	time, now time.Time
	waited    bool
}

func (s *search) arrival() arrival {
	return arrival{names: s.names, lookup: s.lookup, time: s.arrived, now: s.records.now(), waited: s.verdict.Waited}
}

func (a arrival) resendable(r *record) bool {
	return r.resendable(a.lookup, a.names.keyedAt(a.lookup), a.now)
}

// isRepeat reports whether the call is meant as a new action, although an equal one has ended as r.
func (a arrival) isRepeat(r *record) bool {
	l := a.lookup
	if l.basis != byRetry {
		return false
	}
	switch {
	case r.ShownOnce, r.Delivery != "" && r.State == call.Unknown && l.call.Effect == call.Write:
		return false // the agent was told only that it is queued
	case r.lacksResult() && (l.call.Effect == call.Idempotent || !guess.Kind(l.call.Guess).Changes()):
		return true // no answer was kept, and it is harmless to get one by sending the call again
	case r.State == call.Done:
		return !r.Unseen && !a.overlapped(r)
	case r.Answered:
		return !a.overlapped(r)
	}
	// The action is unknown, and the agent had no answer from the tool.
	if a.resendable(r) {
		// A write is resent under the same upstream key, which is safer than a new action.
		return l.call.Effect != call.Write && a.blockedFor(r) <= 0
	}
	return l.call.Effect == call.Idempotent || a.blockedFor(r) <= 0
}

// isOver reports whether the agent is no longer waiting to learn how r ended. A call that is only
// likely to be its retry is then a new action.
func (a arrival) isOver(r *record) bool {
	switch {
	case r.State == call.Done:
		return !r.Unseen && !a.overlapped(r)
	case r.State != call.Unknown:
		return !r.open() && !r.awaitsAgent()
	case a.lookup.mayBeRepeated() && r.Delivery == "":
		return r.Answered && !a.overlapped(r) || a.blockedFor(r) <= 0
	default:
		// A 500 has reached the agent, but it does not say whether the action happened.
		return r.age(a.now) > longWindow
	}
}

// overlapped reports whether the call came before the agent had r's answer.
func (a arrival) overlapped(r *record) bool {
	return a.waited && (r.Delivered == 0 || a.time.UnixMicro() < r.Delivered)
}

// blockedFor returns how much longer an action that got no answer blocks equal calls. That lasts
// for one more time-out after it was last sent.
func (a arrival) blockedFor(r *record) time.Duration {
	return r.lastSent().Add(a.lookup.tool.Timeout).Sub(a.now)
}

// isSeparateFrom reports whether the call is harmless to repeat, and differs from r in a header or
// in its credential. It is then not an evident retry, and refusing it would protect nothing.
func (l *lookup) isSeparateFrom(r *record) bool {
	return l.basis == byRetry && l.harmless() && (!l.owns(r) || l.mismatch(r) != nil)
}

// OnLoss returns a function to call if, after Finish, it turns out that the agent never got the
// answer. The next retry is then given that answer. OnLoss returns nil if no retry can find the action.
//
// The function may be kept for long, since it does not keep the call in memory.
func (c *Claim) OnLoss() func(context.Context) error {
	if c.record.Basis == byCall {
		return nil
	}
	records, key, id, window := c.records, c.record.key, c.record.ID, c.record.Window
	return func(ctx context.Context) error {
		r, err := records.load(ctx, key)
		if err != nil || r == nil || r.isAlias() || r.ID != id || r.Unseen || r.State != call.Done && !r.Answered {
			return err
		}
		next := *r
		next.Unseen, next.Answered, next.Window = r.State == call.Done, false, window
		_, err = records.swap(ctx, records.put(key, r, next))
		return err
	}
}
