package idempotency

import (
	"context"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/call/guess"
	"github.com/toolgw/toolgw/internal/store"
)

// An action that goes by retry holds back only its evident retries: an equal call that comes
// while it runs, or after its answer was lost. Any other equal call is a new action.

// lingerTime is how long an answer that was delivered is kept. It is
// for calls that were already waiting for it, and for an agent that reports it lost when its own
// time-out is over.
const lingerTime = 2 * time.Minute

// overlapped reports whether the call came before the agent had r's answer.
func (b *search) overlapped(r *record) bool {
	return b.verdict.Waited && (r.Delivered == 0 || b.arrived.UnixMicro() < r.Delivered)
}

// isRepeat reports whether a call that goes by retry is meant as a new action, although an
// equal one has ended in r.
func (b *search) isRepeat(r *record) bool {
	switch {
	case b.basis != byRetry:
		return false
	case r.State == call.Done && r.Status == 0 && (b.call.Effect == call.Idempotent || !guess.Kind(b.call.Guess).Changes()):
		return true // there is no answer to replay, and sending it again gets one
	case r.State == call.Done:
		return !r.Unseen && !b.overlapped(r)
	case r.Answered:
		return !b.overlapped(r)
	case b.call.Effect == call.Write && r.resendable(b.subject, b.store.Now()):
		return false // a resend under the same key is safer than a new action
	default:
		return b.heldFor(r) <= 0 || b.call.Effect == call.Idempotent && !r.resendable(b.subject, b.store.Now())
	}
}

// heldFor returns how much longer an action that got no answer holds back its retries.
func (b *search) heldFor(r *record) time.Duration {
	return r.lastSent().Add(b.tool.Timeout).Sub(b.store.Now())
}

// isUnlike reports whether a call that is harmless to repeat differs from r's in a header or
// in its credential. It is then no evident retry, and refusing it would protect nothing.
func (b *search) isUnlike(r *record) bool {
	harmless := b.call.Effect == call.Idempotent || b.call.Guess != ""
	return b.basis == byRetry && harmless && (r.Caller != b.caller || b.mismatch(r) != nil)
}

// OnLoss returns what to call if the answer of a finished claim turns out not to have reached its
// agent. The next retry is then given that answer. It returns nil if every retry is anyway, or if
// none can find the action. What it returns does not keep the call in memory.
func (c *Claim) OnLoss() func(context.Context) error {
	if c.record.Basis != byRetry && c.record.Basis != byContent {
		return nil
	}
	a, key, id, window := c.actions, c.record.key, c.record.ID, c.record.Window
	return func(ctx context.Context) error {
		r, err := a.load(ctx, key)
		if err != nil || r == nil || r.ID != id || r.Unseen || r.State != call.Done && !r.Answered {
			return err
		}
		next := *r
		next.Unseen, next.Answered, next.Window = r.State == call.Done, false, window
		_, err = store.Swap(ctx, a.store, a.put(key, r, next))
		return err
	}
}
