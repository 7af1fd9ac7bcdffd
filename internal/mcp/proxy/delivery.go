package proxy

import (
	"context"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/mcp/client"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/recovery/delivery"
)

// Store implements pipeline.Storable. It leaves out all that belongs to the agent's connection, since the call will
// go over a link.
func (x *exchange) Store(stored *delivery.Call) (whyNot string) {
	req := &x.req
	switch {
	case !req.is(protocol.CallTool):
		return "only a tools/call can be sent later"
	case req.sse != nil:
		return "the gateway cannot open a session of MCP 2024-11-05 by itself"
	case req.inputDigest != "":
		return "it answers a question of the server's, which will not be open later"
	}
	params := req.message.Params.Without("task", "_meta")
	meta := req.message.Params.Object("_meta").Without("progressToken", metaLaunch, protocol.MetaVersion, protocol.MetaClient, protocol.MetaCapabilities)
	for _, member := range meta {
		if len(config.WithoutCredentials(http.Header{http.CanonicalHeaderKey(member.Name): nil})) == 0 {
			return "it has a credential in its _meta, and the gateway stores none"
		}
	}
	if len(meta) > 0 {
		params = params.With("_meta", meta.JSON())
	}
	stored.MCP, stored.Body, stored.Host, stored.Transport = true, params.JSON(), req.from.Host, http.Header{}
	stored.Path, stored.Peer = req.upstream.MCP.Path, httpio.Peer(req.from)
	if req.upstream.MCP.Slash {
		stored.Path += "/"
	}
	for name, values := range req.transport {
		if strings.HasPrefix(name, "Mcp-Param-") {
			stored.Transport[name] = values
		}
	}
	return ""
}

// storedCall is the pipeline.Target of a delivery. Like a side call, it goes over a link of its caller's.
type storedCall struct {
	steps  *steps
	stored *delivery.Call
	// req is set by Parse.
	req request
}

// Delivery returns the target that reads a stored tools/call, and sends it.
func (s *Server) Delivery(p *pipeline.Pipeline, stored *delivery.Call) pipeline.Target {
	return &storedCall{steps: s.stepsFor(p), stored: stored}
}

// Destination implements pipeline.Target.
func (x *storedCall) Destination() *config.Upstream { return nil }

// Parse implements pipeline.Target.
func (x *storedCall) Parse(c *call.Call) (pipeline.Parsed, *call.Problem) {
	p := x.steps.parser
	u := p.config.MCPServer(c.Upstream, x.stored.Path)
	params, err := protocol.ParseObject(x.stored.Body)
	if err != nil || u == nil || u.Merged() {
		return pipeline.Parsed{}, call.Refusef(call.NotFound, "This call was not sent, because the config no longer has the MCP server %s.", c.Upstream)
	}
	from := &http.Request{Method: http.MethodPost, Host: x.stored.Host, RemoteAddr: x.stored.Peer, Header: c.Header}
	if problem := httpio.AdmitStored(from, c, u); problem != nil {
		return pipeline.Parsed{}, problem
	}
	req := request{
		from: from, transport: x.stored.Transport, message: protocol.Request(client.NewID(), protocol.CallTool, params),
		call: c, upstream: u, session: session{detached: true},
	}
	req.owner, req.boundTo = p.callerNames(c)
	if x.req, err = describe(req); err != nil {
		return categorize(x.req), httpio.BadRequest(err)
	}
	parsed := categorize(x.req)
	if needsCatalog(x.req.tool) {
		parsed.Resolver = x
	}
	return parsed, nil
}

// Resolve implements pipeline.Resolver.
func (x *storedCall) Resolve(ctx context.Context, _ *call.Call, breaker *call.Problem) (call.Result, *call.Problem) {
	return x.steps.resolver.resolve(ctx, x.req, breaker)
}

// Send implements pipeline.Target. A refusal is kept for the agent, who would take a replay of anything but an
// error for a success. So a bare HTTP status becomes a result with isError.
func (x *storedCall) Send(ctx context.Context, attempt pipeline.Attempt) call.Result {
	result := sideCall{client: x.steps.forwarder.client, req: x.req}.Send(ctx, attempt)
	if result.Outcome != call.Failed {
		return result
	}
	response := result.Response
	if answer, _ := protocol.ParseObject(response.Body); !answer.Bool("isError") && response.Header.Get(errorHeader) == "" {
		text := "The server refused this call: " + httpio.Excerpt(response)
		response.Body = protocol.TextResult(text).With("isError", jsontext.Value("true")).JSON()
		response.Header.Set("Content-Type", "application/json")
	}
	return result
}
