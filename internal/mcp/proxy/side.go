package proxy

import (
	"context"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/upstream"
)

// sideCall is an exchange with no agent to relay to.
type sideCall struct{ *exchange }

// Side returns the target of a side call, which goes over a link of its owner's.
func (s *Server) Side(p *pipeline.Pipeline, c *call.Call, tool *config.Tool, owner string) pipeline.Sender {
	x := (&inbound{Server: s, Pipeline: p, upstream: tool.Upstream}).exchange(c, 0, nil)
	arguments := c.Body.Bytes
	if arguments == nil {
		arguments = []byte("{}")
	}
	x.tool, x.owner, x.session = tool, owner, session{detached: true}
	x.message = protocol.Request(ownID(), protocol.CallTool, protocol.Object{{Name: "name", Value: protocol.Quote(c.Tool)}, {Name: "arguments", Value: arguments}})
	return sideCall{x}
}

// Send implements pipeline.Sender.
func (x sideCall) Send(ctx context.Context, attempt pipeline.Attempt) call.Result {
	clock := upstream.StartClock(ctx, attempt.Deadline)
	defer clock.Stop()
	r, sent, err := x.transmit(clock.Context(), attempt, listener{})
	if err != nil {
		return clock.Failure(marked(err, sent))
	}
	return x.classify(r, nil)
}
