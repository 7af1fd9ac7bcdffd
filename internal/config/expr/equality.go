package expr

import (
	"slices"
	"strconv"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
)

// In CEL, "true" == true is false. But many upstreams convert the string to the boolean,
// and a form has only strings, so an agent could pass a rule by sending "true". Every
// value that is compared with a literal boolean or number is therefore first passed to the
// function typeGuard. The @ in its name keeps expressions from calling it themselves.
const typeGuard = "@undisguised"

var equality = []cel.EnvOption{
	cel.Function(typeGuard, cel.Overload("undisguised", []*cel.Type{cel.TypeParamType("T"), cel.DynType}, cel.TypeParamType("T"),
		cel.BinaryBinding(refuseOtherType))),
	cel.Macros(guardComparison(operators.Equals), guardComparison(operators.NotEquals)),
}

// guardComparison returns a macro that wraps the other side of a comparison with a literal
// in typeGuard.
func guardComparison(operator string) cel.Macro {
	return cel.GlobalMacro(operator, 2, func(f cel.MacroExprFactory, _ ast.Expr, sides []ast.Expr) (ast.Expr, *cel.Error) {
		for i, side := range sides {
			switch side.AsLiteral().(type) {
			case types.Bool, types.Int, types.Uint, types.Double:
				guarded := slices.Clone(sides)
				guarded[1-i] = f.NewCall(typeGuard, sides[1-i], f.Copy(side))
				return f.NewCall(operator, guarded...), nil
			}
		}
		return nil, nil
	})
}

var truthWords = map[types.Bool][]string{
	true:  {"true", "t", "yes", "y", "on", "1"},
	false: {"false", "f", "no", "n", "off", "0"},
}

// refuseOtherType returns value, or an error if value spells the literal in another type,
// as "5" does for 5.
func refuseOtherType(value, literal ref.Val) ref.Val {
	if value.Type() == literal.Type() {
		return value
	}
	text, _ := asText(value) // a list or an object gives "", which equals no literal
	text = strings.ToLower(strings.TrimSpace(text))
	var same bool
	if truth, ok := literal.(types.Bool); ok {
		same = slices.Contains(truthWords[truth], text)
	} else if value.Type() == types.StringType {
		same = isNumber(text) && readNumber(text).Equal(literal) == types.True
	}
	if same {
		return types.NewErr("a value that stands for %v must be sent as the JSON %[1]v, not as a %s", literal.Value(), value.Type().TypeName())
	}
	return value
}

func isNumber(text string) bool {
	_, err := strconv.ParseFloat(text, 64)
	return err == nil
}
