package jsonout

import "unicode/utf8"

// maxPlainDepth is more than redaction leaves.
const maxPlainDepth = 64

// plain reports whether text is one JSON value that can go in a line as it is: valid,
// shallow, and without white space. It may say no to one that could.
func plain(text []byte) bool {
	return skipValue(text, 0, 0) == len(text) && utf8.Valid(text)
}

// Each skip function returns where what starts at i ends, or invalid.
const invalid = -1

func at(text []byte, i int) byte {
	if i < 0 || i >= len(text) {
		return 0
	}
	return text[i]
}

func skipValue(text []byte, i, depth int) int {
	switch c := at(text, i); c {
	case '"':
		return skipString(text, i)
	case '{', '[':
		return skipContainer(text, i, c+2, depth) // a closer comes two after its opener
	case 't', 'f', 'n':
		for _, word := range [...]string{"true", "false", "null"} {
			if end := i + len(word); end <= len(text) && string(text[i:end]) == word {
				return end
			}
		}
		return invalid
	default:
		return skipNumber(text, i)
	}
}

func skipContainer(text []byte, i int, closer byte, depth int) int {
	if at(text, i+1) == closer {
		return i + 2
	}
	for depth < maxPlainDepth {
		if i++; closer == '}' {
			if i = skipString(text, i); at(text, i) != ':' {
				break
			}
			i++
		}
		if i = skipValue(text, i, depth+1); at(text, i) == closer {
			return i + 1
		} else if at(text, i) != ',' {
			break
		}
	}
	return invalid
}

// skipString leaves \u and \/ to the library, which may spell them otherwise.
func skipString(text []byte, i int) int {
	if at(text, i) != '"' {
		return invalid
	}
	for i++; i < len(text) && text[i] >= ' '; i++ {
		switch text[i] {
		case '"':
			return i + 1
		case '\\':
			if i++; !isShortEscape(at(text, i)) {
				return invalid
			}
		}
	}
	return invalid
}

func isShortEscape(c byte) bool { return c == '"' || c == '\\' || c == 'n' || c == 'r' || c == 't' }

// skipNumber leaves exponents to the library.
func skipNumber(text []byte, i int) int {
	if at(text, i) == '-' {
		i++
	}
	end := skipDigits(text, i)
	if end > i+1 && text[i] == '0' {
		return invalid
	}
	if at(text, end) == '.' {
		return skipDigits(text, end+1)
	}
	return end
}

func skipDigits(text []byte, i int) int {
	start := i
	for at(text, i)-'0' < 10 {
		i++
	}
	if i == start {
		return invalid
	}
	return i
}
