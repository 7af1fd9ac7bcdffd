// Package schema checks a tool's arguments and results against JSON Schema.
package schema

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/toolgw/toolgw/internal/call"
)

const (
	maxErrors      = 5
	maxErrorLength = 200
	// maxWorded is how many errors are put into words, to choose those that are shown.
	maxWorded = 10_000

	// These limits bound the validator's work. It turns every number into an exact
	// fraction, at a cost that grows with the digits and the exponent, and it copies a
	// value's path at every level of nesting.
	maxDigits = 400
	maxDepth  = 1000
	maxTokens = 1_000_000
)

// Schema is a compiled JSON Schema. It is safe for concurrent use.
type Schema struct {
	compiled *jsonschema.Schema
	defaults []call.Default
}

// Compile compiles a schema, as draft 2020-12 unless it names another draft. A $ref to
// another document is an error, so that nothing is ever fetched.
func Compile(text []byte) (*Schema, error) {
	const location = "urn:toolgw:schema"
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("is not JSON: %w", err)
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	compiler.AssertFormat()
	if err := compiler.AddResource(location, document); err != nil {
		return nil, err
	}
	compiled, err := compiler.Compile(location)
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		err = describe(invalid.Err, "schema", true)
	}
	if err != nil {
		return nil, fmt.Errorf("is not a JSON Schema that can be used: %w", err)
	}
	return &Schema{compiled, Defaults(text)}, nil
}

// CheckArgs validates a call's arguments. The error names each field that is wrong, and
// says how.
func (s *Schema) CheckArgs(text []byte) error { return s.check(text, "args", true) }

// CheckResult validates a tool's answer. The error names only the parts of the schema that
// are not met, because no part of a withheld answer may reach the model, not even a
// field's name.
func (s *Schema) CheckResult(text []byte) error { return s.check(text, "result", false) }

// check validates text, which errors call root. Only if showFields is set may an error
// name the fields in text.
func (s *Schema) check(text []byte, root string, showFields bool) error {
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	if why := whyUnsafe(text); why != "" {
		return errors.New(root + " " + why)
	}
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return errors.New(root + " must be JSON")
	}
	if err := describe(s.compiled.Validate(value), root, showFields); err != nil || !showFields {
		return err
	}
	return checkCase(s.compiled, value, root)
}

// checkCase refuses a property whose name differs from the schema's only in case, such as
// Amount for amount. The schema would ignore it, but many upstreams would read it. value
// must have passed validation, which rules out a cycle of $refs.
func checkCase(s *jsonschema.Schema, value any, place string) error {
	if s == nil {
		return nil
	}
	err := checkCase(s.Ref, value, place)
	for _, part := range s.AllOf {
		err = cmp.Or(err, checkCase(part, value, place))
	}
	switch v := value.(type) {
	case []any:
		items, _ := s.Items.(*jsonschema.Schema) // before draft 2020-12
		items = cmp.Or(s.Items2020, items)
		if items == nil {
			break
		}
		for i := len(s.PrefixItems); i < len(v) && err == nil; i++ {
			err = checkCase(items, v[i], place+"."+strconv.Itoa(i))
		}
	case map[string]any:
		for name, field := range v {
			err = cmp.Or(err, checkProperty(s, name, field, place))
		}
	}
	return err
}

func checkProperty(s *jsonschema.Schema, name string, value any, place string) error {
	if property := s.Properties[name]; property != nil {
		return checkCase(property, value, place+"."+name)
	}
	for known := range s.Properties {
		if strings.EqualFold(name, known) {
			return fmt.Errorf("%s.%s: must be spelled %s", place, name, known)
		}
	}
	return nil
}

// whyUnsafe returns the reason why text cannot be validated safely, or "" if it can.
func whyUnsafe(text []byte) string {
	// Looking for a name that stands twice takes a table of all names, so it comes last.
	d := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	for range maxTokens {
		token, err := d.ReadToken()
		switch {
		case err == io.EOF: //nolint:errorlint // a wrapped EOF is a value that is cut off
			return whyAmbiguous(text)
		case err != nil:
			return "must be JSON"
		case d.StackDepth() > maxDepth:
			return "is nested too deeply to check"
		case token.Kind() == '0' && tooManyDigits(token.String()):
			return "has a number with too many digits to check"
		}
	}
	return "has too many values to check"
}

func whyAmbiguous(text []byte) string {
	if err := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowInvalidUTF8(true)).SkipValue(); errors.Is(err, jsontext.ErrDuplicateName) {
		return "must not have a name twice in one object"
	}
	return ""
}

func tooManyDigits(number string) bool {
	digits, exponent, _ := strings.Cut(strings.ToLower(number), "e")
	n, _ := strconv.Atoi(exponent) // 0 if there is none, and the nearest int if it overflows
	return len(digits) > maxDigits || n > maxDigits || n < -maxDigits
}

var english = message.NewPrinter(language.English)

// describe turns the validator's tree of errors into one short, sorted message.
func describe(err error, root string, showFields bool) error {
	invalid, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err
	}
	var messages []string
	all := leaves(invalid, nil)
	worded := all[:min(len(all), maxWorded)]
	for _, leaf := range worded {
		line := strings.Join(append([]string{root}, leaf.InstanceLocation...), ".") + ": " + reason(leaf.ErrorKind)
		if _, required := leaf.ErrorKind.(*kind.Required); !showFields {
			_, place, _ := strings.Cut(leaf.SchemaURL, "#")
			line = "#" + strings.Join(append([]string{place}, leaf.ErrorKind.KeywordPath()...), "/")
			if required {
				line += " (" + reason(leaf.ErrorKind) + ")"
			}
		}
		messages = append(messages, strings.ToValidUTF8(line[:min(len(line), maxErrorLength)], ""))
	}
	slices.Sort(messages)
	messages = slices.Compact(messages)
	if more := max(len(messages)-maxErrors, 0) + len(all) - len(worded); more > 0 {
		messages = append(messages[:min(len(messages), maxErrors)], fmt.Sprintf("and %d more", more))
	}
	return errors.New(strings.Join(messages, "; "))
}

// reason describes one error. Unlike the validator's own text, it never repeats a string's
// value, which may be a secret.
func reason(k jsonschema.ErrorKind) string {
	switch k := k.(type) {
	case *kind.Pattern:
		return "must match the pattern " + k.Want
	case *kind.Format:
		return "must be a valid " + k.Want
	default:
		return k.LocalizedString(english)
	}
}

func leaves(e *jsonschema.ValidationError, found []*jsonschema.ValidationError) []*jsonschema.ValidationError {
	if len(e.Causes) == 0 {
		return append(found, e)
	}
	for _, cause := range e.Causes {
		found = leaves(cause, found)
	}
	return found
}
