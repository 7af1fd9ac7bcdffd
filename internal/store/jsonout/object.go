// Package jsonout writes the two JSON records that every call makes, without the
// cost of reflection. Each user has a test that holds it to what the library writes.
package jsonout

import (
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// Object is a JSON object that is being written. Each name is given with its
// punctuation, such as `,"id":`.
type Object struct {
	Bytes []byte
	// Spoilt is set once a Value was not plain.
	Spoilt bool
}

// Raw adds a value as it is.
func (o *Object) Raw(name string, value []byte) {
	o.Bytes = append(append(o.Bytes, name...), value...)
}

// Text adds a string. What is not UTF-8 becomes U+FFFD.
func (o *Object) Text(name, value string) {
	o.Bytes = append(o.Bytes, name...)
	for i := range len(value) {
		if c := value[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			o.Bytes, _ = jsontext.AppendQuote(o.Bytes, value)
			return
		}
	}
	o.Bytes = append(append(append(o.Bytes, '"'), value...), '"')
}

// TextIfAny adds a string unless it is empty.
func (o *Object) TextIfAny(name, value string) {
	if value != "" {
		o.Text(name, value)
	}
}

// Number adds a whole number.
func (o *Object) Number(name string, value int64) {
	o.Bytes = strconv.AppendInt(append(o.Bytes, name...), value, 10)
}

// NumberIfAny adds a whole number unless it is zero.
func (o *Object) NumberIfAny(name string, value int64) {
	if value != 0 {
		o.Number(name, value)
	}
}

// Flag adds true, or nothing.
func (o *Object) Flag(name string, set bool) {
	if set {
		o.Raw(name, []byte("true"))
	}
}

// List adds an array of strings.
func (o *Object) List(name string, values []string) {
	o.Raw(name, []byte("["))
	separator := ""
	for _, value := range values {
		o.Text(separator, value)
		separator = ","
	}
	o.Bytes = append(o.Bytes, ']')
}

// Map adds an object whose values add writes, unless it is empty.
func Map[V any](o *Object, name string, members map[string]V, add func(o *Object, name string, value V)) {
	if len(members) == 0 {
		return
	}
	o.Bytes = append(o.Bytes, name...)
	separator := "{"
	for key, value := range members {
		o.Text(separator, key)
		add(o, ":", value)
		separator = ","
	}
	o.Bytes = append(o.Bytes, '}')
}

// Value adds JSON from elsewhere, or null for nil.
func (o *Object) Value(name string, value jsontext.Value) {
	if value == nil {
		value = jsontext.Value("null")
	}
	o.Spoilt = o.Spoilt || !plain(value)
	o.Raw(name, value)
}
