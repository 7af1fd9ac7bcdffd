package config

import (
	"slices"
	"strings"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"
)

// A node's weight estimates its size in bytes with every alias expanded. The limit stops a
// small file of nested aliases from taking all memory.
const (
	nodeWeight = 32
	maxWeight  = 8 << 20
)

type kind string

const (
	nullKind    kind = "nothing"
	scalarKind  kind = "a single value"
	listKind    kind = "a list"
	mappingKind kind = "a mapping"
)

// node is a YAML value with its aliases and merge keys resolved.
type node struct {
	position
	kind kind
	// text is a scalar as it is written, so 1.10 and 007 lose nothing.
	text string
	// plain is set for a scalar without quotes. typed is set for one that YAML reads as a
	// number or a boolean.
	plain, typed bool
	items        []*node
	entries      []entry
	weight       int
}

type entry struct {
	position
	key   string
	value *node
}

// treeBuilder turns the parser's tree into nodes. An alias shares its anchor's node.
type treeBuilder struct {
	report  *report
	anchors map[string]*node
	aliased int // the weight of all aliases so far
	broken  bool
}

// buildTree converts the parser's tree. It returns nil after an error that makes checking
// the keys pointless.
func buildTree(root ast.Node, r *report) *node {
	b := &treeBuilder{report: r, anchors: map[string]*node{}}
	if n := b.build(root); !b.broken {
		return n
	}
	return nil
}

func (b *treeBuilder) refuse(at position, message string) {
	b.report.add(origin{position: at}, "%s", message)
	b.broken = true
}

func (b *treeBuilder) build(from ast.Node) *node {
	n := &node{position: positionOf(from.GetToken()), kind: nullKind, weight: nodeWeight}
	switch from := from.(type) {
	case *ast.NullNode:
	case *ast.AnchorNode:
		n = b.build(from.Value)
		b.anchors[from.Name.GetToken().Value] = n
	case *ast.AliasNode:
		return b.alias(from, n)
	case *ast.TagNode:
		if from.Value != nil { // the tag is !!str
			*n = *b.build(from.Value)
			n.plain, n.typed = false, false
		}
		return n
	case *ast.MappingKeyNode:
		return b.build(from.Value)
	case *ast.MappingNode:
		b.mapping(n, from.Values)
	case *ast.MappingValueNode:
		b.mapping(n, []*ast.MappingValueNode{from})
	case *ast.SequenceNode:
		n.kind = listKind
		for _, value := range from.Values {
			item := b.item(value)
			n.items = append(n.items, item)
			n.weight += item.weight
		}
	case *ast.LiteralNode:
		n.kind, n.text = scalarKind, from.Value.Value
	default:
		t := from.GetToken()
		n.kind, n.text = scalarKind, t.Value
		n.plain = t.Type != token.SingleQuoteType && t.Type != token.DoubleQuoteType
		n.typed = from.Type() != ast.StringType
		if n.plain && strings.Contains(strings.TrimSpace(t.Origin), "\t") { // the lexer would silently drop the tab
			b.refuse(n.position, `this value has a tab in it; use a space, or \t in double quotes`)
		}
	}
	n.weight += len(n.text)
	return n
}

// item builds an item of a list, and works around a bug in the parser. It reads the item
// in {scopes: [read:orders]} as a mapping, although in YAML a colon ends a key only if a
// space follows.
func (b *treeBuilder) item(from ast.Node) *node {
	n := b.build(from)
	m, ok := from.(*ast.MappingNode)
	if !ok || len(n.entries) != 1 || m.Start.Type == token.MappingStartType {
		return n
	}
	pair, e := m.Values[0], n.entries[0]
	if pair.Key.GetToken().Type == token.StringType && e.value.plain && pair.Start.Next != nil && strings.HasPrefix(pair.Start.Next.Origin, e.value.text) {
		return &node{position: e.position, kind: scalarKind, text: e.key + ":" + e.value.text, plain: true, weight: n.weight}
	}
	return n
}

func (b *treeBuilder) alias(from *ast.AliasNode, null *node) *node {
	target, ok := b.anchors[from.Value.GetToken().Value]
	switch {
	case b.aliased > maxWeight:
	case !ok:
		b.refuse(null.position, "no anchor above has this alias's name; quote a value that starts with *")
	case b.aliased+target.weight > maxWeight:
		b.aliased += target.weight
		b.refuse(null.position, "the aliases make the file too large")
	default:
		b.aliased += target.weight
		return target
	}
	return null
}

// mapping fills n. Its own keys win over merged ones, and earlier merges over later.
func (b *treeBuilder) mapping(n *node, pairs []*ast.MappingValueNode) {
	n.kind = mappingKind
	lines := map[string]int{}
	var merged []entry
	for _, pair := range pairs {
		key, value := b.build(pair.Key), b.build(pair.Value)
		n.weight += key.weight + value.weight
		first, seen := lines[key.text]
		switch {
		case pair.Key.IsMergeKey():
			merged = append(merged, b.merge(key.position, value)...)
		case key.kind != scalarKind:
			b.refuse(key.position, "a key must be text; quote it")
		case seen:
			b.report.add(origin{position: key.position}, "duplicate key %q, first on line %d", shownKey(key.text), first)
		default:
			lines[key.text] = key.line
			n.entries = append(n.entries, entry{key.position, key.text, value})
		}
	}
	for _, e := range merged {
		if _, seen := lines[e.key]; !seen {
			lines[e.key] = e.line
			n.entries = append(n.entries, e)
		}
	}
}

func (b *treeBuilder) merge(at position, value *node) []entry {
	var entries []entry
	for _, source := range value.asList() {
		if source.kind != mappingKind && !b.broken {
			b.refuse(at, "<< takes a mapping or a list of mappings")
		}
		entries = append(entries, source.entries...)
	}
	return entries
}

// asList returns the items of a list. Null counts as an empty list, and any other value as
// a list of one.
func (n *node) asList() []*node {
	if n.kind == listKind || n.kind == nullKind {
		return n.items
	}
	return []*node{n}
}

func (n *node) find(key string) (entry, bool) {
	i := slices.IndexFunc(n.entries, func(e entry) bool { return e.key == key })
	if i < 0 {
		return entry{}, false
	}
	return n.entries[i], true
}

// start is where an error about the entry's value points.
func (e entry) start() position {
	if e.value.kind == scalarKind {
		return e.value.position
	}
	return e.position
}

// start is where an error about an item of a list points.
func (n *node) start() position {
	if len(n.entries) > 0 {
		return n.entries[0].position
	}
	return n.position
}
