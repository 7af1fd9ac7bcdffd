package idempotency

import (
	"context"
	"time"

	"github.com/toolgw/toolgw/internal/call"
)

// Overtaken returns the answer for a call that was never sent, if a retry took its
// action over while this gateway was silent. To say not_run would then invite the
// agent to do it another way. It returns nil otherwise, and if the store cannot say.
// A fresh claim costs no round trip.
func (c *Claim) Overtaken(ctx context.Context) *call.Problem {
	a, own := c.actions, &c.record
	if c.used || own.Doubt || !a.store.Shared() || time.Since(c.confirmed) < a.lease/2 {
		return nil
	}
	r, err := a.load(ctx, own.key)
	switch {
	case err != nil || r == nil || r.Call == own.Call || c.subject.mismatch(r) != nil:
		return nil
	case r.State == call.Pending:
		return inProgressProblem(r)
	case r.State == call.Unknown:
		return unknownProblem(r)
	// Without the tool's answer, an operator may have taken this very call for done.
	case r.State == call.Done && (own.Reserved || r.Status != 0):
		return finishedProblem(r, "A retry of this call did it. Send exactly the same call again to get its result.")
	default:
		return nil
	}
}
