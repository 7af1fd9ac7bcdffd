package redact

import "sync"

type kind uint8

const (
	stringKind kind = iota
	numberKind
	literalKind // true, false or null
	objectKind
	arrayKind
	noteKind // a note from this package, such as "[binary, 6 bytes]"
	nameKind // a field's name, while it is written
)

// A node is one value. Its descendants follow it in the tree.
type node struct {
	name    string // in its object
	text    string // of a scalar, unescaped
	end     int    // index after its last descendant
	omitted int    // children left out of the tree
	kind    kind
	hidden  bool // masked whatever it holds
	cut     bool // the input ends inside it
	open    bool // the input ends with it, and may have been cut off
	flat    bool // a form field: its name may be a path, such as a[b]
	wrapper bool // an event's data: its name is no part of a path
	opaque  bool // text that could not be parsed, so paths cannot be followed
}

// A tree holds a parsed value of any format, with its nodes in preorder. It limits its own
// size.
type tree struct {
	nodes   []node
	budget  int    // the number of nodes at which arrays stop growing
	spare   int    // how many more nodes objects may add
	partial bool   // a part of the input was left out for its size
	out     []byte // scratch space for rendering
	names   []span // scratch space for the names of the objects being rendered
	files   bool   // the text of an uploaded file is kept
	depth   int    // how deep the tree goes
	fields  int    // the most values that are read from a form
}

// wholeValues bounds the memory that a tree takes for the limit Whole. It is four times as many values
// as a JSON body may have if a policy reads it.
const wholeValues = 1_000_000

var trees = sync.Pool{New: func() any { return new(tree) }}

// newTree returns a tree with room for whatever fits limit bytes of JSON.
func newTree(limit int) *tree {
	t := trees.Get().(*tree)
	t.budget, t.files, t.depth, t.fields = min(max(limit, usualLimit)/2, 1<<17)+64, false, maxDepth, maxFields
	if limit == Whole {
		t.budget, t.depth, t.fields = wholeValues, wholeDepth, wholeValues
	}
	t.spare, t.partial = t.budget, false
	return t
}

func (t *tree) release() {
	if cap(t.nodes) > 1<<12 || cap(t.out) > 1<<17 {
		return
	}
	t.truncate(0)
	trees.Put(t)
}

// truncate keeps the first n nodes. It clears the others, so that they do not keep the body in
// memory.
func (t *tree) truncate(n int) {
	clear(t.nodes[n:])
	t.nodes = t.nodes[:n]
}

// add appends n and returns its index. A container must be closed later.
func (t *tree) add(n node) int {
	n.end = len(t.nodes) + 1
	t.nodes = append(t.nodes, n)
	return n.end - 1
}

func (t *tree) close(i int) { t.nodes[i].end = len(t.nodes) }

// omit notes that a child of parent is left out.
func (t *tree) omit(parent int) {
	t.nodes[parent].omitted++
	t.partial = true
}

// admits reports whether the tree has room for another child of parent. As the tree fills up,
// arrays stop growing first, so that the fields after a long array are kept. Objects stop
// next, and the root's key fields, such as id and amount, last.
func (t *tree) admits(parent int, name string) bool {
	switch n := len(t.nodes); {
	case n < t.budget:
		return true
	case t.nodes[parent].kind == arrayKind && n > parent+1:
		return false
	case n < t.budget+t.spare:
		return true
	default:
		return parent == 0 && n < t.budget+2*t.spare && keyField(name)
	}
}

// pairHidden reports whether the "value" field of object i must be masked, as in {"name":
// "password", "value": "…"}. It is also masked if the object is incomplete and the field with
// the name may be what is missing.
func (t *tree) pairHidden(i int) bool {
	named := false
	for c := i + 1; c < t.nodes[i].end; c = t.nodes[c].end {
		if n := &t.nodes[c]; n.kind == stringKind && !n.cut && namesPair(n.name) {
			if len(n.text) <= 128 && IsSecretName(n.text) {
				return true
			}
			named = true
		}
	}
	return !named && (t.nodes[i].cut || t.nodes[i].omitted > 0)
}

// hides reports whether child c of parent is masked for its name. beside is kept from one child to the next.
func (t *tree) hides(parent, c int, beside *siblings) bool {
	n := &t.nodes[c]
	switch {
	case n.hidden:
		return true
	case n.kind == literalKind:
		return false
	case t.nodes[parent].kind == arrayKind:
		return t.followsName(parent, c)
	case valuesPair(n.name):
		return beside.read(t, parent).secretPair
	case isKeyMember(n.name):
		return beside.read(t, parent).webKey && looksRandom(n.text)
	case n.name == "code" && looksRandom(n.text):
		return beside.read(t, parent).codeGrant
	case isSecretData(n.name):
		return beside.read(t, parent).kubernetesSecret && (n.name == "stringData" || t.holdsOnlyBase64(c))
	}
	return classify(n.name).hides(n.text)
}

// siblings is what an object's members say about each other.
type siblings struct{ known, secretPair, webKey, codeGrant, kubernetesSecret bool }

// read looks at the members of object i, the first time that it is called. A member that was left out
// may have said anything.
func (s *siblings) read(t *tree, i int) siblings {
	if !s.known {
		mayHave := func(is func(*node) bool) bool { return t.nodes[i].omitted > 0 || t.hasMember(i, is) }
		*s = siblings{
			known: true, secretPair: t.pairHidden(i),
			webKey: mayHave(marksWebKey), codeGrant: mayHave(marksCodeGrant), kubernetesSecret: mayHave(marksSecret),
		}
	}
	return *s
}

// followsName finds the values in ["--password", "…"] and ["Authorization", "…"].
func (t *tree) followsName(parent, c int) bool {
	before := &t.nodes[c-1]
	if before.kind != stringKind || t.nodes[c].kind > numberKind || len(before.text) > 64 ||
		wordChar.skip(before.text, 0) < len(before.text) || at(t.nodes[c].text, 0) == '-' {
		return false
	}
	pair := c == parent+2 && t.nodes[parent].end == c+1 && t.nodes[parent].name == ""
	return (pair || at(before.text, 0) == '-') && IsSecretName(before.text)
}
