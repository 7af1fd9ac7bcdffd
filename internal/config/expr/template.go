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
	// texts[i] comes before expressions[i], and the last text comes after all expressions.
	texts       []string
	expressions []*Expression
}

// CompileTemplate compiles a template for a stage.
func CompileTemplate(source string, stage Stage) (*Template, error) {
	t := &Template{source: source}
	for {
		text, rest, found := strings.Cut(source, "{{")
		t.texts = append(t.texts, text)
		if !found {
			return t, nil
		}
		expression, after, err := compilePlaceholder(rest, stage)
		if err != nil {
			return nil, err
		}
		t.expressions, source = append(t.expressions, expression), after
	}
}

// compilePlaceholder compiles the expression after a {{, and returns the text after its
// }}. An expression may contain }} itself, so it ends at the first }} up to which it
// compiles.
func compilePlaceholder(text string, stage Stage) (expression *Expression, rest string, err error) {
	for end := 0; ; end++ {
		i := strings.Index(text[end:], "}}")
		if i < 0 {
			return nil, "", cmp.Or(err, errors.New("has a {{ with no }}"))
		}
		end += i
		expression, failure := compile(strings.TrimSpace(text[:end]), stage)
		if failure == nil {
			return expression, text[end+2:], nil
		}
		err = cmp.Or(err, failure)
	}
}

// String returns the source.
func (t *Template) String() string { return t.source }

// Fixed returns the text outside the {{ }} placeholders.
func (t *Template) Fixed() string { return strings.Join(t.texts, "") }

// Expressions lists the expressions in the template.
func (t *Template) Expressions() []*Expression { return slices.Clone(t.expressions) }

// Fill returns the text with each placeholder replaced by its value. If escape is not nil,
// each value is first passed through it, along with all the text before the value.
func (t *Template) Fill(v *Variables, escape func(before, value string) (string, error)) (string, error) {
	out := t.texts[0]
	for i, expression := range t.expressions {
		value, err := expression.eval(v)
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

// Name fills the template for use as a key, such as a lock's name. It puts a NUL around
// each value, so that "{{ a }}-{{ b }}" gives different names for ("x-y", "z") and ("x",
// "y-z").
func (t *Template) Name(v *Variables) (string, error) {
	return t.Fill(v, func(_, value string) (string, error) {
		if strings.ContainsRune(value, 0) {
			return "", errors.New("a value holds a NUL")
		}
		return "\x00" + value + "\x00", nil
	})
}

// AppendJSON appends the filled template as a JSON string. If the template is one
// placeholder and nothing else, it appends that value with its own type instead.
func (t *Template) AppendJSON(out []byte, v *Variables) ([]byte, error) {
	if len(t.expressions) == 1 && t.texts[0]+t.texts[1] == "" {
		value, err := t.expressions[0].eval(v)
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
