package scaffold

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

var errTooManyValues = fmt.Errorf("it has more than %d values", maxNodes)

type jsonReader struct {
	*jsontext.Decoder
	nodes int
}

// readJSON parses JSON that may have comments and trailing commas. After a mistake it
// returns what came before it, and an error that says where it is.
func readJSON(data []byte) (*node, error) {
	data = withoutExtras(data)
	r := jsonReader{Decoder: jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))}
	root, err := r.value()
	offset := r.InputOffset()
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		offset = min(syntax.ByteOffset, int64(len(data)))
	}
	problem := "the JSON is broken"
	switch rest := bytes.TrimSpace(data[offset:]); {
	case err == nil && len(rest) == 0:
		return root, nil
	case err == nil:
		problem = "more text follows the JSON"
	case errors.Is(err, io.ErrUnexpectedEOF):
		problem = "the JSON ends too soon"
	case errors.Is(err, errTooManyValues):
		problem = err.Error()
	}
	before := data[:offset]
	line, column := bytes.Count(before, []byte("\n"))+1, len(before)-bytes.LastIndexByte(before, '\n')
	return root, fmt.Errorf("line %d, column %d: %s; nothing after that was read", line, column, problem)
}

// value returns an unfinished object or list along with the error that ended it.
func (r *jsonReader) value() (*node, error) {
	r.nodes++
	if r.nodes > maxNodes {
		return nil, errTooManyValues
	}
	token, err := r.ReadToken()
	if err != nil {
		return nil, err
	}
	n := &node{}
	switch token.Kind() {
	case 'n':
		return n, nil
	case '{':
		n.kind = objectKind
	case '[':
		n.kind = listKind
	default:
		return &node{kind: scalarKind, text: token.String()}, nil
	}
	for next := r.PeekKind(); next != '}' && next != ']'; next = r.PeekKind() {
		var m member
		if n.kind == objectKind {
			if token, err = r.ReadToken(); err != nil {
				break
			}
			m.name = token.String()
		}
		m.node, err = r.value()
		if m.node != nil {
			n.members = append(n.members, m)
		}
		if err != nil {
			break
		}
	}
	if err == nil {
		_, err = r.ReadToken()
	}
	n.truncated = err != nil
	return n, err
}

// withoutExtras replaces with spaces the comments, the trailing commas, and the no-break
// spaces of text that was copied from a web page. Every offset stays the same.
func withoutExtras(data []byte) []byte {
	data = bytes.Clone(data)
	// blank clears the text from i through the first end after skip, and returns its last offset.
	blank := func(i, skip int, end string) int {
		last := len(data) - 1
		if at := bytes.Index(data[i+skip:], []byte(end)); at >= 0 {
			last = i + skip + at + len(end) - 1
		}
		for ; i <= last; i++ {
			if data[i] != '\n' {
				data[i] = ' '
			}
		}
		return last
	}
	comma := -1
	for i := 0; i < len(data); i++ {
		switch c, rest := data[i], data[i:]; {
		case c == ' ', c == '\n', c == '\t':
		case c == '"':
			for i++; i < len(data) && data[i] != '"'; i++ {
				if data[i] == '\\' {
					i++
				}
			}
			comma = -1
		case c == ',':
			comma = i
		case bytes.HasPrefix(rest, []byte("//")):
			i = blank(i, 2, "\n")
		case bytes.HasPrefix(rest, []byte("/*")):
			i = blank(i, 2, "*/")
		case bytes.HasPrefix(rest, []byte("\u00A0")):
			i = blank(i, 0, "\u00A0")
		default:
			if comma >= 0 && (c == '}' || c == ']') {
				data[comma] = ' '
			}
			comma = -1
		}
	}
	return data
}
