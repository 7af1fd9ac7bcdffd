package config

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/config/expr"
)

// ruleBuilder compiles the rules of a config and of the policy files that it names.
type ruleBuilder struct {
	report *report
	folder folder
	// admin has the operators who can meet a rule's by and count.
	admin Admin
}

// build returns the config's own rules followed by those of its policy files, both
// compiled and as they were written.
func (b ruleBuilder) build(own list[fileRule], policies list[string]) ([]Rule, list[fileRule]) {
	rules, written := appendRules(b.report, b.admin, nil, own), own
	for _, name := range policies.value {
		path := b.folder.path(name.value)
		data, err := b.folder.sources.read(path)
		if err != nil {
			b.report.fail(name.origin, "cannot read %s: %v", path, err)
			continue
		}
		// A policy file has its own report, since its mistakes have their own positions.
		r := newReport(inDir(filepath.Dir(b.report.file), name.value))
		home := b.folder.beside(path)
		if policy := decodeBytes[policyFile](data, home, r, policyKeys); policy != nil {
			rules = appendRules(r, b.admin, rules, policy.Rules)
			written.set, written.value = true, append(written.value, policy.Rules.value...)
		}
		if err := r.err(); err != nil {
			b.report.fail(name.origin, "has mistakes:\n%v", err)
		}
	}
	return rules, written
}

// appendRules compiles a list of rules, whose names must differ from all earlier ones.
func appendRules(r *report, admin Admin, rules []Rule, l list[fileRule]) []Rule {
	compile := compiler{report: r}
	for _, item := range l.value {
		f := item.value
		rule := Rule{Name: f.Name.value, Then: f.Then.value, Message: strings.TrimSpace(f.Message.value)}
		if f.Stage.value == "result" {
			rule.Stage = expr.AfterAnswer
		}
		if slices.ContainsFunc(rules, func(other Rule) bool { return other.Name == rule.Name }) {
			r.fail(f.Name.origin, "is also the name of an earlier rule")
		}
		if rule.Stage == expr.AfterAnswer && rule.Then == RequireApproval {
			r.fail(f.Then.origin, "cannot be require_approval with stage: result, when the call has been sent")
		}
		if rule.Then == RequireApproval {
			rule.Need, rule.Send = buildNeed(r, admin, rule.Name, f.fileApprovers), f.Send.value
		} else {
			r.failIfSet("applies only with then: require_approval", f.By.origin, f.Count.origin, f.Send.origin)
		}
		rule.When = compile.policy(f.When, rule.Stage, nil)
		rules = append(rules, rule)
	}
	return rules
}
