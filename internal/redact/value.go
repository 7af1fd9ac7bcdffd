package redact

import "strings"

// valueAt returns the extent of the value that starts at s[i] in free text,
// without its quotes. One that is never closed runs to the end.
func valueAt(s string, i int) span {
	switch c := at(s, i); {
	case strings.HasPrefix(s[i:], `"""`):
		return span{i + 3, indexFrom(s, i+3, `"""`)}
	case quote[c]:
		end := closingQuote(s, i+1, c)
		for at(s, end+1) == c { // SQL and connection strings escape a quote by doubling it
			end = closingQuote(s, end+2, c)
		}
		return span{i + 1, end}
	case c == '\\' && quote[at(s, i+1)]:
		return span{i + 2, indexFrom(s, i+2, s[i:i+2])}
	case c == '(' && quote[at(s, i+1)]:
		return span{i + 1, indexFrom(s, i, ")")}
	case c == '{' || c == '[':
		end, _ := closingBracket(s, i)
		return span{i, end}
	}
	return span{i, bareValueEnd(s, i)}
}

func bareValueEnd(s string, i int) int {
	for i < len(s) && !endsBareValue(s, i) {
		i++
	}
	return i
}

// peekValue returns up to 256 bytes of the value at s[i], without trailing full stops and
// commas. The limit keeps the scan linear, because a value that is not masked is scanned
// again.
func peekValue(s string, i int) string {
	s = s[:min(len(s), i+256)]
	v := valueAt(s, i)
	return strings.TrimRight(s[v.start:v.end], ".,")
}

// endsBareValue reports whether s[i] ends a value that has no quotes. Passwords can contain
// punctuation, so punctuation ends a value only if what follows looks like the surrounding
// text, such as a space or the next name=.
func endsBareValue(s string, i int) bool {
	after := at(s, i+1)
	switch s[i] {
	case ' ', '\t', '\r', '\n':
		return true
	case '&', ';', ',':
		end := dottedChar.skip(s, i+1)
		c := at(s, end)
		return after == 0 || space[after] || quote[after] || end > i+1 && (c == '=' || c == '[' || c == '%')
	case '"', '\'', '`', ')', ']', '}':
		return after == 0 || strings.IndexByte(" \t\r\n,;:.)]}>\"'", after) >= 0
	case '<':
		return after == '/'
	}
	return false
}

// closingQuote returns the position of the first unescaped q from i on, or len(s).
func closingQuote(s string, i int, q byte) int {
	for from := i; ; i++ {
		k := strings.IndexByte(s[i:], q)
		if k < 0 {
			return len(s)
		}
		i += k
		slashes := 0
		for i-slashes > from && s[i-slashes-1] == '\\' {
			slashes++
		}
		if slashes%2 == 0 {
			return i
		}
	}
}

// closingBracket returns the position after the bracket that closes s[i], or
// len(s) and false.
func closingBracket(s string, i int) (end int, closed bool) {
	for depth := 0; i < len(s); i++ {
		switch s[i] {
		case '"':
			i = closingQuote(s, i+1, '"')
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return i + 1, true
			}
		}
	}
	return len(s), false
}

func lineEnd(s string, i int) int {
	if k := strings.IndexAny(s[i:], "\r\n"); k >= 0 {
		return i + k
	}
	return len(s)
}

// blockAt returns the rest of the line and, as in YAML, the lines below it that
// are indented by more than indent or are items of its list.
func blockAt(s string, from, indent int) span {
	end := lineEnd(s, from)
	list := end == from
	for {
		first := space.skip(s, end)
		depth := first - blank.skipBack(s, first)
		if first == len(s) || depth < indent || depth == indent && (!list || s[first] != '-') {
			return span{min(space.skip(s, from), end), end}
		}
		end = lineEnd(s, first)
	}
}
