package redact

import "strings"

// element masks the content of an XML element with a secret name.
func (sc *scanner) element(start, end int) bool {
	s := sc.text
	open := start
	if at(s, start-1) == ':' {
		open = wordChar.skipBack(s, start-1)
	}
	if at(s, open-1) != '<' || s[end] != '>' && !space[s[end]] {
		return false
	}
	k := strings.IndexAny(s[end:], "<>")
	if k < 0 || s[end+k] == '<' || s[end+k-1] == '/' {
		return false
	}
	from := end + k + 1
	if namesPair(s[start:end]) {
		sc.notePair(from)
	}
	v := sc.classifyAt(start, end)
	if !strings.Contains(s[end:from], "value=") && hasSecretAttribute(s[end:from]) && !space[at(s, from)] && at(s, from) != '<' {
		v = secretName
	}
	switch v {
	case secretName:
		sc.value(span{from, indexFrom(s, from, "</"+s[open:end])})
	case suspectName:
		if to := indexFrom(s, from, "<"); v.hides(s[from:to]) {
			sc.value(span{from, to})
		}
	}
	return true
}

// hasSecretAttribute finds tags such as <entry key="password">.
func hasSecretAttribute(tag string) bool {
	for _, attribute := range []string{` key="`, ` name="`} {
		if _, rest, ok := strings.Cut(tag, attribute); ok && IsSecretName(rest[:indexFrom(rest, 0, `"`)]) {
			return true
		}
	}
	return false
}
