package redact

import (
	"slices"
	"strings"
)

// Paths name the parts of a request that hold secrets.
type Paths struct {
	Args    [][]string // as for Body
	Query   []string
	Headers []string
}

// follow returns what is left of paths inside n, a member of an object.
func follow(paths [][]string, n *node) [][]string {
	if len(paths) == 0 || n.wrapper {
		return paths
	}
	rest := step(paths, n.name)
	if !n.flat || !strings.ContainsAny(n.name, "[.") {
		return rest
	}
	for name := range strings.FieldsFuncSeq(n.name, func(r rune) bool { return r == '[' || r == ']' || r == '.' }) {
		if len(paths) == 0 || ends(paths) {
			break
		}
		if digit.skip(name, 0) == len(name) {
			paths = followItem(paths, name)
		} else {
			paths = step(paths, name)
		}
	}
	return append(rest, paths...)
}

func step(paths [][]string, name string) (rest [][]string) {
	for _, p := range paths {
		if len(p) > 0 && (p[0] == "*" || strings.EqualFold(p[0], name)) {
			rest = append(rest, p[1:])
		}
	}
	return rest
}

// followItem returns what is left of paths inside a numbered part of a form
// field's name, which may be an index to pass through or a name.
func followItem(paths [][]string, index string) [][]string {
	rest := slices.Clip(paths)
	for _, p := range step(paths, index) {
		if !slices.ContainsFunc(rest, func(q []string) bool { return slices.Equal(p, q) }) {
			rest = append(rest, p)
		}
	}
	return rest
}

// ends reports whether a path ends here, so that the value is masked.
func ends(paths [][]string) bool {
	return slices.ContainsFunc(paths, func(p []string) bool { return len(p) == 0 })
}
