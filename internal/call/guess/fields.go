package guess

import (
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgw/toolgw/internal/config/route"
)

// These bound how much of one write is kept in its marks.
const (
	maxFields = 24
	maxValues = 32
	// A value longer than maxValueSize bytes is kept as its digest.
	maxValueSize = 64
	// maxRead is how many values of a call or a result are looked at.
	maxRead = 2000
)

// Role says how well a field identifies the object that a write is about.
type Role uint8

// The roles, weakest first.
const (
	// Detail is a number such as an amount, or the id of another object in a path or a
	// result.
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
	if i < 0 && len(*fs) == maxFields && role == Own { // make room by dropping a field with a weaker role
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

// isAtTop reports whether a value belongs to the object itself, and not to another object
// nested in it.
func (n noun) isAtTop(v value) bool {
	return !slices.ContainsFunc(v.keys[:len(v.keys)-1], func(k key) bool { return !k.words.only(wrappers) && !n.has(k.words.last()) })
}

// addArguments adds the values of a call.
func (fs *fields) addArguments(n noun, values iter.Seq[value]) {
	read := 0
	for v := range values {
		read++
		if read > maxRead {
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

// addResult adds what a result says about the object that was made. It leaves out objects
// that the result only mentions, such as an author, and fields with several values, as in
// a list of objects.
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
		read++
		if read > maxRead {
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

// find reports whether one of f's values occurs in fs. If fs has a field with f's name,
// only that field is searched, and sameName is true. Otherwise every field is searched
// whose role is least or stronger.
func (fs fields) find(f Field, least Role) (found, sameName bool) {
	shares := func(other Field) bool {
		return slices.ContainsFunc(f.Values, func(v string) bool { return slices.Contains(other.Values, v) })
	}
	if i := slices.IndexFunc(fs, func(other Field) bool { return other.Name == f.Name }); i >= 0 {
		return shares(fs[i]), true
	}
	return slices.ContainsFunc(fs, func(other Field) bool { return other.Role >= least && shares(other) }), false
}

// undoes reports whether a write with the fields fs is about the object that another write
// made. The two must share the object's id or name, or else every field of fs must occur
// in made. They must not differ in a field that both have, or in an id. If paysOrSends is
// set, only the object's own id counts, since a wrong match could pay or send twice.
func (fs fields) undoes(made fields, paysOrSends bool) bool {
	identified, unmatched := false, false
	for _, f := range fs {
		least := Detail
		if f.Role == Own {
			least = Reference
			if paysOrSends {
				least = Own
			}
		}
		switch found, sameName := made.find(f, least); {
		case found:
			identified = identified || f.Role == Own
		case sameName, f.Role == Own, paysOrSends, !strings.HasPrefix(f.Name, "/") && slices.ContainsFunc(f.Values, route.IsID):
			return false
		default:
			unmatched = true
		}
	}
	return identified || !unmatched && !paysOrSends
}
