package audit

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// startsLine reports whether text begins as every line does.
func startsLine(text []byte) bool {
	opening := []byte(`{"id":"`)
	return len(text) > 0 && bytes.HasPrefix(text, opening[:min(len(text), len(opening))])
}

// cutShort reports whether text is a line with nothing wrong but a missing end.
func cutShort(text []byte) bool {
	_, err := jsontext.NewDecoder(bytes.NewReader(text), lenient).ReadValue()
	return startsLine(text) && errors.Is(err, io.ErrUnexpectedEOF)
}

// lastObject returns where the JSON object that ends text starts, if there is
// one. It reads backward, because what comes before may stop anywhere, even
// inside a string.
func lastObject(text []byte) int {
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
