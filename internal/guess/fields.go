package guess

import (
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgw/toolgw/internal/route"
)

// These bound what is noted of one write. What is left out can only keep a window open.
const (
	maxFields = 24
	maxValues = 32
	// A longer value is noted by its digest.
	maxValueSize = 64
	// maxRead is how many values of a call or a result are looked at.
	maxRead = 2000
)

// Role says what a field tells of the object that a write is about.
type Role uint8

// The roles, weakest first.
const (
	// Detail is a number such as an amount, or an id of something else in a path or a result.
	Detail Role = iota
	// Reference may name the object, as user does in add_member {"user": "kim"}.
	Reference
	// Own is the object's own id or name.
	Own
)

// Field holds the values that a write has under one name. It is stored in marks.
type Field struct {
	Name   string   `json:"name"`
	Role   Role     `json:"role"`
	Values []string `json:"values"`
}

type fields []Field

func (fs *fields) add(name string, role Role, text string) {
	if len(text) > maxValueSize {
		text = digest([]string{text})
	}
	i := slices.IndexFunc(*fs, func(f Field) bool { return f.Name == name })
	switch {
	case i < 0 && len(*fs) < maxFields:
		*fs = append(*fs, Field{Name: name, Role: role, Values: []string{text}})
	case i >= 0 && len((*fs)[i].Values) < maxValues && !slices.Contains((*fs)[i].Values, text):
		(*fs)[i].Values = append((*fs)[i].Values, text)
	}
}

// noun holds the stems of the words that name a kind of object, sorted.
type noun []string

func nounOf(ws words) (n noun) {
	for _, w := range ws {
		for part := range strings.SplitSeq(w.text, "_") {
			n = append(n, stem(part))
		}
	}
	slices.Sort(n)
	return slices.Compact(n)
}

func (n noun) has(w word) bool { return slices.Contains(n, stem(w.text)) }

// roleOf judges a value by the words of its key. For the noun label, the keys id, name, labels
// and label_id name the object itself.
func (n noun) roleOf(key words, v value) Role {
	last := key.last()
	switch _, err := strconv.ParseFloat(v.text, 64); {
	case n.has(last), last.is(ids) && (len(key) == 1 || n.has(key[len(key)-2])):
		return Own
	case last.is(ids), err != nil:
		return Reference
	default:
		return Detail
	}
}

// addArguments adds the values of a call.
func (fs *fields) addArguments(n noun, values iter.Seq[value]) {
	read := 0
	for v := range values {
		if read++; read > maxRead {
			return
		}
		if len(v.keys) == 0 || v.kind == 't' {
			continue
		}
		name := v.keys[len(v.keys)-1]
		if key := named(name).words; !key.only(asides) || n.has(key.last()) {
			fs.add(name, n.roleOf(key, v), v.text)
		}
	}
}

// addPath adds the ids in a path, each under the name of the collection that it follows, so
// that /issues/1 and /issues/2 are seen to differ.
func (fs *fields) addPath(n noun, segments []string) {
	name, inside := "/", false
	for i, segment := range segments {
		switch {
		case isCollection(segment):
			name, inside = "/"+segment, true
		case inside || route.IsID(segment):
			role := Detail
			if i > 0 && i == len(segments)-1 && n.has(named(segments[i-1]).words.last()) {
				role = Own
			}
			fs.add(name, role, segment)
			name += "/"
		}
	}
}

// addResult adds what a result says of the object that was made. The objects that it only
// mentions, such as an author, are left out, and so is a list of several.
func (fs *fields) addResult(n noun, result []byte) {
	var found fields
	found.readResult(n, result)
	for _, f := range found {
		if len(f.Values) == 1 {
			fs.add(f.Name, f.Role, f.Values[0])
		}
	}
}

func (fs *fields) readResult(n noun, result []byte) {
	read := 0
	for v := range valuesIn(result) {
		if read++; read > maxRead {
			return
		}
		last := len(v.keys) - 1
		if last < 0 || slices.ContainsFunc(v.keys[:last], func(key string) bool { return !n.wraps(key) }) {
			continue
		}
		switch key := named(v.keys[last]).words; {
		case n.roleOf(key, v) == Own:
			fs.add(v.keys[last], Own, v.text)
		case !key.only(wrappers):
		case strings.HasPrefix(v.text, "{"): // MCP servers write JSON as text
			fs.readResult(n, []byte(v.text))
		default:
			fs.readProse(v.text)
		}
	}
}

// wraps reports whether a result may have its object under a key.
func (n noun) wraps(key string) bool {
	ws := named(key).words
	return ws.only(wrappers) || n.has(ws.last())
}

// readProse finds the id in a text such as "Created note n_17." or "Opened #4". A bare number
// counts only if it is the whole text, since it may be an amount.
func (fs *fields) readProse(text string) {
	previous := ""
	for token := range strings.FieldsSeq(text[:min(len(text), maxName)]) {
		bare := strings.Trim(token, `#.,:;()'"`)
		_, err := strconv.ParseFloat(bare, 64)
		if route.IsID(bare) && (err != nil || token == text || token[0] == '#' || strings.EqualFold(previous, "id")) {
			fs.add("(text)", Own, bare)
		}
		previous = bare
	}
}

// find reports whether one of f's values is among the fields. If they have a field of f's
// name, only that counts, and same is set. Otherwise any does that has at least a role.
func (fs fields) find(f Field, least Role) (found, same bool) {
	shares := func(other Field) bool {
		return slices.ContainsFunc(f.Values, func(v string) bool { return slices.Contains(other.Values, v) })
	}
	if i := slices.IndexFunc(fs, func(other Field) bool { return other.Name == f.Name }); i >= 0 {
		return shares(fs[i]), true
	}
	return slices.ContainsFunc(fs, func(other Field) bool { return other.Role >= least && shares(other) }), false
}

// undoes reports whether a write with these fields is about what another write made. They
// must share the object's id or name, or else all that this write says, and must not differ
// in a field that both have. A payment or a message is taken back only by its own id.
func (fs fields) undoes(made fields, grave bool) bool {
	named, unmatched := false, false
	for _, f := range fs {
		least := Detail
		if f.Role == Own {
			if least = Reference; grave {
				least = Own
			}
		}
		switch found, same := made.find(f, least); {
		case found:
			named = named || f.Role == Own
		case same, f.Role == Own:
			return false
		default:
			unmatched = true
		}
	}
	return named || !unmatched && !grave
}
