package terms

import (
	"bytes"
	"iter"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// maxNesting is how often JSON is read from inside a string. Redaction goes as deep.
const maxNesting = 3

var lenient = []jsontext.Options{jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)}

// Visit is given each value, and may be given one several times. It must not keep the text.
type Visit func(kind Kind, text []byte)

// Reader finds the values in records. The zero Reader is ready. It reuses its buffers, so it is not safe for
// concurrent use.
type Reader struct {
	// levels[0] reads the record, and each further one the JSON in a string of the one before.
	levels  [1 + maxNesting]level
	nesting int
	visit   Visit
}

type level struct {
	jsontext.Decoder
	input    bytes.Buffer
	unquoted []byte
}

// Line visits the values of an encoded record.
func (r *Reader) Line(line []byte, visit Visit) {
	r.visit, r.nesting = visit, 0
	l := r.levels[0].open(line)
	if token, err := l.ReadToken(); err != nil || token.Kind() != '{' {
		return
	}
	var id []byte
	for l.PeekKind() == '"' {
		name, _ := l.ReadValue() // after an error the next read fails too
		switch string(name) {
		case `"id"`:
			id = bytes.Clone(l.text())
			r.found(ID, id)
		case `"action"`:
			if action := l.text(); !bytes.Equal(action, id) {
				r.found(Action, action)
			}
		case `"agent"`:
			r.found(Agent, l.text())
		case `"user"`:
			r.found(User, l.text())
		case `"run"`:
			r.found(Run, l.text())
		case `"upstream"`:
			r.found(Upstream, l.text())
		case `"tool"`:
			r.found(Tool, l.text())
		case `"path"`:
			r.path(l.text())
		case `"headers"`:
			r.headers(l)
		case `"idempotency_key"`, `"approval_id"`, `"query"`, `"args"`, `"result"`:
			r.value(l)
		default:
			if l.SkipValue() != nil {
				return
			}
		}
	}
}

// Payload visits the values of a call's arguments or result.
func (r *Reader) Payload(payload jsontext.Value, visit Visit) {
	r.visit, r.nesting = visit, 0
	r.value(r.levels[0].open(payload))
}

// Field names the place of the value that is being visited, such as args.items.0.sku.
func (r *Reader) Field() string {
	var names []string
	for i := range r.nesting + 1 {
		names = slices.AppendSeq(names, r.levels[i].StackPointer().Tokens())
	}
	return strings.Join(names, ".")
}

func (r *Reader) found(kind Kind, text []byte) {
	if Check(text) == nil {
		r.visit(kind, text)
	}
}

func (r *Reader) path(path []byte) {
	indexed := false
	for segment := range Segments(path) {
		indexed = true
		r.visit(Content, segment)
	}
	if indexed && path[0] == '/' {
		r.found(Path, path)
	}
}

// Segments yields the segments of a path that are indexed, decoded.
func Segments(path []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for segment := range bytes.SplitSeq(path, []byte("/")) {
			if bytes.IndexByte(segment, '%') >= 0 {
				if decoded, err := url.PathUnescape(string(segment)); err == nil {
					segment = []byte(decoded)
				}
			}
			if Check(segment) == nil && !yield(segment) {
				return
			}
		}
	}
}

// headers visits the idempotency key in a record's headers. Records of format 1 have it only there.
func (r *Reader) headers(l *level) {
	if l.PeekKind() != '{' {
		_ = l.SkipValue() // after an error the next read fails too
		return
	}
	_, _ = l.ReadToken()
	for l.PeekKind() == '"' {
		name, _ := l.ReadValue()
		if string(name) == `"idempotency-key"` || string(name) == `"x-idempotency-key"` {
			r.found(Content, bytes.Trim(l.text(), `"`))
		} else if l.SkipValue() != nil {
			return
		}
	}
	_, _ = l.ReadToken()
}

// value visits the strings and numbers in the next value. JSON that breaks off gives those before the break.
func (r *Reader) value(l *level) {
	for outside := l.StackDepth(); ; {
		var err error
		switch parent, index := l.StackIndex(l.StackDepth()); {
		case parent == '{' && index%2 == 0: // a name, or the end of the object
			_, err = l.ReadToken()
		case l.PeekKind() == '"':
			var quoted []byte
			if quoted, err = l.ReadValue(); err == nil {
				r.text(l.unquote(quoted))
			}
		case l.PeekKind() == '0':
			var number []byte
			if number, err = l.ReadValue(); err == nil && l.endsValue() {
				r.number(number)
			}
		default:
			_, err = l.ReadToken()
		}
		if err != nil || l.StackDepth() == outside {
			return
		}
	}
}

// text visits a string, and the values in it if it holds JSON, as the text of an MCP result often does.
func (r *Reader) text(text []byte) {
	r.found(Content, text)
	start := bytes.TrimLeft(text, " \t\r\n")
	if r.nesting < maxNesting && len(start) > 0 && (start[0] == '{' || start[0] == '[') {
		r.nesting++
		r.value(r.levels[r.nesting].open(start))
		r.nesting--
	}
}

// number visits a number as it is spelled, and also without the zeros at the end of its fraction. So 40.50 is
// found by 40.5, and 15.0 by 15.
func (r *Reader) number(number []byte) {
	r.found(Content, number)
	if bytes.HasSuffix(number, []byte("0")) && bytes.Contains(number, []byte(".")) && !bytes.ContainsAny(number, "eE") {
		r.found(Content, bytes.TrimSuffix(bytes.TrimRight(number, "0"), []byte(".")))
	}
}

func (l *level) open(text []byte) *level {
	l.input = *bytes.NewBuffer(text) // the decoder reads a bytes.Buffer in place
	l.Reset(&l.input, lenient...)
	return l
}

// text reads the next value, and returns its text if it is a string.
func (l *level) text() []byte {
	value, err := l.ReadValue()
	if err != nil || value.Kind() != '"' {
		return nil
	}
	return l.unquote(value)
}

// unquote returns the text of a JSON string. It is valid until the next call.
func (l *level) unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	l.unquoted, _ = jsontext.AppendUnquote(l.unquoted[:0], quoted) // the only error is invalid UTF-8, which it replaces
	return l.unquoted
}

// endsValue reports whether the number that was just read is whole. It is not in the note [3 more items], or
// where a text was cut in the middle of 4200.
func (l *level) endsValue() bool {
	rest := bytes.TrimLeft(l.UnreadBuffer(), " \t\r\n")
	return l.StackDepth() == 0 || len(rest) > 0 && (rest[0] == ',' || rest[0] == ']' || rest[0] == '}')
}
