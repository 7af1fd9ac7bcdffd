package config

import (
	"cmp"
	"crypto/tls"
	"net/url"
	"slices"
	"time"

	"github.com/toolgw/toolgw/internal/config/route"
	"github.com/toolgw/toolgw/internal/config/secret"
)

// Upstream is an API behind the gateway.
type Upstream struct {
	Name string
	// URL has no trailing slash, user information or fragment. Its query goes with every
	// request, and may hold a credential.
	URL *url.URL
	// PreserveHost sends the agent's Host in place of the URL's.
	PreserveHost bool
	// Mount has no trailing slash, so it is empty for the root.
	Mount string
	// Headers replace the agent's, by canonical name.
	Headers map[string]secret.Text
	OAuth   *OAuth      // nil unless it is configured
	TLS     *tls.Config // nil trusts the system's roots
	// Credentials are the parts of Headers and of the URL's query that are masked in answers.
	Credentials []secret.Text

	MCP *MCP // nil for HTTP
	// Command is nil unless the gateway starts the server. URL then only names it.
	Command *Command
	// Handler is set if a handler in this process serves it. URL then only names it.
	Handler bool

	// Observe forwards what would be refused. Its tools then have no hold,
	// retries, key_header or fallbacks.
	Observe     bool
	Concurrency Concurrency

	// Tools has the most specific match first.
	Tools []*Tool
	// Routes numbers the matches of an HTTP upstream as Tools does.
	Routes route.Index
	// Unlisted holds the settings for a call that matches no tool. Its name is empty.
	Unlisted     *Tool
	DenyUnlisted bool
	// LongestWindow is the longest time for which any of its tools remembers an action.
	LongestWindow time.Duration
}

// Upstream returns the upstream with a name, or nil.
func (c *Config) Upstream(name string) *Upstream {
	if i := slices.IndexFunc(c.Upstreams, func(u *Upstream) bool { return u.Name == name }); i >= 0 {
		return c.Upstreams[i]
	}
	return nil
}

// Listed returns the listed tool with a name, or nil.
func (u *Upstream) Listed(name string) *Tool {
	if i := slices.IndexFunc(u.Tools, func(t *Tool) bool { return t.Name == name }); i >= 0 {
		return u.Tools[i]
	}
	return nil
}

// ForSide returns the settings of a side call about a tool. It goes to another
// route, so what makes a resend safe is taken from the upstream and not the tool. An
// undo is remembered for window.
func (u *Upstream) ForSide(of string, window time.Duration) *Tool {
	base, tool := u.Unlisted, cmp.Or(u.Listed(of), u.Unlisted)
	return &Tool{
		Upstream: u, Exempt: true, Timeout: tool.Timeout, Hold: tool.Hold, Redact: tool.Redact,
		Retries: base.Retries, KeyHeader: base.KeyHeader, NotRunOn: base.NotRunOn, ErrorIsUnknown: base.ErrorIsUnknown,
		FailedWhen: base.FailedWhen, UnknownWhen: base.UnknownWhen,
		Dedupe: Dedupe{Window: window, By: ByContent, Repeat: RepeatNever, Answer: AnswerReplay},
	}
}
