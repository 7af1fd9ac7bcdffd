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

// stateMark returns the mark of a write that sets an object's state or status. Writes that
// differ only in that state get the same topic, so that closing a ticket takes back the
// earlier opening of it.
func stateMark(c *call.Call, segments []string) (Mark, bool) {
	n, ok := nameOf(c, segments)
	if !ok || !mayHaveState(argsOf(c)) && !mayHaveState([]byte(c.Query)) {
		return Mark{}, false
	}
	making := n.words.has(makes) || c.Method == http.MethodPost && n.inPath && isPlural(n.words.last().text)
	// A call that sets a payment's state counts. A call that makes a payment or a message
	// does not, even if it has a state among its arguments.
	if n.paysOrSends() && (making || !n.words.has(sets|states)) {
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
	// Two calls that each make something, and differ in status, make two objects, unless
	// an id shows that both are about the same one.
	if state == nil || !identified && (making || n.paysOrSends()) {
		return Mark{}, false
	}
	rest = append(rest, c.Method+" "+pathTopic(segments)+" "+strings.Join(c.Operation.Names, ""))
	return Mark{Topic: "=" + digest(rest), State: digest(state)}, true
}

// mayHaveState is a quick test that spares most writes the parsing of their arguments.
func mayHaveState(text []byte) bool {
	return bytes.Contains(text, []byte("stat")) || bytes.Contains(text, []byte("Stat"))
}

// digest is the same for the same lines in any order.
func digest(lines []string) string {
	slices.Sort(lines)
	sum := sha256.Sum256([]byte(strings.Join(lines, "\x02")))
	return hex.EncodeToString(sum[:16])
}
