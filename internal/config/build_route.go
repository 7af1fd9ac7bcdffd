package config

import (
	"cmp"
	"slices"

	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/config/route"
)

// setRoute sets an HTTP tool's Match and When, which say which calls are its own. It
// leaves Match nil if they do not compile, or fit the same calls as an earlier tool's.
func setRoute(r *report, t *Tool, f fileTool, earlier []*Tool) {
	compile := compiler{report: r}
	if !f.Match.set {
		r.fail(f.Match.origin, `is required for an HTTP tool, as in "POST /orders/{id}/refunds"`)
		return
	}
	pattern, err := route.Parse(f.Match.value)
	if err != nil {
		r.fail(f.Match.origin, "%v", err)
		return
	}
	t.When = compile.condition(f.When, expr.BeforeSending)
	if f.When.set && t.When == nil {
		return
	}
	for _, other := range earlier {
		if route.Ambiguous(other.Match, pattern) && sameCondition(other.When, t.When) {
			r.fail(f.Match.origin, "fits the same calls as the tool %q, and neither is more specific; tell them apart with when", shownKey(other.Name))
			return
		}
	}
	t.Match = pattern
	if t.When == nil {
		return
	}
	compile.checkParams(f.When.origin, t, t.When.Expression)
	if t.When.Reads("tool", "effect") {
		r.fail(f.When.origin, "cannot read tool or effect, which are known only once the tool is found")
	}
}

func sameCondition(a, b *expr.Condition) bool {
	return a == b || a != nil && b != nil && a.String() == b.String()
}

// indexRoutes sorts an HTTP upstream's tools, and returns an index that finds a tool's
// position in the sorted list.
func indexRoutes(tools []*Tool) route.Index {
	slices.SortStableFunc(tools, compareRoutes)
	var index route.Index
	for _, t := range tools {
		index.Add(t.Match)
	}
	return index
}

// compareRoutes puts the most specific match first. Among equal matches, tools with a
// when condition come before the one without.
func compareRoutes(a, b *Tool) int {
	rank := func(t *Tool) int {
		if t.When == nil {
			return 1
		}
		return 0
	}
	return cmp.Or(route.Compare(a.Match, b.Match), rank(a)-rank(b))
}
