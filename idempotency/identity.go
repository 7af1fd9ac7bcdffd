package idempotency

import (
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

// Identity returns a name that all wordings of an action share, whoever calls. It is empty for a read,
// and if the call's tool has no dedupe.identity. A repeat is another action, and so has another name.
func (a *Actions) Identity(c *call.Call, tool *config.Tool) string {
	if c.Identity == "" || c.Effect == call.Read {
		return ""
	}
	l, problem := a.names.lookupOf(c, tool, Beginning{})
	if problem != nil {
		return ""
	}
	return a.names.keys.Name("wordings", l.key)
}
