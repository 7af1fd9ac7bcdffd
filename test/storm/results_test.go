package storm

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os/exec"
	"slices"
	"time"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/test/rig"
)

// lateRounds limits how often the storm looks at how it has ended. The gateways may still be storing
// what the last fault has delayed.
const lateRounds = 5

// record is what the storm reads of an audit record.
type record struct {
	ID       string            `json:"id"`
	Chain    string            `json:"chain"`
	Seq      int               `json:"seq"`
	Type     audit.Type        `json:"type"`
	CallID   string            `json:"call_id"`
	Outcome  call.Outcome      `json:"outcome"`
	Attempts int               `json:"attempts"`
	Headers  map[string]string `json:"headers"`
	Args     arguments         `json:"args"`
	Delivery admin.Delivery    `json:"delivery"`
}

func (r record) name() string { return string(r.Type) + " " + r.ID }

func (r record) event(kind eventType) event {
	return event{Type: kind, Action: r.Args.Action, Call: r.Headers[callHeader], CallID: r.CallID, Outcome: r.Outcome}
}

// collectResults runs after the last fault. It waits for the deliveries, and retries every action, so that one
// which the store has forgotten shows up as a second effect. Then it adds what an operator sees to the
// history: the open actions, the holds, the backlog, the result of `audit verify`, the audit records and some searches.
func (s *storm) collectResults(ctx context.Context) error {
	client, err := s.gateways[0].admin()
	if err != nil {
		return err
	}
	if err := s.awaitDeliveries(ctx, client); err != nil {
		return err
	}
	end, err := s.awaitEnd(ctx, client)
	if err != nil {
		return err
	}
	for _, e := range end {
		s.history.add(e)
	}

	if s.postgres != nil {
		s.awaitMove(ctx)
	}
	verdict := event{Type: verified}
	verify := exec.CommandContext(ctx, rig.Binary(), "audit", "verify", "--admin", client.URL, "--token", rig.OperatorToken)
	if out, err := verify.CombinedOutput(); err != nil {
		verdict.Error = fmt.Sprintf("%v: %s", err, out)
	}
	s.history.add(verdict)
	s.searchCalls(ctx)
	return s.readAudit(ctx, client)
}

// awaitEnd retries the actions, and returns the events for those that are open and for the holds.
func (s *storm) awaitEnd(ctx context.Context, client *admin.Client) ([]event, error) {
	retried := slices.DeleteFunc(slices.Clone(s.actions), func(a *action) bool { return a.upstream == unreachable })
	for round, again := 1, retried; ; round++ {
		if err := s.retry(ctx, again); err != nil {
			return nil, err
		}
		open, err := listOpen(ctx, client)
		if err != nil {
			return nil, err
		}
		end, err := s.readHolds(ctx, client)
		if err != nil {
			return nil, err
		}
		for _, r := range open {
			end = append(end, r.event(listed))
		}
		events, err := s.history.read()
		if err != nil {
			return nil, err
		}
		_, violations := check(append(events, end...), 1)
		if round == lateRounds || !slices.ContainsFunc(violations, violation.mayPass) {
			return end, nil
		}
		time.Sleep(lease)
		again = slices.DeleteFunc(slices.Clone(retried), func(a *action) bool {
			r, isOpen := open[a.name]
			return a.lastOutcome == call.Done && !isOpen || a.lastOutcome == r.Outcome
		})
	}
}

// mayPass reports whether a late answer, or a hold that is given back late, could mend the violation.
func (v violation) mayPass() bool {
	return v.rule == unsettled || v.rule == leftHeld || v.rule == unpaid
}

// listOpen returns the unknown actions by name. It waits for pending actions to end, and
// returns those too if they never do. It leaves out those that wait in the queue.
func listOpen(ctx context.Context, client *admin.Client) (open map[string]record, err error) {
	errPending := errors.New("an action is pending")
	err = keepTrying(ctx, "listing actions", func(ctx context.Context) (verdict error) {
		found := map[string]record{}
		for _, outcome := range []call.Outcome{call.Pending, call.Unknown} {
			for r, err := range admin.List[record](ctx, client, "/v1/calls", url.Values{"outcome": {string(outcome)}}) {
				if err != nil {
					return err
				}
				if outcome == call.Pending && r.Delivery.Waits() {
					continue
				}
				found[r.Args.Action] = r
				if outcome == call.Pending {
					verdict = errPending
				}
			}
		}
		open = found
		return verdict
	})
	if errors.Is(err, errPending) {
		err = nil // The checker reports pending actions.
	}
	return open, err
}
