package route

import "strings"

// Index finds the first of many patterns that fits a request, in a time that does
// not grow with their number. The zero Index is empty.
type Index struct {
	root     branch
	patterns []*Pattern
}

// branch is a node in a tree of path segments. The tree only narrows the search; each
// pattern that it finds is still matched in full.
type branch struct {
	fixed map[string]*branch // by folded segment
	named *branch
	// ends holds the numbers of the patterns whose segments end here.
	ends []int
}

// fold returns the same text for segments that differ only in case.
func fold(segment string) string {
	if strings.ContainsFunc(segment, func(r rune) bool { return r >= 0x80 }) {
		segment = strings.ToUpper(segment)
	}
	return strings.ToLower(segment)
}

// Add appends a pattern. Patterns are numbered from zero in the order in which they are
// added.
func (x *Index) Add(p *Pattern) {
	at := &x.root
	for _, s := range p.segments {
		at = at.child(s)
	}
	at.ends, x.patterns = append(at.ends, len(x.patterns)), append(x.patterns, p)
}

func (b *branch) child(s segment) *branch {
	if s.name != "" {
		if b.named == nil {
			b.named = &branch{}
		}
		return b.named
	}
	if b.fixed == nil {
		b.fixed = map[string]*branch{}
	}
	key := fold(s.prefix)
	if b.fixed[key] == nil {
		b.fixed[key] = &branch{}
	}
	return b.fixed[key]
}

// Find returns the first pattern that fits a request among those numbered start or higher,
// and the values of its {name} parameters.
func (x *Index) Find(start int, method string, path Path) (number int, params map[string]string, ok bool) {
	number = x.lowest(&x.root, 0, start, method, path)
	if number == len(x.patterns) {
		return 0, nil, false
	}
	params, ok = x.patterns[number].Match(method, path)
	return number, params, ok
}

func (x *Index) lowest(b *branch, depth, start int, method string, path Path) int {
	lowest := len(x.patterns)
	if b == nil {
		return lowest
	}
	for _, number := range b.ends {
		if number >= start && x.patterns[number].fits(method, path) {
			lowest = number
			break
		}
	}
	if depth < len(path.segments) {
		if b.fixed != nil {
			lowest = min(lowest, x.lowest(b.fixed[fold(path.segments[depth])], depth+1, start, method, path))
		}
		lowest = min(lowest, x.lowest(b.named, depth+1, start, method, path))
	}
	return lowest
}
