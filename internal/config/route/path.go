package route

import (
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Path is a request's path as segments, decoded and with the empty ones left out.
type Path struct{ segments []string }

// Split parses a percent-encoded path. It refuses one that holds a NUL, or a "." or ".."
// segment in any spelling that an upstream might resolve, such as %2e%2e or "..;".
func Split(escaped string) (Path, error) {
	var p Path
	for part := range strings.SplitSeq(escaped, "/") {
		decoded, err := url.PathUnescape(part)
		if err != nil {
			return Path{}, errors.New("the path has a broken percent-escape")
		}
		if strings.ContainsRune(decoded, 0) {
			return Path{}, errors.New("the path holds a NUL")
		}
		if decoded != "" {
			p.segments = append(p.segments, decoded)
		}
	}
	if slices.ContainsFunc(p.Loose().segments, func(s string) bool { return s == "." || s == ".." }) {
		return Path{}, errors.New(`the path holds a "." or ".." segment`)
	}
	return p, nil
}

// Loose returns the path as the most forgiving upstream would read it: decoded
// twice, split at escaped slashes and at backslashes, and without ;parameters or
// the white space around a segment.
func (p Path) Loose() Path {
	odd := func(s string) bool { return strings.ContainsAny(s, `/\;%`) || strings.TrimSpace(s) != s }
	if !slices.ContainsFunc(p.segments, odd) {
		return p
	}
	var loose Path
	for _, segment := range p.segments {
		for part := range strings.FieldsFuncSeq(unescapeLoosely(segment), func(r rune) bool { return r == '/' || r == '\\' }) {
			part, _, _ = strings.Cut(part, ";")
			part = strings.TrimSpace(part)
			if part != "" {
				loose.segments = append(loose.segments, part)
			}
		}
	}
	return loose
}

// unescapeLoosely leaves a broken escape as it is and decodes the others, as many
// servers do.
func unescapeLoosely(text string) string {
	out := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		b := text[i]
		if b == '%' && i+2 < len(text) {
			if decoded, err := strconv.ParseUint(text[i+1:i+3], 16, 8); err == nil {
				b, i = byte(decoded), i+2
			}
		}
		out = append(out, b)
	}
	return string(out)
}

// Of returns the path that has these decoded segments.
func Of(segments []string) Path { return Path{segments} }

// Segments returns the decoded segments. They must not be changed.
func (p Path) Segments() []string { return p.segments }

// Equal reports whether two paths have the same segments.
func (p Path) Equal(other Path) bool { return slices.Equal(p.segments, other.segments) }

// String returns the path in a canonical spelling, in which only a "/" or a "%" inside a
// segment is escaped.
func (p Path) String() string {
	var b strings.Builder
	for _, segment := range p.segments {
		b.WriteByte('/')
		b.WriteString(segmentEscaper.Replace(segment))
	}
	if b.Len() == 0 {
		return "/"
	}
	return b.String()
}

var segmentEscaper = strings.NewReplacer("%", "%25", "/", "%2F")
