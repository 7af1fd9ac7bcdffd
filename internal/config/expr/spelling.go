package expr

import (
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/interpreter"

	"github.com/toolgw/toolgw/internal/config/route"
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

// pathTests describes the parts of an expression that read path or params.
type pathTests struct {
	// literals are their strings, and the words in those.
	literals []string
	// cased is set if they may need a capital: they hold one, or compare with
	// another variable.
	cased bool
}

var connectives = []string{operators.LogicalAnd, operators.LogicalOr, operators.LogicalNot, operators.Conditional}

func (p *pathTests) collect(node ast.Expr) {
	if node.Kind() == ast.CallKind && slices.Contains(connectives, node.AsCall().FunctionName()) {
		for _, operand := range node.AsCall().Args() {
			p.collect(operand)
		}
		return
	}
	var literals []string
	var reads, cased bool
	ast.PreOrderVisit(node, ast.NewExprVisitor(func(part ast.Expr) {
		if text, ok := part.AsLiteral().(types.String); ok {
			literals = append(append(literals, strings.FieldsFunc(string(text), notInWord)...), string(text))
			cased = cased || strings.ContainsFunc(string(text), unicode.IsUpper)
		}
		switch part.AsIdent() {
		case "path", "params":
			reads = true
		case "agent", "user", "run", "scopes", "claims", "upstream", "tool", "method", "query", "headers", "args", "body", "result":
			cased = true
		}
	}))
	if reads {
		p.literals, p.cased = append(p.literals, literals...), p.cased || cased
	}
}

// respell returns text in the case in which the tests would know it.
func (p pathTests) respell(text string) string {
	if !p.cased {
		return fold(text)
	}
	return recase(strings.Map(toASCII, text), p.literals)
}

// toASCII gives the letter that some upstreams take another for, such as k for
// the Kelvin sign.
func toASCII(r rune) rune {
	if folded := foldRune(r); r > unicode.MaxASCII && folded <= unicode.MaxASCII {
		return folded
	}
	return r
}

// spellings returns the readings of the path that differ from the plain one: the
// most forgiving, that with a trailing slash, and each of them in the case of an
// expression's own literals. Most calls have none.
func (v *Variables) spellings(tests pathTests) []interpreter.Activation {
	plain := v.path()
	paths := append(make([]string, 0, 6), plain)
	if v.loosePath != plain {
		paths = append(paths, v.loosePath)
	}
	slashed := v.loosePath + "/"
	if plain != "/" && (strings.HasSuffix(v.call.Path, "/") ||
		slices.ContainsFunc(tests.literals, func(l string) bool { return strings.EqualFold(l, slashed) })) {
		paths = append(paths, slashed)
	}
	for _, path := range paths {
		paths = append(paths, tests.respell(path))
	}
	slices.Sort(paths)

	var others []interpreter.Activation
	readings := paramSpellings(v.call.Params, tests)
	for _, path := range slices.Compact(paths) {
		for i, params := range readings {
			if path != plain || i > 0 {
				others = append(others, spelling{v, path, params})
			}
		}
	}
	return others
}

// paramSpellings returns the parameters as they are, and then their other readings.
func paramSpellings(params map[string]string, tests pathTests) []map[string]string {
	all := []map[string]string{params}
	for _, read := range []func(string) string{tests.respell, loosen, func(s string) string { return tests.respell(loosen(s)) }} {
		var other map[string]string
		for name, value := range params {
			if text := read(value); text != value {
				if other == nil {
					other = maps.Clone(params)
				}
				other[name] = text
			}
		}
		if other != nil {
			all = append(all, other)
		}
	}
	return all
}

// loosen reads a parameter as the most forgiving upstream would.
func loosen(value string) string {
	if !strings.ContainsAny(value, `/\;%`) {
		return strings.TrimSpace(value)
	}
	parsed, _ := route.Split(url.PathEscape(value))       // it is part of a path that splits
	loose, _ := url.PathUnescape(parsed.Loose().String()) // which escapes properly
	return loose[1:]
}

// recase gives each literal's own case to the places where text has it in another,
// from the start of a word.
func recase(text string, literals []string) string {
	for _, literal := range literals {
		var changed []byte
		for i := 0; len(literal) > 1 && i+len(literal) <= len(text); i++ {
			part := text[i : i+len(literal)]
			starts := i == 0 || notInWord(rune(text[i-1])) || notInWord(rune(literal[0]))
			if starts && part != literal && strings.EqualFold(part, literal) && !slices.Contains(literals, part) {
				if changed == nil {
					changed = []byte(text)
				}
				copy(changed[i:], literal)
			}
		}
		if changed != nil {
			text = string(changed)
		}
	}
	return text
}

func notInWord(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
