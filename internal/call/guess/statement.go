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
	// next is the first character after it that is no white space and no quote, or zero at the end.
	next byte
	// first is set if it begins a statement.
	first bool
}

// setReach is how many words may stand between SET and its first "=", as in SET ("a", "b") =.
const setReach = 4

// holdsWritingSQL reports whether any text, such as a shell command, holds SQL that writes. It
// looks only for forms that prose seldom has.
func holdsWritingSQL(text string) bool {
	var previous string
	updating, reach := false, 0
	for t := range tokens(text, false) {
		if known.classes[previous+"_"+t.lower]&writingSQL != 0 || reach > 0 && t.next == '=' {
			return true
		}
		if reach--; updating && t.lower == "set" {
			reach = setReach
		}
		// The words that may stand inside such a form are passed over, as in INSERT OR IGNORE INTO.
		if updating = updating || t.lower == "update"; known.classes[t.lower]&sqlModifiers == 0 {
			previous = t.lower
		}
	}
	return false
}

// isWritingStatement judges a text that is there to be run, in SQL, Cypher or GraphQL. If it may
// also be the words of a search, such as "call center", it counts only if it looks like code.
func isWritingStatement(text string, maybeSearch bool) bool {
	code := !maybeSearch || strings.ContainsAny(text, "(=;_{")
	var previous string
	for t := range tokens(text, true) {
		switch {
		case t.first && known.classes[t.lower]&writingStarts != 0 && (code || t.text == strings.ToUpper(t.text)),
			t.next == '(' && isWritingFunction(t.text),
			t.next == '=' && previous == "set",
			(t.next == '{' || t.next == '(') && (t.lower == "mutation" || previous == "mutation"):
			return true
		}
		previous = t.lower
	}
	return false
}

// isWritingFunction judges a function that a statement calls, as in SELECT refund_order(17).
func isWritingFunction(text string) bool {
	n := named(text)
	return (n.words.has(makes|grave) || n.words.has(writingStarts) && !n.words.has(sets)) && !n.reads() // replace(…) only computes
}

// tokens yields the words of a text. With skipComments it leaves out those of SQL and GraphQL.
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
				if text, first = rest, false; !yield(t) {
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
