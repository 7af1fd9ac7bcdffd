package idempotency

import (
	"context"
	"time"

	"github.com/toolgw/toolgw/internal/call"
)

// Overtaken is for a call that is about to be told that it was not sent. If this gateway was paused
// for longer than its lease, a retry on another gateway may have taken the action over and sent it.
// "Not sent" would then invite the agent to do it a second time in some other way, so Overtaken
// returns the problem to give instead.
//
// It returns nil if the action was not taken over, or if the store does not answer. For a claim
// that was written recently it costs no round trip.
func (c *Claim) Overtaken(ctx context.Context) *call.Problem {
	if c.used || c.record.Doubt || !c.records.shared() || time.Since(c.confirmed) < c.lease/2 {
		return nil
	}
	slots := c.lookup.slots()
	if slots.load(ctx, c.records) != nil {
		return nil
	}
	for _, slot := range slots {
		if slot.action == nil || slot.link == likely || slot.held.Likely {
			continue
		}
		if problem := c.overtakenBy(slot.action); problem != nil {
			return problem
		}
	}
	return nil
}

func (c *Claim) overtakenBy(r *record) *call.Problem {
	switch own := &c.record; {
	case r.Call == own.Call || c.lookup.mismatch(r) != nil:
		return nil
	case r.State == call.Pending:
		return inProgressProblem(r)
	case r.State == queued:
		return queuedProblem(r)
	case r.State == call.Unknown:
		return unknownProblem(r)
	// A done action with no stored answer may be this very call, which an operator resolved as
	// done. A reservation cannot be that, because it is freed and never listed.
	case r.State == call.Done && (own.Reserved || r.Status != 0):
		return finishedProblem(r, "A retry of this call did it. Send exactly the same call again to get its result.")
	default:
		return nil
	}
}
