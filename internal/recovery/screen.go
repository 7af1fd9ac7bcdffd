package recovery

import (
	"context"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/pipeline"
)

// answeredByTool lists the decisions under which an agent was given its tool's answer.
var answeredByTool = []string{pipeline.DecisionSent, pipeline.DecisionReplayed, pipeline.DecisionFallback}

// screen removes from a step what the reader may not see, so that the journal is no way around the policy.
//
// Of another caller's step, the reader sees what was asked and answered only if the policy in force
// would surely let the reader make that same call, and have its answer. Of its own step it has seen
// everything before, so it loses only the result, and only if the policy would surely refuse it now.
func (r *reader) screen(ctx context.Context, s *shownStep) {
	own, tolerated := r.owns(s.step), authz.Permitted
	if own {
		tolerated = authz.Undecided
	}
	s.UndoneBy = "" // an agent is not told who the operators are
	past := newPastCall(r.call, s.record)
	asking, answer := r.review(ctx, past, s, own)
	if asking > tolerated && !own {
		s.Path, s.Query, s.Args, s.AgentReason = "", nil, nil, ""
	}
	// The reader may never have had a recovered result, so the rules on answers must surely allow it.
	if max(asking, answer) > tolerated || s.Recovered && answer > authz.Permitted {
		s.Status, s.Result, s.Whole, s.Withheld = 0, nil, false, true
		s.InputTokens, s.OutputTokens = 0, 0
	}
	if !slices.Contains(answeredByTool, s.Decision) && !s.Recovered {
		s.Result, s.Whole = nil, false
	}
}

// review returns what the policy would say if the reader made a step's call, and got its answer.
func (r *reader) review(ctx context.Context, past pastCall, s *shownStep, own bool) (asking, answer authz.Finding) {
	cfg := r.runs.Config
	u := cfg.UpstreamOf(s.Upstream, s.Method)
	switch {
	case r.runs.Revocations.Check(ctx, &past.call) != nil:
		return authz.Refused, authz.Refused
	case u == nil, !own && r.lacksCredential(u, s.record, s.step.caller):
		return authz.Undecided, authz.Undecided
	case !own && u.MCP != nil && strings.HasPrefix(s.Method, "tasks/"): // only a task's caller may ask about it
		return authz.Refused, authz.Refused
	case u.Observe: // observe mode refuses nothing
		return authz.Permitted, authz.Permitted
	}
	tools := past.tools(u)
	for _, t := range tools {
		asking = max(asking, t.review(cfg.Rules))
		if !own && asking == authz.Permitted {
			asking = r.askDecisionPoint(ctx, t)
		}
		answer = max(answer, t.reviewAnswer(cfg.Rules, s.JournalStep))
	}
	if len(tools) > 1 { // it is not known which tool's policy holds
		return min(asking, authz.Undecided), min(answer, authz.Undecided)
	}
	return asking, answer
}

// lacksCredential reports whether the upstream answered a step under a credential of the step's
// caller that the reader does not have. Only the upstream knows whether the reader may have that answer.
func (r *reader) lacksCredential(u *config.Upstream, record audit.Record, caller string) bool {
	if u.OAuth != nil && u.OAuth.Exchange || u.CallerHeaders != nil {
		return true
	}
	// A caller's name covers the credentials that it forwards. So the step forwarded none, or the
	// same as the reader, if its caller would have that name with those.
	bare := call.Call{Caller: call.Caller{Issuer: record.Issuer, Agent: record.Agent, User: record.User}}
	like := bare
	like.Header = r.call.Header
	return caller != r.runs.Actions.ExactCaller(&bare) && caller != r.runs.Actions.ExactCaller(&like)
}

// askDecisionPoint returns the decision point's finding on a call.
func (r *reader) askDecisionPoint(ctx context.Context, past pastCall) authz.Finding {
	switch {
	case r.runs.DecisionPoint == nil:
		return authz.Permitted
	case r.unanswered || !past.whole():
		return authz.Undecided
	}
	problem := r.runs.DecisionPoint.Ask(ctx, &past.call, past.tool)
	if problem == nil {
		return authz.Permitted
	}
	r.unanswered = problem.Code == call.Unavailable
	return authz.Refused
}
