package pipeline

import (
	"cmp"
	"context"
	"time"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/ops/notify"
)

// admit authenticates the caller, reads the call and authorizes it.
func (f *flight) admit(ctx context.Context) *call.Problem {
	c := f.call
	caller, problem := f.Authenticator.Authenticate(ctx, c.Credential)
	if problem != nil {
		return problem
	}
	c.Caller, c.Run = caller, cmp.Or(caller.Run, c.Run)

	parsed, problem := f.describe(c)
	if f.tool, f.label = parsed.Tool, parsed.Label; problem != nil {
		return problem
	}
	c.Run = cmp.Or(caller.Run, c.Run)
	if err := f.Audit.Err(); err != nil {
		return call.CannotAsk("its store", err)
	}
	if problem := f.Revocations.Check(ctx, c); problem != nil {
		return problem
	}

	if parsed.Resolver != nil {
		if _, problem := parsed.Resolver.Resolve(c, nil); problem != nil {
			return problem
		}
	}

	f.variables = expr.For(c)
	verdict := authz.Judge(f.Config.Rules, c, f.tool, f.variables)
	verdict.Settings.Apply(c)
	if problem := f.obey(ctx, verdict); problem != nil {
		return problem
	}
	c.Guess = string(guessAt(c, f.tool))
	if problem := f.enforce(refuseMask(c)); problem != nil {
		return problem
	}
	f.judgesAnswer = authz.JudgesAnswer(f.Config.Rules, f.tool, f.variables)
	problem = f.askDecisionPoint(ctx)
	f.noteNeed(verdict.Approval)
	return problem
}

// noteNeed notes that the call needs approval, if the policy or a repeat asks for that.
func (f *flight) noteNeed(need *authz.Need) {
	if need == nil && f.tool.Dedupe.Repeat == config.RepeatApproval && f.call.Repeat != "" && f.Actions.Repeats(f.call, f.tool) {
		need = &authz.Need{Rule: f.call.Upstream + "." + f.call.Tool + ".dedupe.repeat", Message: "It repeats an action that was already done."}
	}
	if need != nil && f.enforce(&call.Problem{Code: call.ApprovalPending, Rule: need.Rule}) != nil {
		f.needs = need
	}
}

// observing is never so for a side call: an undo must not be sent twice in any mode.
func (f *flight) observing() bool { return f.tool.Upstream.Observe && f.errand == nil }

func (f *flight) askDecisionPoint(ctx context.Context) *call.Problem {
	if f.would != "" || f.tool.Exempt {
		return nil
	}
	return f.enforce(f.DecisionPoint.Ask(ctx, f.call, f.tool))
}

// stillAllowed checks again, after something that took time, that the caller is
// not revoked. If the call has waited, the outside authorities are asked again too,
// and a config that was loaded meanwhile has its say.
func (f *flight) stillAllowed(ctx context.Context) *call.Problem {
	if problem := f.stopped.Load(); problem != nil || f.errand != nil {
		return problem
	}
	ctx = context.WithoutCancel(ctx)
	if f.waited {
		f.waited = false
		latest := f.latest()
		if _, problem := latest.Authenticator.Authenticate(ctx, f.call.Credential); problem != nil {
			return problem
		}
		if problem := f.judgeAgain(latest.Config); problem != nil {
			return problem
		}
		if problem := f.askDecisionPoint(ctx); problem != nil {
			return problem
		}
	}
	return f.Revocations.Check(ctx, f.call)
}

// enforce returns a refusal, or in observe mode only notes the first.
func (f *flight) enforce(problem *call.Problem) *call.Problem {
	if problem == nil || !f.observing() {
		return problem
	}
	if f.would == "" {
		f.would, f.wouldRule = string(problem.Code), problem.Rule
	}
	return nil
}

// obey enforces a verdict of the policy.
func (f *flight) obey(ctx context.Context, verdict authz.Verdict) *call.Problem {
	problem := f.enforce(verdict.Problem)
	if problem != nil && verdict.Halt {
		if err := f.halt(context.WithoutCancel(ctx), problem.Rule); err != nil {
			problem.Cause = err
			f.Log.Error("a halt could not be stored", "call_id", f.call.ID, "rule", problem.Rule, "error", f.Redactor.Text(err.Error()))
		}
	}
	return problem
}

// halt revokes the call's run, or else its agent. All anonymous callers are one
// agent, which one of them must not be able to lock out.
func (f *flight) halt(ctx context.Context, rule string) error {
	c := f.call
	r := authz.Revocation{Kind: "run", Name: c.Run, Operator: "rule " + rule, Reason: "halted by " + c.ID, Time: time.Now().UTC()}
	if c.Run == "" || r.Validate() != nil {
		r.Kind, r.Name = "agent", c.Caller.Agent
	}
	if r.Kind == "agent" && c.Caller.Anonymous {
		return nil
	}
	// The revocation comes first: of the two, it is the one that must not be lost.
	if err := f.Revocations.Revoke(ctx, r); err != nil {
		return err
	}
	notice := noticeOf(f.request(), c.ID, "was halted by the rule "+rule+", and its "+r.Kind+" is revoked", "toolgw calls show "+c.ID)
	notice.Rule = rule
	_, err := f.Audit.Append(ctx, audit.Record{
		ID: call.NewID("op"), Type: audit.TypeOperator, Time: r.Time,
		Operation: &audit.Operation{Operator: r.Operator, Command: "revoke", Target: f.Redactor.Short(r.Kind + " " + r.Name), Reason: r.Reason},
	}, f.Notifier.Queue(notify.AgentHalted, "", notice)...)
	return err
}

// judge withholds an answer that the policy refuses. A replay and a fallback are
// judged like a fresh answer, or asking twice would get around the rule.
func (f *flight) judge(ctx context.Context, answer call.Answer) call.Answer {
	if !f.judgesAnswer || answer.Response == nil {
		return answer
	}
	verdict := authz.JudgeAnswer(f.Config, f.tool, f.variables, answer.Response, answer.Outcome)
	if problem := f.obey(ctx, verdict); problem != nil {
		return call.Answer{Problem: problem}
	}
	return answer
}
