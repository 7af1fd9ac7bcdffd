package authz

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/redact"
)

const (
	maskedValue = `"[redacted]"`
	// blank is a value that the redactor never masks for its content.
	blank = "x"
)

// callRedactor redacts one call for a decision point.
//
// A value may be masked because of its position: it is under a name such as "password", or at
// one of the tool's redact paths. Such a value is always masked, so no policy can depend on
// it. But it is an error if a value is masked or shortened because of what the call contains.
// Otherwise an agent could hide "rm -rf" or an amount by making it look like a secret. To tell
// the two cases apart, callRedactor also redacts a copy of the call in which every value is
// blank.
type callRedactor struct {
	redactor *redact.Redactor
	masked   []string
}

func (v *callRedactor) path(path string) error {
	if !utf8.ValidString(path) || v.redactor.Text(path) != path {
		return errors.New("its path cannot be shown to the decision point: it looks like a secret or is not text")
	}
	return nil
}

// query returns the redacted query. Each name maps to a list even if it occurs once, so an
// agent cannot change a value's type by repeating the name.
func (v *callRedactor) query(query url.Values, hidden []string) (map[string][]string, error) {
	shown := make(map[string][]string, len(query))
	for _, name := range slices.Sorted(maps.Keys(query)) {
		redacted := func(value string) (text string, ok bool) {
			var fields map[string]string
			_ = json.Unmarshal(v.redactor.Query(url.Values{name: {value}}.Encode(), hidden), &fields) // else ok is false
			text, ok = fields[name]
			return text, ok
		}
		at := jsontext.Pointer("/query").AppendToken(name)
		if mask, ok := redacted(blank); ok && mask != blank {
			shown[name], v.masked = []string{mask}, append(v.masked, string(at))
			continue
		}
		for _, value := range query[name] {
			if text, ok := redacted(value); !ok || text != value {
				return nil, v.cannotShow(at)
			}
		}
		shown[name] = query[name]
	}
	return shown, nil
}

func (v *callRedactor) args(args jsontext.Value, hidden [][]string) (jsontext.Value, error) {
	if args == nil {
		return jsontext.Value("{}"), nil
	}
	redacted := func(value jsontext.Value) jsontext.Value {
		return v.redactor.Body("application/json", value, hidden, 8*len(value)+1024) // room for masks
	}
	shown := redacted(args)
	if bytes.Equal(shown, args) {
		return shown, nil
	}
	return shown, v.compare("/args", args, shown, redacted(blanked(args)))
}

// compare checks that shown equals actual, except for masks that the redacted blank copy has
// in the same places.
func (v *callRedactor) compare(at jsontext.Pointer, actual, shown, blanks jsontext.Value) error {
	if bytes.Equal(actual, shown) {
		return nil
	}
	if string(shown) == maskedValue && string(blanks) == maskedValue {
		v.masked = append(v.masked, string(at))
		return nil
	}
	if actual.Kind() != '{' && actual.Kind() != '[' {
		if !sameScalar(actual, shown) {
			return v.cannotShow(at)
		}
		return nil
	}
	if shown.Kind() != actual.Kind() || length(shown) != length(actual) {
		return v.cannotShow(at)
	}
	actuals, showns, blankMembers := members(actual), members(shown), members(blanks)
	if len(showns) != len(actuals) {
		return v.cannotShow(at)
	}
	for _, name := range slices.Sorted(maps.Keys(actuals)) {
		if err := v.compare(at.AppendToken(name), actuals[name], showns[name], blankMembers[name]); err != nil {
			return err
		}
	}
	return nil
}

func (v *callRedactor) cannotShow(at jsontext.Pointer) error {
	return fmt.Errorf("%.200q cannot be shown whole to the decision point: it looks like a secret, or is too large or too deep",
		v.redactor.Text(string(at)))
}

// length counts an array's items, or an object's names and values. It builds no table of them, since a
// value that was shortened may have millions.
func length(value jsontext.Value) (n int) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(value), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	_, _ = decoder.ReadToken() // the opening bracket
	for decoder.SkipValue() == nil {
		n++
	}
	return n
}

// members returns an object's values by name, or an array's by index.
func members(value jsontext.Value) map[string]jsontext.Value {
	found := map[string]jsontext.Value{}
	var items []jsontext.Value
	if value.Kind() == '{' {
		_ = json.Unmarshal(value, &found) // what is missing fails the comparison
	} else if json.Unmarshal(value, &items) == nil {
		for i, item := range items {
			found[strconv.Itoa(i)] = item
		}
	}
	return found
}

// sameScalar reports whether two values are equal apart from white space and escapes. If they
// are strings that hold JSON, it compares that JSON in the same way, because the redactor
// rewrites it.
func sameScalar(a, b jsontext.Value) bool {
	var textA, textB string
	if a.Kind() == '"' && b.Kind() == '"' && json.Unmarshal(a, &textA) == nil && json.Unmarshal(b, &textB) == nil {
		if textA == textB {
			return true
		}
		a, b = jsontext.Value(textA), jsontext.Value(textB)
	}
	a, b = a.Clone(), b.Clone()
	return a.Format() == nil && b.Format() == nil && bytes.Equal(a, b)
}

// blanked returns valid JSON with blank in place of every string and number.
func blanked(value jsontext.Value) jsontext.Value {
	var out bytes.Buffer
	decoder, encoder := jsontext.NewDecoder(bytes.NewReader(value)), jsontext.NewEncoder(&out)
	for {
		token, err := decoder.ReadToken()
		if err != nil {
			return out.Bytes()
		}
		parent, read := decoder.StackIndex(decoder.StackDepth())
		isName := parent == '{' && read%2 == 1
		if kind := token.Kind(); !isName && (kind == '"' || kind == '0') {
			token = jsontext.String(blank)
		}
		_ = encoder.WriteToken(token) // the decoder has checked the order of tokens
	}
}
