package config

import (
	"slices"

	"github.com/toolgw/toolgw/internal/config/expr"
)

// StepUses says what each condition that reads steps reads of them. If it is empty, no steps are kept.
type StepUses []expr.StepUse

// ReadContent reports whether a condition may read the arguments or the result of a tool's steps.
func (uses StepUses) ReadContent(tool string) bool {
	return slices.ContainsFunc(uses, func(use expr.StepUse) bool { return use.Content && use.Covers(tool) })
}

func stepUsesOf(c *Config) (uses StepUses) {
	seen := map[*expr.Condition]bool{nil: true} // tools share their upstream's allow
	add := func(condition *expr.Condition) {
		if !seen[condition] && condition.Steps().Read {
			seen[condition], uses = true, append(uses, condition.Steps())
		}
	}
	for _, rule := range c.Rules {
		add(rule.When)
	}
	for _, u := range c.Upstreams {
		for _, t := range u.AllTools() {
			add(t.Approval.When)
			for _, allow := range t.Allow {
				add(allow.Condition)
			}
		}
	}
	return uses
}

// policy compiles a condition that decides whether a call is allowed, and so can read steps. Unless t is
// nil, it may read only the path parameters of t.
func (c compiler) policy(f field[string], stage expr.Stage, t *Tool) *expr.Condition {
	condition := c.conditionBy(expr.CompilePolicy, f, stage)
	if condition != nil && t != nil {
		c.checkParams(f.origin, t, condition.Expression)
	}
	return condition
}
