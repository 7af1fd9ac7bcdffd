package guess

import (
	"net/http"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config/route"
)

const (
	// maxDepth bounds the segments of a path that are compared.
	maxDepth = 32
	// maxUnnamed is the most marks for a write in which no field is clearly the object's
	// id.
	maxUnnamed = 4
	// maxOtherValues is how many values a mark keeps of each field other than the one in
	// its topic.
	maxOtherValues = 4
)

// Mark is a note that a successful write leaves in the store. When an agent repeats an
// earlier write, the marks show whether that one was taken back since: after create,
// delete, create, the second create is not a retry. Only the newest mark of each topic is
// kept.
type Mark struct {
	// Topic is the key under which the mark is stored. For a DELETE of everything at a
	// path, it is that path.
	Topic string `json:"-"`
	// Fields identify the object that the write was about.
	Fields []Field `json:"fields,omitempty"`
	// State is the state or status that the write gave its object.
	State string `json:"state,omitempty"`
}

// marks returns one mark for each value that may name the write's object.
func (w write) marks() (marks []Mark) {
	if len(w.fields) == 0 {
		return []Mark{{Topic: w.topic(w.back, "")}}
	}
	identified := slices.ContainsFunc(w.fields, func(f Field) bool { return f.Role == Own })
	others := slices.Clone(w.fields)
	for i, f := range others {
		// A batch may make several things. Each mark is about one of them, so it must not
		// carry the values of the others.
		others[i].Values = f.Values[:min(len(f.Values), maxOtherValues)]
		if !w.back && len(f.Values) > 1 {
			others[i].Values = nil
		}
	}
	for i, f := range w.fields {
		for _, v := range f.Values {
			if identified && f.Role == Own && len(marks) < maxValues || !identified && len(marks) < maxUnnamed {
				kept := slices.Clone(others)
				kept[i].Values = []string{v}
				if !identified {
					copy(kept, w.fields)
				}
				marks = append(marks, Mark{Topic: w.topic(w.back, v), Fields: slices.DeleteFunc(kept, func(f Field) bool { return f.Values == nil })})
			}
		}
	}
	return marks
}

// Marks returns the marks that a write leaves when it succeeds.
func Marks(c *call.Call) (marks []Mark) {
	segments := segmentsOf(c)
	if c.Operation.Unclear || len(segments) > maxDepth {
		return nil
	}
	if c.Method == http.MethodDelete {
		return deleteMarks(c, segments)
	}
	// A new payment or message takes nothing back, so it leaves no mark of this kind. That
	// also saves payments the extra writes to the store.
	if w := writeOf(c, segments); w.pair != "" && (w.back || !w.paysOrSends) {
		w.fields.addArguments(w.noun, valuesOf(c))
		marks = w.marks()
	}
	if mark, ok := stateMark(c, segments); ok {
		marks = append(marks, mark)
	}
	return marks
}

// deleteMarks returns the marks of an HTTP DELETE: one for its path if it deletes
// everything there, and one for each way to read the path as a collection and a name.
func deleteMarks(c *call.Call, segments []string) (marks []Mark) {
	last := len(segments) - 1
	deleting := func(collection int) write {
		w := write{direction: dict.directions["delete"], noun: nounOf(named(segments[collection]).words)}
		w.fields.addPath(nil, segments[:collection])
		return w
	}
	// A query or a body may select a part of what is at a path, as in DELETE
	// /refunds?id=7. After an id or a name it is only an option, as in DELETE
	// /containers/web?force=1.
	whole := c.Query == "" && len(c.Body.Bytes) == 0
	if last >= 0 && route.IsID(segments[last]) {
		whole = true
	} else if last >= 0 && !whole {
		w := deleting(last)
		inPath := len(w.fields)
		w.fields.addArguments(w.noun, valuesOf(c))
		if len(w.fields) > inPath {
			marks = w.marks()
		}
		whole = last > 0 && isCollection(segments[last-1]) && !slices.ContainsFunc(w.fields[inPath:], func(f Field) bool { return f.Role == Own })
	}
	if !whole && (last < 1 || !slices.ContainsFunc(segments[:last], isCollection) || isCollection(segments[last])) {
		return marks
	}
	if whole {
		marks = append(marks, Mark{Topic: pathTopic(segments)})
	}
	for i := max(last-3, 0); i < last; i++ {
		// In /issues/comments/5, the id belongs to a comment and not to an issue.
		nested := route.IsID(segments[last]) && slices.ContainsFunc(segments[i+1:last], isCollection)
		if route.IsID(segments[i]) || i < last-1 && (!isCollection(segments[i]) || nested) {
			continue
		}
		// A name may have slashes, as in /branches/fix/typo and /git/refs/heads/fix, or follow its
		// owner's, as in /repos/kim/site.
		w := deleting(i)
		w.fields.add("", Own, strings.Join(segments[i+1:], "/"))
		if i == last-2 {
			w.fields.add("", Own, segments[last])
			w.fields.add("", Own, strings.Join(segments[i:], "/"))
		}
		marks = append(marks, w.marks()...)
	}
	return marks
}

func pathTopic(segments []string) string { return route.Of(segments).String() }

// IsPersonal reports whether a topic may name a different object for each caller. That is
// true of a path with no id in it, such as /cart.
func IsPersonal(topic string) bool {
	var inPath fields
	inPath.addPath(nil, strings.Split(topic, "/"))
	return strings.HasPrefix(topic, "/") && len(inPath) == 0
}
