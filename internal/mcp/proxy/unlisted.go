package proxy

import (
	"net/http"
	"slices"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/mcp/client"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// Where the config lists a server's tools, the policy denies the methods that it does not list.
// This file has what the policy cannot do by itself.

const resourceUpdated = "notifications/resources/updated"

// clientNotifications are the notifications that MCP lets a client send.
var clientNotifications = []string{
	protocol.Initialized, protocol.Cancelled, protocol.Progress, "notifications/roots/list_changed", "notifications/tasks/status",
}

// listMembers gives, for each method that returns a list, the member of its result that holds it.
var listMembers = map[string]string{
	"resources/list": "resources", "resources/templates/list": "resourceTemplates", "prompts/list": "prompts",
}

// isUnlistedNotification reports whether a message is a notification that neither MCP nor the config knows.
func isUnlistedNotification(u *config.Upstream, m *protocol.Message) bool {
	return m.Method != "" && !m.IsRequest() && !slices.Contains(clientNotifications, m.Method) && !u.AllowsMethod(m.Method, nil)
}

// quietRefusal returns the reply to a message that is denied for not being listed, if an error would
// make a client give up its connection. A list comes back empty, and a notification is accepted and
// dropped. For any other refusal it returns nil.
func quietRefusal(req request, p *call.Problem) *client.Reply {
	if req.message == nil || p.Code != call.Denied || p.Rule != req.upstream.UnlistedRule() {
		return nil
	}
	if !req.needsResponse() {
		return client.NewReply(http.StatusAccepted, nil)
	}
	member, isList := listMembers[req.message.Method]
	if !isList {
		return nil
	}
	empty := req.uncached(protocol.Object{{Name: member, Value: protocol.List()}})
	return client.NewReply(http.StatusOK, protocol.Success(req.message.ID, empty.JSON()))
}

// maySubscribe reports whether an upstream's agents may be told that a resource has changed.
func maySubscribe(u *config.Upstream) bool {
	return u.Observe || u.AllowsMethod("resources/subscribe", nil)
}

// withoutUnlistedSubscriptions removes the resources from a subscriptions/listen that may not ask
// for any. The server's acknowledgement then tells the client what it will get.
func withoutUnlistedSubscriptions(u *config.Upstream, m *protocol.Message) *protocol.Message {
	wanted := m.Params.Object(protocol.Wanted)
	if wanted.Get(protocol.WantedResources) == nil || maySubscribe(u) {
		return m
	}
	return withParam(m, protocol.Wanted, wanted.Without(protocol.WantedResources).JSON())
}
