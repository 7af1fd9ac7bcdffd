package schema

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
)

// An MCP server's schema is not trusted, and a $ref may lead in a circle. So the search for
// defaults ends at this many names in a path, and after this many parts of a schema.
const (
	maxDefaultDepth = 4
	maxVisits       = 1000
)

// keywords are those of a schema that lead to its defaults.
type keywords struct {
	Default     jsontext.Value       `json:"default"`
	Properties  map[string]*keywords `json:"properties"`
	Items       *keywords            `json:"items"`
	AllOf       []*keywords          `json:"allOf"`
	AnyOf       []*keywords          `json:"anyOf"`
	Ref         string               `json:"$ref"`
	Defs        map[string]*keywords `json:"$defs"`
	Definitions map[string]*keywords `json:"definitions"`
}

// onlyObjects reads a part of a schema that is not an object, such as true, as having no keywords.
var onlyObjects = json.WithUnmarshalers(json.UnmarshalFromFunc(func(d *jsontext.Decoder, _ *keywords) error {
	if d.PeekKind() == '{' {
		return errors.ErrUnsupported // leaves it to the library
	}
	return d.SkipValue()
}))

// Defaults returns the defaults that a JSON Schema gives to properties. It returns none for a schema
// that it cannot read.
func Defaults(text []byte) []call.Default {
	var root keywords
	if json.Unmarshal(text, &root, onlyObjects) != nil {
		return nil
	}
	search := defaultSearch{root: &root}
	search.visit(&root, nil)
	return search.found
}

// Defaults returns the defaults that the schema gives to properties.
func (s *Schema) Defaults() []call.Default { return s.defaults }

type defaultSearch struct {
	root   *keywords
	visits int
	found  []call.Default
}

func (s *defaultSearch) visit(k *keywords, path []string) {
	s.visits++
	if k == nil || s.visits > maxVisits {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(k.Properties)) {
		property, below := k.Properties[name], append(slices.Clip(path), name)
		if property == nil || name == "*" || len(below) > maxDefaultDepth { // in a path, "*" would stand for every name
			continue
		}
		if property.Default != nil {
			s.found = append(s.found, call.Default{Path: below, Value: property.Default})
		}
		s.visit(property, below)
	}
	for _, part := range slices.Concat(k.AllOf, onlyShape(k.AnyOf), []*keywords{k.Items, s.follow(k.Ref)}) {
		if part != nil {
			s.visit(part, path)
		}
	}
}

// onlyShape returns the one choice of an anyOf that can have defaults, as when the other is null. If
// there are several it returns none, since a value's default would depend on which one it meets.
func onlyShape(choices []*keywords) []*keywords {
	shapes := slices.DeleteFunc(slices.Clone(choices), func(k *keywords) bool {
		return k == nil || k.Properties == nil && k.Items == nil && k.Ref == "" && k.AllOf == nil && k.AnyOf == nil
	})
	if len(shapes) != 1 {
		return nil
	}
	return shapes
}

func (s *defaultSearch) follow(ref string) *keywords {
	if name, ok := strings.CutPrefix(ref, "#/$defs/"); ok {
		return s.root.Defs[name]
	}
	if name, ok := strings.CutPrefix(ref, "#/definitions/"); ok {
		return s.root.Definitions[name]
	}
	return nil
}
