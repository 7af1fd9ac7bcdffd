// Package secret holds text that must not be printed by accident.
package secret

import (
	"crypto/sha256"
	"crypto/subtle"
)

const mask = "[redacted]"

// Text is a credential. Formatting, logging or encoding it gives a mask; only
// Reveal gives the value. The zero Text is empty.
type Text struct {
	// A pointer, because fmt prints the unexported fields of an enclosing
	// struct without calling their methods.
	value *string
}

// New wraps a value.
func New(value string) Text {
	if value == "" {
		return Text{}
	}
	return Text{&value}
}

// Reveal returns the value.
func (t Text) Reveal() string {
	if t.value == nil {
		return ""
	}
	return *t.value
}

// IsZero reports whether the value is empty.
func (t Text) IsZero() bool { return t.value == nil }

// Matches compares the value with a candidate in constant time. Nothing matches
// the zero Text.
func (t Text) Matches(candidate string) bool {
	a, b := sha256.Sum256([]byte(t.Reveal())), sha256.Sum256([]byte(candidate))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1 && !t.IsZero()
}

// String returns the mask.
func (Text) String() string { return mask }

// MarshalText returns the mask.
func (Text) MarshalText() ([]byte, error) { return []byte(mask), nil }
