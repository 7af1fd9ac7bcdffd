package stdio

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

const (
	// OwnerHeader names the caller whose process is to get a request.
	OwnerHeader = "Toolgw-Owner"
	// KeepHeader in an initialize has its process kept as if the session had a stream open.
	KeepHeader = "Toolgw-Keep"
)

// olderVersions are those that a client is granted though its process began with a
// later one. It would else have to disconnect.
var olderVersions = []string{"2024-11-05", "2025-03-26", protocol.NoBatches}

// RoundTrip serves one request of Streamable HTTP. It calls the GotConn hook of the
// request's httptrace just before it writes the request's first byte to a process,
// and never otherwise, and WroteRequest after the last.
func (s *Server) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx, owner, in := r.Context(), r.Header.Get(OwnerHeader), session(r.Header.Get(protocol.SessionHeader))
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
	m, err := protocol.Parse(body)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the message for the command: %w", err)
	case !m.IsRequest():
		return s.tell(ctx, owner, in, m)
	case m.Method == protocol.Initialize:
		return s.beginSession(ctx, owner, m, r.Header.Get(KeepHeader) != "")
	case m.Version() >= protocol.Stateless:
		return s.serveStateless(ctx, owner, m)
	default:
		return s.serveSession(ctx, owner, in, m)
	}
}

func (s *Server) beginSession(ctx context.Context, owner string, m *protocol.Message, keep bool) (*http.Response, error) {
	in := newSession(m.Params, s.pool.now())
	at := s.seatOf(owner, in)
	s.takeSpare(at, m.Params)
	p, err := s.use(ctx, at, "")
	if err != nil {
		return nil, err
	}
	defer p.leave()
	response, err := p.initialize(ctx, m.Params)
	if err != nil {
		s.endSession(owner, in) // a client that tries again finds the process further on
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	p.kept = p.kept || keep
	if s.command.PerCaller { // the caller's last process may have ended while this one was waited for
		in = newSession(m.Params, s.pool.now())
	}
	return welcome(m, response, in), nil
}

func (s *Server) serveSession(ctx context.Context, owner string, in session, m *protocol.Message) (*http.Response, error) {
	p, err := s.use(ctx, s.seatOf(owner, in), in)
	if errors.Is(err, errEnded) {
		return notFound(m), nil
	}
	if err != nil {
		return nil, err
	}
	defer p.leave()
	response, err := p.initialize(ctx, in.hello())
	switch {
	case err != nil:
		return nil, err
	case response.Error != nil:
		return nil, errors.New("the command's new process refused to be initialized")
	default:
		return p.serve(ctx, in, m)
	}
}

// welcome answers a client's initialize with the process's response to its own.
func welcome(m, response *protocol.Message, in session) *http.Response {
	if response = response.With("id", m.ID); response.Error != nil {
		return whole(http.StatusOK, response)
	}
	result, _ := protocol.ParseObject(response.Result)
	if asked := m.Params.Text("protocolVersion"); slices.Contains(olderVersions, asked) && asked < result.Text("protocolVersion") {
		response = response.With("result", result.With("protocolVersion", protocol.Quote(asked)).JSON())
	}
	answer := whole(http.StatusOK, response)
	answer.Header.Set(protocol.SessionHeader, string(in))
	return answer
}

func (s *Server) serveStateless(ctx context.Context, owner string, m *protocol.Message) (*http.Response, error) {
	if !s.knownOld(owner) {
		p, err := s.use(ctx, seat{owner: owner, stateless: true}, "")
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
	return whole(http.StatusBadRequest, protocol.Failure(m.ID, protocol.MethodNotFound, "This server needs a session. Begin with initialize.", nil)), nil
}

// serve answers with JSON, or with a stream if anything comes before the response.
func (p *process) serve(ctx context.Context, in session, m *protocol.Message) (*http.Response, error) {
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
	case c.stateless && first.Code() == protocol.MethodNotFound:
		return whole(http.StatusNotFound, first), nil
	default:
		return whole(http.StatusOK, first), nil
	}
}

// tell passes on a notification or a response. Neither is worth a new process.
func (s *Server) tell(ctx context.Context, owner string, in session, m *protocol.Message) (*http.Response, error) {
	s.mu.Lock()
	at := s.seatOf(owner, in)
	p, ended := s.processes[at], s.hasEnded(at, in)
	ready := p != nil && p.hello != nil && !p.stopping()
	s.mu.Unlock()
	var err error
	switch {
	case ended:
		return notFound(&protocol.Message{}), nil
	case m.IsResponse() && (!ready || p.unmarked(m) == nil):
		return whole(http.StatusBadRequest, protocol.Failure(nil, protocol.InvalidRequest, "The process that asked has ended, or runs on another replica.", nil)), nil
	case m.IsResponse():
		err = p.write(ctx, p.unmarked(m))
	case !ready, m.Method == protocol.Initialized:
	case m.Method == protocol.Cancelled:
		p.cancelFor(in, m)
	default:
		err = p.write(ctx, m)
	}
	if err != nil {
		return nil, err
	}
	return empty(http.StatusAccepted), nil
}

// listen opens a GET stream. It starts no process, but shows that its session is open.
func (s *Server) listen(ctx context.Context, owner string, in session) *http.Response {
	if in == "" {
		return empty(http.StatusMethodNotAllowed)
	}
	at, l := s.seatOf(owner, in), newStream(in)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hasEnded(at, in) {
		return notFound(&protocol.Message{})
	}
	if s.listeners[at] = append(s.listeners[at], l); s.retired {
		l.end(io.EOF)
	}
	if p := s.processes[at]; p != nil {
		p.offerWaiting(l)
	}
	return streamed(&events{ctx: ctx, from: l, close: func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.listeners[at] = slices.DeleteFunc(s.listeners[at], func(other *stream) bool { return other == l })
		if len(s.listeners[at]) == 0 {
			delete(s.listeners, at)
		}
		if p := s.processes[at]; p != nil {
			p.used = time.Now()
			p.review()
		}
	}})
}

// notFound has a client begin a new session.
func notFound(m *protocol.Message) *http.Response {
	return whole(http.StatusNotFound, protocol.Failure(m.ID, protocol.InvalidRequest,
		"This session has ended, and its process has been stopped. Initialize a new one.", nil))
}

func empty(status int) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: http.NoBody}
}

func whole(status int, m *protocol.Message) *http.Response {
	return &http.Response{
		StatusCode: status, Header: http.Header{"Content-Type": {"application/json"}},
		Body: io.NopCloser(bytes.NewReader(m.Raw)), ContentLength: int64(len(m.Raw)),
	}
}

func streamed(body *events) *http.Response {
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: body, ContentLength: -1}
}
