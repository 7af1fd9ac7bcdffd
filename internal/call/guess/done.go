package guess

import (
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/call"
)

// Done is a write that succeeded, and that a later one may have taken back.
type Done struct {
	write
	// bare is set if it has no ids and no arguments, as with start_recording {}.
	bare   bool
	state  Mark
	topics []string
}

// NewDone describes a successful write. result is its answer as JSON, or nil.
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
	if c.Operation.Protocol != call.MCP && !d.paysOrSends {
		for n := range segments {
			d.topics = append(d.topics, pathTopic(segments[:n+1]))
		}
	}
	if d.pair != "" {
		d.addOpposites(c, segments)
	}
	var ok bool
	d.state, ok = stateMark(c, segments)
	if ok {
		d.topics = append(d.topics, d.state.Topic)
	}
	return d
}

// maxTopics bounds the marks that are looked up for one write.
const maxTopics = 128

// addOpposites adds the topics at which the opposite of this write would leave a mark.
func (d *Done) addOpposites(c *call.Call, segments []string) {
	if d.bare {
		d.topics = append(d.topics, d.topic(!d.back, ""))
	}
	// The fields with the strongest role go first, in case there are too many topics.
	for _, f := range slices.SortedStableFunc(slices.Values(d.fields), func(a, b Field) int { return int(b.Role) - int(a.Role) }) {
		for _, v := range f.Values {
			if len(d.topics) >= maxTopics {
				return
			}
			d.topics = append(d.topics, d.topic(!d.back, v))
			// Also look for a DELETE of PATH/VALUE. Unlike the topic above, that one
			// cannot be overwritten by the delete of an equal id in another collection.
			if c.Operation.Names == nil && (f.Role == Own || f.Role == Reference && !d.paysOrSends) {
				d.topics = append(d.topics, pathTopic(append(slices.Clip(segments), v)))
			}
		}
	}
}

// Topics lists the topics of the marks that could take the write back.
func (d Done) Topics() []string { return d.topics }

// TakenBackBy reports whether a mark that a later write left at one of the Topics takes
// this write back.
func (d Done) TakenBackBy(m Mark) bool {
	switch {
	case strings.HasPrefix(m.Topic, "/"):
		return true
	case m.Topic == d.state.Topic:
		return m.State != d.state.State
	case len(m.Fields) == 0:
		return d.bare && !d.paysOrSends
	case d.back: // this write was a delete, and the mark may show that the object was made again
		return d.fields.undoes(m.Fields, d.paysOrSends)
	default:
		return fields(m.Fields).undoes(d.fields, d.paysOrSends)
	}
}
