package config

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/call"
)

// staleListing is the greatest age of a cached list of tools that is served while the
// server is down. Without a list, an agent would never call a tool and reach its
// fallbacks.
const staleListing = 24 * time.Hour

// MCP holds what only an MCP upstream has.
type MCP struct {
	// Slash is set if the server's URL was written with a trailing slash, which
	// Upstream.URL drops.
	Slash bool
	// Path is empty for a listed upstream. For another host it is the path of URL, escaped, which tells
	// the server from the others that have the same Name.
	Path string
	// Pin refuses a tool whose definition has changed, until an operator accepts it.
	Pin bool
	// Methods are listed besides the tools. One that ends in * stands for all that begin so.
	Methods []string
	// Members is set for a merged upstream. That has no server, so its URL is only a
	// label.
	Members []Member

	// The next three fields hold the settings for messages other than tools/call.
	//
	// Control is for the messages that only keep a session working: initialize,
	// server/discover, ping, logging/setLevel, notifications, the client's replies to the
	// server, and requests that open an event stream or end a session. They are Exempt,
	// because a running call may be waiting for one of them.
	Control *Tool
	// Listing is for tools/list. It is Exempt too, but has retries and fallbacks.
	Listing *Tool
	// Other is for every other request, such as resources/read and prompts/get. The
	// rules and the upstream's allow apply to it.
	Other *Tool

	byName map[string]*Tool
}

// Member is an upstream whose tools a merged upstream offers.
type Member struct {
	Upstream *Upstream
	// Prefix goes before the name of each of its tools. It may be empty.
	Prefix string
}

// Merged reports whether the upstream has no server, and offers the tools of others.
func (u *Upstream) Merged() bool { return u.MCP != nil && u.MCP.Members != nil }

// Tool returns the settings for an MCP tool. A name that differs from a listed one
// only in case or outer white space gets that one's, since some servers accept it.
func (u *Upstream) Tool(name string) *Tool {
	return cmp.Or(u.MCP.byName[name], u.MCP.byName[foldTool(name)], u.Unlisted)
}

// foldTool returns the key under which byName holds a name in any case. The NUL keeps
// it apart from the exact names.
func foldTool(name string) string {
	return "\x00" + strings.ToLower(strings.ToUpper(strings.TrimSpace(name)))
}

// AllTools returns the listed tools, Unlisted, and the settings for MCP's other messages.
func (u *Upstream) AllTools() []*Tool {
	all := append([]*Tool{u.Unlisted}, u.Tools...)
	if u.MCP != nil {
		all = append(all, u.MCP.Control, u.MCP.Listing, u.MCP.Other)
	}
	return all
}

// ServesWhileAway reports whether a call can be of use while the upstream is down, because one of its tools has a
// fallback or a queue.
func (u *Upstream) ServesWhileAway() bool {
	queues := func(t *Tool) bool { return t.QueueFor > 0 }
	return u.HasFallback() || queues(u.Unlisted) || slices.ContainsFunc(u.Tools, queues)
}

// HasFallback reports whether any of the upstream's tools has one.
func (u *Upstream) HasFallback() bool {
	return u.Unlisted.Fallbacks != nil || slices.ContainsFunc(u.Tools, func(t *Tool) bool { return t.Fallbacks != nil })
}

// finishMCP derives the rest of an MCP upstream from its tools.
func finishMCP(u *Upstream) {
	m, base := u.MCP, u.Unlisted
	m.byName = map[string]*Tool{}
	for _, t := range u.Tools {
		m.byName[t.Name], m.byName[foldTool(t.Name)] = t, t
	}
	for _, t := range append([]*Tool{base}, u.Tools...) {
		t.Dedupe.Answer = cmp.Or(t.Dedupe.Answer, AnswerNotice)
		t.Redact.Result = inToolResult(t.Redact.Result)
	}

	// Control messages have no breaker. If they had, an agent that opens a session for each call
	// would reset the count of failures with every successful initialize.
	m.Control = &Tool{Upstream: u, Effect: call.Read, Timeout: base.Timeout, Redact: base.Redact, Exempt: true}

	listing := *m.Control
	listing.Retries = base.Retries
	listing.Fallbacks = slices.DeleteFunc(slices.Clone(base.Fallbacks), func(f Fallback) bool { return f.URL == nil || f.Tool != "" })
	if u.ServesWhileAway() {
		listing.Fallbacks = append(listing.Fallbacks, Fallback{Stale: staleListing})
	}
	m.Listing = &listing

	// Other has no retries, since a method that the gateway does not know may not be safe
	// to resend.
	m.Other = &Tool{
		Upstream: u, Effect: call.Read, Timeout: base.Timeout, Hold: base.Hold, Redact: base.Redact, Breaker: base.Breaker, Allow: base.Allow,
		Approval: base.Approval, Run: base.Run,
	}
}

// inToolResult returns redact paths together with where MCP has them. A path such as result.e means a
// field of the tool's own result, which is in structuredContent or as JSON in content[].text.
func inToolResult(paths [][]string) [][]string {
	all := slices.Clone(paths)
	for _, path := range paths {
		all = append(all, append([]string{"structuredContent"}, path...), append([]string{"content", "text"}, path...))
	}
	return all
}
