package storm

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"slices"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/test/rig"
)

// lateRounds limits how often an action is retried because its last answer disagrees with the
// operator's list.
const lateRounds = 5

// record is what the storm reads of an audit record.
type record struct {
	Type     audit.Type        `json:"type"`
	CallID   string            `json:"call_id"`
	Outcome  call.Outcome      `json:"outcome"`
	Attempts int               `json:"attempts"`
	Headers  map[string]string `json:"headers"`
	Args     arguments         `json:"args"`
}

func (r record) event(kind eventType) event {
	return event{Type: kind, Action: r.Args.Action, Call: r.Headers[callHeader], CallID: r.CallID, Outcome: r.Outcome}
}

// collectResults runs after the last fault. It retries every action, so that one which the
// store has forgotten shows up as a second effect. Then it adds what an operator sees to the
// history: the open actions, the result of `audit verify`, and the audit records.
func (s *storm) collectResults(ctx context.Context) error {
	client, err := s.gateways[0].admin()
	if err != nil {
		return err
	}
	var open map[string]record
	// A late answer may settle an action between its last call and the list.
	for round, again := 0, s.actions; len(again) > 0 && round < lateRounds; round++ {
		if err := s.retry(ctx, again); err != nil {
			return err
		}
		if open, err = listOpen(ctx, client); err != nil {
			return err
		}
		again = slices.DeleteFunc(slices.Clone(s.actions), func(a *action) bool {
			r, isOpen := open[a.name]
			return a.lastOutcome == call.Done && !isOpen || a.lastOutcome == r.Outcome
		})
	}
	for _, r := range open {
		s.history.add(r.event(listed))
	}

	verdict := event{Type: verified}
	verify := exec.CommandContext(ctx, rig.Binary(), "audit", "verify", "--admin", client.URL, "--token", rig.OperatorToken)
	if out, err := verify.CombinedOutput(); err != nil {
		verdict.Error = fmt.Sprintf("%v: %s", err, out)
	}
	s.history.add(verdict)
	return s.readAudit(ctx, client)
}

// listOpen returns the unknown actions by name. It waits for pending actions to end, and
// returns those too if they never do.
func listOpen(ctx context.Context, client *admin.Client) (open map[string]record, err error) {
	errPending := errors.New("an action is pending")
	err = keepTrying(ctx, "listing actions", func(ctx context.Context) (verdict error) {
		found := map[string]record{}
		for _, outcome := range []call.Outcome{call.Pending, call.Unknown} {
			for r, err := range admin.List[record](ctx, client, "/v1/calls", url.Values{"outcome": {string(outcome)}}) {
				if err != nil {
					return err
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

func (s *storm) readAudit(ctx context.Context, client *admin.Client) error {
	return keepTrying(ctx, "exporting the audit log", func(ctx context.Context) error {
		export, err := client.Stream(ctx, http.MethodGet, "/v1/audit/export", nil)
		if err != nil {
			return err
		}
		defer export.Close()
		return eachLine(export, func(r record) {
			if r.Type == audit.TypeIntent || r.Attempts > 0 && r.Outcome != call.NotRun {
				s.history.add(r.event(audited))
			}
		})
	})
}
