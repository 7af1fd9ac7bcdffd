package config

import (
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/config/expr"
)

// compiler compiles the CEL expressions and templates in a config, and reports their
// mistakes. Its methods return nil for a key that is absent or does not compile.
type compiler struct{ report *report }

func (c compiler) condition(f field[string], stage expr.Stage) *expr.Condition {
	return c.conditionBy(expr.CompileCondition, f, stage)
}

func (c compiler) conditionBy(compile func(string, expr.Stage) (*expr.Condition, error), f field[string], stage expr.Stage) *expr.Condition {
	if !f.set {
		return nil
	}
	condition, err := compile(f.value, stage)
	switch {
	case err == nil:
		return condition
	case strings.HasPrefix(f.value, "{{"):
		c.report.fail(f.origin, "is CEL already, and needs no {{ }}")
	default:
		c.report.fail(f.origin, "%v", err)
	}
	return nil
}

// toolCondition compiles a condition that may read only the path parameters of t.
func (c compiler) toolCondition(f field[string], stage expr.Stage, t *Tool) *expr.Condition {
	condition := c.condition(f, stage)
	if condition != nil {
		c.checkParams(f.origin, t, condition.Expression)
	}
	return condition
}

func (c compiler) number(f field[string]) *expr.Number {
	if !f.set {
		return nil
	}
	number, err := expr.CompileNumber(f.value)
	if err != nil {
		c.report.fail(f.origin, "%v", err)
		return nil
	}
	return number
}

func (c compiler) template(f field[string], stage expr.Stage) *expr.Template {
	if !f.set {
		return nil
	}
	template, err := expr.CompileTemplate(f.value, stage)
	if err != nil {
		c.report.fail(f.origin, "%v", err)
	}
	return template
}

// document compiles a YAML value as JSON whose strings are templates.
func (c compiler) document(f field[body], stage expr.Stage) *expr.Document {
	if !f.set {
		return nil
	}
	source := f.value.data
	if f.value.contentType != jsonType {
		source = appendString(nil, string(source))
	}
	document, err := expr.CompileDocument(source, stage)
	if err != nil {
		c.report.fail(f.origin, "%v", err)
	}
	return document
}

// checkParams reports an expression that reads params.NAME when the tool's match has
// no {NAME}.
func (c compiler) checkParams(at origin, t *Tool, expressions ...*expr.Expression) {
	for _, e := range expressions {
		for _, name := range e.Params() {
			if t.Match != nil && !slices.Contains(t.Match.Params(), name) {
				c.report.fail(at, "reads params.%s, but %q has no {%[1]s}", name, t.Match)
			}
		}
	}
}
