package expr

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"github.com/go-json-experiment/json/jsontext"
)

// maxValues bounds the memory that a body of tiny values takes once it is read.
const maxValues = 250_000

var errNotJSON = errors.New("it is not JSON")

type jsonReader struct {
	*jsontext.Decoder
	foldCase bool
}

// readJSON parses JSON into CEL values. It refuses an object that has a name twice. With
// foldCase, names that differ only in case count as the same.
func readJSON(text []byte, foldCase bool) (ref.Val, error) {
	if hasTooManyValues(text) {
		return nil, fmt.Errorf("its JSON has more than %d values, too many to judge", maxValues)
	}
	r := jsonReader{foldCase: foldCase, Decoder: newDecoder(text)}
	value, err := r.value()
	if err != nil {
		return nil, err
	}
	if _, err := r.ReadToken(); err != io.EOF { //nolint:errorlint // a wrapped EOF is a value that is cut off
		return nil, errNotJSON
	}
	return value, nil
}

func newDecoder(text []byte) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// hasTooManyValues counts the values before any is built, so that a body which is refused takes no memory.
func hasTooManyValues(text []byte) bool {
	if len(text) <= maxValues {
		return false
	}
	d := newDecoder(text)
	for values := 0; values <= maxValues; {
		parent, read := d.StackIndex(d.StackDepth())
		token, err := d.ReadToken()
		if err != nil || d.StackDepth() == 0 {
			return false
		}
		if isName := parent == '{' && read%2 == 0; !isName && token.Kind() != ']' {
			values++
		}
	}
	return true
}

func (r *jsonReader) value() (ref.Val, error) {
	token, err := r.ReadToken()
	if err != nil {
		return nil, errNotJSON
	}
	switch token.Kind() {
	case '{':
		return r.object()
	case '[':
		return r.list()
	case '"':
		return types.String(token.String()), nil
	case '0':
		return readNumber(token.String()), nil
	case 'n':
		return types.NullValue, nil
	default:
		return types.Bool(token.Bool()), nil
	}
}

func (r *jsonReader) object() (ref.Val, error) {
	o := &object{fields: map[ref.Val]ref.Val{}, exactCase: !r.foldCase}
	for {
		token, err := r.ReadToken()
		if err != nil {
			return nil, errNotJSON
		}
		if token.Kind() == '}' {
			return o.rebuilt(), nil
		}
		name := token.String()
		value, err := r.value()
		if err != nil {
			return nil, err
		}
		if !o.add(name, value) {
			return nil, fmt.Errorf("the name %s stands twice in one object, and programs differ on which counts", quote(name))
		}
	}
}

func (r *jsonReader) list() (ref.Val, error) {
	var items []ref.Val
	for r.PeekKind() != ']' {
		item, err := r.value()
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	_, _ = r.ReadToken() // the bracket that was peeked at
	return types.NewRefValList(types.DefaultTypeAdapter, items), nil
}

// readNumber keeps whole numbers exact, and makes 40.0 the same as 40.
func readNumber(text string) ref.Val {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return types.Int(n)
	}
	if n, err := strconv.ParseUint(text, 10, 64); err == nil {
		return types.Uint(n)
	}
	f, _ := strconv.ParseFloat(text, 64) // text is a number, so the only error is overflow to infinity
	if f == math.Trunc(f) && math.Abs(f) < 1<<53 {
		return types.Int(f)
	}
	return types.Double(f)
}

// asText writes a single value as it would stand in a path or a query.
func asText(value ref.Val) (string, error) {
	switch v := value.(type) {
	case types.String:
		return string(v), nil
	case types.Int, types.Uint, types.Bool:
		return fmt.Sprint(v.Value()), nil
	case types.Double:
		// From 2^53 on, a number may have been rounded when it was read. As an id it would
		// then name another object.
		if f := float64(v); math.Abs(f) < 1<<53 {
			return strconv.FormatFloat(f, 'f', -1, 64), nil
		}
		return "", errors.New("a number is too large to be exact")
	case *types.Err:
		return "", v
	}
	return "", fmt.Errorf("a %s stands where text or a number belongs", value.Type().TypeName())
}

// appendJSON writes a value with its names sorted.
func appendJSON(out []byte, value ref.Val) (_ []byte, err error) {
	switch v := value.(type) {
	case types.Null:
		return append(out, "null"...), nil
	case types.String:
		out, _ = jsontext.AppendQuote(out, string(v)) // bytes that are not UTF-8 become U+FFFD
		return out, nil
	case traits.Lister:
		out = append(out, '[')
		for items := v.Iterator(); err == nil && items.HasNext() == types.True; out = append(out, ',') {
			out, err = appendJSON(out, items.Next())
		}
		return append(bytes.TrimSuffix(out, []byte(",")), ']'), err
	case traits.Mapper:
		out = append(out, '{')
		for _, name := range sortedNames(v) {
			out, _ = jsontext.AppendQuote(out, fmt.Sprint(name.Value()))
			if out, err = appendJSON(append(out, ':'), rawField(v, name)); err != nil {
				return nil, err
			}
			out = append(out, ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), '}'), nil
	}
	text, err := asText(value)
	return append(out, text...), err
}

func sortedNames(m traits.Mapper) []ref.Val {
	var names []ref.Val
	for it := m.Iterator(); it.HasNext() == types.True; {
		names = append(names, it.Next())
	}
	slices.SortFunc(names, func(a, b ref.Val) int {
		x, _ := asText(a) // a key is text, a whole number or a boolean
		y, _ := asText(b)
		return strings.Compare(x, y)
	})
	return names
}
