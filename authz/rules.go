package authz

import (
	"cmp"
	"errors"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/expr"
)

// Verdict is what the policy says of a call or of its answer. The zero Verdict
// permits it.
type Verdict struct {
	Problem *call.Problem
	// Halt is set if a halt rule matched. The pipeline then also revokes the caller.
	Halt bool
	// Approval is set if a call that is permitted has to wait for an operator.
	Approval *Need
	// Settings is set by Judge, whether or not the call is permitted.
	Settings Settings
}

// Settings are a tool's effect, dedupe.sets, dedupe.identity and lock, filled in for one call.
type Settings struct {
	Effect               call.Effect
	Sets, Identity, Lock string
}

// Apply writes the settings into the call that they were filled in for.
func (s Settings) Apply(c *call.Call) {
	c.Effect, c.Sets, c.Identity, c.Lock = s.Effect, s.Sets, s.Identity, s.Lock
}

// Need describes why a call needs approval: the first rule that asks for it, and its message.
type Need struct {
	Rule    string
	Message string
	// All has what each rule that asks, and the tool's own approval, demands.
	All []config.Need
}

// and returns a need with one more demand. n may be nil.
func (n *Need) and(demand config.Need, message string) *Need {
	if n == nil {
		n = &Need{Rule: demand.Rule, Message: message}
	}
	n.All = append(n.All, demand)
	return n
}

// Judge applies the policy to a call. It contacts no store or server, and does not change the
// call. It does set the variable effect in v, to the Effect of the verdict's Settings.
func Judge(rules []config.Rule, c *call.Call, tool *config.Tool, v *expr.Variables) Verdict {
	settings := Settings{Effect: c.Effect, Sets: c.Sets, Identity: c.Identity, Lock: c.Lock}
	if tool.Exempt {
		return Verdict{Settings: settings}
	}
	unfilled := settings.fill(tool, v)
	verdict := judge(rules, c, tool, v, unfilled)
	verdict.Settings = settings
	return verdict
}

// judge does the work of Judge. unfilled is the problem of a setting that could not be filled
// in, or nil.
func judge(rules []config.Rule, c *call.Call, tool *config.Tool, v *expr.Variables, unfilled *call.Problem) Verdict {
	malformed := c.Malformed
	if malformed == nil && tool.ReadsArgs {
		malformed = v.CheckArgs()
	}
	// Halt rules fire even for malformed calls.
	verdict := applyRules(rules, expr.BeforeSending, v)
	switch {
	case verdict.Halt:
		return verdict
	case malformed != nil:
		return Verdict{Problem: call.Refusef(call.BadRequest, "This call was not sent, because %v.", malformed)}
	}
	// An argument of the wrong type also makes the conditions that read it fail. In that case
	// the schema's error is preferred, because it tells the agent what to correct.
	denied := cmp.Or(checkListed(c, tool), unfilled, verdict.Problem, checkAllowed(tool, v))
	if denied != nil && denied.Next != call.Fix {
		return Verdict{Problem: denied}
	}
	if problem := cmp.Or(checkArgs(c, tool), denied); problem != nil {
		return Verdict{Problem: problem}
	}
	return checkApproval(tool, v, verdict.Approval)
}

// checkApproval adds the tool's own approval to what the rules need, which may be nil.
func checkApproval(tool *config.Tool, v *expr.Variables, need *Need) Verdict {
	own := tool.Approval
	asked, err := own.Asked, error(nil)
	if own.When != nil {
		asked, err = own.When.Any(v)
	}
	if err != nil && need == nil {
		p := cannotDecide(own.Need.Rule, err)
		p.Rule = own.Need.Rule
		return Verdict{Problem: p}
	}
	if asked || err != nil { // if a rule sends the call to an operator anyway, doubt means the stricter need
		need = need.and(own.Need, "")
	}
	return Verdict{Approval: need}
}

