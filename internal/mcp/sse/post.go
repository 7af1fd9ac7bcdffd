package sse

import (
	"context"
	"net/http"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/mcp/client"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// Post is one POST of an agent's in a session. The POST of a request is accepted with 202 while
// the request is still in the pipeline, and the response follows on the session's stream.
type Post struct {
	accepted chan struct{}
	accept   func()

	// Join sets these. id is nil unless the message is a request.
	session *Session
	id      jsontext.Value
	freeID  func()
	leave   func()
}

// NewPost returns a POST that has not joined its session yet.
func NewPost() *Post {
	p := &Post{accepted: make(chan struct{}), leave: func() {}}
	p.accept = sync.OnceFunc(func() { close(p.accepted) })
	return p
}

// Join adds the POST's message to a session, or refuses it at once. cancel is called when the
// agent closes the session's stream, and at the latest by Leave.
func (p *Post) Join(s *Session, m *protocol.Message, cancel func()) *call.Problem {
	var id jsontext.Value
	if m.IsRequest() {
		id = m.ID
	}
	if problem := s.join(id); problem != nil {
		return problem
	}
	p.session, p.id = s, id
	p.freeID = sync.OnceFunc(func() { s.freeID(id) })
	stop := context.AfterFunc(s.agent, cancel)
	p.leave = func() {
		stop()
		cancel()
		p.freeID()
		s.leave()
	}
	return nil
}

// NoteWrite counts the POST's message as a write that was sent, until Leave.
func (p *Post) NoteWrite() {
	p.session.writes.Add(1)
	leave := p.leave
	p.leave = func() {
		p.session.writes.Add(-1)
		leave()
	}
}

// Leave must be called when the message has been answered, whether or not it joined a session.
func (p *Post) Leave() { p.leave() }

// Accepted is closed when the POST is to be answered with 202. From then on, only the HTTP handler
// may use the POST's body and its ResponseWriter.
func (p *Post) Accepted() <-chan struct{} { return p.accepted }

// IsAccepted reports whether Accepted is closed.
func (p *Post) IsAccepted() bool {
	select {
	case <-p.accepted:
		return true
	default:
		return false
	}
}

// AcceptRequest accepts the POST if its message is a request. The POST of any other message stays
// open until the server has it, so that the agent's next message cannot overtake it.
func (p *Post) AcceptRequest() {
	if p.id != nil {
		p.accept()
	}
}

// Emit writes an event on the stream of the session that the POST has joined.
func (p *Post) Emit(e protocol.Event) { p.session.emit(e) }

// Respond puts the answer to a request on the session's stream, and reports true. For any other
// message it reports false, and r must be written as the answer to the POST itself.
func (p *Post) Respond(r *client.Reply) bool {
	if p.id == nil {
		// A body here is a refusal. Clients do not read the body of a 200, so it needs another status.
		if r.Status == http.StatusOK && r.Response != nil {
			r.Status = http.StatusServiceUnavailable
		}
		return false
	}
	p.accept()
	response := r.Response
	if response == nil {
		response = r.StatusError(p.id)
	}
	p.freeID()
	p.Emit(protocol.Event{Type: "message", Data: response.Raw})
	return true
}
