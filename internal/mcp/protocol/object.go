// Package protocol reads and writes what MCP sends: JSON-RPC messages and
// server-sent events. Values stay raw JSON, so that unknown fields survive.
package protocol

import (
	"bytes"
	"errors"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// Object is a JSON object's members, in order. Its methods never change it.
type Object []Member

// Member is a name and its raw value.
type Member struct {
	Name  string
	Value jsontext.Value
}

// ParseObject reads one level of an object of up to MaxWidth members. The values share text's memory.
func ParseObject(text []byte) (Object, error) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text), lenient)
	if token, err := decoder.ReadToken(); err != nil || token.Kind() != '{' {
		return nil, errors.New("it is not a JSON object")
	}
	o := make(Object, 0, 4)
	for {
		token, err := decoder.ReadToken()
		if err != nil {
			return nil, err
		}
		if token.Kind() == '}' {
			if len(bytes.Trim(text[decoder.InputOffset():], " \t\r\n")) > 0 {
				return nil, errors.New("there is text after its JSON object")
			}
			return o, nil
		}
		if len(o) == MaxWidth {
			return nil, ErrTooWide
		}
		name := token.String()
		value, err := decoder.ReadValue()
		if err != nil {
			return nil, err
		}
		end := int(decoder.InputOffset())
		o = append(o, Member{name, text[end-len(value) : end : end]})
	}
}

// Get returns a member's value, or nil.
func (o Object) Get(name string) jsontext.Value {
	for _, m := range slices.Backward(o) {
		if m.Name == name {
			return m.Value
		}
	}
	return nil
}

// Text returns a member that is a string, or "".
func (o Object) Text(name string) string { return Unquote(o.Get(name)) }

// Bool reports whether a member is true.
func (o Object) Bool(name string) bool { return o.Get(name).Kind() == 't' }

// Object returns a member that is an object that ParseObject accepts, or nil.
func (o Object) Object(name string) Object {
	value := o.Get(name)
	if value.Kind() != '{' {
		return nil
	}
	inner, _ := ParseObject(value) // its syntax was checked when o was parsed
	return inner
}

// List returns a member that is an array, or nil.
func (o Object) List(name string) []jsontext.Value { return ParseList(o.Get(name)) }

// With returns the object with a member set.
func (o Object) With(name string, value jsontext.Value) Object {
	changed, found := slices.Clone(o), false
	for i := range changed {
		if changed[i].Name == name {
			changed[i].Value, found = value, true
		}
	}
	if !found {
		changed = append(changed, Member{name, value})
	}
	return changed
}

// WithMeta returns the object with a member of its _meta set.
func (o Object) WithMeta(name string, value jsontext.Value) Object {
	return o.With("_meta", o.Object("_meta").With(name, value).JSON())
}

// Without returns the object with the named members removed.
func (o Object) Without(names ...string) Object {
	return slices.DeleteFunc(slices.Clone(o), func(m Member) bool { return slices.Contains(names, m.Name) })
}

// JSON encodes the object.
func (o Object) JSON() jsontext.Value {
	size := 2
	for _, m := range o {
		size += len(m.Name) + len(m.Value) + 4
	}
	out := append(make([]byte, 0, size), '{')
	for i, m := range o {
		if i > 0 {
			out = append(out, ',')
		}
		out, _ = jsontext.AppendQuote(out, m.Name)
		out = append(append(out, ':'), m.Value...)
	}
	return append(out, '}')
}

// ParseList returns the items of an array of up to MaxWidth items, or nil for anything else.
func ParseList(text []byte) []jsontext.Value {
	var items []jsontext.Value
	if isLongList(text) || json.Unmarshal(text, &items, lenient) != nil {
		return nil
	}
	return items
}

// List encodes an array.
func List(items ...jsontext.Value) jsontext.Value {
	out := []byte{'['}
	for i, item := range items {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, item...)
	}
	return append(out, ']')
}

// Quote encodes a string. Bytes that are not UTF-8 become U+FFFD.
func Quote(text string) jsontext.Value {
	out, _ := jsontext.AppendQuote(nil, text)
	return out
}

// Unquote returns a value that is a string, or "".
func Unquote(value jsontext.Value) string {
	if value.Kind() != '"' {
		return ""
	}
	text, _ := jsontext.AppendUnquote(nil, value)
	return string(text)
}
