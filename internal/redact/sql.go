package redact

import "strings"

// sqlWord returns the word that follows s[i] and any white space, and where it ends.
func sqlWord(s string, i int) (word string, end int) {
	i = space.skip(s, i)
	end = wordChar.skip(s, i)
	return s[i:end], end
}

// sqlString returns the content of the string that follows s[i] and any white space: 'x', N'x',
// E'x' or $$x$$.
func sqlString(s string, i int) (content span, ok bool) {
	i = space.skip(s, i)
	if c := at(s, i) | 0x20; (c == 'n' || c == 'e') && at(s, i+1) == '\'' {
		i++
	}
	switch {
	case at(s, i) == '\'':
		return valueAt(s, i), true
	case strings.HasPrefix(s[i:], "$$"):
		return span{i + 2, indexFrom(s, i+2, "$$")}, true
	}
	return span{}, false
}

// pluginChar makes up the name of MySQL's authentication plug-in, which may be in quotes.
var pluginChar = newCharset(letters + digits + "_'\"`")

// identifiedBy returns the password after the word IDENTIFIED at s[start:end], and the old one after REPLACE.
func identifiedBy(s string, start, end int) []span {
	word, i := sqlWord(s, end)
	if oneOf(word, "with", "via") {
		word, i = sqlWord(s, pluginChar.skip(s, space.skip(s, i)))
	}
	if !oneOf(word, "by", "as", "using") {
		return nil
	}
	if next, after := sqlWord(s, i); oneOf(next, "password", "values") {
		i = after
	}
	password, ok := sqlString(s, i)
	if !ok {
		// Oracle needs no quotes, but "identified by" is also English.
		statement := strings.ToLower(s[max(0, start-96):start])
		if !oneOf(word, "by") || !containsAny(statement, []string{"create user ", "alter user ", "create role ", "grant ", "connect to "}) {
			return nil
		}
		password = valueAt(s, space.skip(s, i))
	}
	if word, i := sqlWord(s, min(password.end+1, len(s))); oneOf(word, "replace") {
		return []span{password, valueAt(s, space.skip(s, i))}
	}
	return []span{password}
}

// sqlPassword returns the string after the word PASSWORD, which ends at s[end], as in PASSWORD 'x',
// PASSWORD('x'), PASSWORD = N'x' and PASSWORD FOR user = 'x'.
func sqlPassword(s string, end int) (password span, ok bool) {
	i := space.skip(s, end)
	if word, after := sqlWord(s, i); oneOf(word, "for") {
		i = indexFrom(s[:min(len(s), after+128)], after, "=")
	}
	if c := at(s, i); c == '=' || c == '(' {
		i++
	}
	if i == end { // a quote here closes a string that ends with the word
		return span{}, false
	}
	return sqlString(s, i)
}
