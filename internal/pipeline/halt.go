package pipeline

import (
	"context"
	"log/slog"
	"time"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/ops/notify"
)

// halter carries out the rules with "then: halt", which revoke the caller as well as refusing the call.
type halter struct {
	revocations *authz.Revocations
	audit       *audit.Log
	notifier    *notify.Notifier
	log         *slog.Logger
}

// obey halts the caller if the verdict says so, and returns the call's problem.
func (h halter) obey(ctx context.Context, rec *recorder, verdict authz.Verdict, problem *call.Problem) *call.Problem {
	if !verdict.Halt {
		return problem
	}
	if err := h.halt(context.WithoutCancel(ctx), rec, problem.Rule); err != nil {
		problem.Cause = err
		h.log.Error("a halt could not be stored", "call_id", rec.call.ID, "rule", problem.Rule, "error", rec.base.Text(err.Error()))
	}
	return problem
}

// halt revokes the call's run, or else its agent. It never revokes the anonymous agent: all
// anonymous callers share that name, and one of them must not be able to lock out the rest.
func (h halter) halt(ctx context.Context, rec *recorder, rule string) error {
	c := rec.call
	r := authz.Revocation{Kind: "run", Name: c.Run, Operator: "rule " + rule, Reason: "halted by " + c.ID, Time: time.Now().UTC()}
	if c.Run == "" || r.Validate() != nil {
		r.Kind, r.Name = "agent", c.Caller.Agent
	}
	if r.Kind == "agent" && c.Caller.Anonymous {
		return nil
	}
	// The revocation comes first: of the two, it is the one that must not be lost.
	if err := h.revocations.Revoke(ctx, r); err != nil {
		return err
	}
	notice := noticeOf(rec.request(), c.ID, "was halted by the rule "+rule+", and its "+r.Kind+" is revoked", "toolgw calls show "+c.ID)
	notice.Rule = rule
	_, err := h.audit.Append(ctx, audit.Record{
		ID: call.NewID("op"), Type: audit.TypeOperator, Time: r.Time,
		Operation: &audit.Operation{Operator: r.Operator, Command: "revoke", Target: rec.base.Short(r.Kind + " " + r.Name), Reason: r.Reason},
	}, h.notifier.Queue(notify.AgentHalted, "", notice)...)
	return err
}
