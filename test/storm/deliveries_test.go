package storm

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/ops/admin"
)

// leavingAgent makes the calls that the gateway sends later. It is never revoked, which would end its deliveries.
const leavingAgent = "agent-that-leaves"

// queueTwo has the tool say to wait until an action is queued. The tool is back for the next write of the run, which
// must not overtake it. The agent does not stay for either result.
func (s *storm) queueTwo(ctx context.Context, first *action) error {
	s.tool.away.Store(first.name, true)
	s.race(ctx, first)
	err := s.callUntilSettled(ctx, first)
	s.tool.away.Delete(first.name)
	if err != nil || first.lastOutcome == call.Unknown {
		return err
	}
	next := s.newAction(leavingAgent, func(a *action) {
		a.upstream, a.tool, a.run, a.after, a.forwards = oneOf(a.random, steadyHTTP, steadyMCP), notify, first.run, first.name, false
	})
	return s.callUntilSettled(ctx, next)
}

// askAndLeave calls until there is a request for approval. The agent is gone when the operator approves it.
func (s *storm) askAndLeave(ctx context.Context, a *action) error {
	s.race(ctx, a)
	var asked event
	err := keepTrying(ctx, "action "+a.name, func(ctx context.Context) error {
		if asked = s.call(ctx, a, oneOf(a.random, s.gateways...), 3*lease); asked.Code != call.ApprovalPending {
			return fmt.Errorf("its outcome is %q: %s%s", asked.Outcome, asked.detail, asked.Error)
		}
		return nil
	})
	if err != nil {
		return err
	}
	decision := event{Type: approved, Begin: s.history.now(), Action: a.name}
	if err := s.approve(ctx, a, asked.ApprovalID); err != nil {
		return err
	}
	s.history.add(decision)
	return nil
}

// awaitDeliveries waits until each delivery has ended, or its run waits for an operator, and notes what is left. It
// comes before the last retries, which could make up for a lost delivery.
func (s *storm) awaitDeliveries(ctx context.Context, client *admin.Client) error {
	errOnItsWay := errors.New("a delivery is on its way")
	var left []event
	err := keepTrying(ctx, "listing deliveries", func(ctx context.Context) (verdict error) {
		open, err := listOpen(ctx, client)
		if err != nil {
			return err
		}
		var found []event
		heldUp := map[string]bool{} // by run
		for _, a := range s.actions {
			if open[a.name].Outcome == call.Unknown {
				found, heldUp[a.run] = append(found, event{Type: undelivered, Action: a.name, Outcome: call.Unknown}), true
			}
		}
		for d, err := range admin.List[admin.Delivery](ctx, client, "/v1/deliveries", nil) {
			switch {
			case err != nil:
				return err
			case !heldUp[d.Run] || !d.CanCancel():
				verdict = fmt.Errorf("%w: %+v", errOnItsWay, d)
			case d.Waits():
				found = append(found, event{Type: undelivered, DeliveryID: d.ID, Outcome: call.Pending})
			}
		}
		left = found
		return verdict
	})
	if err != nil && !errors.Is(err, errOnItsWay) { // The checker reports that one.
		return err
	}
	end := event{Type: drained}
	if err != nil {
		end.Error = err.Error()
	}
	for _, e := range append(left, end) {
		s.history.add(e)
	}
	return nil
}

// checkDelivery checks that an action which was queued or approved has arrived without its agent, that it has not
// come before its approval, and that it has not overtaken the write before it.
func (c *checker) checkDelivery(action string, s *actionHistory) {
	before := func(end int64) func(event) bool { return func(e event) bool { return e.End < end } }
	isQueued := slices.ContainsFunc(s.calls, func(e event) bool { return e.Code == call.Queued && e.End < c.drained })
	switch {
	case s.approved != nil:
		c.sent++
		if s.hasEffect(before(s.approved.Begin)) {
			c.report(unpaid, "%s ran before it was approved", action)
		}
	case isQueued:
		c.queued++
	}
	earlier := c.earlierOf(s)
	withOperator := s.leftUnknown || c.waits(s) && earlier.leftUnknown
	if (isQueued || s.approved != nil) && !s.hasEffect(before(c.drained)) && !withOperator {
		c.report(lost, "%s", action)
	}
	if len(s.effects) > 0 && s.after() != "" && !earlier.hasEffect(before(s.effects[0].End)) {
		c.report(overtaken, "%s ran before %s", action, s.after())
	}
}

func (s *actionHistory) after() string {
	if len(s.calls) == 0 {
		return ""
	}
	return s.calls[0].After
}

// earlierOf returns the history of the write that an action follows in its run, which is empty if there is none.
func (c *checker) earlierOf(s *actionHistory) *actionHistory {
	if earlier := c.byAction[s.after()]; earlier != nil {
		return earlier
	}
	return &actionHistory{}
}

// waits reports whether an action was still in the queue when the deliveries were over.
func (c *checker) waits(s *actionHistory) bool {
	return slices.ContainsFunc(s.calls, func(e event) bool { return c.waiting[e.DeliveryID] })
}

// mayBeStored reports whether a call may have made the request whose stored call the gateway sent. The tool sees
// that under the call's name, although the call itself did not run.
func (s *actionHistory) mayBeStored(e event) bool {
	return s.approved != nil && e.Begin < s.approved.Begin
}
