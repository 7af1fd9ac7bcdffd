package route

import (
	"strconv"
	"strings"
	"unicode"
)

// maxVersion is the length of the longest segment that counts as a version, such as
// v1alpha12.
const maxVersion = 9

// longSegment is the length from which a segment in the middle of a path is taken for an
// id. Fixed segments are rarely that long.
const longSegment = 24

// IsID guesses whether a segment names one object. It does if it has a digit that is not
// part of a version, as in v1, list_v2 and ListObjectsV2.
func IsID(segment string) bool {
	first := strings.IndexFunc(segment, unicode.IsDigit)
	if first <= 0 {
		return first == 0
	}
	before := segment[:first]
	if before == "v" {
		return len(segment) > maxVersion
	}
	suffix := strings.HasSuffix(before, "V") || strings.HasSuffix(before, "_v") || strings.HasSuffix(before, ".v")
	return !suffix || first != len(segment)-1
}

// Template guesses the pattern that an escaped path belongs to, so that /orders/17 and
// /orders/18 both give /orders/{id}. Parse accepts what it returns.
func Template(escaped string) string {
	path, _ := Split(escaped) // one that does not split has no segments
	var b strings.Builder
	names := 0
	for i, segment := range path.segments {
		var verb string
		if at := strings.LastIndexByte(segment, ':'); at > 0 && i == len(path.segments)-1 && !strings.ContainsFunc(segment[at+1:], isNoLetter) {
			segment, verb = segment[:at], segment[at:] // as in /orders/17:refund
		}
		// A long segment with no digit may be a token.
		long := len(segment) >= longSegment && i < len(path.segments)-1
		if IsID(segment) || long || strings.HasPrefix(segment, ":") || strings.ContainsFunc(segment, isOdd) {
			names++
			if names == 1 {
				segment = "{id}"
			} else {
				segment = "{id" + strconv.Itoa(names) + "}"
			}
		}
		b.WriteString("/" + segment + verb)
	}
	if b.Len() == 0 {
		return "/"
	}
	return b.String()
}

func isNoLetter(r rune) bool { return !unicode.IsLetter(r) }

// isOdd reports whether a character is unlikely in the fixed part of a route.
func isOdd(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.:$", r)
}
