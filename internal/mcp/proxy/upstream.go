package proxy

import (
	"context"
	"maps"
	"net/http"

	"github.com/toolgw/toolgw/internal/mcp/client"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/upstream"
)

// upstreamClient sends messages for a request by the way that its session needs: directly, in a
// session of 2024-11-05, or over a link. Its errors follow the rules of package client.
type upstreamClient struct {
	links   *client.Links
	maxBody int64
}

// peer returns a server as the request's caller reaches it.
func (u upstreamClient) peer(req *request, endpoint *upstream.Endpoint, grant upstream.Grant) client.Peer {
	p := client.Peer{Endpoint: endpoint, Grant: grant, From: req.from, Query: req.call.Query, Header: req.call.Header.Clone(), Limit: u.maxBody}
	maps.Copy(p.Header, req.transport)
	endpoint.SetOwner(p.Header, req.owner)
	if req.session.id != "" && !req.session.detached {
		p.Header.Set(protocol.SessionHeader, req.session.id)
	}
	if req.sse != nil && req.upstream.IsOther() {
		p.From = req.sse.Server.From // it says whether the agent is local, which a POST that was handed over does not
	}
	if endpoint.URL == req.upstream.URL && req.upstream.MCP.Slash {
		p.Path = "/"
	}
	return p
}

// send sends the request itself, to the attempt's endpoint.
func (u upstreamClient) send(ctx context.Context, req *request, attempt pipeline.Attempt, l client.Listener) (*client.Reply, error) {
	p := u.peer(req, attempt.Endpoint, attempt.Grant)
	if attempt.Key != "" {
		p.Header[req.tool.KeyHeader] = []string{attempt.Key}
	}
	if req.message == nil {
		if answer := openAnswerOf(req.from); answer != nil {
			return p.ReadOpen(ctx, answer, l)
		}
		return p.SendBodyless(ctx, req.from.Method, l)
	}
	// A harmless request may use a connection that has long been idle, which the server may be just
	// closing. That is worth the risk only for a read that can be retried.
	out := client.Request{Message: req.message, Harmless: attempt.Harmless && req.tool.Retries > 0, Listener: l}
	if attempt.Fallback != "" {
		return u.postToFallback(ctx, req, attempt, p, out)
	}
	return u.post(ctx, req, p, out)
}

// notify sends a message of the gateway's own that has no response, even if ctx has ended. If the
// message is lost, the request that it is about runs into its time-out.
func (u upstreamClient) notify(ctx context.Context, req *request, attempt pipeline.Attempt, m *protocol.Message) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), client.NotifyTime)
	defer cancel()
	_, _ = u.post(ctx, req, u.peer(req, attempt.Endpoint, attempt.Grant).ForOwn(m), client.Request{Message: m})
}

// post sends a message to the request's own upstream, in the request's session.
func (u upstreamClient) post(ctx context.Context, req *request, p client.Peer, out client.Request) (*client.Reply, error) {
	switch {
	case req.sse != nil:
		return req.sse.Send(ctx, p, out)
	case needsLink(req, out.Message):
		return u.postOverLink(ctx, req, p, out)
	default:
		return p.Post(ctx, out)
	}
}

// needsLink reports whether a message for the request's own upstream goes over a link.
func needsLink(req *request, m *protocol.Message) bool {
	if req.session.detached {
		return true
	}
	// If the upstream has a fallback or a queue, the gateway may have answered server/discover while the
	// server was down. The agent is then stateless although the server may not be, and a link translates.
	return (m.Method == protocol.CallTool || m.Method == protocol.ListTools) && req.upstream.ServesWhileAway() && req.stateless()
}

// linkName names the link to the request's own upstream. Each of a caller's sessions has its own.
func linkName(req *request) string {
	return req.upstream.Server() + " " + req.owner + " " + req.session.id
}

func (u upstreamClient) postOverLink(ctx context.Context, req *request, p client.Peer, out client.Request) (*client.Reply, error) {
	// A command's process holds what the agent has done in its session. So the process is kept for
	// as long as that session, and a 404 from it must reach the agent and end the session.
	post, holdsState := u.links.Post, req.session.id != "" && p.Endpoint.IsCommand()
	if holdsState {
		post, p.Header = u.links.PostInSession, p.Header.Clone()
		upstream.KeepProcess(p.Header)
	}
	reply, err := post(ctx, p, linkName(req), out)
	if err != nil || req.call.Via == "" || holdsState && reply.Status == http.StatusNotFound {
		return reply, err
	}
	return withoutHTTPRefusal(reply, out.Message), nil
}

func (u upstreamClient) postToFallback(ctx context.Context, req *request, attempt pipeline.Attempt, p client.Peer, out client.Request) (*client.Reply, error) {
	out.Message = withoutTasks(out.Message)
	if attempt.Tool != "" {
		out.Message = withParam(out.Message, "name", protocol.Quote(attempt.Tool))
	}
	if attempt.Upstream != "" {
		dropCredentials(p.Header)
		maps.DeleteFunc(p.Header, func(name string, _ []string) bool { return name != req.tool.KeyHeader && p.Endpoint.Drops(name) })
	}
	reply, err := u.links.Post(ctx, p, req.upstream.Name+" fallback "+attempt.Upstream+" "+req.owner, out)
	if err != nil {
		return nil, err
	}
	return withoutHTTPRefusal(reply, out.Message), nil
}

// withoutHTTPRefusal turns a 4xx status into a JSON-RPC error of the one request. It is for servers
// that the agent did not choose: a fallback, or a member of a merged upstream. The agent would take
// their status for the end of its own session, or for a demand to sign in.
func withoutHTTPRefusal(reply *client.Reply, m *protocol.Message) *client.Reply {
	if reply.Status/100 != 4 {
		return reply
	}
	// The server's own error is kept if a client can act on its code. Any other becomes InvalidRequest.
	response := reply.Response
	if response == nil || !response.Answers(m.ID) || response.Code() != protocol.InternalError && !comesBeforeActing(response.Code()) {
		text := "The server answered " + http.StatusText(reply.Status) + "."
		if response != nil {
			text += " " + response.Error.Text("message")
		}
		response = protocol.Failure(m.ID, protocol.InvalidRequest, text, nil)
	}
	rewritten := client.NewReply(http.StatusOK, response)
	rewritten.Original = reply
	return rewritten
}
