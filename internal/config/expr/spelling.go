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
	// literals are the string literals in those parts, and the single words in each.
	literals []string
	// cased is set if the tests may match upper case: a literal has a capital letter, or
	// the path is compared with another variable.
	cased bool
}

var connectives = []string{operators.LogicalAnd, operators.LogicalOr, operators.LogicalNot, operators.Conditional}

// collect splits an expression at &&, ||, ! and ?:, and records the operands that read
// path or params.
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
		case "agent", "user", "run", "scopes", "claims", "upstream", "tool", "method", "query", "headers", "args", "body", "result", stepsVariable:
			cased = true
		}
	}))
	if reads {
		p.literals, p.cased = append(p.literals, literals...), p.cased || cased
	}
}

// respell returns text in the case that the tests would match: lower case, or the case of
// their literals.
func (p pathTests) respell(text string) string {
	if !p.cased {
		return fold(text)
	}
	return recase(strings.Map(toASCII, text), p.literals)
}

// toASCII returns the ASCII letter that some upstreams read r as, such as k for the Kelvin
// sign, or else r.
func toASCII(r rune) rune {
	if folded := foldRune(r); r > unicode.MaxASCII && folded <= unicode.MaxASCII {
		return folded
	}
	return r
}

// spellings returns the other ways in which an upstream might read the call's path: the
// loose reading (see route.Path.Loose), the loose reading with a trailing slash, and each
// reading in the case of the expression's literals. Most calls have none.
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
	parsed, _ := route.Split(url.PathEscape(value))       // cannot fail, since the whole path was split
	loose, _ := url.PathUnescape(parsed.Loose().String()) // cannot fail, since String escapes properly
	return loose[1:]
}

// recase rewrites each place where a word of text starts with one of the literals in
// another case, so that it has the literal's case. With the literal "Admin", /ADMIN/x
// becomes /Admin/x.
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
