package mcptool

import (
	"context"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/mcpwire"
)

var sessionVersions = []string{"2024-11-05", "2025-03-26", mcpwire.NoBatches, mcpwire.LastWithSessions}

func localReply(status int, response *mcpwire.Message) *reply {
	r := &reply{status: status, header: http.Header{}, response: response}
	if response != nil {
		r.header.Set("Content-Type", "application/json")
	}
	return r
}

// answerLocally returns the reply to a message that no server is to get, or nil.
func (x *exchange) answerLocally(ctx context.Context) *reply {
	switch m := x.message; {
	case x.is(mcpwire.Cancelled) && x.cancelRequest(ctx):
		return localReply(http.StatusAccepted, nil)
	case !x.session.detached:
		return nil
	case m == nil && x.r.Method == http.MethodGet:
		return localReply(http.StatusMethodNotAllowed, nil)
	case m == nil:
		return localReply(http.StatusNoContent, nil)
	case m.Method != "" && !m.IsRequest():
		return localReply(http.StatusAccepted, nil)
	case m.Method == "ping":
		return localReply(http.StatusOK, mcpwire.Success(m.ID, jsontext.Value("{}")))
	default:
		return nil
	}
}

// detach answers initialize in the place of a server that is down. Many agents open
// a session for each call, and would otherwise never reach a fallback.
func (x *exchange) detach() *reply {
	version := x.message.Params.Text("protocolVersion")
	if !slices.Contains(sessionVersions, version) {
		version = mcpwire.LastWithSessions
	}
	r := localReply(http.StatusOK, mcpwire.Success(x.message.ID, mcpwire.Object{
		{Name: "protocolVersion", Value: mcpwire.Quote(version)},
		{Name: "capabilities", Value: jsontext.Value(`{"tools":{}}`)},
		{Name: "serverInfo", Value: gatewayInfo},
	}.JSON()))
	x.session = session{id: call.NewID("session"), detached: true}
	r.header.Set(mcpwire.SessionHeader, x.session.id)
	return r
}
