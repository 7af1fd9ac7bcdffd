package proxy

import (
	"context"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/mcp/client"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/upstream"
)

// sideCall is a tools/call that the gateway makes itself, such as an undo. It has no agent to answer.
type sideCall struct {
	client upstreamClient
	req    request
}

// Side returns the sender of a side call. The call goes over a link that belongs to owner.
func (s *Server) Side(p *pipeline.Pipeline, c *call.Call, tool *config.Tool, owner string) pipeline.Sender {
	arguments := c.Body.Bytes
	if arguments == nil {
		arguments = []byte("{}")
	}
	params := protocol.Object{{Name: "name", Value: protocol.Quote(c.Tool)}, {Name: "arguments", Value: arguments}}
	return sideCall{client: s.newUpstreamClient(p), req: request{
		message: protocol.Request(client.NewID(), protocol.CallTool, params),
		call:    c, upstream: tool.Upstream, tool: tool, owner: owner, session: session{detached: true},
	}}
}

// Send implements pipeline.Sender.
func (s sideCall) Send(ctx context.Context, attempt pipeline.Attempt) call.Result {
	clock := upstream.StartClock(ctx, attempt.Deadline)
	defer clock.Stop()
	reply, err := s.client.send(clock.Context(), &s.req, attempt, client.Listener{})
	if err != nil {
		return clock.Failure(err)
	}
	return classify(s.req, reply)
}
