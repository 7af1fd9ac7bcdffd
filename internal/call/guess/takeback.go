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
	// maxUnnamed bounds the marks of a write that does not say which value names its object.
	maxUnnamed = 4
	// maxBeside bounds the values that a mark keeps of each field but its own.
	maxBeside = 4
)

// Mark is what a write that succeeded leaves behind, for the earlier writes that it may have
// taken back. Only the newest mark of each topic is kept.
type Mark struct {
	// Topic is where the mark is found. That of a DELETE of everything at a path is the path.
	Topic string `json:"-"`
	// Fields say which object an opposite operation was about.
	Fields []Field `json:"fields,omitempty"`
	// State is the state or status that the write gave its object.
	State string `json:"state,omitempty"`
}

// write is a call as something that can take back, or be taken back.
type write struct {
	direction
	noun   noun
	fields fields
	grave  bool
}

// writeOf reads a call that is no DELETE. Its direction is zero if it has no opposite.
func writeOf(c *call.Call, segments []string) write {
	n, _ := nameOf(c, segments)
	w, rest := write{grave: n.isGrave()}, n.words
	if verb := n.verb(); verb >= 0 {
		w.direction, rest = known.directions[n.words[verb].text], slices.Concat(n.words[:verb], n.words[verb+1:])
	} else if n.inPath && c.Method == http.MethodPost {
		w.direction = known.directions["create"]
	}
	if w.noun = nounOf(rest); len(rest) == 0 {
		w.noun = nounOf(n.owner)
	}
	if n.inPath && len(n.words) > 0 {
		segments = segments[:len(segments)-1]
	}
	if c.Operation.Protocol != call.MCP {
		w.fields.addPath(w.noun, segments)
	}
	return w
}

// nameOf returns the one name of a call. A batch has none.
func nameOf(c *call.Call, segments []string) (name, bool) {
	switch names := c.Operation.Names; {
	case c.Operation.Unclear, len(names) > 1:
		return name{}, false
	case len(names) == 1:
		n := named(names[0])
		n.words = n.words.unjoined()
		return n, true
	default:
		return nameInPath(segments), true
	}
}

// unjoined takes phrases apart, so that create_directory has the verb create.
func (ws words) unjoined() (single words) {
	for _, w := range ws {
		for part := range strings.SplitSeq(w.text, "_") {
			single = append(single, lookUp(part))
		}
	}
	return single
}

// verb returns the place of the verb that has an opposite, or -1. If there are several, the
// others are nouns: the first and the last word go before the rest, and add and remove before
// those, so that the verb of link_delete and of delete_link is delete.
func (n name) verb() int {
	best, bestRank := -1, 0
	for i, w := range n.words {
		way, rank := known.directions[w.text], 1
		if way.pair == "" || n.inPath && i > 0 && isPlural(n.words.last().text) {
			continue
		}
		if i == 0 || i == len(n.words)-1 {
			rank++
		}
		if w.is(mainVerbs) {
			rank += 2
		}
		if rank > bestRank {
			best, bestRank = i, rank
		}
	}
	return best
}

// topic is where a write in a direction leaves its mark for one value.
func (w write) topic(back bool, value string) string {
	way := "+"
	if back {
		way = "-"
	}
	return way + w.pair + " " + strings.Join(w.noun, " ") + "\x00" + value
}

// marks returns one mark for each value that may name the write's object.
func (w write) marks() (marks []Mark) {
	if len(w.fields) == 0 {
		return []Mark{{Topic: w.topic(w.back, "")}}
	}
	identified := slices.ContainsFunc(w.fields, func(f Field) bool { return f.Role == Own })
	beside := slices.Clone(w.fields)
	for i, f := range beside {
		// Of a batch that makes things, an opposite is compared only with the one that it names.
		if beside[i].Values = f.Values[:min(len(f.Values), maxBeside)]; !w.back && len(f.Values) > 1 {
			beside[i].Values = nil
		}
	}
	for i, f := range w.fields {
		for _, v := range f.Values {
			if identified && f.Role == Own && len(marks) < maxValues || !identified && len(marks) < maxUnnamed {
				kept := slices.Clone(beside)
				if kept[i].Values = []string{v}; !identified {
					copy(kept, w.fields)
				}
				marks = append(marks, Mark{Topic: w.topic(w.back, v), Fields: slices.DeleteFunc(kept, func(f Field) bool { return f.Values == nil })})
			}
		}
	}
	return marks
}

// Marks returns what a write leaves behind when it succeeds.
func Marks(c *call.Call) (marks []Mark) {
	segments := segmentsOf(c)
	if c.Operation.Unclear || len(segments) > maxDepth {
		return nil
	}
	if c.Method == http.MethodDelete {
		return deleteMarks(c, segments)
	}
	// A new payment takes back nothing, and payments are the writes that must stay cheap.
	if w := writeOf(c, segments); w.pair != "" && (w.back || !w.grave) {
		w.fields.addArguments(w.noun, valuesOf(c))
		marks = w.marks()
	}
	if mark, ok := stateMark(c, segments); ok {
		marks = append(marks, mark)
	}
	return marks
}

