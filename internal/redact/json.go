package redact

import "strings"

// maxDepth is how deep a tree goes. What lies deeper is left out. wholeDepth replaces it for the limit
// Whole, and leaves room below the 10,000 levels that a JSON decoder takes.
const (
	maxDepth   = 32
	wholeDepth = 9000
)

var numberChar = newCharset(digits + "+-.eE")

// A parser reads JSON into a tree. The JSON library cannot be used here: this parser keeps
// what it has read of a value that is cut off, and skips nesting of any depth instead of
// failing.
type parser struct {
	t   *tree
	s   string
	pos int
	cut bool // the input ended inside a value
}

// addJSON adds s if it is one JSON value, or the start of an object or array.
func (t *tree) addJSON(name, s string) bool {
	root := len(t.nodes)
	p := parser{t: t, s: s}
	if p.value(name, 0) && len(t.nodes) > root && space.skip(s, p.pos) == len(s) && (!p.cut || t.nodes[root].kind != stringKind) {
		return true
	}
	t.truncate(root)
	return false
}

// peek returns the next byte that is not white space; at the end it sets p.cut.
func (p *parser) peek() byte {
	p.pos = space.skip(p.s, p.pos)
	p.cut = p.pos == len(p.s)
	return at(p.s, p.pos)
}

// value adds the next value. It returns false on a syntax error.
func (p *parser) value(name string, depth int) bool {
	switch c := p.peek(); {
	case p.cut:
	case c == '"':
		text := p.string()
		p.t.add(node{name: name, text: text, cut: p.cut})
	case c != '{' && c != '[':
		return p.scalar(name, depth)
	case depth == p.t.depth:
		p.skip()
		p.t.partial = true
		p.t.add(node{name: name, kind: noteKind, text: tooDeep})
	case c == '{':
		return p.container(p.t.add(node{name: name, kind: objectKind}), '}', depth)
	default:
		return p.container(p.t.add(node{name: name, kind: arrayKind}), ']', depth)
	}
	return true
}

func (p *parser) container(i int, closer byte, depth int) bool {
	p.pos++
	for first := true; !p.cut; first = false {
		c := p.peek()
		if p.cut {
			break
		}
		if c == closer {
			p.pos++
			break
		}
		if !first {
			if c != ',' {
				return false
			}
			p.pos++
		}
		if !p.child(i, depth+1) {
			return false
		}
	}
	p.t.nodes[i].cut = p.cut
	p.t.close(i)
	return true
}

func (p *parser) child(parent, depth int) bool {
	var name string
	if p.t.nodes[parent].kind == objectKind {
		if p.peek() != '"' {
			return p.cut
		}
		if name = p.string(); p.peek() != ':' {
			return p.cut
		}
		p.pos++
	}
	if p.t.admits(parent, name) {
		return p.value(name, depth)
	}
	p.t.omit(parent)
	p.skip()
	return true
}

func (p *parser) string() string {
	start := p.pos + 1
	end := closingQuote(p.s, start, '"')
	p.pos, p.cut = min(end+1, len(p.s)), end == len(p.s)
	return unescape(p.s[start:end], '\\')
}

func (p *parser) scalar(name string, depth int) bool {
	start, k := p.pos, numberKind
	if letter[p.s[start]] {
		p.pos, k = letter.skip(p.s, start), literalKind
	} else {
		p.pos = numberChar.skip(p.s, start)
	}
	text := p.s[start:p.pos]
	if p.pos == len(p.s) && depth > 0 {
		p.cut = true // part of a number would be a wrong amount, or part of a card
		return k == numberKind || strings.HasPrefix("true", text) || strings.HasPrefix("false", text) || strings.HasPrefix("null", text)
	}
	p.t.add(node{name: name, kind: k, text: text})
	return text == "true" || text == "false" || text == "null" || isNumber(text)
}

// skip passes over a value without checking it.
func (p *parser) skip() {
	switch p.peek() {
	case '{', '[':
		var closed bool
		p.pos, closed = closingBracket(p.s, p.pos)
		p.cut = !closed
	case '"':
		p.pos = min(closingQuote(p.s, p.pos+1, '"')+1, len(p.s))
	default:
		p.pos = tokenChar.skip(p.s, p.pos)
	}
}

func isNumber(s string) bool {
	s = strings.TrimPrefix(s, "-")
	i := digit.skip(s, 0)
	if i == 0 || i > 1 && s[0] == '0' {
		return false
	}
	if at(s, i) == '.' && digit[at(s, i+1)] {
		i = digit.skip(s, i+1)
	}
	if at(s, i)|0x20 == 'e' {
		if i++; at(s, i) == '+' || at(s, i) == '-' {
			i++
		}
		return i < len(s) && digit.skip(s, i) == len(s)
	}
	return i == len(s)
}

// looksLikeJSON reports whether s starts as an object or array does.
func looksLikeJSON(s string) bool {
	c := at(s, space.skip(s, 0))
	return c == '{' || c == '['
}
