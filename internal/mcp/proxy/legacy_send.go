package proxy

import (
	"context"
	"errors"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

var errStreamEnded = errors.New("the server's event stream ended")

// arrival is what came on the server's stream for a request.
type arrival struct {
	response *protocol.Message
	err      error
}

// post is peer.post in the session. Each sending of a request has an id of its own,
// so that a late response is never taken for that of a later request.
func (l *legacy) post(ctx context.Context, p peer, m *protocol.Message, harmless bool, to listener) (_ *reply, sent bool, err error) {
	select {
	case <-l.broken:
		return nil, false, errStreamEnded
	default:
	}
	p.at = l.at
	p.header.Del(protocol.SessionHeader)
	p.header.Set("Content-Type", "application/json")
	if !m.IsRequest() {
		if m = l.withAlias(m); m == nil {
			return localReply(http.StatusAccepted, nil), false, nil
		}
		return p.post(ctx, m, harmless, listener{})
	}

	// The response may come before the POST is answered.
	alias := ownID()
	arrivals := l.expect(m, alias)
	r, sent, err := p.post(ctx, m.With("id", alias), harmless, listener{sent: to.sent})
	if errors.Is(err, errNoResponse) && to.sent != nil { // accepted
		to.sent()
	}
	if errors.Is(err, errNoResponse) || len(arrivals) > 0 {
		r, err = l.await(ctx, arrivals)
		sent = true
	}
	if err != nil && sent && ctx.Err() != nil && to.late != nil {
		to.late(context.Cause(ctx), func(ctx context.Context) (*reply, error) {
			defer l.abandon(alias)
			return l.await(ctx, arrivals)
		})
		return nil, true, err
	}
	l.abandon(alias)
	if r != nil && r.response != nil {
		r.response = r.response.With("id", m.ID)
	}
	return r, sent, err
}

func (l *legacy) await(ctx context.Context, arrivals <-chan arrival) (*reply, error) {
	var a arrival
	select {
	case a = <-arrivals:
	case <-l.broken:
		a.err = errStreamEnded
	case <-ctx.Done():
		a.err = context.Cause(ctx)
	}
	if len(arrivals) > 0 { // it came at the same moment
		a = <-arrivals
	}
	if a.err != nil {
		return nil, a.err
	}
	return localReply(http.StatusOK, a.response), nil
}

// withAlias has a cancellation name its request as the server knows it, or returns
// nil if the server does not.
func (l *legacy) withAlias(m *protocol.Message) *protocol.Message {
	if m.Method != protocol.Cancelled {
		return m
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	alias := l.aliases[protocol.IDKey(m.Params.Get("requestId"))]
	if alias == nil {
		return nil
	}
	return m.With("params", m.Params.With("requestId", alias).JSON())
}

func (l *legacy) expect(m *protocol.Message, alias jsontext.Value) <-chan arrival {
	arrivals := make(chan arrival, 1)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiters[protocol.IDKey(alias)] = arrivals
	if _, agents := l.aliases[protocol.IDKey(m.ID)]; agents {
		l.aliases[protocol.IDKey(m.ID)] = alias
	}
	return arrivals
}

func (l *legacy) abandon(alias jsontext.Value) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.waiters, protocol.IDKey(alias))
}

// deliver hands over what has come for the request with an alias, if that still waits.
func (l *legacy) deliver(alias jsontext.Value, a arrival) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if arrivals := l.waiters[protocol.IDKey(alias)]; arrivals != nil {
		delete(l.waiters, protocol.IDKey(alias))
		arrivals <- a
	}
}
