package idempotency

import (
	"crypto/sha256"
	"encoding/binary"
	"net/url"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

// contentFormat begins every fingerprint. Stored actions are found by their
// fingerprint, so a change to what is hashed needs a migration, not an edit.
const contentFormat = 1

// fingerprint hashes a call's method, path, query and body, without the ignored fields. Two calls
// that differ only in spelling, such as %61 for "a" or the order of JSON names, get the same one.
func fingerprint(c *call.Call, ignore config.Paths) string {
	buf := append(make([]byte, 0, 512), contentFormat)
	buf = appendText(buf, 'm', c.Method)
	for segment := range strings.SplitSeq(c.Path, "/") {
		buf = appendUnescaped(buf, 'p', segment, url.PathUnescape)
	}
	buf = appendQuery(buf, c.Query, ignore.Query)
	sum := sha256.Sum256(appendBody(buf, c, ignore.Args))
	return string(sum[:])
}

func appendBody(buf []byte, c *call.Call, ignore [][]string) []byte {
	// An empty path ignores the whole body.
	if slices.ContainsFunc(ignore, func(path []string) bool { return len(path) == 0 }) {
		return buf
	}
	if c.Body.Args != nil && !c.Body.Verbatim {
		if canonical, err := appendJSON(buf, c.Body.Args, ignore); err == nil {
			return canonical
		}
	}
	if c.Body.Digest != nil {
		return appendText(buf, 'b', c.Body.Digest)
	}
	sum := sha256.Sum256(c.Body.Bytes)
	return appendText(buf, 'b', sum[:])
}

// appendQuery sorts the fields by name only, because a=1&a=2 may mean something other than a=2&a=1.
func appendQuery(buf []byte, query string, ignore []string) []byte {
	type field struct{ name, value string }
	var fields []field
	for pair := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(pair, "=")
		if decoded, err := url.QueryUnescape(name); err == nil {
			name = decoded
		}
		if pair != "" && !slices.Contains(ignore, name) {
			fields = append(fields, field{name, value})
		}
	}
	slices.SortStableFunc(fields, func(a, b field) int { return strings.Compare(a.name, b.name) })
	for _, f := range fields {
		buf = appendUnescaped(appendText(buf, 'q', f.name), 'v', f.value, url.QueryUnescape)
	}
	return buf
}

func appendUnescaped(buf []byte, tag byte, text string, unescape func(string) (string, error)) []byte {
	if decoded, err := unescape(text); err == nil {
		text = decoded
	}
	return appendText(buf, tag, text)
}

// appendText appends a tag, the text's length and the text. The length keeps "ab", "c" from giving
// the same bytes as "a", "bc".
func appendText[T string | []byte](buf []byte, tag byte, text T) []byte {
	return append(binary.AppendUvarint(append(buf, tag), uint64(len(text))), text...)
}
