// Package route matches request paths against patterns such as "POST
// /orders/{order}/refunds". It ignores case, percent-encoding and repeated slashes, so
// that an agent cannot avoid a tool's rules by spelling a path differently.
package route

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"
)

// Pattern is an optional list of methods and a path. In the path, {name} stands
// for one segment or part of one, and a last {name...} or * for all the rest.
type Pattern struct {
	text     string
	methods  []string // empty for any
	segments []segment
	rest     string // the name of a last {name...}
	open     bool   // the pattern ends in {name...} or *
}

// segment is prefix{name}suffix, or only a prefix when it has no name.
type segment struct{ prefix, name, suffix string }

// Parse reads "/path", "METHOD /path" or "METHOD|METHOD /path".
func Parse(text string) (*Pattern, error) {
	p := &Pattern{text: strings.Join(strings.Fields(text), " ")}
	methods, path, hasMethods := strings.Cut(p.text, " ")
	if !hasMethods {
		methods, path = "*", methods
	}
	if !strings.HasPrefix(path, "/") || strings.ContainsAny(path, " ?#") {
		return nil, errors.New(`write a method and a path with no query, such as "POST /orders/{id}"`)
	}
	if methods != "*" {
		p.methods = strings.Split(strings.ToUpper(methods), "|")
		if slices.ContainsFunc(p.methods, func(m string) bool { return !httpguts.ValidHeaderFieldName(m) }) {
			return nil, fmt.Errorf(`%q is not a method; several are written "PUT|PATCH"`, methods)
		}
	}
	parts, err := Split(path)
	if err != nil {
		return nil, err
	}
	for _, part := range parts.segments {
		if err := p.add(part); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *Pattern) add(part string) error {
	if p.open {
		return errors.New("nothing may follow {name...} or *")
	}
	prefix, after, opened := strings.Cut(part, "{")
	name, suffix, closed := strings.Cut(after, "}")
	rest, isRest := strings.CutSuffix(name, "...")
	switch {
	case part == "*":
		p.open = true
	case strings.HasPrefix(part, ":"):
		return fmt.Errorf("write {%s} in place of %s", part[1:], part)
	case opened != closed, strings.ContainsAny(prefix+name+suffix, "{}*"), opened && rest == "", isRest && prefix+suffix != "":
		return fmt.Errorf("%q is not a segment: it may hold one {name}, or be a last {name...} or *", part)
	case opened && slices.Contains(p.Params(), rest):
		return fmt.Errorf("{%s} stands twice", rest)
	case isRest:
		p.open, p.rest = true, rest
	default:
		p.segments = append(p.segments, segment{prefix, name, suffix})
	}
	return nil
}

// String returns the pattern as it was written, with its white space normalized.
func (p *Pattern) String() string { return p.text }

// Params lists the names in the pattern.
func (p *Pattern) Params() []string {
	var names []string
	for _, s := range p.segments {
		if s.name != "" {
			names = append(names, s.name)
		}
	}
	if p.rest != "" {
		names = append(names, p.rest)
	}
	return names
}

// Compare orders two patterns with the more specific first. The first segment in which
// they differ in kind decides, in this order: fixed text, text with a {name} in it, a
// {name} alone, and the rest of the path. After that, more fixed text comes first, and
// then fewer methods.
func Compare(a, b *Pattern) int {
	for i := range max(len(a.segments), len(b.segments)) + 1 {
		if c := cmp.Compare(a.looseness(i), b.looseness(i)); c != 0 {
			return c
		}
	}
	if c := cmp.Compare(b.fixed(), a.fixed()); c != 0 {
		return c
	}
	// Subtracting one from an unsigned zero puts "any method" last.
	return cmp.Compare(uint(len(a.methods))-1, uint(len(b.methods))-1)
}

func (p *Pattern) fixed() (n int) {
	for _, s := range p.segments {
		n += len(s.prefix) + len(s.suffix)
	}
	return n
}

// looseness ranks segment i by how much it matches, from 0 for fixed text to 4 for the
// rest of the path.
func (p *Pattern) looseness(i int) int {
	switch {
	case i >= len(p.segments) && p.open:
		return 4
	case i >= len(p.segments):
		return 3
	case p.segments[i].name == "":
		return 0
	case p.segments[i].prefix+p.segments[i].suffix != "":
		return 1
	default:
		return 2
	}
}

// Ambiguous reports whether some request fits both patterns while neither is
// the more specific.
func Ambiguous(a, b *Pattern) bool {
	shared := len(a.methods) == 0 || slices.ContainsFunc(a.methods, b.allows) || slices.ContainsFunc(b.methods, a.allows)
	return shared && Compare(a, b) == 0 && slices.EqualFunc(a.segments, b.segments, segment.overlaps)
}

// overlaps reports whether some text matches both segments, which are of the same kind.
func (s segment) overlaps(other segment) bool {
	if s.name == "" {
		return strings.EqualFold(s.prefix, other.prefix)
	}
	p, q := headSize(s.prefix, other.prefix), headSize(other.prefix, s.prefix)
	x, y := len(s.suffix)-tailSize(s.suffix, other.suffix), len(other.suffix)-tailSize(other.suffix, s.suffix)
	return strings.EqualFold(s.prefix[:p], other.prefix[:q]) && strings.EqualFold(s.suffix[x:], other.suffix[y:])
}

// Match reports whether a request fits, and returns the values of the pattern's
// names. Case is ignored, since some upstreams ignore it. GET also fits HEAD.
func (p *Pattern) Match(method string, path Path) (params map[string]string, ok bool) {
	if !p.fits(method, path) {
		return nil, false
	}
	parts, params := path.segments, map[string]string{}
	for i, s := range p.segments {
		if s.name != "" {
			params[s.name], _ = s.match(parts[i])
		}
	}
	if p.rest != "" {
		params[p.rest] = strings.Join(parts[len(p.segments):], "/")
	}
	return params, true
}

func (p *Pattern) fits(method string, path Path) bool {
	parts := path.segments
	if len(parts) < len(p.segments) || len(parts) > len(p.segments) && !p.open || !p.allows(method) {
		return false
	}
	for i, s := range p.segments {
		if _, ok := s.match(parts[i]); !ok {
			return false
		}
	}
	return true
}

func (p *Pattern) allows(method string) bool {
	return len(p.methods) == 0 || slices.ContainsFunc(p.methods, func(m string) bool {
		return strings.EqualFold(m, method) || m == "GET" && strings.EqualFold(method, "HEAD")
	})
}

func (s segment) match(part string) (value string, ok bool) {
	if s.name == "" {
		return "", strings.EqualFold(s.prefix, part)
	}
	start, end := headSize(part, s.prefix), len(part)-tailSize(part, s.suffix)
	if end <= start || !strings.EqualFold(part[:start], s.prefix) || !strings.EqualFold(part[end:], s.suffix) {
		return "", false
	}
	return part[start:end], true
}

// headSize returns the size in bytes of the first n characters of text, where n is the
// number of characters in like. That may not be len(like), because the upper and lower
// case of a letter can differ in size.
func headSize(text, like string) (size int) {
	for range like {
		_, n := utf8.DecodeRuneInString(text[size:])
		size += n
	}
	return size
}

// tailSize is headSize for the end of text.
func tailSize(text, like string) (size int) {
	for range like {
		_, n := utf8.DecodeLastRuneInString(text[:len(text)-size])
		size += n
	}
	return size
}
