package redact

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	moreName   = "…" // the name of the field that says what was left out of an object
	cutNote    = "[cut off]"
	tooLarge   = "[too large]"
	tooDeep    = "[nested too deeply]"
	withheld   = "[withheld: cannot apply redact paths]"
	lookahead  = 1024 // bytes scanned past the part of a string that is kept
	minString  = 48   // bytes that a shortened string keeps
	maxNesting = 3    // of JSON within strings
)

// A detail says how much of each value to keep.
type detail struct {
	bytes  int // of a string
	items  int // of an array
	fields int // of an object, beside its key fields
	depth  int
}

// less returns the next lower detail, or false if there is none.
func (d detail) less() (detail, bool) {
	switch {
	case d.bytes > minString || d.items > 1:
		d.bytes = max(d.bytes/2, minString)
		d.items = max(min(d.items/2, d.bytes/8), 1)
		d.fields = max(d.fields/2, 64)
	case d.depth > 1:
		d.depth = min(d.depth-1, 3)
	case d.fields > 0:
		d.fields = min(d.fields, 128) / 2
	default:
		return d, false
	}
	return d, true
}

// render writes t in the greatest detail that fits limit. An attempt stops once
// it is over the limit, so its cost depends on the limit and not on the body.
func (r *Redactor) render(t *tree, paths [][]string, limit int) jsontext.Value {
	limit = max(limit, minLimit)
	t.maskArguments()
	d := detail{bytes: limit, items: limit, fields: limit, depth: t.depth + 3}
	for more := true; more; d, more = d.less() {
		w := writer{r: r, t: t, detail: d, limit: limit, out: t.out[:0]}
		w.value(0, paths, 0)
		t.out = w.out
		if !w.full() {
			return bytes.Clone(w.out)
		}
	}
	return jsontext.Value(`"` + tooLarge + `"`)
}

// A writer is one attempt to write a tree as masked JSON.
type writer struct {
	r       *Redactor
	t       *tree
	detail  detail
	limit   int
	out     []byte
	scanned int // bytes scanned, which are limited too because masked text takes time but adds no output
	nesting int
	// place is that of the value being written. shown counts the values that were written
	// although a record would mask them.
	place place
	shown int
	// uncutRoom is set for an uncut payload. It is how many more values may be read from JSON in strings.
	uncutRoom *int
}

func (w *writer) full() bool {
	return len(w.out) > w.limit || w.scanned/32 > w.limit+lookahead
}

func (w *writer) value(i int, paths [][]string, depth int) {
	n := &w.t.nodes[i]
	switch {
	case ends(paths):
		w.listedValue(i, depth)
	case n.opaque && len(paths) > 0:
		w.quote(withheld)
	case n.kind == stringKind:
		w.string(n, paths)
	case n.kind == numberKind:
		w.number(n)
	case n.kind == literalKind:
		w.out = append(w.out, n.text...)
	case n.kind == noteKind:
		w.quote(n.text)
	case n.kind == arrayKind:
		w.array(i, paths, depth)
	default:
		w.object(i, paths, depth)
	}
}

func (w *writer) array(i int, paths [][]string, depth int) {
	nodes := w.t.nodes
	w.out = append(w.out, '[')
	omitted, kept := nodes[i].omitted, 0
	for c := i + 1; c < nodes[i].end && !w.full(); c = nodes[c].end {
		if kept == w.detail.items || depth >= w.detail.depth {
			omitted++
			continue
		}
		kept++
		w.comma()
		w.member(i, c, nil, followItem(paths, kept-1), depth+1)
	}
	if note := omissionNote(omitted, "items", nodes[i].cut); note != "" {
		w.comma()
		w.quote(note)
	}
	w.out = append(w.out, ']')
}

func (w *writer) object(i int, paths [][]string, depth int) {
	nodes := w.t.nodes
	w.out = append(w.out, '{')
	names := nameSet{base: len(w.t.names)}
	var beside siblings
	if w.r.view.showsPayments() {
		w.place = w.place.inside(w.t, i)
	}
	omitted, kept := nodes[i].omitted, 0
	for c := i + 1; c < nodes[i].end && !w.full(); c = nodes[c].end {
		n := &nodes[c]
		if depth >= w.detail.depth || kept >= w.detail.fields && (kept >= w.limit/64+w.detail.fields || !keyField(n.name)) {
			omitted++
			continue
		}
		kept++
		w.name(&names, w.masked(&node{text: n.name, kind: nameKind}))
		w.member(i, c, &beside, follow(paths, n), depth+1)
	}
	if note := omissionNote(omitted, "fields", nodes[i].cut); note != "" {
		w.name(&names, moreName)
		w.quote(note)
	}
	w.t.names = w.t.names[:names.base]
	w.out = append(w.out, '}')
}

// omissionNote returns a note that says what was left out of a container or a string, or "" if
// it is complete.
func omissionNote(omitted int, unit string, cut bool) string {
	switch {
	case omitted > 0:
		return "[" + strconv.Itoa(omitted) + " more " + unit + "]"
	case cut:
		return cutNote
	}
	return ""
}

// keyField reports whether a field matters most to an investigator, as an id or an amount
// does. Such fields are the last to be left out.
func keyField(name string) bool {
	name = name[max(0, len(name)-16):]
	if oneOf(name, "id") || strings.HasSuffix(name, "Id") || strings.HasSuffix(name, "ID") {
		return true
	}
	return slices.ContainsFunc(keySuffixes, func(s string) bool {
		return len(name) >= len(s) && strings.EqualFold(name[len(name)-len(s):], s)
	})
}

var keySuffixes = []string{"_id", "-id", "amount", "total", "price", "cents", "currency", "status", "reference", "order", "error"}

func (w *writer) comma() {
	if c := w.out[len(w.out)-1]; c != '{' && c != '[' {
		w.out = append(w.out, ',')
	}
}

func (w *writer) quote(s string) {
	w.out, _ = jsontext.AppendQuote(w.out, s) // the only error is invalid UTF-8, which it replaces
}