// fill replaces each setting that the tool has with its value for the call.
func (s *Settings) fill(tool *config.Tool, v *expr.Variables) *call.Problem {
	s.Effect = cmp.Or(tool.Effect, s.Effect)
	v.SetEffect(s.Effect)
	if tool.EffectOf != nil {
		text, err := tool.EffectOf.Fill(v, nil)
		s.Effect = call.Effect(text)
		if !s.Effect.Valid() {
			s.Effect = call.Write
			v.SetEffect(s.Effect)
			return call.CannotEvaluate("its tool's effect", cmp.Or(err, errors.New("it gives none of read, idempotent and write")))
		}
		v.SetEffect(s.Effect)
	}
	if s.Effect == call.Read {
		return nil
	}
	var err error
	if tool.Dedupe.Sets != nil {
		s.Sets, err = tool.Dedupe.Sets.Fill(v, nil)
		if err != nil {
			return call.CannotEvaluate("its tool's dedupe.sets", err)
		}
	}
	if tool.Dedupe.Identity != nil {
		s.Identity, err = tool.Dedupe.Identity.Name(v)
		if err != nil {
			return call.CannotEvaluate("its tool's dedupe.identity", err)
		}
	}
	if tool.Lock != nil {
		s.Lock, err = tool.Lock.Fill(v, nil)
		if err != nil {
			return call.CannotEvaluate("its tool's lock", err)
		}
	}
	return nil
}

func checkListed(c *call.Call, tool *config.Tool) *call.Problem {
	u := tool.Upstream
	if u.MCP != nil && tool == u.MCP.Other && !u.AllowsMethod(c.Method, c.Body.Args) {
		p := call.Refusef(call.Denied, "This call was not sent, because the method %s is not listed for %s. "+
			"Use a listed tool, or ask an operator to add it to upstreams.%[2]s.methods.", c.Method, u.Name)
		p.Rule = u.UnlistedRule()
		return p
	}
	if tool != u.Unlisted || !u.DenyUnlisted {
		return nil
	}
	p := call.Refusef(call.Denied, "This call was not sent, because it is not one of the tools listed for %s. "+
		"Use a listed tool, or ask an operator to list this one.", u.Name)
	p.Rule = u.UnlistedRule()
	return p
}

func checkAllowed(tool *config.Tool, v *expr.Variables) *call.Problem {
	for _, allow := range tool.Allow {
		holds, err := allow.All(v)
		if holds {
			continue
		}
		p := call.Refusef(call.Denied, "This call was not sent, because the policy (%s) does not allow it for this caller "+
			"or with these arguments. Do not try to get around it; tell the user.", allow.Name)
		if err != nil {
			p = cannotDecide(allow.Name, err)
		}
		p.Rule = allow.Name
		return p
	}
	return nil
}

func checkArgs(c *call.Call, tool *config.Tool) *call.Problem {
	if tool.ArgsSchema == nil {
		return nil
	}
	args := c.Body.Args
	if args == nil && len(c.Body.Bytes) == 0 {
		args = []byte("{}")
	}
	err := tool.ArgsSchema.CheckArgs(args)
	if err == nil {
		return nil
	}
	p := call.Refusef(call.InvalidArguments, "This call was not sent, because its arguments are not valid: %v. Correct them and send it again.", err)
	p.Rule = schemaRule(tool)
	return p
}

func schemaRule(tool *config.Tool) string { return tool.Upstream.Name + "." + tool.Name + ".schema" }

// applyRules applies the rules of one stage. The first halt rule that matches wins. Without
// one, the first rule that refuses does. A rule that cannot be evaluated refuses the call, but
// never halts the caller.
func applyRules(rules []config.Rule, stage expr.Stage, v *expr.Variables) Verdict {
	var verdict Verdict
	for _, rule := range rules {
		if rule.Stage != stage || verdict.Problem != nil && rule.Then != config.Halt {
			continue
		}
		holds, err := rule.When.Any(v)
		if holds && rule.Then == config.Halt {
			return Verdict{Problem: ruleProblem(rule, nil), Halt: true}
		}
		if holds && rule.Then == config.RequireApproval {
			verdict.Approval = verdict.Approval.and(rule.Need, rule.Message)
		} else if verdict.Problem == nil && (holds || err != nil) {
			verdict.Problem = ruleProblem(rule, err)
		}
	}
	return verdict
}

func ruleProblem(rule config.Rule, err error) *call.Problem {
	message := cmp.Or(rule.Message, "Do not try to get around it; tell the user.")
	var p *call.Problem
	switch {
	case rule.Stage == expr.AfterAnswer && err != nil:
		// The error may quote the answer, so it goes only to the log.
		p = call.Refusef(call.ResultWithheld, "its answer is withheld, because the rule %s could not be evaluated on it.", rule.Name)
		p.Cause = err
	case rule.Stage == expr.AfterAnswer:
		p = call.Refusef(call.ResultWithheld, "its answer is withheld by the rule %s. %s", rule.Name, message)
	case err != nil:
		p = cannotDecide("the rule "+rule.Name, err)
	default:
		p = call.Refusef(call.Denied, "This call was not sent, because the rule %s forbids it. %s", rule.Name, message)
	}
	p.Rule = rule.Name
	return p
}
