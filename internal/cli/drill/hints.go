package drill

import (
	"maps"
	"slices"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
)

// each is the step of a place that means "the items of this list".
const each = "[]"

// place names a part of a call as an expression does: args, items, [], sku.
type place []string

// hint says that an expression reads a place, and which values there are likely to give the result
// that is wanted, the likeliest first. For args.amount < 100 they are 99 and then 100.
type hint struct {
	place  place
	values []any
}

var (
	parser    = sync.OnceValues(func() (*cel.Env, error) { return cel.NewEnv(cel.OptionalTypes()) })
	variables = []string{"agent", "user", "run", "scopes", "claims", "method", "path", "params", "query", "headers", "args"}
	// transparent functions only convert their first operand, so int(args.n) counts as the place args.n.
	transparent = []string{"double", "int", "uint", "string", "dyn", "lowerAscii", "upperAscii", "trim", "orValue", "value"}
)

// hinter reads hints from one expression.
type hinter struct {
	hints *[]hint
	bound map[string]place // the variables of the loops around it
}

// hintsOf returns the hints for making a CEL expression evaluate to want.
func hintsOf(source string, want bool) (hints []hint) {
	env, err := parser()
	if err != nil {
		return nil
	}
	if parsed, issues := env.Parse(source); issues.Err() == nil {
		hinter{hints: &hints}.walk(parsed.NativeRep().Expr(), want)
	}
	return hints
}

func (h hinter) add(p place, values ...any) { *h.hints = append(*h.hints, hint{p, values}) }

func (h hinter) walk(e ast.Expr, want bool) {
	if p := h.placeOf(e); p != nil {
		h.add(p)
		return
	}
	switch e.Kind() {
	case ast.CallKind:
		h.call(e.AsCall(), want)
	case ast.ListKind:
		for _, item := range e.AsList().Elements() {
			h.walk(item, want)
		}
	case ast.ComprehensionKind:
		loop := e.AsComprehension()
		if p := h.placeOf(loop.IterRange()); p != nil {
			h.add(append(slices.Clip(p), each))
			bound := map[string]place{}
			maps.Copy(bound, h.bound)
			bound[loop.IterVar()] = append(slices.Clip(p), each)
			h.bound = bound
		}
		h.walk(loop.LoopStep(), want)
	}
}

func operandsOf(c ast.CallExpr) []ast.Expr {
	if c.IsMemberFunction() {
		return append([]ast.Expr{c.Target()}, c.Args()...)
	}
	return c.Args()
}

func (h hinter) call(c ast.CallExpr, want bool) {
	name, operands := c.FunctionName(), operandsOf(c)
	if name == operators.LogicalNot {
		want = !want
	}
	logical := slices.Contains([]string{operators.LogicalNot, operators.LogicalAnd, operators.LogicalOr}, name)
	for i, operand := range operands {
		switch p := h.placeOf(operand); {
		case p == nil:
			h.walk(operand, want)
		case logical && (operand.Kind() != ast.SelectKind || !operand.AsSelect().IsTestOnly()):
			h.add(p, want, !want)
		case logical, len(operands) != 2:
			h.add(p)
		default:
			h.compare(name, p, operands[1-i], i == 0, want)
		}
	}
}

// compare adds the hints for a comparison of a place with another operand, such as args.n < 5 or
// "x" in scopes. first is set if the place is the first operand.
func (h hinter) compare(function string, p place, other ast.Expr, first, want bool) {
	values := literalsOf(other)
	if h.placeOf(other) != nil {
		values = []any{name, 1.0} // the same on both sides
	}
	if function == operators.In && !first {
		for _, value := range values {
			if key, ok := value.(string); ok && want && slices.Contains([]string{"params", "query", "headers", "claims", "args"}, p[len(p)-1]) {
				h.add(append(slices.Clip(p), key))
				return
			}
		}
		p = append(slices.Clip(p), each)
	}
	var fitting, others []any
	for _, value := range values {
		yes, no := around(function, value, first)
		fitting, others = append(fitting, yes), append(others, no)
	}
	if !want {
		fitting, others = others, fitting
	}
	h.add(p, append(fitting, others...)...)
}

// around returns a value for which a comparison with a literal is true, and one for which it is
// false. For "< 5" those are 4 and 5.
func around(function string, literal any, first bool) (yes, no any) {
	yes, no = literal, name
	switch v := literal.(type) {
	case bool:
		no = !v
	case float64:
		step := 1.0
		if !first {
			step = -1
		}
		no = v + step
		switch function {
		case operators.Less:
			yes, no = v-step, v
		case operators.Greater:
			yes, no = v+step, v
		case operators.GreaterEquals:
			no = v - step
		}
	case string:
		switch function {
		case "startsWith":
			yes = v + name
		case "endsWith":
			yes = name + v
		case "matches":
			yes = matching(v)
		}
	}
	if function == operators.NotEquals {
		return no, yes
	}
	return yes, no
}

func literalsOf(e ast.Expr) (values []any) {
	switch v := e.AsLiteral().(type) {
	case types.String:
		return []any{string(v)}
	case types.Bool:
		return []any{bool(v)}
	case types.Int:
		return []any{float64(v)}
	case types.Double:
		return []any{float64(v)}
	}
	if e.Kind() == ast.ListKind {
		for _, item := range e.AsList().Elements() {
			values = append(values, literalsOf(item)...)
		}
	}
	return values
}

// placeOf returns the part of the call that an expression names, or nil if it names none.
func (h hinter) placeOf(e ast.Expr) place {
	below := func(parent ast.Expr, key string) place {
		if p := h.placeOf(parent); p != nil {
			return append(slices.Clip(p), key)
		}
		return nil
	}
	switch e.Kind() {
	case ast.IdentKind:
		if slices.Contains(variables, e.AsIdent()) {
			return place{e.AsIdent()}
		}
		return h.bound[e.AsIdent()]
	case ast.SelectKind:
		return below(e.AsSelect().Operand(), e.AsSelect().FieldName())
	case ast.CallKind:
		switch function, operands := e.AsCall().FunctionName(), operandsOf(e.AsCall()); {
		case function == operators.Index, function == operators.OptIndex, function == operators.OptSelect:
			if key, ok := operands[1].AsLiteral().(types.String); ok {
				return below(operands[0], string(key))
			}
			return below(operands[0], each)
		case len(operands) > 0 && slices.Contains(transparent, function):
			return h.placeOf(operands[0])
		}
	}
	return nil
}

// put returns a copy of a JSON value with another value at a place in it.
func put(in any, p place, value any) any {
	if len(p) == 0 {
		return value
	}
	if p[0] == each {
		var item any
		if list, ok := in.([]any); ok && len(list) > 0 {
			item = list[0]
		}
		return []any{put(item, p[1:], value)}
	}
	object := map[string]any{}
	if old, ok := in.(map[string]any); ok {
		maps.Copy(object, old)
	}
	object[p[0]] = put(object[p[0]], p[1:], value)
	return object
}

// leaves visits the strings, numbers and booleans in a JSON value, in a fixed order. Of a list it
// visits only the first item.
func leaves(in any, at place, visit func(place, any)) {
	switch v := in.(type) {
	case nil:
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			leaves(v[key], append(slices.Clip(at), key), visit)
		}
	case []any:
		if len(v) > 0 {
			leaves(v[0], append(slices.Clip(at), each), visit)
		}
	default:
		visit(at, v)
	}
}
