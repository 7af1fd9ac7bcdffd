package redact

import (
	"bytes"
	"runtime"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// MaxUncutValue is the length of the longest string or number in an uncut payload.
	MaxUncutValue = 256
	// uncutValues is how many values an uncut payload has at most, apart from uncutSpare more fields of
	// objects that have begun. Their tree takes about 30 MB.
	uncutValues, uncutSpare = 500_000, 1 << 14
	// uncutDepth is how deep an uncut payload goes.
	uncutDepth = 1000
)

// largeTrees has a place for each core. Making more large trees at once would only take more memory.
var largeTrees = make(chan struct{}, runtime.GOMAXPROCS(0))

// Payload is Body for an audit record. If kept leaves out a part of the body for its size, uncut has the
// whole, masked by the same rules and in the same shape, so that its values can be indexed. In uncut a value
// that is longer than MaxUncutValue is an empty string, unless it holds JSON. Its names may repeat.
func (r *Redactor) Payload(contentType string, body []byte, paths [][]string, limit int) (kept, uncut jsontext.Value) {
	return r.payload(contentType, body, paths, limit, Whole)
}

// Prompt is Payload for the request of a model call, which repeats all of a conversation. Long strings are
// left unread even if they hold JSON, since those are results that have records of their own.
func (r *Redactor) Prompt(contentType string, body []byte, paths [][]string, limit int) (kept, uncut jsontext.Value) {
	return r.payload(contentType, body, paths, limit, MaxUncutValue)
}

// payload reads the JSON in strings of up to longestJSON bytes.
func (r *Redactor) payload(contentType string, body []byte, paths [][]string, limit, longestJSON int) (kept, uncut jsontext.Value) {
	if len(body) == 0 {
		return jsontext.Value("null"), nil
	}
	text, t := string(body), newTree(limit)
	defer t.release()
	r.parse(t, contentType, text)
	if kept = r.render(t, paths, limit); !t.partial && !isShortened(kept) {
		return kept, nil
	}
	if t.partial || longestJSON > usualLimit && holdsLongJSON(t) {
		largeTrees <- struct{}{}
		defer func() { <-largeTrees }()
	}
	if t.partial {
		t = newUncutTree(text, uncutValues)
		r.parse(t, contentType, text)
		t.maskArguments()
	}
	return kept, r.renderUncut(t, paths, longestJSON)
}

// QueryPayload is Query for an audit record. uncut is as for Payload.
func (r *Redactor) QueryPayload(raw string, names []string) (kept, uncut jsontext.Value) {
	if kept = r.Query(raw, names); !isShortened(kept) {
		return kept, nil
	}
	t := newUncutTree(raw, uncutValues)
	t.addFields(queryFields(r.maskKnown(raw), names, t.fields))
	t.maskArguments()
	return kept, r.renderUncut(t, nil, Whole)
}

func (r *Redactor) renderUncut(t *tree, paths [][]string, longestJSON int) jsontext.Value {
	room := uncutValues - len(t.nodes)
	w := writer{r: r, t: t, detail: detail{bytes: longestJSON, items: Whole, fields: Whole, depth: Whole}, limit: Whole, uncutRoom: &room}
	w.value(0, paths, 0)
	return w.out
}

// sizeNotes are parts of the notes that stand for what a larger limit might have kept.
var sizeNotes = []string{" more bytes]", " more items]", " more fields]", tooLarge, tooDeep, withheld}

func isShortened(kept jsontext.Value) bool {
	return slices.ContainsFunc(sizeNotes, func(note string) bool { return bytes.Contains(kept, []byte(note)) })
}

// holdsLongJSON reports whether a string in t would need a large tree of its own.
func holdsLongJSON(t *tree) bool {
	return slices.ContainsFunc(t.nodes, func(n node) bool { return len(n.text) > usualLimit && looksLikeJSON(n.text) })
}

// newUncutTree returns a tree for up to most values of a text. It takes its memory at once, because
// growing step by step would take five times as much.
func newUncutTree(text string, most int) *tree {
	values := 1
	for _, before := range []string{",", "{", "[", "&"} {
		values += strings.Count(text, before)
	}
	most = max(most, 0)
	return &tree{nodes: make([]node, 0, min(values, most+2*uncutSpare)), budget: most, spare: uncutSpare, depth: uncutDepth, fields: most / 4}
}

// isUncut reports whether w writes an uncut payload.
func (w *writer) isUncut() bool { return w.uncutRoom != nil }

// leavesOut reports whether an uncut payload has an empty string in place of n, which is then not read.
func (w *writer) leavesOut(n *node) bool {
	return w.isUncut() && (n.cut || len(n.text) > MaxUncutValue || *w.uncutRoom <= 0 && looksLikeJSON(n.text))
}

// parseNested returns the tree of a string that holds JSON, or nil if it does not, or if an uncut
// payload has no room for more values. The caller must release the tree.
func (w *writer) parseNested(text string) *tree {
	var t *tree
	switch {
	case !w.isUncut():
		t = newTree(w.limit)
	case *w.uncutRoom <= 0:
		return nil
	case len(text) > usualLimit:
		t = newUncutTree(text, *w.uncutRoom)
	default:
		t = newTree(usualLimit)
	}
	if !t.addJSON("", text) || t.nodes[0].cut {
		t.release()
		return nil
	}
	if w.isUncut() {
		*w.uncutRoom -= len(t.nodes)
	}
	return t
}
