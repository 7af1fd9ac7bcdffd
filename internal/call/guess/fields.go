package guess

import (
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgw/toolgw/internal/config/route"
)

// These bound what is noted of one write.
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
	text = shortened(text)
	i := slices.IndexFunc(*fs, func(f Field) bool { return f.Name == name })
	if i < 0 && len(*fs) == maxFields && role == Own { // it takes the place of a weaker one
		if weak := slices.IndexFunc(*fs, func(f Field) bool { return f.Role != Own }); weak >= 0 {
			*fs = slices.Delete(*fs, weak, weak+1)
		}
	}
	switch {
	case i < 0 && len(*fs) < maxFields:
		*fs = append(*fs, Field{Name: name, Role: role, Values: []string{text}})
	case i >= 0 && len((*fs)[i].Values) < maxValues && !slices.Contains((*fs)[i].Values, text):
		(*fs)[i].Values = append((*fs)[i].Values, text)
	}
}

func shortened(text string) string {
	if len(text) > maxValueSize {
		return digest([]string{text})
	}
	return text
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

// roleOf judges a value by its keys. For the noun label, the keys id, name, labels and label_id
// name the object itself, and issue_id and issue.id name something else.
func (n noun) roleOf(v value) Role {
	key := v.key()
	last := key.last()
	switch _, err := strconv.ParseFloat(v.text, 64); {
	case n.has(last), last.is(ids) && (len(key) == 1 && n.isAtTop(v) || len(key) > 1 && n.has(key[len(key)-2])):
		return Own
	case err != nil, last.is(ids) && slices.ContainsFunc(n, func(s string) bool { return lookUp(s).is(links) || lookUp(s+"e").is(links) }):
		return Reference
	default:
		return Detail
	}
}

// isAtTop reports whether a value is one of the object itself, and not of another inside it.
func (n noun) isAtTop(v value) bool {
	return !slices.ContainsFunc(v.keys[:len(v.keys)-1], func(k key) bool { return !k.words.only(wrappers) && !n.has(k.words.last()) })
}

// addArguments adds the values of a call.
func (fs *fields) addArguments(n noun, values iter.Seq[value]) {
	read := 0
	for v := range values {
		if read++; read > maxRead {
			return
		}
		switch key := v.key(); {
		case v.kind == 't', key.only(asides) && !n.has(key.last()):
		case len(v.keys) == 0:
			fs.add("(body)", Reference, v.text)
		case key.only(ids) && !n.isAtTop(v):
			fs.add(v.keys[len(v.keys)-2].text+"."+key[0].text, n.roleOf(v), v.text)
		default:
			fs.add(v.keys[len(v.keys)-1].text, n.roleOf(v), v.text)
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
		if len(v.keys) == 0 || !n.isAtTop(v) {
			continue
		}
		switch key := v.key(); {
		case n.roleOf(v) == Own:
			fs.add(v.keys[len(v.keys)-1].text, Own, v.text)
		case !key.only(wrappers):
		case strings.HasPrefix(v.text, "{"): // MCP servers write JSON as text
			fs.readResult(n, []byte(v.text))
		default:
			fs.readProse(v.text)
		}
	}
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
// in a field that both have, nor in an id. A payment or a message is taken back only by its own id.
func (fs fields) undoes(made fields, grave bool) bool {
	identified, unmatched := false, false
	for _, f := range fs {
		least := Detail
		if f.Role == Own {
			if least = Reference; grave {
				least = Own
			}
		}
		switch found, same := made.find(f, least); {
		case found:
			identified = identified || f.Role == Own
		case same, f.Role == Own, grave, !strings.HasPrefix(f.Name, "/") && slices.ContainsFunc(f.Values, route.IsID):
			return false
		default:
			unmatched = true
		}
	}
	return identified || !unmatched && !grave
}
