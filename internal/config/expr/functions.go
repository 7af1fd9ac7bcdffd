package expr

import (
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/toolgw/toolgw/internal/redact"
)

var functions = []cel.EnvOption{
	cel.Function("text", cel.Overload("text_dyn", []*cel.Type{cel.DynType}, cel.StringType, cel.UnaryBinding(textOf))),
	cel.Function("has_secret", cel.Overload("has_secret_dyn", []*cel.Type{cel.DynType}, cel.BoolType, cel.UnaryBinding(hasSecret))),
	cel.Function("json", cel.Overload("json_string", []*cel.Type{cel.StringType}, cel.DynType, cel.UnaryBinding(parseJSON))),
}

// parseJSON reads JSON that is held in a string, as MCP results often hold it.
func parseJSON(text ref.Val) ref.Val {
	source, _ := text.(types.String)
	value, err := readJSON([]byte(source), false)
	if err != nil {
		return types.WrapErr(err)
	}
	return value
}

// textOf writes out every name and value at any depth, unescaped, as lines of
// "name: value".
func textOf(value ref.Val) ref.Val {
	if text, ok := value.(types.String); ok {
		return text
	}
	var b strings.Builder
	if failure := writeText(&b, value); failure != nil {
		return failure
	}
	return types.String(b.String())
}

func writeText(b *strings.Builder, value ref.Val) (failure ref.Val) {
	switch v := value.(type) {
	case *types.Err:
		return v
	case stepValue:
		return types.WrapErr(errWholeStep)
	case traits.Lister:
		for items := v.Iterator(); failure == nil && items.HasNext() == types.True; {
			failure = writeText(b, items.Next())
		}
	case traits.Mapper:
		for _, name := range sortedNames(v) {
			text, _ := asText(name)
			b.WriteString(text + ": ")
			if failure = writeText(b, rawField(v, name)); failure != nil {
				break
			}
		}
	default:
		text, _ := asText(v) // null has no text
		b.WriteString(text)
		b.WriteByte('\n')
	}
	return failure
}

var patterns = redact.New(redact.Options{})

// hasSecret reports whether redaction would mask anything in a value's text.
func hasSecret(value ref.Val) ref.Val {
	text, ok := textOf(value).(types.String)
	if !ok {
		return textOf(value)
	}
	return types.Bool(patterns.Text(string(text)) != string(text))
}

// costs tells CEL what text, has_secret and json cost, by the size of their text. They run
// in linear time and are fast, so the rates are low enough to check a body of the default
// max_body.
type costs struct{}

func (costs) CallCost(function, _ string, args []ref.Val, result ref.Val) *uint64 {
	if function == "json" {
		source, _ := args[0].(types.String)
		return new(uint64(1 + len(source)/10))
	}
	if function != "text" && function != "has_secret" {
		return nil
	}
	text, ok := result.(types.String)
	if !ok {
		text, _ = textOf(args[0]).(types.String)
	}
	return new(uint64(1 + len(text)/50))
}
