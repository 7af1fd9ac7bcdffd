// Package terms says which values an audit record can be found by, and makes their keyed digests for the index.
//
// It reads records as they are stored, which is after redaction. Indexing and the check of a hit use the same
// code, so they cannot disagree.
package terms

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
)

// MaxValue is the length in bytes of the longest value that is indexed.
const MaxValue = 256

// Kind says what a value is to its record. The kinds are part of the index's format.
type Kind byte

// The kinds.
const (
	// Content is a path segment, a query value, the idempotency key, the id of an approval, or a value in the
	// arguments or the result.
	Content Kind = 'c'
	ID      Kind = 'i'
	// Action is left out of a record whose own id is that of its action.
	Action   Kind = 'x'
	Agent    Kind = 'a'
	User     Kind = 'u'
	Run      Kind = 'r'
	Upstream Kind = 's'
	Tool     Kind = 't'
	// Path is a whole path. It is not indexed, because the index finds it by its segments.
	Path Kind = 'p'
	// Gap has no text. It marks a batch of which some values are not indexed.
	Gap Kind = 'g'
)

// note matches what redaction and the audit log put in place of a secret, or of what they leave out.
var note = regexp.MustCompile(`\[(redacted\]|\d+ more (items|fields|bytes)\]|cut off\]|cut from \d+ bytes\]|nested too deeply\]|` +
	`too large\]|withheld: |(binary|upload), \d+ bytes|as in call_)`)

var (
	errEmpty  = errors.New("it is empty")
	errLong   = fmt.Errorf("it is longer than %d bytes, and only shorter values are indexed", MaxValue)
	errMasked = errors.New("it holds a mask such as [redacted], and masked values are not indexed")
)

// Check says why a value is never indexed, or returns nil.
func Check(value []byte) error {
	switch {
	case len(value) == 0:
		return errEmpty
	case len(value) > MaxValue:
		return errLong
	case bytes.IndexByte(value, '[') >= 0 && note.Match(value):
		return errMasked
	default:
		return nil
	}
}

// MayHold reports false only if a line cannot have a value. It is much faster than Reader.Line. Every value is a
// part of its line's text, unless it is escaped there for JSON or for a URL.
func MayHold(line, value []byte) bool {
	return bytes.Contains(line, value) || bytes.IndexByte(line, '%') >= 0 || bytes.Contains(line, []byte(`\u`)) ||
		bytes.IndexByte(line, '\\') >= 0 && bytes.ContainsAny(value, "\"\\/\b\f\n\r\t")
}
