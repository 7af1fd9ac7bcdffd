package expr

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"cel.dev/cel-go/common/types"
)

// Template is a string with {{ CEL }} in it.
type Template struct {
	source string
	// texts[i] stands before holes[i], and the last text after them all.
	texts []string
	holes []*Expression
}

// CompileTemplate compiles a template for a stage.
func CompileTemplate(source string, stage Stage) (*Template, error) {
	t := &Template{source: source}
	for {
		text, rest, found := strings.Cut(source, "{{")
		if t.texts = append(t.texts, text); !found {
			return t, nil
		}
		hole, after, err := compileHole(rest, stage)
		if err != nil {
			return nil, err
		}
		t.holes, source = append(t.holes, hole), after
	}
}

// compileHole ends a hole at the first }} that completes an expression, since one
// may hold }} itself.
func compileHole(text string, stage Stage) (hole *Expression, rest string, err error) {
	for end := 0; ; end++ {
		i := strings.Index(text[end:], "}}")
		if i < 0 {
			return nil, "", cmp.Or(err, errors.New("has a {{ with no }}"))
		}
		end += i
		hole, failure := compile(strings.TrimSpace(text[:end]), stage)
		if failure == nil {
			return hole, text[end+2:], nil
		}
		err = cmp.Or(err, failure)
	}
}

// String returns the source.
func (t *Template) String() string { return t.source }

// Fixed returns the text outside the holes.
func (t *Template) Fixed() string { return strings.Join(t.texts, "") }

// Holes lists the expressions in the template.
func (t *Template) Holes() []*Expression { return slices.Clone(t.holes) }

// Fill returns the text with each value in its place, after passing it through
// escape, which is given all that comes before the value.
func (t *Template) Fill(v *Variables, escape func(before, value string) (string, error)) (string, error) {
	out := t.texts[0]
	for i, hole := range t.holes {
		value, err := hole.eval(v)
		if err != nil {
			return "", err
		}
		text, err := asText(value)
		if err == nil && escape != nil {
			text, err = escape(out, text)
		}
		if err != nil {
			return "", err
		}
		out += text + t.texts[i+1]
	}
	return out, nil
}

// Name fills the template so that no value can pass for part of its neighbours:
// two names are equal only if their values are.
func (t *Template) Name(v *Variables) (string, error) {
	return t.Fill(v, func(_, value string) (string, error) {
		if strings.ContainsRune(value, 0) {
			return "", errors.New("a value holds a NUL")
		}
		return "\x00" + value + "\x00", nil
	})
}

// AppendJSON appends the value of a template that is one hole and nothing else,
// with its own type. Any other gives a string.
func (t *Template) AppendJSON(out []byte, v *Variables) ([]byte, error) {
	if len(t.holes) == 1 && t.texts[0]+t.texts[1] == "" {
		value, err := t.holes[0].eval(v)
		if err != nil {
			return nil, err
		}
		return appendJSON(out, value)
	}
	text, err := t.Fill(v, nil)
	if err != nil {
		return nil, err
	}
	return appendJSON(out, types.String(text))
}
