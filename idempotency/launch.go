package idempotency

import (
	"encoding/hex"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

// Likeness is what a call has in common with the same call from a later launch of its agent. Its names
// leave out the caller, and all that a new process makes up anew.
type Likeness struct {
	// Content is a name for what the call asks. It does not depend on what an MCP server says of its tools,
	// so it is the same while that server is down.
	Content string
	// Keys is a name for the idempotency keys that Content leaves out: those that are made up, and those
	// that hold a random UUID. It is empty if there are none.
	Keys string
	// Action is a name for the key, the identity or the content by which the call's action stops equal calls
	// after the agent has its answer. It is empty if the action does not.
	Action string
	// ByContent is set if only the content says which action it is, because any key is made up.
	ByContent bool
	// Window is how long the action is remembered.
	Window time.Duration
	// Repeats is set if the call has a valid repeat token. Token is one that it could be given, or empty
	// if its tool allows none.
	Repeats bool
	Token   string
}

// Likeness returns a call's likeness. remember is as in Beginning.
func (a *Actions) Likeness(c *call.Call, tool *config.Tool, remember bool) Likeness {
	n, key := a.names, keyOf(c, tool)
	var like Likeness
	chosen := key.text
	if key.madeUp || randomKey.MatchString(key.text) {
		chosen = ""
	}
	like.Content = n.launchContent(c, tool, chosen)
	if c.Effect == call.Read {
		return like
	}
	l, _ := n.lookupOf(c, tool, Beginning{Remember: remember})
	if l == nil || l.basis == byCall || l.basis == byRetry {
		return like
	}

	// A JSON-RPC id is no such key, because many clients give every call the same one.
	if chosen != key.text || chosen == "" && l.content.configured != l.content.configuredKeyless && c.Operation.Protocol != call.JSONRPC {
		like.Keys = n.keys.Name("keys", key.text, l.content.configured)
	}
	base := l.baseKey
	if !l.repeatable() { // a token cannot make another action of it, but can get it past the guard
		base = like.Content
	}
	if l.repeatable() || tool.Dedupe.Repeat != config.RepeatNever && tool.Dedupe.Repeat != config.RepeatApproval {
		like.Repeats = n.validRepeat(base, c.Repeat)
		like.Token = n.signRepeat(base, hex.EncodeToString(digest("diverged"))[:repeatNonceSize])
	}
	action := []string{like.Content}
	switch {
	case l.basis == byIdentity:
		action = appendHeaders([]string{string(byIdentity), c.Upstream, c.Tool, c.Identity}, c, tool.Dedupe.Headers)
	case chosen != "":
		action = appendHeaders([]string{string(byKey), c.Upstream, key.text}, c, tool.Dedupe.Headers)
	default:
		like.ByContent = true
	}
	if like.Repeats {
		action, like.Content = append(action, c.Repeat), n.keys.Name("repeat", like.Content, c.Repeat)
	}
	like.Action, like.Window = n.keys.Name(action...), l.window
	// A new made-up key makes a new action once the agent has had the last one's answer.
	if like.ByContent && like.Keys != "" {
		like.Window = 0
	}
	return like
}

func (n names) launchContent(c *call.Call, tool *config.Tool, key string) string {
	// The answers of a JSON-RPC batch cannot be given other ids.
	isBatch := c.Operation.Protocol == call.JSONRPC && jsontext.Value(c.Body.Args).Kind() == '['
	content, _ := fingerprint(c, c.Query, omissions{ignore: tool.Dedupe.Ignore, keys: !isBatch})
	digests := n.headerDigests(c.Header)
	maps.DeleteFunc(digests, func(name, _ string) bool {
		return name == tool.KeyHeader || slices.Contains(tool.Dedupe.Ignore.Headers, name)
	})
	return n.keys.Name(append([]string{"launch", c.Upstream, content, key}, headerParts(c, tool, digests, "Accept", "Accept-Language")...)...)
}

// Owner is ExactCaller with the sign-in that the call's sealed cookies stand for. Only a call with the same
// owner may be shown what a call has sent, or what it got.
func (a *Actions) Owner(c *call.Call) string { return a.ExactCaller(c) + a.names.sessionOf(c) }
