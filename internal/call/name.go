package call

import (
	"strings"
	"unicode"
)

// TrimName removes from both ends of a name what a reader cannot see: white space, and marks
// such as the zero-width space, which come along when a name is copied from a page or a chat.
// Every name of an agent, a user, a run or a token is either trimmed with it or refused, so
// that a revocation cannot miss its target by a character that nobody sees.
func TrimName(name string) string {
	return strings.TrimFunc(name, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) })
}
