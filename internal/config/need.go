package config

import (
	"fmt"
	"slices"
	"strings"
)

// Need says who has to approve a call: Count different people, who each belong to one of the groups in
// By if it has any.
type Need struct {
	// Rule is the name of the rule that asks, or UPSTREAM.TOOL.approval.
	Rule  string
	By    []string
	Count int
}

// Admits reports whether a member of these groups may approve for the need. Names are compared in any case.
func (n Need) Admits(groups []string) bool {
	return len(n.By) == 0 || slices.ContainsFunc(groups, func(group string) bool {
		return slices.ContainsFunc(n.By, func(named string) bool { return strings.EqualFold(named, group) })
	})
}

// Need returns what the rule or the tool's approval with a name demands. If the config has none, any
// one operator will do.
func (c *Config) Need(rule string) Need {
	ofRules, ofTools := c.needs()
	for _, need := range slices.Concat(ofRules, ofTools) {
		if need.Rule == rule {
			return need
		}
	}
	return Need{Rule: rule, Count: 1}
}

// Sends reports whether the rule or the tool's approval with a name has the gateway send approved calls.
func (c *Config) Sends(rule string) bool {
	ofTool := func(t *Tool) bool { return t.Approval.Send && t.Approval.Need.Rule == rule }
	return slices.ContainsFunc(c.Rules, func(r Rule) bool { return r.Send && r.Name == rule }) ||
		slices.ContainsFunc(c.Upstreams, func(u *Upstream) bool { return slices.ContainsFunc(u.Tools, ofTool) })
}

// needs returns what the rules demand, and what the tools' own approvals do.
func (c *Config) needs() (ofRules, ofTools []Need) {
	for _, r := range c.Rules {
		if r.Then == RequireApproval {
			ofRules = append(ofRules, r.Need)
		}
	}
	for _, u := range c.Upstreams {
		for _, t := range u.Tools {
			if t.Approval.Asked {
				ofTools = append(ofTools, t.Approval.Need)
			}
		}
	}
	return ofRules, ofTools
}

// warnOfNeedsTogether warns of two needs that can each be met, but not by one call, because only the groups
// that one names may then give the other's count. It is no error, since no call may ever fall under both.
func warnOfNeedsTogether(r *report, c *Config) {
	if c.Admin.OIDC.Grants(Approve) {
		return
	}
	check := func(counted, named Need) {
		if len(counted.By) > 0 || len(named.By) == 0 {
			return
		}
		if able := c.Admin.countApprovers(named); able < counted.Count {
			r.warn(origin{}, fmt.Sprintf("a call that falls under both %s and %s could not be approved: it would need %d operators in the groups %s, and admin.operators has %d",
				counted.Rule, named.Rule, counted.Count, strings.Join(named.By, ", "), able))
		}
	}
	ofRules, ofTools := c.needs()
	for i, rule := range ofRules {
		for _, other := range slices.Concat(ofRules[i+1:], ofTools) {
			check(rule, other)
			check(other, rule)
		}
	}
}

// buildNeed refuses a by or a count that the config's operators could never meet.
func buildNeed(r *report, admin Admin, rule string, f fileApprovers) Need {
	need := Need{Rule: rule, By: values(f.By), Count: f.Count.value}
	if f.By.set && len(need.By) == 0 {
		r.fail(f.By.origin, "names no group; remove the key to let any operator approve")
	}
	if !f.By.set && !f.Count.set || admin.OIDC.Grants(Approve) { // the provider may have any number of people, in any groups
		return need
	}
	at, members := f.Count.origin, ""
	if len(need.By) > 0 {
		at, members = f.By.origin, fmt.Sprintf(" in the groups %s", strings.Join(need.By, ", "))
	}
	if able := admin.countApprovers(need); able < need.Count {
		r.fail(at, "can never be met: it needs %d of the operators with the permission approve%s, and admin.operators has %d", need.Count, members, able)
	}
	return need
}

// countApprovers counts the operators who may approve for a need.
func (a Admin) countApprovers(need Need) (n int) {
	operators := a.Operators
	if len(operators) == 0 {
		operators = []Operator{{Can: []Permission{Approve}}} // the one whose token derives from the secret
	}
	for _, o := range operators {
		if o.May(Approve) && need.Admits(o.Groups) {
			n++
		}
	}
	return n
}
