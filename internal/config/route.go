package config

import (
	"cmp"

	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/config/route"
)

// route reads which calls are those of an HTTP tool. It leaves Match nil after an error.
func (r *resolver) route(t *Tool, f fileTool, earlier []*Tool) {
	if !f.Match.set {
		r.fail(f.Match.origin, `is required for an HTTP tool, as in "POST /orders/{id}/refunds"`)
		return
	}
	pattern, err := route.Parse(f.Match.value)
	if err != nil {
		r.fail(f.Match.origin, "%v", err)
		return
	}
	if t.When = r.condition(f.When, expr.BeforeSending); f.When.set && t.When == nil {
		return
	}
	for _, other := range earlier {
		if route.Ambiguous(other.Match, pattern) && sameCondition(other.When, t.When) {
			r.fail(f.Match.origin, "fits the same calls as the tool %q, and neither is more specific; tell them apart with when", shownKey(other.Name))
			return
		}
	}
	if t.Match = pattern; t.When == nil {
		return
	}
	if r.checkParams(f.When.origin, t, t.When.Expression); t.When.Reads("tool", "effect") {
		r.fail(f.When.origin, "cannot read tool or effect, which are known only once the tool is found")
	}
}

func sameCondition(a, b *expr.Condition) bool {
	return a == b || a != nil && b != nil && a.String() == b.String()
}

// compareRoutes puts the most specific match first, and of equal ones those with a condition.
func compareRoutes(a, b *Tool) int {
	rank := func(t *Tool) int {
		if t.When == nil {
			return 1
		}
		return 0
	}
	return cmp.Or(route.Compare(a.Match, b.Match), rank(a)-rank(b))
}
