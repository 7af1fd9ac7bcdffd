package scaffold

const (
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
