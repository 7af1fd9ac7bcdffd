package stdio

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/toolgw/toolgw/internal/mcpwire"
)

// OwnerHeader names the caller whose process is to get a request.
const OwnerHeader = "Toolgw-Owner"

// olderVersions are those that a client is granted though its process began with a
// later one. It would else have to disconnect.
var olderVersions = []string{"2024-11-05", "2025-03-26", mcpwire.NoBatches}

// RoundTrip serves one request of Streamable HTTP. It calls the GotConn hook of the
// request's httptrace just before it writes the request's first byte to a process,
// and never otherwise.
func (s *Server) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx, owner, in := r.Context(), r.Header.Get(OwnerHeader), session(r.Header.Get(mcpwire.SessionHeader))
	body, err := io.ReadAll(r.Body)
	if err = errors.Join(err, r.Body.Close()); err != nil {
		return nil, err
	}
	switch r.Method {
	case http.MethodGet:
		return s.listen(ctx, owner, in), nil
	case http.MethodDelete:
		s.endSession(owner, in)
		return empty(http.StatusNoContent), nil
	}
	m, err := mcpwire.Parse(body)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the message for the command: %w", err)
	case !m.IsRequest():
		return s.tell(ctx, owner, in, m)
	case m.Version() >= mcpwire.Stateless && m.Method != mcpwire.Initialize:
		return s.serveStateless(ctx, owner, m)
	default:
		return s.serveSession(ctx, owner, in, m)
	}
}

func (s *Server) serveSession(ctx context.Context, owner string, in session, m *mcpwire.Message) (*http.Response, error) {
	p, err := s.use(ctx, seat{owner: owner})
	if err != nil {
		return nil, err
	}
	defer p.leave()
	hello := m.Params
	if m.Method != mcpwire.Initialize {
		hello = in.hello()
	}
	response, err := p.initialize(ctx, hello)
	switch {
	case err != nil:
		return nil, err
	case m.Method == mcpwire.Initialize:
		return welcome(m, response), nil
	case response.Error != nil:
		return nil, errors.New("the command's new process refused to be initialized")
	default:
		return p.serve(ctx, in, m)
	}
}

// welcome answers a client's initialize with the process's response to its own.
func welcome(m, response *mcpwire.Message) *http.Response {
	if response = response.With("id", m.ID); response.Error != nil {
		return whole(http.StatusOK, response)
	}
	result, _ := mcpwire.ParseObject(response.Result)
	if asked := m.Params.Text("protocolVersion"); slices.Contains(olderVersions, asked) && asked < result.Text("protocolVersion") {
		response = response.With("result", result.With("protocolVersion", mcpwire.Quote(asked)).JSON())
	}
	answer := whole(http.StatusOK, response)
	answer.Header.Set(mcpwire.SessionHeader, string(newSession(m.Params)))
	return answer
}

func (s *Server) serveStateless(ctx context.Context, owner string, m *mcpwire.Message) (*http.Response, error) {
	if !s.knownOld(owner) {
		p, err := s.use(ctx, seat{owner: owner, stateless: true})
		if err != nil {
			return nil, err
		}
		defer p.leave()
		if stateless, err := p.isStateless(ctx, m); err != nil {
			return nil, err
		} else if stateless {
			return p.serve(ctx, "", m)
		}
	}
	// A 400 with none of the stateless revision's own errors has a client fall back.
	return whole(http.StatusBadRequest, mcpwire.Failure(m.ID, mcpwire.MethodNotFound, "This server needs a session. Begin with initialize.", nil)), nil
}

// serve answers with JSON, or with a stream if anything comes before the response.
func (p *process) serve(ctx context.Context, in session, m *mcpwire.Message) (*http.Response, error) {
	c, err := p.send(ctx, in, m)
	if err != nil {
		return nil, err
	}
	first, err := c.next(ctx)
	switch {
	case err != nil:
		p.abandon(c)
		return nil, err
	case !first.IsResponse():
		return streamed(&events{ctx: ctx, from: c.stream, unread: encodeEvent(first), close: func() { p.abandon(c) }}), nil
	case c.stateless && statelessRefusal(first):
		return whole(http.StatusBadRequest, first), nil
	case c.stateless && first.Code() == mcpwire.MethodNotFound:
		return whole(http.StatusNotFound, first), nil
	default:
		return whole(http.StatusOK, first), nil
	}
}

// tell passes on a notification or a response. Neither is worth a new process.
func (s *Server) tell(ctx context.Context, owner string, in session, m *mcpwire.Message) (*http.Response, error) {
	s.mu.Lock()
	p := s.processes[seat{owner: owner}]
	ready := p != nil && p.hello != nil && !p.stopping()
	s.mu.Unlock()
	var err error
	switch {
	case m.IsResponse() && (!ready || p.unmarked(m) == nil):
		return whole(http.StatusBadRequest, mcpwire.Failure(nil, mcpwire.InvalidRequest, "The process that asked has ended, or runs on another replica.", nil)), nil
	case m.IsResponse():
		err = p.write(ctx, p.unmarked(m))
	case !ready, m.Method == mcpwire.Initialized:
	case m.Method == mcpwire.Cancelled:
		p.cancelFor(in, m)
	default:
		err = p.write(ctx, m)
	}
	if err != nil {
		return nil, err
	}
	return empty(http.StatusAccepted), nil
}

// listen opens a GET stream, which neither starts a process nor keeps one.
func (s *Server) listen(ctx context.Context, owner string, in session) *http.Response {
	if in == "" {
		return empty(http.StatusMethodNotAllowed)
	}
	l := newStream(in)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listeners[owner] = append(s.listeners[owner], l); s.retired {
		l.end(io.EOF)
	}
	if p := s.processes[seat{owner: owner}]; p != nil {
		p.offerWaiting(l)
	}
	return streamed(&events{ctx: ctx, from: l, close: func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.listeners[owner] = slices.DeleteFunc(s.listeners[owner], func(other *stream) bool { return other == l })
		if len(s.listeners[owner]) == 0 {
			delete(s.listeners, owner)
		}
	}})
}

func (s *Server) endSession(owner string, in session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.listeners[owner] {
		if l.session == in {
			l.end(io.EOF)
		}
	}
}

func empty(status int) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: http.NoBody}
}

func whole(status int, m *mcpwire.Message) *http.Response {
	return &http.Response{
		StatusCode: status, Header: http.Header{"Content-Type": {"application/json"}},
		Body: io.NopCloser(bytes.NewReader(m.Raw)), ContentLength: int64(len(m.Raw)),
	}
}

func streamed(body *events) *http.Response {
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: body, ContentLength: -1}
}
