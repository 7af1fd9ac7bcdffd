package console

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// term is one word or quoted text of a search, with the field before it, if any.
type term struct {
	field, value string
	quoted       bool
	// gap is the white space before the term.
	gap string
}

// closingQuotes has the end of each kind of quotation. A phone's keyboard types the curved ones.
var closingQuotes = map[rune]rune{'"': '"', '\'': '\'', '“': '”', '‘': '’'}

// splitTerms reads the terms of a search. A colon ends a field only after one of the fields, so a URL,
// a URN or a time is a value. Space may follow that colon.
func splitTerms(text string) (terms []term, _ error) {
	for {
		rest := strings.TrimLeftFunc(text, unicode.IsSpace)
		if rest == "" {
			return terms, nil
		}
		t := term{gap: text[:len(text)-len(rest)]}
		t.field, rest = cutField(rest)
		text = strings.TrimLeftFunc(rest, unicode.IsSpace)
		if next, _ := cutField(text); next != "" && text != rest { // as in "agent: tool:refund", where the agent is missing
			terms = append(terms, t)
			continue
		}
		var err error
		t.value, text, t.quoted, err = cutValue(text)
		if err != nil {
			return nil, err
		}
		terms = append(terms, t)
	}
}

func cutField(text string) (field, rest string) {
	name, rest, found := strings.Cut(text, ":")
	if name = strings.ToLower(name); found && slices.Contains(fields, name) {
		return name, rest
	}
	return "", text
}

// cutValue reads a text in quotes, or else a word. A single quote that is never closed is an apostrophe.
func cutValue(text string) (value, rest string, quoted bool, _ error) {
	first, size := utf8.DecodeRuneInString(text)
	if closing, ok := closingQuotes[first]; ok {
		if value, rest, closed := cutQuoted(text[size:], closing); closed {
			return value, rest, true, nil
		}
		if first == '"' || first == '“' {
			return "", "", false, refusef(http.StatusBadRequest, "a quote is not closed: end the value with %c, and put a space before the next term", closing)
		}
	}
	var word strings.Builder
	for !endsTerm(text) {
		r, size := readCharacter(text)
		word.WriteRune(r)
		text = text[size:]
	}
	return word.String(), text, false, nil
}

// cutQuoted reads up to the closing quote that ends a term. A backslash makes a following quote,
// backslash or ⟨ an ordinary character.
func cutQuoted(text string, closing rune) (value, rest string, closed bool) {
	var read strings.Builder
	for text != "" {
		r, size := readCharacter(text)
		text = text[size:]
		if r == closing && endsTerm(text) {
			return read.String(), text, true
		}
		if next, size := utf8.DecodeRuneInString(text); r == '\\' && (next == closing || next == '\\' || next == '⟨') {
			r, text = next, text[size:]
		}
		read.WriteRune(r)
	}
	return "", "", false
}

func endsTerm(rest string) bool {
	next, _ := utf8.DecodeRuneInString(rest)
	return rest == "" || unicode.IsSpace(next)
}

var spelledOut = regexp.MustCompile(`^⟨U\+([0-9A-F]{4,6})⟩`)

// readCharacter returns the character that a text starts with, and its length. It takes one that
// visible has spelled out for that character, so a name can be searched for as a page prints it.
func readCharacter(text string) (r rune, size int) {
	if match := spelledOut.FindStringSubmatch(text); match != nil {
		code, _ := strconv.ParseInt(match[1], 16, 32) // six digits always fit
		if !isVisible(rune(code)) {
			return rune(code), len(match[0])
		}
	}
	return utf8.DecodeRuneInString(text)
}

// formatTerm returns the search for exactly this value of a field, or for the value anywhere if field is empty.
func formatTerm(field, value string) string {
	if terms, _ := splitTerms(value); len(terms) != 1 || terms[0] != (term{value: value}) {
		value = quote(value)
	}
	if field == "" {
		return value
	}
	return field + ":" + value
}

var quoteEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "⟨", `\⟨`)

func quote(value string) string { return `"` + quoteEscapes.Replace(value) + `"` }
