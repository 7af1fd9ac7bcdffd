package proxy

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/mcp/client"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// These are the names under which a merged list's _meta says what it leaves out.
const (
	metaClashes     = "toolgw/clashes"
	metaUnavailable = "toolgw/unavailable"
)

// listTools answers tools/list with the tools of all members, in one page.
func (m *merger) listTools(ctx context.Context, req request) *client.Reply {
	id := req.message.ID
	all := m.askAll(ctx, req, req.upstream.MCP.Members, false)
	if slices.ContainsFunc(all, func(t memberTools) bool { return t.list.sessionLost }) {
		return client.NewReply(http.StatusNotFound, protocol.Failure(id, refusedCode, "This session has ended. Initialize a new one.", nil))
	}
	var tools, unavailable []jsontext.Value
	var clashes protocol.Object
	for _, t := range all {
		if !t.list.ok {
			unavailable = append(unavailable, protocol.Quote(t.member.Upstream.Name))
		}
		for _, raw := range t.list.tools {
			definition, _ := protocol.ParseObject(raw)
			name := t.member.Prefix + definition.Text("name")
			if members := membersWith(all, name); len(members) < 2 {
				tools = append(tools, definition.With("name", protocol.Quote(name)).JSON())
			} else if clashes.Get(name) == nil {
				clashes = append(clashes, protocol.Member{Name: name, Value: protocol.Quote(m.reportClash(req.upstream, name, members))})
			}
		}
	}
	// This is an error and not an empty list, because a client would never ask again after a list.
	if len(unavailable) == len(all) {
		return client.NewReply(http.StatusOK, protocol.Failure(id, refusedCode, "None of the servers behind this one listed its tools. Try again later.", nil))
	}
	page := protocol.Object{{Name: "tools", Value: protocol.List(tools...)}}
	if clashes != nil {
		page = page.WithMeta(metaClashes, clashes.JSON())
	}
	if unavailable != nil {
		page = page.WithMeta(metaUnavailable, protocol.List(unavailable...))
	}
	return client.NewReply(http.StatusOK, protocol.Success(id, req.uncached(page).JSON()))
}

// instructions joins what the members tell a model about their tools. It leaves out a member that
// has no tool for the caller. For an upstream that is not merged it returns "".
func (m *merger) instructions(ctx context.Context, req request) string {
	all := m.askAll(ctx, req, req.upstream.MCP.Members, false)
	var parts []string
	for _, t := range all {
		name, prefix, text := t.member.Upstream.Name, t.member.Prefix, t.list.instructions
		switch {
		case text == "" || len(t.list.tools) == 0:
		case prefix != "":
			parts = append(parts, fmt.Sprintf("About the tools of %s, whose names here begin with %s:\n%s", name, prefix, text))
		case len(all) > 1:
			parts = append(parts, fmt.Sprintf("About the tools of %s:\n%s", name, text))
		default:
			parts = append(parts, text)
		}
	}
	return strings.Join(parts, "\n\n")
}
