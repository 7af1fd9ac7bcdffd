package redact

import "strings"

const (
	digits  = "0123456789"
	letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

// A charset is a set of bytes.
type charset [256]bool

var (
	digit      = newCharset(digits)
	letter     = newCharset(letters)
	alnum      = newCharset(letters + digits)
	wordChar   = newCharset(letters + digits + "_-")
	dottedChar = newCharset(letters + digits + "_-.")
	tokenChar  = newCharset(letters + digits + "_-.~+/=%")
	base64Char = newCharset(letters + digits + "_-+/")
	blank      = newCharset(" \t")
	space      = newCharset(" \t\r\n")
	quote      = newCharset("\"'`")
)

func newCharset(members string) *charset {
	var c charset
	for i := range len(members) {
		c[members[i]] = true
	}
	return &c
}

// skip returns the first position from i on that holds no member of c.
func (c *charset) skip(s string, i int) int {
	for i < len(s) && c[s[i]] {
		i++
	}
	return i
}

// skipBack returns where the run of members that ends at i starts.
func (c *charset) skipBack(s string, i int) int {
	for i > 0 && c[s[i-1]] {
		i--
	}
	return i
}

func (c *charset) anyIn(s string) bool {
	for i := range len(s) {
		if c[s[i]] {
			return true
		}
	}
	return false
}

// at returns s[i], or 0 outside s.
func at(s string, i int) byte {
	if i < 0 || i >= len(s) {
		return 0
	}
	return s[i]
}

// indexFrom returns the first position of sub from i on, or len(s).
func indexFrom(s string, i int, sub string) int {
	if n := strings.Index(s[i:], sub); n >= 0 {
		return i + n
	}
	return len(s)
}

func isUpper(c byte) bool { return 'A' <= c && c <= 'Z' }
func isLower(c byte) bool { return 'a' <= c && c <= 'z' }

func setOf(words string) map[string]bool {
	set := map[string]bool{}
	for w := range strings.FieldsSeq(words) {
		set[w] = true
	}
	return set
}
