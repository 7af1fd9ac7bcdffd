// Package jsonout writes JSON objects field by field, without reflection. It is used
// for the two records that calls produce: the audit record and the action.
//
// It exists only for speed. BenchmarkJSONOut in package gateway shows that it saves about a
// tenth of the gateway's processor time for a write on Redis. Delete it when that is no longer
// so. Each user has a test that compares its output with that of the JSON library.
package jsonout

import (
	"strconv"
	"sync/atomic"

	"github.com/go-json-experiment/json/jsontext"
)

// UseLibrary makes the users of this package call the JSON library instead. Only
// BenchmarkJSONOut sets it, to compare the two in one process.
var UseLibrary atomic.Bool

// Object is a JSON object that is being written. Its methods take each name with
// its punctuation, such as `,"id":`.
type Object struct{ Bytes []byte }

// Raw adds a value that is JSON already. It does not check the value.
func (o *Object) Raw(name string, value []byte) {
	o.Bytes = append(append(o.Bytes, name...), value...)
}

// Text adds a string. Bytes that are not UTF-8 become U+FFFD.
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

// Flag adds the value true if set is true, and otherwise leaves the field out.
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

// Map adds a map as an object, unless it is empty. It calls add to write each value.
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

// RawIfAny is Raw, but leaves the field out if value is empty.
func (o *Object) RawIfAny(name string, value []byte) {
	if len(value) > 0 {
		o.Raw(name, value)
	}
}

// RawOrNull is Raw, but writes null if value is empty.
func (o *Object) RawOrNull(name string, value []byte) {
	if len(value) == 0 {
		value = []byte("null")
	}
	o.Raw(name, value)
}
