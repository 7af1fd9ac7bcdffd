package audit

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// startsLine reports whether text could be the beginning of an audit line.
func startsLine(text []byte) bool {
	opening := []byte(`{"id":"`)
	return len(text) > 0 && bytes.HasPrefix(text, opening[:min(len(text), len(opening))])
}

// cutShort reports whether text is the valid beginning of an audit line whose end is missing.
func cutShort(text []byte) bool {
	_, err := jsontext.NewDecoder(bytes.NewReader(text), lenient).ReadValue()
	return startsLine(text) && errors.Is(err, io.ErrUnexpectedEOF)
}

// lastObjectStart returns where the JSON object at the end of text starts, or 0. It reads
// backward, because the text before that object may have been cut off anywhere, even inside a
// string.
func lastObjectStart(text []byte) int {
	depth, quoted := 0, false
	for i := len(text) - 1; i > 0; i-- {
		switch c := text[i]; {
		case c == '"':
			if escapes := i - len(bytes.TrimRight(text[:i], `\`)); escapes%2 == 0 {
				quoted = !quoted
			}
		case quoted:
		case c == '}':
			depth++
		case c == '{':
			if depth--; depth == 0 {
				return i
			}
		}
	}
	return 0
}
