package expr

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/interpreter"

	"github.com/toolgw/toolgw/internal/route"
)

// spelling is a call with its path as some upstream might read it.
type spelling struct {
	*Variables
	path   string
	params map[string]string
}

func (s spelling) ResolveName(name string) (any, bool) {
	switch name {
	case "path":
		return types.String(s.path), true
	case "params":
		return textMap(s.params), true
	}
	return s.Variables.ResolveName(name)
}

// spellings returns the readings of the path that differ from the plain one: the
// most forgiving, that with a trailing slash, and each of them in the case of an
// expression's own literals. Most calls have none.
func (v *Variables) spellings(literals []string) []interpreter.Activation {
	parsed, err := route.Split(v.call.Path)
	if err != nil {
		return nil // the adapter has refused it
	}
	plain := v.path()
	paths := []string{plain, parsed.Loose().String()}
	slashed := paths[1] + "/"
	if plain != "/" && (strings.HasSuffix(v.call.Path, "/") ||
		slices.ContainsFunc(literals, func(l string) bool { return strings.EqualFold(l, slashed) })) {
		paths = append(paths, slashed)
	}
	for _, path := range paths {
		paths = append(paths, recase(path, literals))
	}
	slices.Sort(paths)

	var others []interpreter.Activation
	for _, path := range slices.Compact(paths) {
		if path != plain {
			others = append(others, spelling{v, path, v.call.Params})
		}
	}
	var params map[string]string
	for name, value := range v.call.Params {
		if other := recase(value, literals); other != value {
			if params == nil {
				params = maps.Clone(v.call.Params)
			}
			params[name] = other
		}
	}
	if params != nil {
		others = append(others, spelling{v, recase(plain, literals), params})
	}
	return others
}

// recase gives each literal's own case to the places where text has it in another,
// from the start of a word.
func recase(text string, literals []string) string {
	for _, literal := range literals {
		for i := 0; len(literal) > 1 && i+len(literal) <= len(text); i++ {
			part := text[i : i+len(literal)]
			starts := i == 0 || notInWord(rune(text[i-1])) || notInWord(rune(literal[0]))
			if starts && part != literal && strings.EqualFold(part, literal) && !slices.Contains(literals, part) {
				text = text[:i] + literal + text[i+len(literal):]
			}
		}
	}
	return text
}

func notInWord(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
