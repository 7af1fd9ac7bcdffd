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
	// blank is a value that gives the redactor no reason of its own to mask it.
	blank = "x"
)

// veil redacts one call for a decision point.
//
// A value may be hidden for where it stands: under a telling name or a redact
// path. No policy can have relied on such a value. One that is masked or shortened
// for what the call holds is an error, or an agent could hide "rm -rf" or an amount
// by making it look like a secret. To tell the two apart, veil also redacts a copy
// of the call whose values are all blank.
type veil struct {
	redactor *redact.Redactor
	masked   []string
}

func (v *veil) path(path string) error {
	if !utf8.ValidString(path) || v.redactor.Text(path) != path {
		return errors.New("its path cannot be shown to the decision point: it looks like a secret or is not text")
	}
	return nil
}

// query gives every name a list, so that repeating one cannot change its type.
func (v *veil) query(query url.Values, hidden []string) (map[string][]string, error) {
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

func (v *veil) args(args jsontext.Value, hidden [][]string) (jsontext.Value, error) {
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

// compare checks that shown is the real value, but for the masks that the blank
// copy has too.
func (v *veil) compare(at jsontext.Pointer, actual, shown, blanks jsontext.Value) error {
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
	actuals, showns, blankMembers := members(actual), members(shown), members(blanks)
	if shown.Kind() != actual.Kind() || len(showns) != len(actuals) {
		return v.cannotShow(at)
	}
	for _, name := range slices.Sorted(maps.Keys(actuals)) {
		if err := v.compare(at.AppendToken(name), actuals[name], showns[name], blankMembers[name]); err != nil {
			return err
		}
	}
	return nil
}

func (v *veil) cannotShow(at jsontext.Pointer) error {
	return fmt.Errorf("%.200q cannot be shown whole to the decision point: it looks like a secret, or is too large or too deep",
		v.redactor.Text(string(at)))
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

// sameScalar ignores white space around a value and how a string is escaped, also
// in the JSON that a string holds, which the redactor writes anew.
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
