package expr

import (
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/traits"
)

// noSuchKey begins CEL's error for a field that is not there.
const noSuchKey = "no such key: "

// FillIfGiven is Fill for a template that fits only some calls. It returns "" if the call does not give
// one of the values: the field is missing, null, blank or an object. It fails if the call gives a
// value that an upstream might use and the gateway cannot, such as one that stands twice.
func (t *Template) FillIfGiven(v *Variables) (string, error) {
	out := t.texts[0]
	for i, expression := range t.expressions {
		value, err := expression.eval(v)
		if err != nil && isAbsence(err) {
			return "", nil
		}
		if err != nil {
			return "", err
		}
		if _, isObject := value.(traits.Mapper); isObject || value == types.NullValue {
			return "", nil
		}
		text, err := asText(value)
		if err != nil || strings.TrimSpace(text) == "" {
			return "", err
		}
		out += text + t.texts[i+1]
	}
	return out, nil
}

// isAbsence reports whether an evaluation failed because it selected a field that is not there, or
// selected one from something that has no fields. CEL's errors have no types to tell that by.
func isAbsence(err error) bool {
	return strings.HasPrefix(err.Error(), noSuchKey) || strings.HasPrefix(err.Error(), "unsupported index type")
}
