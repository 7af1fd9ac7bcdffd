package authz

import (
	"slices"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/expr"
)

// ReadsBody reports whether the policy has to read a call's body, which need not have come
// yet. A condition does not if the rest of the call settles it, so a rule about one
// tool's amounts leaves another tool's uploads alone.
func ReadsBody(cfg *config.Config, c *call.Call, tool *config.Tool) bool {
	// A decision point and an approver are shown the body, whatever they make of it.
	if tool.NeedsArgs || cfg.Auth.AuthZEN != nil || tool.Dedupe.Repeat == config.RepeatApproval && c.Repeat != "" {
		return true
	}
	v := expr.For(c).Without("args", "body", "effect") // the effect may follow from the body
	return slices.ContainsFunc(tool.Allow, func(allow config.Allow) bool {
		holds, _ := allow.All(v)
		return !holds && allow.Reads("args", "body")
	}) || slices.ContainsFunc(cfg.Rules, func(rule config.Rule) bool {
		if rule.Then != config.RequireApproval && !rule.When.Reads("args", "body") {
			return false
		}
		holds, err := rule.When.Any(v)
		return holds || err != nil
	})
}
