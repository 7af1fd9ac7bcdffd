package route

import (
	"net/url"
	"strings"
	"unicode"
)

// FieldName normalizes the name of a query or form field, so that all spellings that some
// server reads as one name are equal. There are servers that ignore case, read a[b] as a
// part of a, stop at a NUL, or read a dot or a space as an underscore.
func FieldName(name string) string {
	if i := strings.IndexByte(name, 0); i >= 0 {
		name = name[:i]
	}
	name = strings.TrimLeft(name, "[] \t")
	if i := strings.IndexByte(name, '['); i >= 0 && strings.Contains(name[i:], "]") {
		name = name[:i]
	}
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune("_-.[] \t", r) {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, name)
}

// WithoutFields removes from a raw query every field that a server could mistake for a
// field of the query fixed. The other fields stay exactly as they were written.
func WithoutFields(query, fixed string) string {
	if query == "" || fixed == "" {
		return query
	}
	names := map[string]bool{}
	for field := range strings.SplitSeq(fixed, "&") {
		names[nameOf(field)] = field != ""
	}
	var kept []string
	for field := range strings.SplitSeq(query, "&") {
		var parts []string
		for part := range strings.SplitSeq(field, ";") { // some servers split there too
			if !names[nameOf(part)] {
				parts = append(parts, part)
			}
		}
		if parts != nil {
			kept = append(kept, strings.Join(parts, ";"))
		}
	}
	return strings.Join(kept, "&")
}

// nameOf returns the FieldName of a raw NAME=VALUE. It decodes each escape by itself,
// because most servers go on past one that is broken.
func nameOf(field string) string {
	escaped, _, _ := strings.Cut(field, "=")
	pieces := strings.Split(strings.ReplaceAll(escaped, "+", " "), "%")
	for i, piece := range pieces[1:] {
		decoded, err := url.PathUnescape("%" + piece)
		if err != nil {
			decoded = "%" + piece
		}
		pieces[i+1] = decoded
	}
	return FieldName(strings.Join(pieces, ""))
}
