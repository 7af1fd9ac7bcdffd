package proxy

import (
	"net/http"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/mcp/client"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// This file has the replies that the gateway gives in a server's place.

const metaServer = "io.modelcontextprotocol/serverInfo"

// sessionVersions are the revisions of MCP that begin with initialize, the oldest first.
var sessionVersions = []string{"2024-11-05", "2025-03-26", protocol.NoBatches, protocol.LastWithSessions}

// mayDetach reports whether the gateway can answer a request in the place of a server whose breaker is
// open. If it answers server/discover, the agent is stateless from then on although the server may not
// be. Only an upstream with a fallback or a queue translates between the two.
func mayDetach(req request) bool {
	return req.is(protocol.Initialize) || req.is(protocol.Discover) && req.upstream.ServesWhileAway()
}

// handshakeReply answers initialize or server/discover as a server that offers only tools.
func handshakeReply(req request, instructions string) *client.Reply {
	result := protocol.Object{{Name: "capabilities", Value: jsontext.Value(`{"tools":{}}`)}}
	if instructions != "" {
		result = result.With("instructions", protocol.Quote(instructions))
	}
	if req.is(protocol.Discover) {
		versions := []jsontext.Value{protocol.Quote(protocol.Stateless)}
		for _, version := range slices.Backward(sessionVersions) {
			versions = append(versions, protocol.Quote(version))
		}
		result = result.With("supportedVersions", protocol.List(versions...)).WithMeta(metaServer, client.GatewayInfo)
		return client.NewReply(http.StatusOK, protocol.Success(req.message.ID, req.uncached(result).JSON()))
	}
	version := req.message.Params.Text("protocolVersion")
	if !slices.Contains(sessionVersions, version) {
		version = protocol.LastWithSessions
	}
	result = result.With("protocolVersion", protocol.Quote(version)).With("serverInfo", client.GatewayInfo)
	reply := client.NewReply(http.StatusOK, protocol.Success(req.message.ID, result.JSON()))
	reply.Header.Set(protocol.SessionHeader, req.session.id)
	return reply
}

// detachedReply answers a GET or a message in a detached session. It returns nil for a request
// that is to go to the server over a link.
func detachedReply(req request) *client.Reply {
	switch m := req.message; {
	case m == nil: // the gateway has no notifications to stream
		return client.NewReply(http.StatusMethodNotAllowed, nil)
	case !m.IsRequest():
		return client.NewReply(http.StatusAccepted, nil)
	case m.Method == "ping":
		return client.NewReply(http.StatusOK, protocol.Success(m.ID, jsontext.Value("{}")))
	case !req.upstream.Merged():
		return nil
	}
	reply := client.NewReply(http.StatusOK, protocol.Failure(req.message.ID, protocol.MethodNotFound, "This server offers only tools.", nil))
	if req.stateless() {
		reply.Status = http.StatusNotFound
	}
	return reply
}

// subscriptionEnd ends a stream of notifications as a server that shuts down would.
func subscriptionEnd(req request) *client.Reply {
	if req.message == nil {
		return client.NewReply(http.StatusOK, nil)
	}
	result := req.complete(nil).WithMeta(protocol.MetaSubscription, req.message.ID)
	return client.NewReply(http.StatusOK, protocol.Success(req.message.ID, result.JSON()))
}
