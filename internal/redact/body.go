package redact

import (
	"crypto/sha256"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// Whole is the limit with which nothing is left out for its length. Only values beyond a million are.
const Whole = math.MaxInt / 64

const (
	minLimit = 64
	// usualLimit is what a record keeps by default. For a lower limit just as much is parsed, because
	// what is left out may say that an earlier value is a secret.
	usualLimit = 16 << 10
)

// Body returns body, which may be cut off anywhere, as valid and compact JSON
// of at most limit bytes (a limit under 64 counts as 64).
//
// A JSON body stays JSON, whatever contentType says. A form becomes an object, a stream
// becomes an array, other text becomes a string, and binary data is replaced by a note of its
// size.
//
// The values at paths are masked too. A path passes through arrays, "*" matches any name, and
// an empty path means the whole body. If there are paths, text that cannot be parsed is
// withheld, because they might lead into it.
func (r *Redactor) Body(contentType string, body []byte, paths [][]string, limit int) jsontext.Value {
	if len(body) == 0 {
		return jsontext.Value("null")
	}
	t := newTree(limit)
	defer t.release()
	t.files = r.view == forApprover // a payment may be a file, or be sent as one
	r.parse(t, contentType, string(body))
	return r.render(t, paths, limit)
}

func (r *Redactor) parse(t *tree, contentType, body string) {
	s := strings.TrimPrefix(body, "\uFEFF")
	if t.addJSON("", s) || t.addLines(s) {
		return
	}
	media, _, _ := strings.Cut(contentType, ";")
	switch media = strings.ToLower(strings.TrimSpace(media)); {
	case strings.HasPrefix(media, "multipart/") && t.addMultipart(contentType, s):
	case isBinary(s):
		t.add(node{kind: noteKind, text: t.binaryNote(body)})
	case media == "application/x-www-form-urlencoded" && looksLikeForm(s):
		t.addForm(r.maskKnown(s))
	case media == "text/event-stream" && !t.files && t.addEvents(s): // an approver gets it as text, with every line
	default:
		t.add(node{text: s, open: true, opaque: true})
	}
}

// binaryNote stands for data that is not text. An approver also gets its digest, to compare with a copy.
func (t *tree) binaryNote(data string) string {
	if t.files {
		return fmt.Sprintf("[binary, %d bytes, SHA-256 %x]", len(data), sha256.Sum256([]byte(data)))
	}
	return fmt.Sprintf("[binary, %d bytes]", len(data))
}

// isBinary looks at the first 1024 bytes. Text in a single-byte encoding such as Latin-1
// counts as text.
func isBinary(s string) bool {
	s = s[:min(len(s), 1024)]
	odd := 0
	for _, r := range s {
		if r == 0 {
			return true
		}
		if r == utf8.RuneError || r < ' ' && !space[r] && r != '\x1b' {
			odd++
		}
	}
	return odd > 2 && odd > len(s)/8 || strings.HasPrefix(s, "%PDF-")
}

// addLines adds a sequence of objects or arrays, such as NDJSON, as an array.
func (t *tree) addLines(s string) bool {
	root := t.add(node{kind: arrayKind})
	p := parser{t: t, s: s}
	for !p.cut && space.skip(s, p.pos) < len(s) {
		if !looksLikeJSON(s[p.pos:]) || !p.child(root, 1) {
			t.truncate(root)
			return false
		}
	}
	t.close(root)
	return true
}

// addEvents adds server-sent events as an array of {event, id, data}.
func (t *tree) addEvents(s string) bool {
	root := t.add(node{kind: arrayKind})
	var e event
	for s != "" {
		end := lineEnd(s, 0)
		line := s[:end]
		if strings.HasPrefix(s[end:], "\r\n") {
			end++
		}
		cut := end == len(s)
		s = s[min(end+1, len(s)):]
		e.read(line, cut)
		if line == "" || s == "" {
			t.addEvent(root, &e)
			e = event{data: e.data[:0]}
		}
	}
	if len(t.nodes) == root+1 {
		t.truncate(root)
		return false
	}
	t.close(root)
	return true
}

// maxDataLines bounds one event. A longer one counts as cut off.
const maxDataLines = 1 << 14

type event struct {
	name, id string
	data     []string
	cut      bool // the input ends inside the last line of data
}

func (e *event) read(line string, cut bool) {
	field, value, _ := strings.Cut(line, ":")
	value = strings.TrimPrefix(value, " ")
	switch {
	case field == "data" && len(e.data) == maxDataLines:
		e.cut = true
	case field == "data":
		e.data, e.cut = append(e.data, value), cut
	case field == "event" && !cut:
		e.name = value
	case field == "id" && !cut:
		e.id = value
	}
}

func (t *tree) addEvent(root int, e *event) {
	if len(e.data) == 0 && e.name == "" {
		return
	}
	if !t.admits(root, "") {
		t.omit(root)
		return
	}
	i := t.add(node{kind: objectKind})
	if e.name != "" {
		t.add(node{name: "event", text: e.name, wrapper: true})
	}
	if e.id != "" {
		t.add(node{name: "id", text: e.id, wrapper: true})
	}
	data, d := strings.Join(e.data, "\n"), len(t.nodes)
	if e.cut && !looksLikeJSON(data) || !t.addJSON("data", data) {
		t.add(node{name: "data", text: data, cut: e.cut, opaque: data != "[DONE]" && data != ""})
	}
	t.nodes[d].wrapper = true
	t.nodes[d].hidden = IsSecretName(e.name) && !oneOf(e.name, "token") // a "token" event is a language model's output, not a credential
	t.close(i)
}
