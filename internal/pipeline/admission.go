package pipeline

import (
	"context"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/expr"
)

// admission is one config's decision on a call. It never changes: after a wait, the call gets a new one.
type admission struct {
	config *config.Config
	// tool is the call's tool in that config.
	tool      *config.Tool
	variables *expr.Variables
	verdict   authz.Verdict
	// judgesAnswer is set if the tool's answer must pass the rules before the agent sees any of it.
	judgesAnswer bool
}

// authorizer is everything of one config that has a say in whether a call may go ahead.
type authorizer struct {
	config        *config.Config
	authenticator *authz.Authenticator
	decisionPoint *authz.DecisionPoint
}

func (p *Pipeline) authorizer() authorizer {
	return authorizer{p.Config, p.Authenticator, p.DecisionPoint}
}

// authorize puts a call to the rules and then to the decision point. It fills in the call's
// effect, identity and lock from its tool. With a problem it still returns the admission, whose
// verdict says whether to halt the caller.
func (a authorizer) authorize(ctx context.Context, c *call.Call, tool *config.Tool, o *observer, steps *stepReader) (admission, *call.Problem) {
	admitted := admission{config: a.config, tool: tool, variables: expr.For(c)}
	admitted.verdict = steps.judgeCall(ctx, admitted.variables, func() authz.Verdict { return authz.Judge(a.config.Rules, c, tool, admitted.variables) })
	admitted.verdict.Settings.Apply(c)
	if problem := o.enforce(admitted.verdict.Problem); problem != nil {
		return admitted, problem
	}
	admitted.judgesAnswer = authz.JudgesAnswer(a.config.Rules, tool, admitted.variables)
	if tool.Exempt || o.wouldRefuse() {
		return admitted, nil
	}
	return admitted, o.enforce(a.decisionPoint.Ask(ctx, c, tool))
}

// observer is observe mode for one call. In that mode a refusal is recorded, and the call goes on.
// Side calls ignore observe mode, because an undo must never be sent twice.
type observer struct {
	on bool
	// would is the first decision that was passed over, and rule is the rule that made it.
	would, rule string
}

// enforce returns problem, unless observe mode passes over it.
func (o *observer) enforce(problem *call.Problem) *call.Problem {
	if problem == nil || !o.on {
		return problem
	}
	if o.would == "" {
		o.would, o.rule = string(problem.Code), problem.Rule
	}
	return nil
}

// wouldRefuse reports whether enforce mode would have stopped the call by now.
func (o *observer) wouldRefuse() bool { return o.would != "" }
