package scaffold

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxInput = 128 << 20
	maxNodes = 10_000_000
	// indexFrom is the size from which an object's names are worth a map.
	indexFrom = 32
)

type kind uint8

const (
	nullKind kind = iota
	scalarKind
	listKind
	objectKind
)

// node is a JSON or YAML value. Its methods take nil for an absent one, so a value of
// the wrong type reads as an empty one. YAML's aliases can make it a cyclic graph.
type node struct {
	kind    kind
	cut     bool // a fault in the file kept a part of it from being read
	text    string
	members []member // a list's have no names
	index   map[string]*node
}

type member struct {
	name string
	*node
}

func (n *node) is(k kind) bool { return n != nil && n.kind == k }

func (n *node) String() string {
	if n == nil {
		return ""
	}
	return n.text
}

func (n *node) fields() []member { return n.membersIf(objectKind) }
func (n *node) items() []member  { return n.membersIf(listKind) }

func (n *node) membersIf(k kind) []member {
	if !n.is(k) {
		return nil
	}
	return n.members
}

// get follows names through objects. Of two equal names the last counts.
func (n *node) get(path ...string) *node {
	for _, name := range path {
		n = n.field(name)
	}
	return n
}

func (n *node) field(name string) (value *node) {
	fields := n.fields()
	if len(fields) < indexFrom {
		for _, m := range fields {
			if m.name == name {
				value = m.node
			}
		}
		return value
	}
	if n.index == nil {
		n.index = make(map[string]*node, len(fields))
		for _, m := range fields {
			n.index[m.name] = m.node
		}
	}
	return n.index[name]
}

// read returns as much of a JSON or YAML file as it can, and notes the rest. A note
// gives lines and names but never a value, which may be a secret.
func (p *plan) read(from io.Reader) (*node, error) {
	data, err := io.ReadAll(io.LimitReader(from, maxInput+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxInput {
		return nil, fmt.Errorf("the file is larger than %d MiB", maxInput>>20)
	}
	data = withoutFence(toUTF8(data))
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, errors.New("the file is empty")
	}
	if start := bytes.TrimSpace(data)[0]; start != '{' && start != '/' {
		return p.readYAML(data)
	}
	root, fault := readJSON(data)
	if fault == nil {
		return root, nil
	}
	if len(root.fields()) == 0 && len(data) <= maxYAML {
		if flow, err := parseYAML(data); err == nil {
			return flow, nil
		}
	}
	p.note("%v", fault)
	return root, nil
}

// withoutFence takes off the Markdown fence around text that was copied from a README.
// The lines keep their numbers.
func withoutFence(data []byte) []byte {
	inner, closed := bytes.CutSuffix(bytes.TrimSpace(data), []byte("\n```"))
	if at := bytes.IndexByte(inner, '\n'); closed && at >= 0 && bytes.HasPrefix(inner, []byte("```")) {
		return inner[at:]
	}
	return data
}

// toUTF8 returns valid UTF-8 with no byte order mark, and Unix line ends.
func toUTF8(data []byte) []byte {
	switch {
	case len(data) < 2:
	case data[0] != 0 && data[1] == 0:
		data = append([]byte{0xFF, 0xFE}, data...)
	case data[0] == 0 && data[1] != 0:
		data = append([]byte{0xFE, 0xFF}, data...)
	}
	if decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data); err == nil {
		data = decoded
	}
	data = bytes.ToValidUTF8(bytes.TrimPrefix(data, []byte("\uFEFF")), []byte("\uFFFD"))
	if bytes.Contains(data, []byte("\r")) {
		data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	return data
}
