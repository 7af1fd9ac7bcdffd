package scaffold

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	// Package config's parser gives better messages, but is too slow for many megabytes.
	"go.yaml.in/yaml/v3"
)

const (
	maxYAML = 64 << 20
	// maxSalvageDepth reaches the fields of an operation: paths, a path, a method, a field.
	maxSalvageDepth = 4
)

func (p *plan) readYAML(data []byte) (*node, error) {
	if len(data) > maxYAML {
		return nil, fmt.Errorf("the file is YAML, and larger than %d MiB; convert it to JSON", maxYAML>>20)
	}
	// Descriptions hold control characters that YAML forbids, or takes for line ends.
	data = bytes.Map(func(r rune) rune {
		if r < ' ' && r != '\n' && r != '\t' || r >= 0x7F && r <= 0x9F || r == '\u2028' || r == '\u2029' {
			return '\uFFFD'
		}
		return r
	}, data)
	if root, err := parseYAML(data); err == nil {
		return root, nil
	}
	return p.salvage(block{data, 1}, nil), nil
}

func parseYAML(data []byte) (*node, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(data, &document); err != nil || len(document.Content) == 0 {
		return nil, err
	}
	c := converter{anchored: map[*yaml.Node]*node{}}
	root := c.convert(document.Content[0])
	if c.merged > maxNodes {
		return nil, errTooManyValues
	}
	return root, nil
}

// converter shares an anchor's node among its aliases, so they cannot multiply it.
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

// fields puts merged ones first, so that the mapping's own replace them.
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
			if c.merged += len(sources[j].fields()); c.merged <= maxNodes {
				merged = append(merged, sources[j].fields()...)
			}
		}
	}
	if merged == nil {
		return own
	}
	return append(merged, own...)
}

// block is some whole lines of a file, and the number of the first.
type block struct {
	text []byte
	line int
}

// salvage reads a broken mapping entry by entry, so that a fault costs only the entry
// that holds it. trail is the names of the mappings around it.
func (p *plan) salvage(b block, trail []string) *node {
	n := &node{kind: objectKind}
	for _, entry := range b.entries() {
		if whole, err := parseYAML(entry.text); err == nil && whole.is(objectKind) {
			n.members = append(n.members, whole.members...)
			continue
		}
		n.cut = true
		first, rest, _ := bytes.Cut(entry.text, []byte("\n"))
		place := trail
		if head, _ := parseYAML(first); len(head.fields()) == 1 && head.members[0].is(nullKind) {
			name := head.members[0].name
			place = append(trail[:len(trail):len(trail)], name)
			if len(place) < maxSalvageDepth && !bytes.HasPrefix(bytes.TrimSpace(rest), []byte("-")) {
				n.members = append(n.members, member{name, p.salvage(block{rest, entry.line + 1}, place)})
				continue
			}
		}
		p.note("line %d, in %s: the YAML of this entry is broken; it was left out", entry.line, cmp.Or(strings.Join(place, " > "), "the file"))
	}
	return n
}

// entries splits a block at the lines that are indented no more than its first.
func (b block) entries() (entries []block) {
	depth, start, end, number := 0, 0, 0, b.line-1
	for line := range bytes.Lines(b.text) {
		number++
		text := bytes.TrimSpace(line)
		indent := len(line) - len(bytes.TrimLeft(line, " "))
		opens := len(text) > 0 && !strings.ContainsRune("#-%", rune(text[0])) && line[indent] != '\t'
		if opens && (entries == nil || indent <= depth) {
			if entries == nil {
				depth = indent
			}
			entries, start = append(entries, block{line: number}), end
		}
		if end += len(line); entries != nil {
			entries[len(entries)-1].text = b.text[start:end]
		}
	}
	return entries
}
