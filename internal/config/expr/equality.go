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

// In CEL "true" == true is false, but many upstreams convert the one to the other,
// and a form has only text. So a value that is compared with a literal boolean or
// number first passes through this function, which no source can name.
const undisguised = "@undisguised"

var equality = []cel.EnvOption{
	cel.Function(undisguised, cel.Overload("undisguised", []*cel.Type{cel.TypeParamType("T"), cel.DynType}, cel.TypeParamType("T"),
		cel.BinaryBinding(refuseDisguise))),
	cel.Macros(guardComparison(operators.Equals), guardComparison(operators.NotEquals)),
}

func guardComparison(operator string) cel.Macro {
	return cel.GlobalMacro(operator, 2, func(f cel.MacroExprFactory, _ ast.Expr, sides []ast.Expr) (ast.Expr, *cel.Error) {
		for i, side := range sides {
			switch side.AsLiteral().(type) {
			case types.Bool, types.Int, types.Uint, types.Double:
				guarded := slices.Clone(sides)
				guarded[1-i] = f.NewCall(undisguised, sides[1-i], f.Copy(side))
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

// refuseDisguise returns value, unless it is the literal in another type.
func refuseDisguise(value, literal ref.Val) ref.Val {
	if value.Type() == literal.Type() {
		return value
	}
	text, _ := asText(value) // a list or an object is like no literal
	text = strings.ToLower(strings.TrimSpace(text))
	var disguised bool
	if truth, ok := literal.(types.Bool); ok {
		disguised = slices.Contains(truthWords[truth], text)
	} else if value.Type() == types.StringType {
		disguised = isNumber(text) && readNumber(text).Equal(literal) == types.True
	}
	if disguised {
		return types.NewErr("a value that stands for %v must be sent as the JSON %[1]v, not as a %s", literal.Value(), value.Type().TypeName())
	}
	return value
}

func isNumber(text string) bool {
	_, err := strconv.ParseFloat(text, 64)
	return err == nil
}
