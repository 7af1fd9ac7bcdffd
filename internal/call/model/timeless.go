package model

import (
	"bytes"
	"regexp"
	"strings"
)

// What Timeless leaves in place of what it takes out. A Unix time may be a JSON number, and so becomes one.
const (
	timeMark = "<time>"
	uuidMark = "<uuid>"
	callMark = "<call>"
	unixMark = "0"
)

// Timeless returns text without its dates, times, UUIDs and call ids of the gateway, so that two prompts which
// differ only in those come out equal. It also reads JSON that is escaped in a string, and valid JSON stays
// valid. A number that could be an amount or an order's number stays as it is.
// If nothing is found, the result is text itself.
func Timeless(text []byte) []byte {
	var out []byte
	copied := 0
	for i := 0; i < len(text); {
		switch {
		case text[i] == '\\':
			i += escapeLength(text[i:])
		case !isAlphanumeric(text[i]):
			i++
		default:
			n, mark := changingAt(text, i)
			if n == 0 {
				i += span(text[i:], isAlphanumeric)
				continue
			}
			if out == nil {
				out = make([]byte, 0, len(text))
			}
			out = append(append(out, text[copied:i]...), mark...)
			i += n
			copied = i
		}
	}
	if out == nil {
		return text
	}
	return append(out, text[copied:]...)
}

// changingAt returns the length of the date, time or UUID that begins with the word at text[i], or 0.
func changingAt(text []byte, i int) (n int, mark string) {
	before, rest := text[:i], text[i:]
	if rest[0] > 'f' { // most words end here
		return 0, ""
	}
	if n := callIDLength(rest); n > 0 {
		return n, callMark
	}
	if n := uuidLength(rest); n > 0 {
		return n, uuidMark
	}
	if n := unixLength(before, rest); n > 0 {
		return n, unixMark
	}
	return momentLength(before, rest), timeMark
}

// callIDLength returns the length of the gateway's call id that text begins with, or 0. A prompt that quotes a
// refusal holds a new one in each launch.
func callIDLength(text []byte) int {
	const prefix, length = "call_", 24
	isIDByte := func(b byte) bool { return isDigit(b) || 'a' <= b && b <= 'z' && strings.IndexByte("ilou", b) < 0 }
	if id, found := bytes.CutPrefix(text, []byte(prefix)); !found || span(id, isIDByte) != length {
		return 0
	}
	return len(prefix) + length
}

// UUIDs returns the UUIDs with hyphens in a text, one after another.
func UUIDs(text []byte) (all []byte) {
	const firstHyphen = 8
	for at := firstHyphen; at < len(text); at++ {
		skipped := bytes.IndexByte(text[at:], '-')
		if skipped < 0 {
			break
		}
		at += skipped
		from := text[at-firstHyphen:]
		all = append(all, from[:uuidLength(from)]...)
	}
	return all
}

// escapeLength returns the length of the backslashes that text begins with, and of the escape that they
// start. The n of \n must not pass for the first letter of the word that follows it.
func escapeLength(text []byte) int {
	n := span(text, isBackslash)
	switch rest := text[n:]; {
	case len(rest) > 4 && rest[0] == 'u' && span(rest[1:5], isHex) == 4:
		return n + 5
	case len(rest) > 0 && strings.IndexByte("bfnrt", rest[0]) >= 0:
		return n + 1
	default:
		return n
	}
}

// uuidLength returns the length of the UUID that text begins with, or 0. Without its hyphens, a UUID is
// told from a hash or a long number by its version, its variant and a letter.
func uuidLength(text []byte) int {
	n := span(text[:min(len(text), 33)], isHex)
	switch {
	case n == 32 && (text[12] == '4' || text[12] == '7') && strings.IndexByte("89abAB", text[16]) >= 0 && span(text, isDigit) < n:
	case n == 8:
		for _, digits := range [...]int{4, 4, 4, 12} {
			if n == len(text) || text[n] != '-' || span(text[n+1:], isHex) != digits {
				return 0
			}
			n += 1 + digits
		}
	default:
		return 0
	}
	if n < len(text) && isAlphanumeric(text[n]) {
		return 0
	}
	return n
}

// unixLabel matches the end of a text that announces a time, such as `"created_at": ` or `Unix time is `.
var unixLabel = regexp.MustCompile(`(?:(?i:(?:\b|_|\\[nt])(?:time|timestamp|datetime|date|ts|epoch|unix|now|created|updated)|_at)|[a-z](?:At|Time|Timestamp))` +
	`(?i:_?(?:ms|ns|utc|unix))?(?: is |\)?\\*["']? ?[:=] ?\\*["']?| \(?)$`)

// unixLength returns the length of the Unix time that text begins with, or 0. That is a number of seconds,
// or of a fraction of them, between the years 2017 and 2039, which the text before it calls a time.
func unixLength(before, text []byte) int {
	n := span(text, isDigit)
	if n != 10 && n != 13 && n != 16 && n != 19 || string(text[:2]) < "15" || string(text[:2]) > "21" || !unixLabel.Match(tail(before, 32)) {
		return 0
	}
	if n+1 < len(text) && text[n] == '.' && isDigit(text[n+1]) {
		n += 1 + span(text[n+1:], isDigit)
	}
	if continues(text[n:]) || bytes.HasPrefix(bytes.ToLower(tail(before, 4)), []byte("now ")) { // as in "pay now 1500000000"
		return 0
	}
	return n
}

// span returns the number of bytes at the start of text that are of a class.
func span(text []byte, class func(byte) bool) int {
	for i, b := range text {
		if !class(b) {
			return i
		}
	}
	return len(text)
}

func tail(text []byte, n int) []byte { return text[max(len(text)-n, 0):] }

func isBackslash(b byte) bool    { return b == '\\' }
func isDigit(b byte) bool        { return '0' <= b && b <= '9' }
func isLetter(b byte) bool       { return 'a' <= b|0x20 && b|0x20 <= 'z' }
func isHex(b byte) bool          { return isDigit(b) || 'a' <= b|0x20 && b|0x20 <= 'f' }
func isAlphanumeric(b byte) bool { return isDigit(b) || isLetter(b) }
