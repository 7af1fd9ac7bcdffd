package guess

import (
	_ "embed"
	"regexp"
	"strings"
	"sync"
)

//go:embed errors.txt
var errorList string

// errorEdge is how many bytes are read at each end of a long error. A stack trace names its
// exception at one end or the other.
const errorEdge = 2 << 10

// errorPatterns has one pattern for each section of errors.txt. That file explains each section.
var errorPatterns = sync.OnceValue(func() map[string]*regexp.Regexp {
	lines := map[string][]string{}
	var section string
	for line := range strings.Lines(errorList) {
		switch line = strings.TrimSpace(line); {
		case line == "", line[0] == '#':
		case line[0] == '[':
			section = strings.Trim(line, "[]")
		default:
			lines[section] = append(lines[section], line)
		}
	}
	patterns := map[string]*regexp.Regexp{}
	for section, alternatives := range lines {
		patterns[section] = regexp.MustCompile(strings.Join(alternatives, "|"))
	}
	return patterns
})

// jsonEscapes undoes the escapes that would hide the edges of words, in an error that is JSON.
var jsonEscapes = strings.NewReplacer(`\n`, " ", `\r`, " ", `\t`, " ", `\"`, `"`, `\/`, "/")

// Inconclusive reports whether the text of a tool's error speaks of a time-out, a broken connection
// or the tool's own malformed result. Such an error may have come after the tool had acted, so it
// does not prove that nothing was done. The text may be JSON.
func Inconclusive(text string) bool {
	if len(text) > 2*errorEdge {
		text = text[:errorEdge] + " " + text[len(text)-errorEdge:]
	}
	text = strings.ToLower(strings.Join(strings.Fields(jsonEscapes.Replace(text)), " "))
	patterns := errorPatterns()
	text = patterns["skipped"].ReplaceAllString(text, " ")
	switch {
	case patterns["rejected"].MatchString(text):
		return false
	case patterns["certain"].MatchString(text):
		return true
	default:
		return patterns["vague"].MatchString(text) && patterns["vague"].MatchString(patterns["explained"].ReplaceAllString(text, " "))
	}
}
