package redact

import (
	"errors"
	"fmt"
	"iter"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
)

// A Pattern is a regular expression whose matches are masked.
type Pattern struct {
	match *regexp.Regexp
	// begun matches the end of a text, from where more text could complete a match.
	begun *regexp.Regexp
	// anchored is set if the expression has ^ or $, which stand for the ends of a value.
	anchored bool
}

// ParsePattern parses an expression in RE2's syntax. Its error is worded to follow the name of a key.
func ParsePattern(text string) (*Pattern, error) {
	parsed, err := syntax.Parse(text, syntax.Perl)
	if bad, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, fmt.Errorf("is not a regular expression in RE2's syntax: %s", bad.Code)
	}
	if matchesEmpty(parsed) {
		return nil, errors.New("matches the empty string; it must need at least one character, as with + in place of *")
	}
	begun, err := regexp.Compile(`(?:` + orEnd(parsed).String() + `)\z`)
	if err != nil {
		return nil, errors.New("is too large a regular expression")
	}
	return &Pattern{match: regexp.MustCompile(text), begun: begun, anchored: hasAnchor(parsed)}, nil
}

// matchesEmpty reports whether re has a match of no characters in any text, as \b has.
func matchesEmpty(re *syntax.Regexp) bool {
	switch re.Op {
	case syntax.OpLiteral, syntax.OpCharClass, syntax.OpAnyChar, syntax.OpAnyCharNotNL, syntax.OpNoMatch:
		return false
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		return !slices.ContainsFunc(re.Sub, func(sub *syntax.Regexp) bool { return !matchesEmpty(sub) })
	case syntax.OpAlternate:
		return slices.ContainsFunc(re.Sub, matchesEmpty)
	case syntax.OpRepeat:
		return re.Min == 0 || matchesEmpty(re.Sub[0])
	default:
		return true
	}
}

func hasAnchor(re *syntax.Regexp) bool {
	anchors := []syntax.Op{syntax.OpBeginText, syntax.OpEndText, syntax.OpBeginLine, syntax.OpEndLine}
	return slices.Contains(anchors, re.Op) || slices.ContainsFunc(re.Sub, hasAnchor)
}

// orEnd returns a copy of re in which the end of the text may stand for any character or assertion.
// So ab becomes (a|\z)(b|\z).
func orEnd(re *syntax.Regexp) *syntax.Regexp {
	out := *re
	out.Sub = nil
	switch {
	case re.Op == syntax.OpLiteral && len(re.Rune) > 1:
		out.Op, out.Rune = syntax.OpConcat, nil
		for _, r := range re.Rune {
			out.Sub = append(out.Sub, orEnd(&syntax.Regexp{Op: syntax.OpLiteral, Flags: re.Flags, Rune: []rune{r}}))
		}
	case len(re.Sub) == 0:
		return &syntax.Regexp{Op: syntax.OpAlternate, Sub: []*syntax.Regexp{re, {Op: syntax.OpEndText}}}
	default:
		for _, sub := range re.Sub {
			out.Sub = append(out.Sub, orEnd(sub))
		}
	}
	return &out
}

// WithoutPatterns returns a Redactor for a name by which the gateway finds a record again, such as that of
// a listed tool. A pattern could match such a name only by chance.
func (r *Redactor) WithoutPatterns() *Redactor {
	if len(r.patterns) == 0 {
		return r
	}
	without := r.in(r.view)
	without.patterns = nil
	return without
}

// patterns masks the matches of the config's patterns. Of a text that goes on beyond what is scanned, it
// also masks a match that has only begun, however long that would be.
func (sc *scanner) patterns() {
	for _, p := range sc.r.patterns {
		sc.matches(p.match, span{0, len(sc.text)})
		if sc.goesOn {
			sc.matches(p.begun, span{0, len(sc.text)})
		}
		if p.anchored {
			for value := range valuesIn(sc.text) {
				sc.matches(p.match, value)
				sc.matchesDecoded(p.match, value)
			}
		}
	}
}

func (sc *scanner) matches(re *regexp.Regexp, within span) {
	for _, m := range re.FindAllStringIndex(sc.text[within.start:within.end], -1) {
		sc.addMatch(span{within.start + m[0], within.start + m[1]})
	}
}

// matchesDecoded masks all of a URL's value if it matches once it is decoded. Decoding the whole URL would
// split a value that has a space or a slash.
func (sc *scanner) matchesDecoded(re *regexp.Regexp, value span) {
	text := sc.text[value.start:value.end]
	if !strings.ContainsAny(text, "%+") {
		return
	}
	for _, decoded := range []string{unescape(text, '%'), unescape(strings.ReplaceAll(text, "+", " "), '%')} {
		if re.MatchString(decoded) {
			sc.addMatch(value)
		}
	}
}

func (sc *scanner) addMatch(match span) {
	if sc.r.view != forApprover || !sc.isPayment(match.start) {
		sc.add(match.start, match.end)
	}
}

// isPayment reports whether what starts at i is a payee, an account or an amount, by its place or by the
// word before it.
func (sc *scanner) isPayment(i int) bool {
	return !sc.isName && (sc.place.fact != 0 || sc.place.enter(nameBefore(sc.text, i), false).fact != 0)
}

var (
	segmentDelimiter   = newCharset("/?#\" ")
	parameterDelimiter = newCharset("/?&=#\" ")
	jsonDelimiter      = newCharset("{}[],: \t\r\n")
)

// valuesIn yields the values in a text that has several: the strings and numbers of JSON that was too
// long to be parsed, and the segments and parameters of a path or a URL.
func valuesIn(s string) iter.Seq[span] {
	return func(yield func(span) bool) {
		if looksLikeJSON(s) {
			yieldValues(s, jsonDelimiter, yield)
		} else if (strings.HasPrefix(s, "/") || strings.Contains(s, "://")) && yieldValues(s, segmentDelimiter, yield) {
			yieldValues(s, parameterDelimiter, yield)
		}
	}
}

// yieldValues yields the texts between delimiters, and reports whether yield wants more.
func yieldValues(s string, delimiter *charset, yield func(span) bool) bool {
	for i := delimiter.skip(s, 0); i < len(s); i = delimiter.skip(s, i) {
		value := span{i, i}
		if s[i] == '"' {
			value = span{i + 1, closingQuote(s, i+1, '"')}
		}
		for s[i] != '"' && value.end < len(s) && !delimiter[s[value.end]] {
			value.end++
		}
		if !yield(value) {
			return false
		}
		i = min(value.end+1, len(s))
	}
	return true
}
