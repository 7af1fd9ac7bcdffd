package idempotency

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

var errClaimLost = errors.New("the gateway's lease on the action ended before it could be sent")

// Claim is the right to send one action. Its holder calls Confirm before each
// attempt, Finish at most once and Release last, all from one goroutine.
type Claim struct {
	actions  *Actions
	subject  *subject
	record   record
	refusals refusals
	// earlier is what was attached to the unknown action that the claim resends.
	earlier []byte
	// confirmed is a moment before the store last took the claim, and used is
	// set once an attempt has relied on that.
	confirmed time.Time
	used      bool
	settled   chan struct{}

	// Set when the claim ends.
	finished bool
	commit   Commit // nil once it has taken the result
	result   call.Result
	unseen   bool
	queued   store.Token // the token that the audit log's own retry expects
	watchTo  time.Time   // how long an abandoned claim is looked out for
}

func (a *Actions) newClaim(s *subject, old *record, how Beginning) *Claim {
	now := a.store.Now()
	c := &Claim{actions: a, subject: s, confirmed: time.Now(), settled: make(chan struct{}), record: record{
		ID: s.call.ID, State: call.Pending, Basis: s.basis, Began: now.UnixMicro(), Window: s.window.Microseconds(),
		Content: s.content, Caller: s.caller, Headers: s.headers,
		Sender: a.self, Call: s.call.ID, SendBy: now.Add(s.tool.Timeout).UnixMicro(), Intent: how.Intent, Attached: how.Attached,
		Reserved: how.Reserve, Observed: s.tool.Upstream.Observe,
		Harmless: (s.basis == byCall || s.basis == byRetry) && s.call.Effect == call.Idempotent,
		Keyed:    s.tool.KeyHeader != "",
		MarkTTL:  s.tool.Upstream.LongestWindow.Microseconds(),
	}}
	c.refusals.key = s.loop
	if s.call.Sets != "" {
		c.record.Sets = a.setMark(s.call.Upstream, s.call.Sets)
	}
	c.record.ID = cmp.Or(s.inherited(old), c.record.ID)
	if old != nil && old.State == call.Unknown {
		c.record.Began, c.record.Doubt, c.earlier = old.Began, true, old.Attached
		c.record.Harmless = c.record.Harmless && old.Harmless
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	a.claims[s.call.ID] = c
	return c
}

// inherited returns the id of an old action that a new claim continues, or "".
func (s *subject) inherited(old *record) string {
	if old != nil && (old.State == call.Unknown || old.State == call.NotRun && old.Content == s.content) {
		return old.ID
	}
	return ""
}

// Earlier returns what was attached to the action before this claim resent it.
func (c *Claim) Earlier() []byte { return c.earlier }

// Listed reports whether the action is listed if its outcome is unknown.
func (c *Claim) Listed() bool { return !c.record.Harmless }

// List has the action listed if it ends unknown, although it is safe to resend.
func (c *Claim) List() { c.record.Harmless = false }

// Diverted reports whether the action has gone to a fallback.
func (c *Claim) Diverted() bool { return c.record.Diverted }

// UpstreamKey is the same for every attempt at the action, and for no other.
func (c *Claim) UpstreamKey() string { return c.actions.upstreamKey(c.record.ID) }

// Attach replaces the JSON value that is kept with the action until it has an
// outcome. It is stored by the claim's next write.
func (c *Claim) Attach(value []byte) { c.record.Attached = value }

// Remembered reports whether a retry of the call will find this action.
func (c *Claim) Remembered() bool { return c.record.Basis != byCall }

// Lasting reports whether the action will hold back equal calls after its answer was given.
func (c *Claim) Lasting() bool { return c.record.Basis != byCall && c.record.Basis != byRetry }

// InDoubt reports whether an earlier call of the action may have run, so that
// only a success can settle it.
func (c *Claim) InDoubt() bool { return c.record.Doubt }

// Resendable reports whether the action may be sent now although it might have run.
func (c *Claim) Resendable() bool { return c.record.resendable(c.subject, c.actions.store.Now()) }

// Confirm checks that the claim still stands, and returns the deadline of the
// next attempt, which goes to a fallback if diverted is set. Others rely on
// nothing being sent after that deadline. The first attempt of a fresh claim that
// is not a reservation costs no round trip.
func (c *Claim) Confirm(ctx context.Context, diverted bool) (time.Time, error) {
	a, timeout := c.actions, c.subject.tool.Timeout
	if c.used || diverted || c.record.Reserved || time.Since(c.confirmed) > min(a.lease, timeout)/4 {
		began, next := time.Now(), c.record
		next.SendBy, next.Diverted, next.Reserved = a.store.Now().Add(timeout).UnixMicro(), diverted, false
		w := a.put(next.key, &c.record, next)
		result, err := store.Swap(ctx, a.store, w)
		if err != nil {
			return time.Time{}, err
		}
		if !result.Applied {
			return time.Time{}, errClaimLost
		}
		next.token = w.Token
		c.record, c.confirmed = next, began
	}
	c.used = true
	return c.confirmed.Add(timeout), nil
}

// Release gives up a claim that was not finished, as after a panic. Its action
// turns unknown like that of a dead gateway, instead of staying pending for good.
func (c *Claim) Release() {
	if !c.finished {
		c.forget()
	}
}

// forget ends our interest in the claim, and wakes its twins.
func (c *Claim) forget() {
	c.actions.mu.Lock()
	defer c.actions.mu.Unlock()
	delete(c.actions.claims, c.record.Call)
	close(c.settled)
}
