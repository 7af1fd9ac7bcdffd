package guess

import (
	"net/http"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/route"
)

const (
	// maxDepth bounds the segments of a path that are compared.
	maxDepth = 32
	// maxUnnamed bounds the marks of a write that does not say which value names its object.
	maxUnnamed = 4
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
		if slices.Contains([]string{"create", "add", "delete", "remove"}, w.text) {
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
	named := slices.ContainsFunc(w.fields, func(f Field) bool { return f.Role == Own })
	for i, f := range w.fields {
		for _, v := range f.Values {
			if named && f.Role == Own && len(marks) < maxValues || !named && len(marks) < maxUnnamed {
				narrowed := slices.Clone(w.fields)
				narrowed[i].Values = []string{v}
				marks = append(marks, Mark{Topic: w.topic(w.back, v), Fields: narrowed})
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

func deleteMarks(c *call.Call, segments []string) []Mark {
	last := len(segments) - 1
	deleting := func(collection int) write {
		w := write{direction: known.directions["delete"], noun: nounOf(named(segments[collection]).words)}
		w.fields.addPath(nil, segments[:collection])
		return w
	}
	// DELETE /refunds?id=7 deletes one refund, and not all that is at its path.
	if last >= 0 && !route.IsID(segments[last]) {
		w := deleting(last)
		inPath := len(w.fields)
		w.fields.addArguments(w.noun, valuesOf(c))
		if chosen := w.fields[inPath:]; len(chosen) > 0 && isCollection(segments[last]) || slices.ContainsFunc(chosen, isID) {
			return w.marks()
		}
	}
	marks := []Mark{{Topic: pathTopic(segments)}}
	for i := max(last-3, 0); i < last; i++ {
		if route.IsID(segments[i]) || i < last-1 && (!isCollection(segments[i]) || slices.ContainsFunc(segments[i+1:last], isCollection)) {
			continue
		}
		// A name may have slashes, as in /branches/fix/typo, or follow its owner's, as in /repos/kim/site.
		w := deleting(i)
		w.fields.add("", Own, strings.Join(segments[i+1:], "/"))
		if i == last-2 {
			w.fields.add("", Own, segments[last])
		}
		marks = append(marks, w.marks()...)
	}
	return marks
}

func isID(f Field) bool {
	return f.Role == Own && stem(named(f.Name).words.last().text) != "sha"
}

func pathTopic(segments []string) string { return route.Of(segments).String() }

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
	if c.Operation.Protocol != call.MCP {
		for n := min(1, len(segments)); n <= len(segments); n++ {
			d.topics = append(d.topics, pathTopic(segments[:n]))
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
