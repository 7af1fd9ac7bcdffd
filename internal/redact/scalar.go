package redact

import (
	"strings"
	"unicode/utf8"
)

// number writes a number as it was spelled, or as a string if it is masked.
func (w *writer) number(n *node) {
	if s := w.masked(n); s != n.text {
		w.quote(s)
		return
	}
	w.out = append(w.out, n.text...)
}

func (w *writer) string(n *node, paths [][]string) {
	switch {
	case looksLikeJSON(n.text) && w.nested(n, paths):
	case w.leavesOut(n):
		w.quote("")
	case len(paths) > 0 && holdsFields(n.text[:min(len(n.text), max(w.detail.bytes+lookahead, 1<<16))], paths):
		w.quote(withheld)
	default:
		w.quote(w.masked(n))
	}
}

// holdsFields reports whether s, which was not parsed, is JSON or a form that
// paths may lead into.
func holdsFields(s string, paths [][]string) bool {
	if looksLikeJSON(s) {
		return strings.Contains(s, `":`)
	}
	s = strings.ToLower(s)
	for _, p := range paths {
		if strings.Contains(s, strings.ToLower(p[0])+"=") {
			return true
		}
	}
	return false
}

// nested redacts a string that holds JSON as JSON, and writes the result as a string again. It
// returns false, and writes nothing, if it cannot.
func (w *writer) nested(n *node, paths [][]string) bool {
	if w.nesting == maxNesting || n.cut || len(n.text) > w.detail.bytes {
		return false
	}
	w.scanned += len(n.text)
	t := w.parseNested(n.text)
	if t == nil {
		return false
	}
	defer t.release()
	if w.r.splitsKnown(n.text) {
		return false
	}
	t.maskArguments()
	inner := *w
	inner.t, inner.out, inner.nesting = t, t.out[:0], w.nesting+1
	inner.value(0, paths, 0)
	t.out, w.scanned, w.shown = inner.out, inner.scanned, inner.shown
	w.quote(string(inner.out))
	return true
}

// masked returns the text of n, masked and then shortened. The scanner reads
// past the point of shortening, so a secret that lies across it is masked whole.
func (w *writer) masked(n *node) string {
	if w.leavesOut(n) {
		return ""
	}
	s, keep := n.text, len(n.text)
	if n.cut {
		keep = wholeWords(s)
	}
	omitted := 0
	if keep > w.detail.bytes {
		keep = w.detail.bytes
		for back := 1; back < utf8.UTFMax && !utf8.RuneStart(s[keep]); back++ {
			keep--
		}
		omitted = len(s) - keep
	}
	window := min(len(s), keep+lookahead)
	w.scanned += window
	goesOn := n.cut || window < len(s)
	sc := scanner{r: w.r, text: s[:window], open: n.open || goesOn, goesOn: goesOn, place: w.place, isName: n.kind == nameKind}
	if w.r.trusted != nil && w.place.fact != 0 {
		sc.r = w.r.trusted
	}
	sc.scan()
	if note := omissionNote(omitted, "bytes", n.cut); note != "" {
		return sc.masked(keep) + "…" + note
	}
	return sc.masked(keep)
}

var groupedDigit = newCharset(digits + " -")

// wholeWords returns how much of a cut-off string is safe to keep. It drops the last word,
// which could be the start of a secret, and any digits before it, which could be the start of
// a card number.
func wholeWords(s string) int {
	end := strings.LastIndexAny(s, " \t\r\n") + 1
	if start := groupedDigit.skipBack(s, end); digit.anyIn(s[start:end]) {
		return start
	}
	return end
}
