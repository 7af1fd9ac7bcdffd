package guess

import (
	"iter"
	"strings"
	"unicode"
)

// token is a word of a text.
type token struct {
	// text is as written, and lower is in lower case. A qualified name such as public.orders is one word.
	text, lower string
	// next is the first character after the word that is not white space, a quote or a
	// closing bracket. It is zero at the end of the text.
	next byte
	// first is set if it begins a statement.
	first bool
}

// setReach is how many words may stand between SET and its first "=", as in SET ("a", "b") =.
const setReach = 4

// holdsWritingSQL reports whether a text of any kind, such as a shell command, contains
// SQL that writes. It looks only for forms that are rare in prose, such as INSERT INTO.
func holdsWritingSQL(text string) bool {
	var previous string
	updating, reach := false, 0
	for t := range tokens(text, false) {
		if dict.classes[previous+"_"+t.lower]&writingSQL != 0 || reach > 0 && t.next == '=' {
			return true
		}
		reach--
		if updating && t.lower == "set" {
			reach = setReach
		}
		// Skip the modifiers that may stand inside such a form, as in INSERT OR IGNORE
		// INTO.
		updating = updating || t.lower == "update"
		if dict.classes[t.lower]&sqlModifiers == 0 {
			previous = t.lower
		}
	}
	return false
}

// isWritingStatement reports whether a statement in SQL, Cypher or GraphQL writes. With
// maybeSearch the text may also be search terms, such as "call center", so its first word
// counts only if the text looks like code.
func isWritingStatement(text string, maybeSearch bool) bool {
	code := !maybeSearch || strings.ContainsAny(text, "(=;_{")
	var previous string
	for t := range tokens(text, true) {
		switch {
		case t.first && dict.classes[t.lower]&writingStarts != 0 && (code || t.text == strings.ToUpper(t.text)),
			t.next == '(' && isWritingFunction(t.text),
			t.next == '=' && previous == "set",
			(t.next == '{' || t.next == '(') && (t.lower == "mutation" || previous == "mutation"):
			return true
		}
		previous = t.lower
	}
	return false
}

// isWritingFunction reports whether a function that a statement calls is named like a
// write, as in SELECT refund_order(17).
func isWritingFunction(text string) bool {
	n := named(text)
	return (n.words.has(makes|moneyOrMessages) || n.words.has(writingStarts) && !n.words.has(sets)) && !n.reads() // replace(…) only computes
}

// tokens yields the words of a text. With skipComments it skips SQL and GraphQL comments.
func tokens(text string, skipComments bool) iter.Seq[token] {
	inWord := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' || r == '.' }
	return func(yield func(token) bool) {
		for first := true; text != ""; {
			rest := strings.TrimLeftFunc(text, inWord)
			word := strings.Trim(text[:len(text)-len(rest)], ".")
			switch {
			case word != "":
				t := token{text: word, lower: strings.ToLower(word), first: first}
				if after := strings.TrimLeft(rest, " \t\r\n\"`])"); after != "" {
					t.next = after[0]
				}
				text, first = rest, false
				if !yield(t) {
					return
				}
			case len(rest) < len(text):
				text = rest
			case skipComments && (text[0] == '#' || strings.HasPrefix(text, "--")):
				_, text, _ = strings.Cut(text, "\n")
			case skipComments && strings.HasPrefix(text, "/*"):
				_, text, _ = strings.Cut(text, "*/")
			default:
				text, first = text[1:], first || text[0] == ';'
			}
		}
	}
}
