package model

import (
	"bytes"
	"regexp"
	"strings"
)

const (
	// maxPart is more than the length of any part of a moment, with its escapes.
	maxPart = 96
	// maxParts bounds a moment, so that no text makes the search take quadratic time.
	maxParts = 12
)

// expand writes out the names in braces that the patterns below use. A space may be one that does not break,
// as JavaScript puts before PM, and any character may have been escaped by a JSON encoder, more than once.
var expand = strings.NewReplacer(
	"{ }", `(?:[ \x{a0}\x{202f}]|\\+u(?:00[aA]0|202[fF]))`,
	"{/}", `\\*/`,
	"{+}", `(?:[-+]|\\+u002[bB])`,
	"{year}", `(?:19|20)\d\d`,
	"{mm}", `(?:0[1-9]|1[0-2])`,
	"{dd}", `(?:0[1-9]|[12]\d|3[01])`,
	"{day}", `(?:[12]\d|3[01]|0?[1-9])`,
	"{th}", `(?:st|nd|rd|th)`,
	"{month}", `(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t(?:ember)?)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)`,
	"{hour}", `(?:[01]\d|2[0-4])`,
	"{60}", `[0-5]\d`,
	"{seconds}", `:[0-6]\d(?:\.\d{1,9})?`,
	"{pm}", `(?:[AP]M|[ap]m|[ap]\.m\.)`,
	// The zones are listed, because USD and EUR have three capitals too.
	"{zone}", `(?:UTC?|GMT|[ECMPAH][SD]?T|AK[SD]T|[CEW]ES?T|[BIJK]ST|MSK|SGT|HKT|SAST|BRT|A[ECW][SD]T|NZ[SD]T)`,
).Replace

func pattern(alternatives ...string) *regexp.Regexp {
	return regexp.MustCompile(`^(?:` + expand(strings.Join(alternatives, "|")) + `)`)
}

// part is one way to write a date, a time of day or what goes with them. A moment is a row of parts, such
// as "Thursday", "December 31, 2026", "10:46 PM" and "UTC".
type part struct {
	*regexp.Regexp
	// sure is set if the part can be nothing else. "Friday", "May 20" and "1:20" need a second part.
	sure bool
}

const offset = `(?:Z|{+}[01]\d(?::?{60})?)?`

var (
	// numericParts begin with a digit, and namedParts with a month or a weekday. The longer forms come first.
	numericParts = []part{
		{pattern(`{year}-{mm}-{dd}[T_]{hour}[:-]{60}(?:[:-][0-6]\d(?:\.\d{1,9})?)?`+offset, `{year}{mm}{dd}T{hour}{60}[0-6]\d(?:\.\d{1,9})?`+offset), true},
		{pattern(`{year}-{mm}-{dd}`, `{year}{/}{day}{/}{day}`, `{day}{/}{day}{/}{year}`, `{day}\.{day}\.{year}`, `{dd}-{dd}-{year}`, `{dd}{/}{dd}{/}\d\d`), true},
		{pattern(`{day}(?:{th}(?: of)?|\.)?[ -]{month}[.,]?[ -]{year}`, `{day}{th}(?: of)? {month}`), true},
		{pattern(`(?:1[0-2]|0?\d)(?::{60}(?:{seconds})?)?{ }?{pm}`), true},
		{pattern(`(?:{hour}|\d):{60}{seconds}`+offset, `{hour}:{60}Z?`), true},
		{pattern(`\d:{60}`, `{day} {month}`), false},
	}
	namedParts = []part{
		{pattern(`{month}  ?{day} {hour}:{60}{seconds}(?: {pm})?(?: {zone}| [-+]\d\d(?:\d\d)?)? {year}`), true}, // date and ctime
		{pattern(`{month}\.? {day}{th}?,? {year}`, `{month}\.? {day}{th}`), true},
		{pattern(`{month}\.?  ?{day}`, `(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day`, `Mon|Tues?|Wed|Thu(?:rs)?|Fri|Sat|Sun`), false},
	}

	// zone may follow a part. After a space, -1200 could be an amount, so only an offset with a colon or a
	// leading zero counts. The last two forms end JavaScript's and Go's default formats.
	zone = pattern(`{ }{zone}(?:{+}\d\d?(?::?{60})?)?(?: \([A-Z][A-Za-z ]+ Time\))?`, ` {+}(?:0\d{60}|[01]\d:{60})`, ` m=[-+]\d+\.\d+`)
	// between is what may stand between two parts.
	between = pattern(`,?{ }(?:at |on |the |- |\()?`, `[-/]`)
	// pythonArguments are those in the repr of a datetime.
	pythonArguments = pattern(`{year}(?:, \d{1,6}){2,6}`)
)

