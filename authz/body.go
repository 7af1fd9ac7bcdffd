package authz

import (
	"slices"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

// ReadsBody reports whether the policy needs a call's body. It can be called before the body
// has arrived. A condition does not need the body if the rest of the call decides it. For
// example, a rule about the amounts of refunds does not make the gateway read the uploads of
// another tool.
func ReadsBody(cfg *config.Config, c *call.Call, tool *config.Tool) bool {
	// The decision point and approvers are always shown the body.
	if tool.NeedsArgs || cfg.Auth.AuthZEN != nil || tool.Dedupe.Repeat == config.RepeatApproval && c.Repeat != "" {
		return true
	}
	v := tool.Variables(c).Without("args", "body", "effect") // the effect may follow from the body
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
