package redact

import (
	"slices"
	"strings"
)

// maxUnescapes is how many layers of escaping the scanner looks through.
const maxUnescapes = 3

// A span is a range of bytes to mask.
type span struct{ start, end int }

// A scanner finds the secrets in one text, in time linear in its length. Rules
// only add spans, so that none can hide a secret from another.
type scanner struct {
	r      *Redactor
	text   string
	open   bool // the text may be cut off in the middle of a secret
	goesOn bool // the text is known to be only the start of a value
	layer  int  // times the text was unescaped
	spans  []span
	// place is that of the value that the text is. isName is set if it is a field's name instead.
	place  place
	isName bool

	compared   int // bytes that agreed with the start of a known secret
	valueEnd   int // where the last value with a secret name ends
	tokenEnd   int // where the last run that was read as a token ends
	pairEnd    int // a "value" before here belongs to a "name" that is secret
	commandEnd int // where the last line that was read as a command ends

	document document // the last one that was looked at
}

func (sc *scanner) add(start, end int) { sc.addSpan(span{start, end}) }

// addSpan ignores an empty span, which a rule returns if it has found nothing.
func (sc *scanner) addSpan(s span) {
	if s.start < s.end {
		sc.spans = appendSpan(sc.spans, s)
	}
}

// appendSpan adds s, joining it to the last span if it starts within it.
func appendSpan(spans []span, s span) []span {
	if n := len(spans) - 1; n >= 0 && spans[n].start <= s.start && s.start <= spans[n].end {
		spans[n].end = max(spans[n].end, s.end)
		return spans
	}
	return append(spans, s)
}

func (sc *scanner) scan() {
	sc.known()
	sc.patterns()
	s := sc.text
	if sc.r.view.showsPayments() && sc.place.fact != 0 && !sc.r.emails && isEmail(s) {
		return // an address may be spelled like a secret, as token=eve@example.com is
	}
	if sc.r.view == forMade {
		sc.spans = append(sc.spans, madeIn(s, sc.place.name, sc.isName)...)
	}
	var percent, slash bool
	for i := 0; i < len(s); {
		if wordChar[s[i]] {
			end := wordChar.skip(s, i)
			sc.word(i, end)
			i = end
			continue
		}
		switch s[i] {
		case '%':
			percent = true
		case '\\':
			slash = true
		case ':':
			sc.userInfo(i)
			sc.addSpan(botToken(s, i, sc.open))
		case '@':
			sc.email(i)
			sc.addSpan(loginPassword(s, i))
		case '^':
			sc.track1(i)
		case '+', '(':
			sc.phone(i)
		}
		i++
	}
	if percent {
		sc.unescaped('%')
	}
	if slash {
		sc.unescaped('\\')
	}
}

func (sc *scanner) word(start, end int) {
	s := sc.text
	if digit[s[start]] {
		sc.phone(start)
		sc.socialSecurity(start, end)
	}
	for i := start; i < end && i+4 <= len(s); i = alnum.skip(s, i) + 1 {
		if digit[s[i]] {
			sc.card(i)
		}
		if s[i] == 'B' && digit[s[i+1]] { // the start of track 1
			sc.card(i + 1)
		}
		if i >= sc.tokenEnd && tokenStart[s[i]] {
			sc.token(i)
		}
	}
	if end-start >= 12 {
		sc.track2(start, end)
	}
	if at(s, end) == '/' {
		sc.addSpan(hookSecret(s, s[start:end], end))
	}
	if start >= max(sc.commandEnd, sc.valueEnd) && mayBeCommand(s[start:end]) {
		sc.commandLine(start)
	}
	if start >= sc.valueEnd && end < len(s) {
		sc.named(start, end)
	}
}

// unescaped scans the text again with one layer of escapes removed.
func (sc *scanner) unescaped(lead byte) {
	if sc.layer == maxUnescapes {
		return
	}
	inner := scanner{r: sc.r, text: unescape(sc.text, lead), open: sc.open, goesOn: sc.goesOn, layer: sc.layer + 1, place: sc.place, isName: sc.isName}
	if len(inner.text) == len(sc.text) {
		return
	}
	inner.scan()
	o := origin{escaped: sc.text, lead: lead}
	for _, s := range inner.merged() {
		sc.add(o.of(s.start), o.of(s.end))
	}
}

// merged returns the spans in order and apart.
func (sc *scanner) merged() []span {
	slices.SortFunc(sc.spans, func(a, b span) int { return a.start - b.start })
	out := sc.spans[:0]
	for _, s := range sc.spans {
		out = appendSpan(out, s)
	}
	sc.spans = out
	return out
}

// masked returns the first keep bytes of the text with the spans masked.
func (sc *scanner) masked(keep int) string {
	if len(sc.spans) == 0 {
		return sc.text[:keep]
	}
	var out strings.Builder
	out.Grow(keep + len(mask))
	pos := 0
	for _, s := range sc.merged() {
		if s.start >= keep {
			break
		}
		out.WriteString(sc.text[pos:s.start])
		out.WriteString(mask)
		pos = min(s.end, keep)
	}
	out.WriteString(sc.text[pos:keep])
	return out.String()
}

var authorityEnd = newCharset(" \t\r\n/\"<>")

// userInfo masks what stands between "://" at colon and the host.
func (sc *scanner) userInfo(colon int) {
	s := sc.text
	if !strings.HasPrefix(s[colon:], "://") {
		return
	}
	start, end := colon+3, 0
	password := false // once one has begun, '/', '?' and '#' may be part of it
	for i := start; i < len(s); i++ {
		c := s[i]
		if (c == '/' || c == '#') && password && s[i-1] != ':' && (end == 0 || alnum.skip(s, end+1) == i) {
			continue
		}
		if authorityEnd[c] || (c == '?' || c == '#') && (!password || end > 0) {
			break
		}
		if c == '@' {
			end = i
		}
		if c == ':' && !password && s[start] != '[' {
			after := at(s, digit.skip(s, i+1))
			password = after != '/' && after != '?' && after != 0
		}
		if sc.open && password && end == 0 && i == len(s)-1 {
			end = len(s)
		}
	}
	sc.add(start, end)
}
