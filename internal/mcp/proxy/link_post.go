package proxy

import (
	"context"
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// post is peer.post over the link. Nothing that belongs to the link's session comes
// out of it: not its id, its cookies, its events' ids or the server's own requests.
func (l link) post(ctx context.Context, p peer, m *protocol.Message, harmless bool, to listener) (*reply, bool, error) {
	over, sending := l.adapt(p, m)
	// Agents that share a link may well choose the same id at the same time.
	renamed := l.Session != "" && m.IsRequest()
	if renamed {
		sending = sending.With("id", ownID())
	}
	r, sent, err := over.post(ctx, sending, harmless, shield(ctx, over, to))
	if err != nil {
		if cause := context.Cause(ctx); renamed && sent && (errors.Is(cause, context.Canceled) || errors.Is(cause, errCancelled)) {
			tell(ctx, over, protocol.Request(nil, protocol.Cancelled, protocol.Object{{Name: "requestId", Value: sending.ID}}))
		}
		return nil, sent, err
	}
	r.conceal()
	if r.event != nil {
		r.event.ID, r.event.HasID = "", false
	}
	if r.response != nil && r.response.Answers(sending.ID) {
		r.response = translate(r, m).With("id", m.ID)
	}
	return r, sent, nil
}

// conceal takes what belongs to a link out of the headers that an agent may get.
func (r *reply) conceal() {
	if set := r.header["Set-Cookie"]; set != nil {
		r.cookies = set
	}
	r.header.Del("Set-Cookie")
	r.header.Del(protocol.SessionHeader)
}

// translate puts a response into the era of its request.
func translate(r *reply, request *protocol.Message) *protocol.Message {
	switch result, stateless := r.result(), request.Version() != ""; {
	case result != nil && stateless && result.Get("resultType") == nil:
		return r.response.With("result", result.With("resultType", protocol.Quote("complete")).JSON())
	case !stateless && result.Text("resultType") == "input_required":
		// The client would take it for an empty success.
		return protocol.Failure(request.ID, protocol.MissingCapability,
			"The tool needs more input, which it can ask only of a client that speaks MCP "+protocol.Stateless+".", nil)
	default:
		return r.response
	}
}

// shield returns a listener that answers the server's requests itself. A link
// declares no capabilities, so all but ping are refused.
func shield(ctx context.Context, over peer, to listener) listener {
	inner := to
	inner.opened = func(r *reply) {
		if r.conceal(); to.opened != nil {
			to.opened(r)
		}
	}
	inner.event = func(e protocol.Event) {
		switch m := e.Message(); {
		case m == nil && e.HasID: // only primes a resumption
		case m != nil && m.IsRequest() && m.Method == "ping":
			tell(ctx, over, protocol.Success(m.ID, jsontext.Value("{}")))
		case m != nil && m.IsRequest():
			tell(ctx, over, protocol.Failure(m.ID, protocol.MethodNotFound, "This client cannot be asked anything.", nil))
		case to.event != nil:
			e.ID, e.HasID = "", false
			to.event(e)
		}
	}
	return inner
}

// tell sends a message that has no response. If it is lost, the request that it is
// about runs into its time-out.
func tell(ctx context.Context, over peer, m *protocol.Message) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTime)
	defer cancel()
	_, _, _ = over.forOwn(m).post(ctx, m, false, listener{})
}
