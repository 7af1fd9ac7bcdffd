package guess

import (
	"iter"
	"slices"
	"strings"
	"unicode"
)

// sqlReach is how many words after its verb a statement's keyword may stand, as SET does in
// UPDATE public.orders AS o SET.
const sqlReach = 4

// isWritingStatement reports whether a text holds SQL that writes, anywhere, as in a shell
// command. A GraphQL mutation and Cypher that makes a node count too.
func isWritingStatement(text string) bool {
	if len(text) < len("call x") {
		return false
	}
	var first, previous string
	var awaited []string
	left := 0
	for token, next := range tokens(text) {
		token = strings.ToLower(token)
		if first == "" {
			first = token
		}
		switch {
		case left > 0 && slices.Contains(awaited, token),
			previous == "" && beginsWrite(token, next),
			previous == "query" && token == "mutation",
			next == '(' && first == "select" && isWritingFunction(token),
			next == '(' && (first == "match" || first == "unwind") && (token == "create" || token == "merge"),
			previous == "call" && next == '(' && !named(token).reads():
			return true
		case known.sql[token] != nil:
			awaited, left = known.sql[token], sqlReach
		default:
			left--
		}
		previous = token
	}
	return false
}

// beginsWrite judges a text's first word, given the character after it.
func beginsWrite(token string, next rune) bool {
	switch token {
	case "mutation", "exec", "truncate":
		return next != 0
	case "create", "merge":
		return next == '('
	default:
		return false
	}
}

// isWritingFunction judges a function that a SELECT calls, as in SELECT refund_order(17).
func isWritingFunction(token string) bool {
	n := named(token)
	return token == "nextval" || n.words.has(makes|grave) && n.kind(nil) == None
}

// tokens yields the words of a text, each with the first character after it that is not
// white space, or zero at the end. A qualified name such as public.orders is one word.
func tokens(text string) iter.Seq2[string, rune] {
	inWord := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' || r == '.' }
	return func(yield func(string, rune) bool) {
		for {
			start := strings.IndexFunc(text, inWord)
			if start < 0 {
				return
			}
			rest := strings.TrimLeftFunc(text[start:], inWord)
			token, next := text[start:len(text)-len(rest)], rune(0)
			if text = strings.TrimLeftFunc(rest, unicode.IsSpace); text != "" {
				next = rune(text[0])
			}
			if !yield(token, next) {
				return
			}
		}
	}
}
