package guess

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"net/http"

	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config/route"
)

// stateMark returns the mark of a write that gives an object a state or a status. Its topic
// is the same for all writes that differ from this one in nothing else.
func stateMark(c *call.Call, segments []string) (Mark, bool) {
	n, ok := nameOf(c, segments)
	if !ok || !mayHaveState(argsOf(c)) && !mayHaveState([]byte(c.Query)) {
		return Mark{}, false
	}
	making := n.words.has(makes) || c.Method == http.MethodPost && n.inPath && isPlural(n.words.last().text)
	// A payment's state can be set. A payment or a message that has one is not about an object.
	if n.isGrave() && (making || !n.words.has(sets|states)) {
		return Mark{}, false
	}
	var state, rest []string
	identified := slices.ContainsFunc(segments, route.IsID) && c.Operation.Protocol != call.MCP
	for v := range valuesOf(c) {
		if len(v.keys) == 0 || len(v.keys) > maxDepth || len(state)+len(rest) == maxRead || v.key().has(sends) { // as in in_reply_to
			return Mark{}, false
		}
		line := shortened(v.text)
		for _, k := range v.keys {
			line = shortened(line + "\x00" + k.text)
		}
		if v.key().only(states) && noun(nil).isAtTop(v) {
			state = append(state, line)
			continue
		}
		rest, identified = append(rest, line), identified || v.key().last().is(ids)
	}
	// Two new things that differ in their status are two things, unless both are about one object.
	if state == nil || !identified && (making || n.isGrave()) {
		return Mark{}, false
	}
	rest = append(rest, c.Method+" "+pathTopic(segments)+" "+strings.Join(c.Operation.Names, ""))
	return Mark{Topic: "=" + digest(rest), State: digest(state)}, true
}

// mayHaveState spares most writes a reading of their arguments.
func mayHaveState(text []byte) bool {
	return bytes.Contains(text, []byte("stat")) || bytes.Contains(text, []byte("Stat"))
}

// digest is the same for the same lines in any order.
func digest(lines []string) string {
	slices.Sort(lines)
	sum := sha256.Sum256([]byte(strings.Join(lines, "\x02")))
	return hex.EncodeToString(sum[:16])
}
