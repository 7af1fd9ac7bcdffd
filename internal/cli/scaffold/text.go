package scaffold

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

const (
	maxInert = 300
	maxName  = 56 // leaves room for the number that makes an upstream's name unique
	maxTool  = 120
)

// scalar is a YAML value on one line.
type scalar string

// literal is text that the gateway reads back unchanged.
func literal(text string) scalar { return filled(text, "", "") }

// filled is text around a reference, which alone is filled in.
func filled(before, reference, after string) scalar {
	escape := func(text string) string { return strings.ReplaceAll(text, "${", "$${") }
	return scalar(strconv.Quote(escape(before) + reference + escape(after)))
}

var (
	plainKey = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)
	yamlWord = regexp.MustCompile(`(?i)^(true|false|null|yes|no|on|off|y|n)$`)
	nonName  = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)
	nonWord  = regexp.MustCompile(`[^A-Za-z0-9]+`)
	wordEdge = regexp.MustCompile(`([a-z0-9])([A-Z])`)
)

func key(name string) string {
	if plainKey.MatchString(name) && !yamlWord.MatchString(name) {
		return name
	}
	return strconv.Quote(name)
}

// inert makes text fit for a comment or a terminal: one short line, with nothing that
// would be filled in if the comment's mark were removed.
func inert(text string) string {
	var out []rune
	var last rune
	for _, r := range text {
		switch {
		case len(out) >= maxInert:
			return string(out) + "..."
		case unicode.IsSpace(r):
			r = ' '
		case !unicode.IsGraphic(r), r == unicode.ReplacementChar:
			r = '?'
		case r == '{' && (last == '$' || last == '{'):
			out = append(out, ' ')
		}
		out, last = append(out, r), r
	}
	return string(out)
}

// spell writes text in ASCII, with joint in place of each run that unwanted matches.
func spell(text string, unwanted *regexp.Regexp, joint string, limit int) string {
	unaccented := strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Mn, r) {
			return -1
		}
		return r
	}, norm.NFD.String(text))
	text = strings.Trim(unwanted.ReplaceAllString(unaccented, joint), "_.-")
	return strings.TrimRight(text[:min(len(text), limit)], "_.-")
}

func toolName(text string) string { return spell(text, nonName, "_", maxTool) }

func upstreamName(text, otherwise string) string {
	return cmp.Or(strings.ToLower(spell(text, nonWord, "-", maxName)), otherwise)
}

// identifier makes a name that both CEL and a shell take.
func identifier(text string) string {
	name := spell(text, nonWord, "_", maxTool)
	if name == "" || name[0] <= '9' || name == "in" || name == "true" || name == "false" || name == "null" {
		return "v_" + name
	}
	return name
}

// words splits a name at punctuation and at changes of case.
func words(text string) []string {
	return strings.Fields(strings.ToLower(nonWord.ReplaceAllString(wordEdge.ReplaceAllString(text, "$1 $2"), " ")))
}

// names counts how often each was asked for, whatever its case.
type names map[string]int

func (n names) unique(name string) string {
	folded := strings.ToLower(name)
	if n[folded]++; n[folded] > 1 {
		return n.unique(name + "_" + strconv.Itoa(n[folded]))
	}
	return name
}
