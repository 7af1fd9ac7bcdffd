package redact

import (
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

type text interface{ string | []byte }

// cutShort is the length reported for an escape inside which the text ends.
const cutShort = -1

// escapeAt decodes the URL or JSON escape at s[i] into buf. It returns the
// bytes written and the bytes read: 0 if there is no escape, or cutShort.
func escapeAt[T text](buf *[utf8.UTFMax]byte, s T, i int) (written, read int) {
	if s[i] == '%' {
		c, n := hexAt(s, i+1, 2)
		if n <= 0 {
			return 0, n
		}
		buf[0] = byte(c)
		return 1, 3
	}
	if s[i] != '\\' {
		return 0, 0
	}
	if i+1 == len(s) {
		return 0, cutShort
	}
	if k := strings.IndexByte(`"\/'bfnrt`, s[i+1]); k >= 0 {
		buf[0] = "\"\\/'\b\f\n\r\t"[k]
		return 1, 2
	}
	r, n := unicodeAt(s, i)
	if n <= 0 {
		return 0, n
	}
	if utf16.IsSurrogate(r) {
		low, m := unicodeAt(s, i+n)
		if m == cutShort {
			return 0, cutShort
		}
		if r = utf16.DecodeRune(r, low); r != utf8.RuneError {
			n += m
		}
	}
	return utf8.EncodeRune(buf[:], r), n
}

// unicodeAt reads \uXXXX.
func unicodeAt[T text](s T, i int) (r rune, read int) {
	for k := range 2 {
		if i+k == len(s) {
			return 0, cutShort
		}
		if s[i+k] != `\u`[k] {
			return 0, 0
		}
	}
	if r, read = hexAt(s, i+2, 4); read <= 0 {
		return 0, read
	}
	return r, 6
}

func hexAt[T text](s T, i, width int) (r rune, read int) {
	for k := i; k < i+width; k++ {
		if k == len(s) {
			return 0, cutShort
		}
		switch c := s[k]; {
		case digit[c]:
			r = r<<4 | rune(c-'0')
		case 'a' <= c|0x20 && c|0x20 <= 'f':
			r = r<<4 | rune(c|0x20-'a'+10)
		default:
			return 0, 0
		}
	}
	return r, width
}

// unescape decodes the escapes that start with lead, '%' or '\\', and leaves
// malformed ones as they are.
func unescape(s string, lead byte) string {
	i := strings.IndexByte(s, lead)
	if i < 0 {
		return s
	}
	var out strings.Builder
	out.Grow(len(s))
	var buf [utf8.UTFMax]byte
	for ; i >= 0; i = strings.IndexByte(s, lead) {
		out.WriteString(s[:i])
		written, read := escapeAt(&buf, s, i)
		if read <= 0 {
			buf[0], written, read = lead, 1, 1
		}
		out.Write(buf[:written])
		s = s[i+read:]
	}
	out.WriteString(s)
	return out.String()
}

// An origin maps positions in the result of unescape back to positions in its input.
type origin struct {
	escaped  string
	lead     byte
	from, to int // matching positions in the input and the result
}

// of returns the position in the input for pos. It must be called with ascending positions.
func (o *origin) of(pos int) int {
	var buf [utf8.UTFMax]byte
	for o.to < pos {
		written, read := 1, 1
		if o.escaped[o.from] == o.lead {
			if w, r := escapeAt(&buf, o.escaped, o.from); r > 0 {
				written, read = w, r
			}
		}
		o.to += written
		o.from += read
	}
	return o.from
}