// momentLength returns the length of the moment that text begins with, or 0.
func momentLength(before, text []byte) int {
	if isDigit(text[0]) && (bytes.HasSuffix(before, []byte("datetime(")) || bytes.HasSuffix(before, []byte("date("))) {
		return matchLength(pythonArguments, text)
	}
	if !mayBeginPart(text) || isDigit(text[0]) && endsInsideName(before) {
		return 0
	}
	length, parts, sure := 0, 0, false
	for at := 0; parts < maxParts; {
		n, isSure := partLength(text[at:])
		if n == 0 {
			break
		}
		at, parts, sure = at+n, parts+1, sure || isSure
		if rest := text[at:]; sure && bytes.HasPrefix(rest[span(rest, isBackslash):], []byte(`"`)) { // most end their string
			return at
		}
		for n := zoneLength(text[at:]); n > 0 && parts < maxParts; n = zoneLength(text[at:]) {
			at, parts = at+n, parts+1
		}
		if !continues(text[at:]) && (sure || parts > 1) {
			length = at
		}
		if n = matchLength(between, text[at:]); n == 0 {
			break
		}
		at += n
	}
	return length
}

// mayBeginPart spares nearly every word and number the patterns, which are slow.
func mayBeginPart(text []byte) bool {
	n := span(text, isDigit)
	if n == len(text) || len(text) < 3 {
		return false
	}
	switch next := text[n]; n {
	case 0:
		return isMonthOrDay(text)
	case 1, 2:
		if digits := span(text[n+1:], isDigit); next == '.' && digits > 0 { // 31.12.2026, but not 0.25
			return bytes.HasPrefix(text[n+1+digits:], []byte("."))
		}
		if next == ' ' { // 12 May and 12 pm, but not 12 items
			word := text[n+1:]
			return isMonthOrDay(word) || len(word) > 1 && (word[0]|0x20 == 'a' || word[0]|0x20 == 'p') && (word[1]|0x20 == 'm' || word[1] == '.')
		}
		return strings.IndexByte(`,"]}`, next) < 0
	case 4:
		return next == '-' || next == '/' || next == '\\'
	default:
		return n == 8 && next == 'T'
	}
}

// isMonthOrDay reports whether text begins like the name of a month or a weekday.
func isMonthOrDay(text []byte) bool {
	const names = "JanFebMarAprMayJunJulAugSepOctNovDecMonTueWedThuFriSatSun"
	return len(text) >= 3 && text[0] <= 'Z' && text[1] >= 'a' && strings.Contains(names, string(text[:3]))
}

// partLength returns the length of the part that text begins with, or 0.
func partLength(text []byte) (n int, sure bool) {
	if !mayBeginPart(text) {
		return 0, false
	}
	parts := namedParts
	if isDigit(text[0]) {
		parts = numericParts
	}
	for _, p := range parts {
		if n := matchLength(p.Regexp, text); n > 0 && (n == len(text) || !isAlphanumeric(text[n])) {
			return n, p.sure
		}
	}
	return 0, false
}

func zoneLength(text []byte) int {
	if n := matchLength(zone, text); !continues(text[n:]) {
		return n
	}
	return 0
}

func matchLength(re *regexp.Regexp, text []byte) int {
	return len(re.Find(text[:min(len(text), maxPart)]))
}

// endsInsideName reports whether a number after this text would be a part of something longer, as in
// INV-2026-12-31, #10:30 and 1.12.31.2026.
func endsInsideName(text []byte) bool {
	switch end := tail(text, 2); {
	case len(end) == 0:
		return false
	case bytes.ContainsAny(end[len(end)-1:], "#$"):
		return true
	case len(end) == 1:
		return false
	default:
		return isAlphanumeric(end[0]) && strings.IndexByte("-_/", end[1]) >= 0 || isDigit(end[0]) && strings.IndexByte(".:", end[1]) >= 0
	}
}

// continues reports whether text goes on with the word or the number before it, as in 2026-12-31-0042.
func continues(text []byte) bool {
	if len(text) > 0 && isAlphanumeric(text[0]) {
		return true
	}
	return len(text) > 1 && (strings.IndexByte("-_/", text[0]) >= 0 && isAlphanumeric(text[1]) || strings.IndexByte(".:", text[0]) >= 0 && isDigit(text[1]))
}
