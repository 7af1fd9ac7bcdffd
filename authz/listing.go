package authz

import (
	"slices"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/expr"
)

// MayUse reports whether the policy could allow any call by this caller to a tool. It decides
// which tools an agent is shown. c has the caller and the tool, but no arguments.
func MayUse(rules []config.Rule, c *call.Call, tool *config.Tool) bool {
	v := expr.For(c).Without("args", "body")
	if c.Caller.Run == "" { // the token names no run, so a call could name any
		v = v.Without("run")
	}
	if tool.EffectOf != nil {
		v = v.Without("effect")
	}
	always := func(condition *expr.Condition, value bool) bool {
		holds, decided, err := condition.Decided(v)
		return decided && (holds == value || err != nil)
	}
	return checkListed(c, tool) == nil &&
		!slices.ContainsFunc(tool.Allow, func(a config.Allow) bool { return always(a.Condition, false) }) &&
		!slices.ContainsFunc(rules, func(r config.Rule) bool {
			return r.Stage == expr.BeforeSending && r.Then.Refuses() && always(r.When, true)
		})
}
