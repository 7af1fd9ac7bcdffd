package scaffold

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"

	// The parser that package config uses is too slow for a document of many megabytes.
	"go.yaml.in/yaml/v4"

	"github.com/toolgw/toolgw/internal/config/textfile"
)

const maxYAML = 64 << 20

// readYAML returns the first document in text, or nil if there is none.
func readYAML(text []byte) (*node, error) {
	if len(text) > maxYAML {
		return nil, fmt.Errorf("the file is YAML, and larger than %d MiB; convert it to JSON", maxYAML>>20)
	}
	text = asYAML11(text)
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return nil, syntaxError(err, text)
	}
	if len(document.Content) == 0 {
		return nil, nil
	}
	c := converter{anchored: map[*yaml.Node]*node{}}
	root := c.convert(document.Content[0])
	if c.merged > maxNodes {
		return nil, errTooManyValues
	}
	return root, nil
}

var versionDirective = regexp.MustCompile(`\A((?:[ \t]*(?:#.*)?\n|%TAG.*\n)*%YAML[ \t]+)1\.2`)

// asYAML11 lets the parser, which implements YAML 1.1, read valid YAML 1.2. The parser
// refuses the directive "%YAML 1.2". It also ends a line at U+0085, U+2028 and U+2029,
// which are ordinary characters in 1.2 and do occur in descriptions.
func asYAML11(text []byte) []byte {
	for _, separator := range []string{"\u0085", "\u2028", "\u2029"} {
		text = bytes.ReplaceAll(text, []byte(separator), []byte("\uFFFD"))
	}
	return versionDirective.ReplaceAll(text, []byte("${1}1.1"))
}

// excerpt matches the parts of the parser's messages that quote the file: the name of
// an unknown alias, which may be a password that starts with *, and single characters.
var excerpt = regexp.MustCompile(`(?s)(anchor|character) '.*'| \(value: \d+\)`)

// syntaxError returns the parser's error with its position, and without what it quotes.
func syntaxError(err error, text []byte) error {
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return errors.New("not valid YAML")
	}
	reason := "not valid YAML: " + excerpt.ReplaceAllString(syntax.Message, "$1")
	if strings.HasSuffix(reason, "cannot start any token") {
		reason += ", such as a tab in the indentation or the ` of a Markdown fence"
	}
	if syntax.Mark.Line == 0 { // for a forbidden character the parser gives only its offset
		return textfile.ErrorAt(text, syntax.Mark.Index, reason)
	}
	if start := syntax.ContextMark; start.Line > 0 && start.Line != syntax.Mark.Line {
		reason += fmt.Sprintf(", %s that starts on line %d", syntax.ContextMsg, start.Line)
	}
	return &textfile.Error{Line: syntax.Mark.Line, Column: syntax.Mark.Column, Reason: reason}
}

// converter turns the parser's nodes into this package's. All aliases of an anchor share
// one node, so that nested aliases cannot take exponential memory.
type converter struct {
	anchored map[*yaml.Node]*node
	merged   int
}

func (c *converter) convert(from *yaml.Node) *node {
	if from.Kind == yaml.AliasNode {
		from = from.Alias
	}
	if known := c.anchored[from]; known != nil {
		return known
	}
	n := &node{}
	if from.Anchor != "" {
		c.anchored[from] = n
	}
	switch {
	case from.Kind == yaml.MappingNode:
		n.kind, n.members = objectKind, c.fields(from.Content)
	case from.Kind == yaml.SequenceNode:
		n.kind = listKind
		for _, item := range from.Content {
			n.members = append(n.members, member{node: c.convert(item)})
		}
	case from.Tag != "!!null":
		n.kind, n.text = scalarKind, from.Value
	}
	return n
}

// fields returns a mapping's fields. Those from a merge key (<<) come first, so that the
// mapping's own override them.
func (c *converter) fields(pairs []*yaml.Node) []member {
	var merged, own []member
	for i := 0; i+1 < len(pairs); i += 2 {
		value := c.convert(pairs[i+1])
		if pairs[i].Tag != "!!merge" {
			own = append(own, member{pairs[i].Value, value})
			continue
		}
		sources := append([]member{{node: value}}, value.items()...)
		for j := len(sources) - 1; j >= 0; j-- {
			c.merged += len(sources[j].fields())
			if c.merged <= maxNodes {
				merged = append(merged, sources[j].fields()...)
			}
		}
	}
	if merged == nil {
		return own
	}
	return append(merged, own...)
}