func deleteMarks(c *call.Call, segments []string) (marks []Mark) {
	last := len(segments) - 1
	deleting := func(collection int) write {
		w := write{direction: known.directions["delete"], noun: nounOf(named(segments[collection]).words)}
		w.fields.addPath(nil, segments[:collection])
		return w
	}
	// A query or a body may choose among all that is at a path, as in DELETE /refunds?id=7. After
	// an id or a name it is an option, as in DELETE /containers/web?force=1.
	whole := c.Query == "" && len(c.Body.Bytes) == 0
	if last >= 0 && route.IsID(segments[last]) {
		whole = true
	} else if last >= 0 && !whole {
		w := deleting(last)
		inPath := len(w.fields)
		if w.fields.addArguments(w.noun, valuesOf(c)); len(w.fields) > inPath {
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
		// In /issues/comments/5 the id is a comment's.
		nested := route.IsID(segments[last]) && slices.ContainsFunc(segments[i+1:last], isCollection)
		if route.IsID(segments[i]) || i < last-1 && (!isCollection(segments[i]) || nested) {
			continue
		}
		// A name may have slashes, as in /branches/fix/typo and /git/refs/heads/fix, or follow its
		// owner's, as in /repos/kim/site.
		w := deleting(i)
		if w.fields.add("", Own, strings.Join(segments[i+1:], "/")); i == last-2 {
			w.fields.add("", Own, segments[last])
			w.fields.add("", Own, strings.Join(segments[i:], "/"))
		}
		marks = append(marks, w.marks()...)
	}
	return marks
}

func pathTopic(segments []string) string { return route.Of(segments).String() }

// IsPersonal reports whether a topic may mean something else to each caller. That is so for a
// path with no id in it, such as /cart.
func IsPersonal(topic string) bool {
	var inPath fields
	inPath.addPath(nil, strings.Split(topic, "/"))
	return strings.HasPrefix(topic, "/") && len(inPath) == 0
}

// Done is a write that succeeded, and that a later one may have taken back.
type Done struct {
	write
	// bare is set if it has no ids and no arguments, as with start_recording {}.
	bare   bool
	state  Mark
	topics []string
}

// NewDone reads a write and its result, which is JSON or nil.
func NewDone(c *call.Call, result []byte) Done {
	segments := segmentsOf(c)
	if len(segments) > maxDepth {
		return Done{}
	}
	d := Done{write: writeOf(c, segments)}
	d.fields.addArguments(d.noun, valuesOf(c))
	d.bare = len(d.fields) == 0
	if !d.back {
		d.fields.addResult(d.noun, result)
	}
	// Deleting a cart or a chat does not give back what was paid or sent from it.
	if c.Operation.Protocol != call.MCP && !d.grave {
		for n := range segments {
			d.topics = append(d.topics, pathTopic(segments[:n+1]))
		}
	}
	if d.pair != "" {
		d.addOpposites(c, segments)
	}
	var ok bool
	if d.state, ok = stateMark(c, segments); ok {
		d.topics = append(d.topics, d.state.Topic)
	}
	return d
}

// maxTopics bounds the marks that are looked up for one write.
const maxTopics = 128

func (d *Done) addOpposites(c *call.Call, segments []string) {
	if d.bare {
		d.topics = append(d.topics, d.topic(!d.back, ""))
	}
	// The strongest go first, in case there are too many.
	for _, f := range slices.SortedStableFunc(slices.Values(d.fields), func(a, b Field) int { return int(b.Role) - int(a.Role) }) {
		for _, v := range f.Values {
			if len(d.topics) >= maxTopics {
				return
			}
			d.topics = append(d.topics, d.topic(!d.back, v))
			// The mark of a DELETE right below it cannot be replaced by one in another collection.
			if c.Operation.Names == nil && (f.Role == Own || f.Role == Reference && !d.grave) {
				d.topics = append(d.topics, pathTopic(append(slices.Clip(segments), v)))
			}
		}
	}
}

// Topics lists where the marks are that could take the write back.
func (d Done) Topics() []string { return d.topics }

// TakenBackBy judges the mark that a later write has left at one of the Topics.
func (d Done) TakenBackBy(m Mark) bool {
	switch {
	case strings.HasPrefix(m.Topic, "/"):
		return true
	case m.Topic == d.state.Topic:
		return m.State != d.state.State
	case len(m.Fields) == 0:
		return d.bare && !d.grave
	case d.back: // delete, create, delete
		return d.fields.undoes(m.Fields, d.grave)
	default:
		return fields(m.Fields).undoes(d.fields, d.grave)
	}
}
