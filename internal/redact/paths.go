package redact

import (
	"slices"
	"strconv"
	"strings"
)

// Paths name the parts of a request that hold secrets.
type Paths struct {
	Args    [][]string // as for Body
	Query   []string
	Headers []string
}

// Mentioned returns those of paths whose last name occurs anywhere in body, in any case.
func Mentioned(paths [][]string, body []byte) (found [][]string) {
	if len(paths) == 0 {
		return nil
	}
	text := strings.ToLower(unescape(unescape(string(body), '%'), '\\'))
	for _, path := range paths {
		last := ""
		for _, name := range path {
			if name != "*" && digit.skip(name, 0) < len(name) {
				last = name
			}
		}
		if strings.Contains(text, strings.ToLower(last)) {
			found = append(found, path)
		}
	}
	return found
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
	for name := range strings.FieldsFuncSeq(n.name[:min(len(n.name), maxName)], func(r rune) bool { return r == '[' || r == ']' || r == '.' }) {
		if len(paths) == 0 || ends(paths) {
			break
		}
		if index, err := strconv.Atoi(name); err == nil {
			paths = followItem(paths, index)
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

// followItem returns what is left of paths inside an item of an array. A path
// passes through the array, and may also spend a "*" or the index on it.
func followItem(paths [][]string, index int) [][]string {
	if len(paths) == 0 {
		return nil
	}
	rest := slices.Clip(paths)
	for _, p := range step(paths, strconv.Itoa(index)) {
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
