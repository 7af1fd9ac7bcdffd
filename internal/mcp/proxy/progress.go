package proxy

import (
	"slices"
	"sync"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// progress is a sign that a request is alive, which came on the session's stream and not
// on the request's own. The transport of 2024-11-05 has no other, and servers that answer
// in plain JSON use it too.
type progress struct {
	Session string `json:"session"`
	// Token is the IDKey of the request's progress token.
	Token string `json:"token,omitempty"`
	// Asks is set in place of Token if the server has asked the client something. It does
	// not say for which request, so it counts for all.
	Asks bool `json:"asks,omitzero"`
}

// progressIn reports whether a message on a session's stream is such a sign.
func progressIn(session string, m *protocol.Message) (progress, bool) {
	if m.IsRequest() {
		return progress{Session: session, Asks: true}, m.Method != "ping" && m.Method != "roots/list"
	}
	token := protocol.IDKey(m.Params.Get("progressToken"))
	return progress{Session: session, Token: token}, m.Method == protocol.Progress && token != ""
}

// audience holds the requests that progress may concern. The zero value is empty.
type audience struct {
	mu        sync.Mutex
	bySession map[string][]*hearer
}

type hearer struct {
	token string
	heard func(progress)
}

func (a *audience) join(session string, request *protocol.Message, heard func(progress)) (leave func()) {
	h := &hearer{token: protocol.IDKey(request.Params.Object("_meta").Get("progressToken")), heard: heard}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.bySession == nil {
		a.bySession = map[string][]*hearer{}
	}
	a.bySession[session] = append(a.bySession[session], h)
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.bySession[session] = slices.DeleteFunc(a.bySession[session], func(other *hearer) bool { return other == h })
		if len(a.bySession[session]) == 0 {
			delete(a.bySession, session)
		}
	}
}

// tell reports whether the progress has reached the one request that it is about.
func (a *audience) tell(p progress) (found bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, h := range a.bySession[p.Session] {
		if p.Asks || p.Token == h.token {
			h.heard(p)
			found = !p.Asks
		}
	}
	return found
}
