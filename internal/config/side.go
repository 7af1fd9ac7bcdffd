package config

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/toolgw/toolgw/internal/call"
)

// toolOf returns the tool that a side call is about, or the settings for unlisted calls if that tool
// is gone. u is the upstream that the side call goes to.
func (c *Config) toolOf(side *call.Side, u *Upstream) *Tool {
	if side.From != "" {
		if from := c.Upstream(side.From); from != nil {
			return cmp.Or(from.Listed(side.Of), from.Unlisted)
		}
		return u.Unlisted
	}
	return cmp.Or(u.Listed(side.Of), u.Unlisted)
}

// ForSide returns the settings for a side call, or nil if its upstream is gone. An undo is remembered
// for as long as the audit log is.
func (c *Config) ForSide(side *call.Side) *Tool {
	u := c.Upstream(side.Upstream)
	if u == nil || u.Merged() {
		return nil
	}
	base, tool := u.Unlisted, c.toolOf(side, u)
	settings := u.ForSide(tool, c.Audit.Retention)
	if tool.Upstream != u { // what either upstream hides stays hidden
		if u.MCP != nil {
			settings.Redact.Result = inToolResult(tool.Redact.Result)
		}
		settings.Redact, settings.Borrowed = settings.Redact.With(base.Redact), tool.Borrowed.With(base.Borrowed)
	}
	return settings
}

// SideCredentials returns the headers that a side call names as its Credentials. It fails if this
// config does not give them to a side call of that tool and kind, to that upstream.
func (c *Config) SideCredentials(kind call.SideKind, side *call.Side) (http.Header, error) {
	var configured SideCall
	tool := c.toolOf(side, c.Upstream(side.Upstream))
	switch {
	case kind == call.Watch && tool.Approval.Watch != nil:
		configured = tool.Approval.Watch.SideCall
	case kind == call.Verify && tool.Verify != nil:
		configured = tool.Verify.SideCall
	case kind == call.Undo && tool.Undo != nil:
		configured = tool.Undo.SideCall
	case kind == call.Before && tool.Undo != nil && tool.Undo.Before != nil:
		configured = *tool.Undo.Before
	}
	header := http.Header{}
	for _, name := range side.Credentials {
		value, found := configured.Credentials[name]
		if !found || cmp.Or(configured.Upstream, tool.Upstream.Name) != side.Upstream {
			return nil, fmt.Errorf("the config no longer has the header %s for the %s of %s", name, kind, side.Of)
		}
		header.Set(name, value.Reveal())
	}
	return header, nil
}
