package redact

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"html"
	"io"
	"strings"
	"sync"
	"unicode/utf8"
)

// maskTag starts every mask in an answer, and stars fill the rest. It is the same
// on every gateway, so a mask is recognised with no state. It starts with letters
// because a YAML value cannot start with a star, and it occurs in no ordinary text.
const maskTag = "tgwxx*"

const (
	// window is how much of a text is searched at a time.
	window = 32 << 10
	// overlap is how much of one window is searched again with the next. It is more
	// than a tag takes under maxUnescapes layers of escapes.
	overlap = 512
)

var windows = sync.Pool{New: func() any { return new([window]byte) }}

// HoldsMask reports whether s holds a mask that a Masker made. The mask may be
// plain, or in base64, hex or UTF-16. Any of these may be broken into lines, or
// escaped as in a URL, JSON, HTML, a shell or quoted-printable.
func HoldsMask[T string | []byte](s T) bool {
	if len(s) < len(maskTag) {
		return false
	}
	buf := windows.Get().(*[window]byte)
	defer windows.Put(buf)
	for {
		n := copy(buf[:], s)
		if holdsTag(buf[:n]) {
			return true
		}
		if n == len(s) {
			return false
		}
		s = s[n-overlap:]
	}
}

// ReadsMask is HoldsMask for a text of any size, in bounded memory.
func ReadsMask(r io.Reader) (bool, error) {
	buf := make([]byte, window)
	for kept := 0; ; kept = copy(buf, buf[window-overlap:]) {
		n, err := io.ReadFull(r, buf[kept:])
		switch {
		case HoldsMask(buf[:kept+n]):
			return true, nil
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return false, nil
		case err != nil:
			return false, err
		}
	}
}

// holdsTag searches b for the tag, and again after removing each layer of escapes. It
// overwrites b.
func holdsTag(b []byte) bool {
	for layer := 0; ; layer++ {
		for i := range tagSpellings {
			if tagSpellings[i].in(b) {
				return true
			}
		}
		if layer == maxUnescapes {
			return false
		}
		stripped := stripEscapes(b)
		if len(stripped) == len(b) {
			return false
		}
		b = stripped
	}
}

// A tagSpelling is the tag in one encoding. In base64 the characters on either side
// hold some bits of the tag too. Checking them makes a false match in a large upload
// 64 times rarer.
type tagSpelling struct {
	text          []byte
	before, after *charset // nil if any byte will do
}

var tagSpellings = func() []tagSpelling {
	inHex := hex.EncodeToString([]byte(maskTag))
	all := []tagSpelling{
		{text: []byte(maskTag)},
		{text: []byte(inHex)},
		{text: []byte(strings.ToUpper(inHex))},
		{text: []byte(base64.StdEncoding.EncodeToString([]byte(maskTag)))},
	}
	for shift := 1; shift <= 2; shift++ {
		s := tagSpelling{before: new(charset), after: new(charset)}
		from, to := (shift*8+5)/6, (shift+len(maskTag))*8/6
		for neighbour := range 256 {
			side := bytes.Repeat([]byte{byte(neighbour)}, shift)
			for _, alphabet := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
				encoded := alphabet.AppendEncode(nil, bytes.Join([][]byte{side, side}, []byte(maskTag)))
				s.text, s.before[encoded[from-1]], s.after[encoded[to]] = encoded[from:to], true, true
			}
		}
		all = append(all, s)
	}
	return all
}()

func (s *tagSpelling) in(b []byte) bool {
	for {
		i := bytes.Index(b, s.text)
		if i < 0 {
			return false
		}
		end := i + len(s.text)
		if s.before == nil || i > 0 && end < len(b) && s.before[b[i-1]] && s.after[b[end]] {
			return true
		}
		b = b[i+1:]
	}
}

// strippable holds the bytes that stripEscapes acts on. Dropping NUL turns UTF-16 into ASCII.
var strippable = newCharset("%\\&= \t\r\n\x00")

// stripEscapes removes white space and one layer of escapes from b, in place.
func stripEscapes(b []byte) []byte {
	kept := 0
	for i := 0; i < len(b); {
		c, read := b[i], 1
		if strippable[c] {
			c, read = stripEscapeAt(b, i)
		}
		if c != 0 {
			b[kept] = c
			kept++
		}
		i += read
	}
	return b[:kept]
}

// stripEscapeAt returns the byte that the text at b[i] stands for, or 0 for none, and the
// length of that text. Only ASCII matters, so of a longer character it gives one byte.
func stripEscapeAt(b []byte, i int) (c byte, read int) {
	switch b[i] {
	case '%', '\\':
		var buf [utf8.UTFMax]byte
		if _, n := escapeAt(&buf, b, i); n > 0 {
			if space[buf[0]] {
				return 0, n
			}
			return buf[0], n
		}
		if b[i] == '\\' && i+1 < len(b) && (b[i+1] == '*' || b[i+1] == '\\') {
			return b[i+1], 2
		}
	case '=':
		if i+1 < len(b) && space[b[i+1]] { // quoted-printable's soft line break
			return 0, 1
		}
		if bytes.HasPrefix(b[i:], []byte("=2A")) {
			return '*', 3
		}
	case '&':
		const longest = len("&#x0000002A;")
		if n := bytes.IndexByte(b[i:min(i+longest, len(b))], ';') + 1; n > 0 {
			if plain := html.UnescapeString(string(b[i : i+n])); len(plain) == 1 {
				return plain[0], n
			}
		}
	default:
		return 0, 1
	}
	return b[i], 1
}
