package proxy

import (
	"context"
	"slices"
	"sync"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// progress is a sign that the server is still working on a request, which came on the session's
// stream. Progress comes that way when a request has no stream of its own: in the transport of
// 2024-11-05, and from a server that answers in plain JSON.
type progress struct {
	// Session is the session's name.
	Session string `json:"session"`
	// Token is the protocol.IDKey of the request's progress token.
	Token string `json:"token,omitempty"`
	// Asks is set in place of Token if the server has asked the client something. The server does
	// not say for which request, so it counts for all requests of the session.
	Asks bool `json:"asks,omitzero"`
}

// progressIn returns the progress that a message on a session's stream shows, if it shows any.
func progressIn(session string, m *protocol.Message) (progress, bool) {
	if m.IsRequest() {
		// A client answers these two by itself, so no request is waiting for a person.
		return progress{Session: session, Asks: true}, m.Method != "ping" && m.Method != "roots/list"
	}
	token := protocol.IDKey(m.Params.Get("progressToken"))
	return progress{Session: session, Token: token}, m.Method == protocol.Progress && token != ""
}

// progressWatchers takes progress to the running requests that it is about.
type progressWatchers struct {
	signals signals

	mu        sync.Mutex
	bySession map[string][]*progressWatcher
}

type progressWatcher struct {
	token      string
	onProgress func(progress)
}

func newProgressWatchers(signals signals) *progressWatchers {
	return &progressWatchers{signals: signals, bySession: map[string][]*progressWatcher{}}
}

// watch has onProgress called for each sign of progress on a request, until stop is called.
func (ws *progressWatchers) watch(session string, m *protocol.Message, onProgress func(progress)) (stop func()) {
	w := &progressWatcher{token: protocol.IDKey(m.Params.Object("_meta").Get("progressToken")), onProgress: onProgress}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.bySession[session] = append(ws.bySession[session], w)
	return func() {
		ws.mu.Lock()
		defer ws.mu.Unlock()
		ws.bySession[session] = slices.DeleteFunc(ws.bySession[session], func(other *progressWatcher) bool { return other == w })
		if len(ws.bySession[session]) == 0 {
			delete(ws.bySession, session)
		}
	}
}

// deliver tells the requests in this gateway of progress. It reports true if the progress was about
// one request and has reached it, so that no other replica needs it.
func (ws *progressWatchers) deliver(p progress) (found bool) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.bySession[p.Session] {
		if p.Asks || p.Token == w.token {
			w.onProgress(p)
			found = !p.Asks
		}
	}
	return found
}

// broadcast tells other replicas of progress. If that fails, the request may time out.
func (ws *progressWatchers) broadcast(ctx context.Context, p progress) {
	if ws.signals.hasReplicas() {
		_ = ws.signals.send(ctx, signal{Progress: &p})
	}
}
