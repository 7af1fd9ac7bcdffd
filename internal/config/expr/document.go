package expr

import (
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Document is JSON whose string values are templates.
type Document struct {
	// texts[i] comes before values[i], and the last text comes after all values.
	texts  [][]byte
	values []*Template
}

// CompileDocument compiles a JSON value for a stage. Field names are never templates, so
// filling in a value cannot add a field.
func CompileDocument(source []byte, stage Stage) (*Document, error) {
	d, decoder, copied := &Document{}, jsontext.NewDecoder(bytes.NewBuffer(source)), 0
	for {
		kind, length := decoder.StackIndex(decoder.StackDepth())
		if decoder.PeekKind() != '"' || kind == '{' && length%2 == 0 {
			if _, err := decoder.ReadToken(); errors.Is(err, io.EOF) {
				d.texts = append(d.texts, source[copied:])
				return d, nil
			} else if err != nil {
				return nil, err
			}
			continue
		}
		raw, err := decoder.ReadValue()
		if err != nil {
			return nil, err
		}
		text, _ := jsontext.AppendUnquote(nil, raw)
		if !strings.Contains(string(text), "{{") {
			continue
		}
		template, err := CompileTemplate(string(text), stage)
		if err != nil {
			return nil, err
		}
		end := int(decoder.InputOffset())
		d.texts, d.values, copied = append(d.texts, source[copied:end-len(raw)]), append(d.values, template), end
	}
}

// Expressions lists the expressions in the document.
func (d *Document) Expressions() (expressions []*Expression) {
	for _, value := range d.values {
		expressions = append(expressions, value.expressions...)
	}
	return expressions
}

// Fill returns the JSON with each value in its place.
func (d *Document) Fill(v *Variables) (out []byte, err error) {
	for i, value := range d.values {
		if out, err = value.AppendJSON(append(out, d.texts[i]...), v); err != nil {
			return nil, err
		}
	}
	return append(out, d.texts[len(d.values)]...), nil
}
