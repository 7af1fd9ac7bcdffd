package guess

import (
	"net/http"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/call"
)

// write describes a call for comparison with its opposite: the verb, the kind of object,
// and the fields that identify the object.
type write struct {
	direction
	noun        noun
	fields      fields
	paysOrSends bool
}

// writeOf describes a call other than a DELETE, without its arguments. The direction is
// zero if the call's verb has no opposite.
func writeOf(c *call.Call, segments []string) write {
	n, _ := nameOf(c, segments)
	w, rest := write{paysOrSends: n.paysOrSends()}, n.words
	if verb := n.verb(); verb >= 0 {
		w.direction, rest = dict.directions[n.words[verb].text], slices.Concat(n.words[:verb], n.words[verb+1:])
	} else if n.inPath && c.Method == http.MethodPost {
		w.direction = dict.directions["create"]
	}
	w.noun = nounOf(rest)
	if len(rest) == 0 {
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

// nameOf returns a call's name, or false if the call is a batch or its name is unclear.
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

// verb returns the index of the name's verb that has an opposite, or -1. If several words
// qualify, only one is the verb and the others are nouns. A word in [main_verbs] wins, and
// then the first or the last word. So the verb of both link_delete and delete_link is
// delete.
func (n name) verb() int {
	best, bestRank := -1, 0
	for i, w := range n.words {
		way, rank := dict.directions[w.text], 1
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

// topic returns the topic for one identifying value, of this write's verb or of its
// opposite. back selects the side that takes something back.
func (w write) topic(back bool, value string) string {
	way := "+"
	if back {
		way = "-"
	}
	return way + w.pair + " " + strings.Join(w.noun, " ") + "\x00" + value
}
