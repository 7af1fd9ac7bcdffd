package guess

import (
	"bytes"
	"iter"
	"net/url"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
)

// value is one string, number or true among a call's arguments or in a result. Its kind is
// '"', '0' or 't'.
type value struct {
	// keys is the path from the top of the document to the value. Lists add no key, except
	// that an item of a top-level list has its index as one. The slice is valid only until
	// the next value is yielded.
	keys []key
	text string
	kind jsontext.Kind
}

// key is the name of a JSON field. It is split into words once, for all the values below
// it.
type key struct {
	text  string
	words words
}

func keyOf(text string) key { return key{shortened(text), named(text).words} }

// key returns the words of the value's own key, if it has one.
func (v value) key() words {
	if len(v.keys) == 0 {
		return nil
	}
	return v.keys[len(v.keys)-1].words
}

// argsOf returns a call's arguments without the envelope of its protocol.
func argsOf(c *call.Call) []byte {
	if c.Operation.Args != nil {
		return c.Operation.Args
	}
	return c.Body.Args
}

// valuesOf yields the values in a call's query and arguments. A body that could not be
// parsed is yielded as one value with no keys.
func valuesOf(c *call.Call) iter.Seq[value] {
	return func(yield func(value) bool) {
		for field := range strings.SplitSeq(c.Query, "&") {
			if decoded, err := url.QueryUnescape(field); err == nil {
				field = decoded
			}
			name, text, _ := strings.Cut(field, "=")
			v := value{keys: []key{keyOf(name)}, text: text, kind: '"'}
			if text == "true" {
				v.kind = 't'
			}
			if text != "" && text != "false" && !yield(v) {
				return
			}
		}
		if args := argsOf(c); args != nil {
			valuesIn(args)(yield)
		} else if len(c.Body.Bytes) > 0 {
			yield(value{text: string(c.Body.Bytes), kind: '"'})
		}
	}
}

// valuesIn yields the values of a JSON document, as far as it is valid.
func valuesIn(document []byte) iter.Seq[value] {
	return func(yield func(value) bool) { walk(newDecoder(document), make([]key, 0, 8), yield) }
}

func newDecoder(document []byte) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(document), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// walk reads one JSON value, and reports whether to go on.
func walk(d *jsontext.Decoder, keys []key, yield func(value) bool) bool {
	token, err := d.ReadToken()
	kind := token.Kind()
	switch {
	case err != nil:
		return false
	case kind == 'n', kind == 'f':
		return true
	case kind != '{' && kind != '[':
		return yield(value{keys: keys, text: token.String(), kind: kind})
	}
	for i := 0; d.PeekKind() != '}' && d.PeekKind() != ']'; i++ {
		below := keys
		if kind == '{' {
			name, err := d.ReadToken()
			if err != nil {
				return false
			}
			below = append(keys, keyOf(name.String()))
		} else if d.StackDepth() == 1 && d.PeekKind() != '{' {
			below = append(keys, key{text: strconv.Itoa(i)})
		}
		if !walk(d, below, yield) {
			return false
		}
	}
	_, err = d.ReadToken()
	return err == nil
}

// maxMembers bounds the arguments whose names are looked at.
const maxMembers = 64

// membersOf returns the names at the top of a JSON object.
func membersOf(document []byte) (names []string) {
	d := newDecoder(document)
	if token, err := d.ReadToken(); err != nil || token.Kind() != '{' {
		return nil
	}
	for len(names) < maxMembers && d.PeekKind() == '"' {
		token, err := d.ReadToken()
		if err != nil {
			break
		}
		names = append(names, token.String())
		if d.SkipValue() != nil {
			break
		}
	}
	return names
}
