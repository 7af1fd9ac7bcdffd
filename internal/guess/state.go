package guess

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"net/http"

	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/route"
)

// stateMark returns the mark of a write that gives an object a state or a status. Its topic
// is the same for all writes that differ from this one in nothing else.
func stateMark(c *call.Call, segments []string) (Mark, bool) {
	n, ok := nameOf(c, segments)
	if !ok || !mayHaveState(argsOf(c)) && !mayHaveState([]byte(c.Query)) {
		return Mark{}, false
	}
	var state, rest []string
	identified := slices.ContainsFunc(segments, route.IsID) && c.Operation.Protocol != call.MCP
	for v := range valuesOf(c) {
		if len(v.keys) == 0 || len(state)+len(rest) == maxRead {
			return Mark{}, false
		}
		line, key := strings.Join(v.keys, "\x00")+"\x01"+v.text, named(v.keys[len(v.keys)-1]).words
		if key.only(states) {
			state = append(state, line)
			continue
		}
		rest, identified = append(rest, line), identified || key.last().is(ids)
	}
	// Two new things that differ in their status are two things, unless both are about one object.
	making := n.words.has(makes) || c.Method == http.MethodPost && n.inPath && isPlural(n.words.last().text)
	if state == nil || making && (!identified || n.isGrave()) || n.isGrave() && !identified {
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
