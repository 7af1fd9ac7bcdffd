package client

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/upstream"
)

// NotifyTime is how long the gateway tries to deliver a message of its own that has no response,
// such as a cancellation.
const NotifyTime = 2 * time.Second

// link is one session of the gateway's own with a server, as it is stored.
type link struct {
	// Version is the revision of MCP that the server speaks.
	Version      string  `json:"version"`
	Session      string  `json:"session,omitempty"`
	Cookies      cookies `json:"cookies,omitempty"`
	Instructions string  `json:"instructions,omitempty"`
}

// post is Peer.Post over the link. The caller sees nothing that belongs to the link's session:
// not its id, its cookies, the ids of its events or the server's own requests.
func (l link) post(ctx context.Context, p Peer, req Request) (*Reply, error) {
	p, m := l.adapt(p, req.Message)
	// Agents that share a link may choose the same id at the same time, so each request gets a new one.
	hasNewID := l.Session != "" && m.IsRequest()
	if hasNewID {
		m = m.With("id", NewID())
	}
	r, err := p.Post(ctx, Request{Message: m, Harmless: req.Harmless, Listener: answeringRequests(ctx, p, req.Listener)})
	if err != nil {
		cause := context.Cause(ctx)
		abandoned := errors.Is(cause, context.Canceled) || errors.Is(cause, ErrCancelled)
		if hasNewID && abandoned && !upstream.IsNotSent(err) {
			notify(ctx, p, Cancellation(m.ID))
		}
		return nil, err
	}
	r.hideSession()
	if r.Event != nil {
		r.Event.ID, r.Event.HasID = "", false
	}
	if r.Response != nil && r.Response.Answers(m.ID) {
		r.Response = r.Response.With("id", req.Message.ID)
		translate(r, req.Message)
	}
	return r, nil
}

// Cancellation returns the notification that cancels the request with an id.
func Cancellation(id jsontext.Value) *protocol.Message {
	return protocol.Request(nil, protocol.Cancelled, protocol.Object{{Name: "requestId", Value: id}})
}

// Decline returns the response to a server's request that no agent can answer. It is an error with
// a code and a text, except that a ping succeeds.
func Decline(request *protocol.Message, code int, text string) *protocol.Message {
	if request.Method == "ping" {
		return protocol.Success(request.ID, jsontext.Value("{}"))
	}
	return protocol.Failure(request.ID, code, text, nil)
}

// isForgotten reports whether the server turned a request down, before doing anything, because
// it has lost the session or now speaks another revision. Servers say so with 404, as the
// specification asks, or with a 400 that holds no response to the request.
func (l link) isForgotten(r *Reply, m *protocol.Message) bool {
	if r.Status == http.StatusBadRequest {
		return r.Response == nil || !r.Response.Answers(m.ID) || r.Response.Code() == protocol.UnsupportedVersion
	}
	return r.Status == http.StatusNotFound && l.Session != ""
}

// adapt rewrites a message and its headers for the link's session and its revision of MCP. The
// message may be stateless while the server is not, or the other way round.
func (l link) adapt(p Peer, m *protocol.Message) (Peer, *protocol.Message) {
	p.Header = p.Header.Clone()
	for _, name := range []string{protocol.SessionHeader, protocol.VersionHeader, protocol.MethodHeader, protocol.NameHeader, protocol.LastEventHeader} {
		p.Header.Del(name)
	}
	l.Cookies.addTo(p.Header)
	p.Header.Set("Accept", "application/json, "+EventStream)
	p.Header.Set("Content-Type", "application/json")
	if l.Version >= protocol.Stateless {
		if m.Version() == "" {
			m = m.With("params", m.Params.WithMeta(protocol.MetaVersion, protocol.Quote(l.Version)).
				WithMeta(protocol.MetaClient, GatewayInfo).WithMeta(protocol.MetaCapabilities, jsontext.Value("{}")).JSON())
		}
		m.SetHeaders(p.Header)
		return p, m
	}
	if m.Version() != "" {
		meta := m.Params.Object("_meta").Without(protocol.MetaVersion, protocol.MetaClient, protocol.MetaCapabilities)
		m = m.With("params", m.Params.With("_meta", meta.JSON()).JSON())
	}
	if l.Version != "" {
		p.Header.Set(protocol.VersionHeader, l.Version)
	}
	if l.Session != "" {
		p.Header.Set(protocol.SessionHeader, l.Session)
	}
	return p, m
}

// translate rewrites a response for the revision of MCP in which the agent made its request.
func translate(r *Reply, request *protocol.Message) {
	result, stateless := r.Result(), request.Version() != ""
	switch {
	case result != nil && stateless && result.Get("resultType") == nil:
		r.Response = r.Response.With("result", result.With("resultType", protocol.Quote("complete")).JSON())
	case !stateless && result.Text("resultType") == "input_required":
		// An older client would take it for an empty success.
		r.Original = new(*r)
		r.Response = protocol.Failure(request.ID, protocol.MissingCapability,
			"The tool needs more input, which it can ask only of a client that speaks MCP "+protocol.Stateless+".", nil)
	}
}

// hideSession removes a link's session id and cookies from the headers, which an agent may get.
func (r *Reply) hideSession() {
	if set := r.Header["Set-Cookie"]; set != nil {
		r.setCookies = set
	}
	r.Header.Del("Set-Cookie")
	r.Header.Del(protocol.SessionHeader)
}

// answeringRequests wraps a listener for a stream on which no agent can answer the server. The
// gateway then answers the server's requests itself, and refuses all but ping, since it declares
// no capabilities. The other events are passed on without their ids.
func answeringRequests(ctx context.Context, p Peer, l Listener) Listener {
	wrapped := l
	wrapped.Opened = func(r *Reply) {
		r.hideSession()
		if l.Opened != nil {
			l.Opened(r)
		}
	}
	wrapped.Event = func(e protocol.Event) {
		switch m := e.Message(); {
		case m == nil && e.HasID: // it only gives an id to resume from
		case m != nil && m.IsRequest():
			notify(ctx, p, Decline(m, protocol.MethodNotFound, "This client cannot be asked anything."))
		case l.Event != nil:
			e.ID, e.HasID = "", false
			l.Event(e)
		}
	}
	return wrapped
}

// notify sends a message that has no response, even if ctx has ended. If the message is lost,
// the request that it is about runs into its time-out.
func notify(ctx context.Context, p Peer, m *protocol.Message) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), NotifyTime)
	defer cancel()
	_, _ = p.ForOwn(m).Post(ctx, Request{Message: m})
}
