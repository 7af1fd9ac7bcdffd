// Package textfile turns the bytes of a file that a person saved into UTF-8 text.
// It accepts UTF-8, with or without a byte order mark, and UTF-16 with one. It never
// guesses at another encoding, because a wrong guess would silently change a secret
// or a rule.
package textfile

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Error is a mistake at one place in a file. It never quotes the file, which may
// hold secrets.
type Error struct {
	// Line and Column count from 1. Column counts characters, not bytes.
	Line, Column int
	Reason       string
}

func (e *Error) Error() string {
	return fmt.Sprintf("line %d, column %d: %s", e.Line, e.Column, e.Reason)
}

// ErrorAt returns an Error for the character at a byte offset in text.
func ErrorAt(text []byte, offset int, reason string) *Error {
	before := text[:min(offset, len(text))]
	line := before[bytes.LastIndexByte(before, '\n')+1:]
	return &Error{Line: bytes.Count(before, []byte("\n")) + 1, Column: utf8.RuneCount(line) + 1, Reason: reason}
}

// WithoutBOM turns a file that starts with a byte order mark into UTF-8 with none, and leaves any
// other file as it is. It checks nothing, so it suits a file that need not be text, such as a key.
func WithoutBOM(data []byte) []byte {
	// BOMOverride reports no bad input: it copies UTF-8 unchecked, and decodes broken UTF-16 to U+FFFD.
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text
}

// Decode returns the text in data as valid UTF-8 without a byte order mark. It leaves
// line ends as they are. If data is not text, the error is an *Error.
func Decode(data []byte) ([]byte, error) {
	text := WithoutBOM(data)
	// In text that was only copied, a U+FFFD is the file's own and not the decoder's.
	copied := bytes.HasSuffix(data, text)
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRune(text[i:])
		switch {
		case r == 0:
			return nil, ErrorAt(text, i, "this is a NUL byte, so the file may be UTF-16 without a byte order mark, or binary; save it as UTF-8")
		case r == utf8.RuneError && size == 1:
			return nil, ErrorAt(text, i, "this byte is not UTF-8, so the file may be Latin-1, Windows-1252 or binary; save it as UTF-8")
		case r == utf8.RuneError && !copied:
			return nil, ErrorAt(text, i, "this UTF-16 character is damaged or cut short; save the file as UTF-8")
		case r == '\uFEFF' && i == 0:
			return nil, ErrorAt(text, i, "the file starts with two byte order marks; save it as UTF-8 with one or none")
		}
		i += size
	}
	return text, nil
}

// UnixLineEnds returns text with each CRLF, and each CR alone, turned into LF.
func UnixLineEnds(text []byte) []byte {
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
}
