package mcptool

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/mcpwire"
)

var errStreamEnded = errors.New("the server's event stream ended")

// waiter is a request that waits for its response on the server's stream.
type waiter struct {
	response chan *mcpwire.Message
	// progress is the IDKey of its progress token, if it has one.
	progress string
	heard    func(*mcpwire.Message)
	sent     atomic.Bool
}

// post is peer.post in the session. Each sending of a request has an id of its own,
// so that a late response is never taken for that of a later request.
func (l *legacy) post(ctx context.Context, p peer, m *mcpwire.Message, harmless bool, to listener) (_ *reply, sent bool, err error) {
	select {
	case <-l.broken:
		return nil, false, errStreamEnded
	default:
	}
	p.at = l.at
	p.header.Del(mcpwire.SessionHeader)
	p.header.Set("Content-Type", "application/json")
	if !m.IsRequest() {
		if m = l.withAlias(m); m == nil {
			return localReply(http.StatusAccepted, nil), false, nil
		}
		return p.post(ctx, m, harmless, listener{})
	}

	// The response may come before the POST is answered.
	alias := ownID()
	w := l.await(m, alias, to)
	defer l.abandon(alias)
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { w.sent.Store(true) }})
	r, sent, err := p.post(traced, m.With("id", alias), harmless, listener{})
	if errors.Is(err, errNoResponse) { // accepted
		select {
		case response := <-w.response:
			return localReply(http.StatusOK, response.With("id", m.ID)), true, nil
		case <-l.broken:
			err = errStreamEnded
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	select {
	case response := <-w.response:
		return localReply(http.StatusOK, response.With("id", m.ID)), true, nil
	default:
	}
	if r != nil && r.response != nil {
		r.response = r.response.With("id", m.ID)
	}
	return r, sent, err
}

// withAlias has a cancellation name its request as the server knows it, or returns
// nil if the server does not.
func (l *legacy) withAlias(m *mcpwire.Message) *mcpwire.Message {
	if m.Method != mcpwire.Cancelled {
		return m
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	alias := l.aliases[mcpwire.IDKey(m.Params.Get("requestId"))]
	if alias == nil {
		return nil
	}
	return m.With("params", m.Params.With("requestId", alias).JSON())
}

func (l *legacy) await(m *mcpwire.Message, alias jsontext.Value, to listener) *waiter {
	w := &waiter{response: make(chan *mcpwire.Message, 1), progress: mcpwire.IDKey(m.Params.Object("_meta").Get("progressToken")), heard: to.heard}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiters[mcpwire.IDKey(alias)] = w
	if _, agents := l.aliases[mcpwire.IDKey(m.ID)]; agents {
		l.aliases[mcpwire.IDKey(m.ID)] = alias
	}
	return w
}

func (l *legacy) abandon(alias jsontext.Value) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.waiters, mcpwire.IDKey(alias))
}

// hear gives a response to the request that waits for it, and tells requests of other
// messages that may concern them. The server does not say for which one it asks.
func (l *legacy) hear(m *mcpwire.Message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if m.IsResponse() {
		if w := l.waiters[mcpwire.IDKey(m.ID)]; w != nil {
			delete(l.waiters, mcpwire.IDKey(m.ID))
			w.response <- m
		}
		return
	}
	asks, progress := m.IsRequest() && m.Method != "ping", mcpwire.IDKey(m.Params.Get("progressToken"))
	for _, w := range l.waiters {
		if w.heard != nil && w.sent.Load() && (asks || progress != "" && progress == w.progress) {
			w.heard(m)
		}
	}
}

// heard gives a request more time, as an event in a stream of its own would.
func (r *relay) heard(m *mcpwire.Message) {
	if r.from == nil {
		r.opened(localReply(http.StatusOK, nil))
	}
	if m.IsRequest() {
		r.clock.Allow(max(r.tool.Timeout, personTime))
	}
	r.clock.Resume()
}
