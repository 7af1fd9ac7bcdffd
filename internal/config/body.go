package config

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const jsonType = "application/json"

// body is a YAML value of any shape, encoded for sending: a string as text, and anything
// else as JSON.
type body struct {
	contentType string
	data        []byte
}

func (d *decoder) body(n *node, at origin) body {
	switch {
	case !at.set:
		return body{}
	case n.isString():
		return body{"text/plain; charset=utf-8", []byte(d.filled(n, at))}
	default:
		return body{jsonType, d.appendJSON(nil, n, at)}
	}
}

// isString reports whether n is a string. An unquoted number is not one, even if it is too
// large for the YAML parser to take it for a number.
func (n *node) isString() bool {
	return n.kind == scalarKind && !n.typed && (!n.plain || !isJSONNumber(n.text))
}

func isJSONNumber(text string) bool {
	v := jsontext.Value(text)
	return v.Kind() == '0' && v.IsValid()
}

func (d *decoder) filled(n *node, at origin) string {
	text, _, err := d.filler.fill(n.text)
	if err != nil {
		at.position = n.position
		d.report.fail(at, "%v", err)
	}
	return text
}

// appendJSON appends n as JSON. It keeps the order of keys and the exact digits of
// numbers.
func (d *decoder) appendJSON(out []byte, n *node, at origin) []byte {
	switch word := strings.ToLower(n.text); {
	case n.kind == nullKind:
		return append(out, "null"...)
	case n.kind == listKind:
		out = append(out, '[')
		for i, item := range n.items {
			out = d.appendJSON(appendComma(out, i), item, at)
		}
		return append(out, ']')
	case n.kind == mappingKind:
		out = append(out, '{')
		for i, e := range n.entries {
			out = appendString(appendComma(out, i), e.key)
			out = d.appendJSON(append(out, ':'), e.value, at)
		}
		return append(out, '}')
	case n.isString():
		return appendString(out, d.filled(n, at))
	case word == "true", word == "false":
		return append(out, word...)
	case !isJSONNumber(n.text):
		at.position = n.position
		d.report.fail(at, "JSON has no such number; write it in plain digits, or quote it to mean a string")
	}
	return append(out, n.text...)
}

func appendComma(out []byte, index int) []byte {
	if index == 0 {
		return out
	}
	return append(out, ',')
}

func appendString(out []byte, text string) []byte {
	out, _ = jsontext.AppendQuote(out, text) // bytes that are not UTF-8 become U+FFFD
	return out
}
