package config

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/config/schema"
)

// maxLimit keeps a limit's counter within 64 bits.
const maxLimit = 1e12

// rules returns the config's own rules and then those of its policy files, which
// it adds to f.
func (r *resolver) rules(f *file) []Rule {
	rules := r.addRules(nil, f.Rules)
	for _, path := range f.Policies.value {
		full := inDir(r.dir, path.value)
		data, err := r.sources.read(full)
		if err != nil {
			r.fail(path.origin, "cannot read %s: %v", full, err)
			continue
		}
		inner := &resolver{report: newReport(inDir(filepath.Dir(r.file), path.value))}
		inner.sources = r.sources
		if root := parseDocument(data, "the key rules", inner.report); root != nil {
			if policy := decodeDocument[policyFile](root, filepath.Dir(full), inner.report, "the key rules"); policy != nil {
				rules = inner.addRules(rules, policy.Rules)
				f.Rules.set, f.Rules.value = true, append(f.Rules.value, policy.Rules.value...)
			}
		}
		if err := inner.err(); err != nil {
			r.fail(path.origin, "has mistakes:\n%v", err)
		}
	}
	return rules
}

func (r *resolver) addRules(rules []Rule, l list[fileRule]) []Rule {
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
		rule.When = r.condition(f.When, rule.Stage)
		rules = append(rules, rule)
	}
	return rules
}

// condition and template return nil for a key that is absent or wrong.
func (r *resolver) condition(f field[string], stage expr.Stage) *expr.Condition {
	if !f.set {
		return nil
	}
	c, err := expr.CompileCondition(f.value, stage)
	if err != nil && strings.HasPrefix(f.value, "{{") {
		r.fail(f.origin, "is CEL already, and needs no {{ }}")
	}
	if err != nil {
		r.fail(f.origin, "%v", err)
		return nil
	}
	return c
}

func (r *resolver) template(f field[string], stage expr.Stage) *expr.Template {
	if !f.set {
		return nil
	}
	t, err := expr.CompileTemplate(f.value, stage)
	if err != nil {
		r.fail(f.origin, "%v", err)
	}
	return t
}

// effect reads a word or a template.
func (r *resolver) effect(f field[string]) (call.Effect, *expr.Template) {
	if strings.Contains(f.value, "{{") {
		return "", r.template(f, expr.BeforeSending)
	}
	if effect := call.Effect(f.value); f.set && !effect.Valid() {
		r.fail(f.origin, "%v", notOneOf([]string{"read", "idempotent", "write"}, f.value))
	}
	return call.Effect(f.value), nil
}

// guards adds the allow and the limits of an upstream or a tool, named owner.
func (r *resolver) guards(t *Tool, owner string, f guards) {
	if condition := r.condition(f.Allow, expr.BeforeSending); condition != nil {
		t.Allow = append(slices.Clip(t.Allow), Allow{Name: owner + ".allow", Condition: condition})
		r.checkParams(f.Allow.origin, t, condition.Expression)
	}
	for i, item := range f.Limits.value {
		limit := r.limit(item.value, owner)
		limit.Name = fmt.Sprintf("%s.limits[%d]", owner, i)
		if slices.ContainsFunc(t.Limits, func(other Limit) bool { return other.Counter == limit.Counter }) {
			r.fail(item.origin, "has the same per, window and cost as an earlier limit; keep the lower one")
		}
		t.Limits = append(slices.Clip(t.Limits), limit)
	}
}

// checkParams catches a name that the tool's match does not give.
func (r *resolver) checkParams(at origin, t *Tool, expressions ...*expr.Expression) {
	for _, e := range expressions {
		for _, name := range e.Params() {
			if t.Match != nil && !slices.Contains(t.Match.Params(), name) {
				r.fail(at, "reads params.%s, but %q has no {%[1]s}", name, t.Match)
			}
		}
	}
}

func (r *resolver) limit(f fileLimit, owner string) Limit {
	limit := Limit{Per: slices.Compact(slices.Sorted(slices.Values(values(f.Per)))), Window: f.Window.value, Max: f.Max.value}
	limit.Counter = fmt.Sprintf("%s %v %d %s", owner, limit.Per, limit.Window, f.Cost.value)
	if len(limit.Per) == 0 {
		r.fail(f.Per.origin, "must list agent, user, run or all")
	}
	if !(limit.Max >= 0 && limit.Max <= maxLimit) {
		r.fail(f.Max.origin, "must be from 0 to 1e12")
	}
	if f.Cost.set {
		var err error
		if limit.Cost, err = expr.CompileNumber(f.Cost.value); err != nil {
			r.fail(f.Cost.origin, "%v", err)
			limit.Cost = nil
		}
	}
	return limit
}

// schema puts a file's content in place of its path, so that the policy's version
// covers it.
func (r *resolver) schema(f *field[body]) *schema.Schema {
	if !f.set {
		return nil
	}
	if f.value.contentType != jsonType {
		path := inDir(r.dir, string(f.value.data))
		data, err := r.sources.readText(path)
		if err != nil {
			r.fail(f.origin, "cannot read %s: %v", path, err)
			return nil
		}
		f.value = body{jsonType, data}
	}
	s, err := schema.Compile(f.value.data)
	if err != nil {
		r.fail(f.origin, "%v", err)
	}
	return s
}

// readsArgs reports whether t's own settings, or any of the conditions, judge a call by its arguments.
func readsArgs(t *Tool, allows []Allow, rules []Rule) bool {
	all := recoveryExpressions(t)
	for _, rule := range rules {
		all = append(all, rule.When.Expression)
	}
	for _, condition := range []*expr.Condition{t.When, t.FailedWhen, t.UnknownWhen} {
		if condition != nil {
			all = append(all, condition.Expression)
		}
	}
	for _, allow := range allows {
		all = append(all, allow.Expression)
	}
	for _, limit := range t.Limits {
		if limit.Cost != nil {
			all = append(all, limit.Cost.Expression)
		}
	}
	for _, template := range []*expr.Template{t.EffectOf, t.Dedupe.Sets, t.Dedupe.Identity, t.Lock} {
		if template != nil {
			all = append(all, template.Holes()...)
		}
	}
	return t.ArgsSchema != nil || t.Approval.Asked || slices.ContainsFunc(all, func(e *expr.Expression) bool { return e.Reads("args", "body") })
}
