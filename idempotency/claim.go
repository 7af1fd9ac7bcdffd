package idempotency

import (
	"context"
	"errors"
	"time"

	"github.com/toolgw/toolgw/internal/call"
)

var errClaimLost = errors.New("the gateway's lease on the action ended before it could be sent")

// Claim is the right to send one action. Its holder calls Confirm before each
// attempt, Finish at most once and Release last, all from one goroutine.
type Claim struct {
	names   names
	records *records
	marks   *marks
	claims  *claims
	lease   time.Duration

	lookup *lookup
	// record is the action's pending record. Its token is that of the claim's last write.
	record   record
	refusals refusals
	// earlier is what was attached to the unknown action that the claim resends, and sentBefore
	// is the call that last sent it.
	earlier    []byte
	sentBefore string
	// giveBack is what GiveBackFirst was given, until it has succeeded.
	giveBack func(context.Context) error
	// confirmed is a time just before the claim's last write to the store.
	confirmed time.Time
	// used is set once Confirm has allowed an attempt, and finished once Finish was called.
	used, finished bool
	// queuing is set once Queue was called.
	queuing bool
	// storedAs is the state in which Finish has stored the action, if it has.
	storedAs call.Outcome
	// removed is closed when the gateway no longer holds the claim.
	removed chan struct{}
}

// Confirm checks that the claim still stands, and returns the deadline of the next attempt.
// Nothing may be sent after that deadline, because Resolve relies on it when it frees an unknown
// action. diverted says that the attempt goes to a fallback.
//
// Usually Begin has only just written the claim, and Confirm costs no round trip. It writes the
// claim again for a second attempt, a fallback or a reservation, and after a delay.
func (c *Claim) Confirm(ctx context.Context, diverted bool) (time.Time, error) {
	timeout := c.lookup.tool.Timeout
	delayed := time.Since(c.confirmed) > min(c.lease, timeout)/4
	if c.used || diverted || c.record.Reserved || delayed {
		if err := c.rewrite(ctx, diverted); err != nil {
			return time.Time{}, err
		}
	}
	c.used = true
	return c.confirmed.Add(timeout), nil
}

// Stands asks the store whether nobody has taken the claim away. Unlike Confirm, it allows no attempt.
func (c *Claim) Stands(ctx context.Context) (bool, error) {
	r, err := c.records.load(ctx, c.record.key)
	return r != nil && r.token == c.record.token, err
}

// rewrite stores the claim with a new deadline. It fails if anyone else has changed the record.
func (c *Claim) rewrite(ctx context.Context, diverted bool) error {
	began, next := time.Now(), c.record
	next.SendBy, next.Diverted, next.Reserved = c.records.now().Add(c.lookup.tool.Timeout).UnixMicro(), diverted, false
	writes := c.records.put(next.key, &c.record, next)
	result, err := c.records.swap(ctx, writes)
	if err != nil {
		return err
	}
	if !result.Applied {
		return errClaimLost
	}
	next.token = writes[0].Token
	c.record, c.confirmed = next, began
	return nil
}

// Release gives up a claim that was not finished, as after a panic. Its action
// turns unknown like that of a dead gateway, instead of staying pending for good.
func (c *Claim) Release() {
	if !c.finished {
		c.claims.remove(c)
	}
}

// Attach replaces the JSON value that is kept with the action until it has an outcome, such as
// the charges to give back if it did not run. It is stored by the claim's next write.
func (c *Claim) Attach(value []byte) { c.record.Attached = value }

// Earlier returns what was attached to the action before this claim resent it.
func (c *Claim) Earlier() []byte { return c.earlier }

// Listed reports whether operators will see the action in their list if its outcome is unknown.
func (c *Claim) Listed() bool { return !c.record.Harmless }

// List puts the action in the operators' list if its outcome is unknown, even though it is safe
// to send again.
func (c *Claim) List() { c.record.Harmless = false }

// Diverted reports whether the action has gone to a fallback.
func (c *Claim) Diverted() bool { return c.record.Diverted }

// Remembered reports whether a retry of the call will find this action.
func (c *Claim) Remembered() bool { return c.record.Basis != byCall }

// Lasting reports whether the action will still stop equal calls after the agent has its answer.
func (c *Claim) Lasting() bool { return c.record.Basis != byCall && c.record.Basis != byRetry }

// InDoubt reports whether an earlier call of the action may have run. Only a success then gives
// the action an outcome, since the tool may refuse a resend just because the first one worked.
func (c *Claim) InDoubt() bool { return c.record.Doubt }

// WasUnknown reports whether the action has been unknown, so that the tool may still be working on
// an earlier call of it.
func (c *Claim) WasUnknown() bool { return c.record.Doubt || c.record.WasUnknown }
