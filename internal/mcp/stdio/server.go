package stdio

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

const (
	// OwnerHeader names the caller whose process is to get a request.
	OwnerHeader = "Toolgw-Owner"
	// KeepHeader goes in an initialize request. It keeps the session's process for up to a day
	// even if the session is silent and has no stream open.
	KeepHeader = "Toolgw-Keep"
)

// Server is an http.RoundTripper that serves Streamable HTTP from one command's processes.
type Server struct {
	pool       *Pool
	settings   settings
	holders    int // guarded by the pool's mutex
	supervisor *supervisor
}

// RoundTrip serves one request. It calls the GotConn hook of the request's httptrace just
// before it writes the request's first byte to a process, and WroteRequest after the last. So if
// it fails without having called GotConn, no process has seen the request.
func (s *Server) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx, owner, in := r.Context(), r.Header.Get(OwnerHeader), session(r.Header.Get(protocol.SessionHeader))
	body, err := io.ReadAll(r.Body)
	err = errors.Join(err, r.Body.Close())
	if err != nil {
		return nil, err
	}
	switch r.Method {
	case http.MethodGet:
		return s.listen(ctx, owner, in), nil
	case http.MethodDelete:
		s.supervisor.endSession(owner, in)
		return empty(http.StatusNoContent), nil
	}
	m, err := protocol.Parse(body)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the message for the command: %w", err)
	case !m.IsRequest():
		return s.forward(ctx, owner, in, m)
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
	key := s.supervisor.keyFor(owner, in)
	s.supervisor.takeSpare(key, m.Params)
	p, err := s.supervisor.use(ctx, key, "")
	if err != nil {
		return nil, err
	}
	defer p.release()
	response, err := p.handshake.initialize(ctx, m.Params)
	if err != nil {
		// The process becomes a spare, so a client that tries again need not wait for a
		// slow start from the beginning.
		s.supervisor.endSession(owner, in)
		return nil, err
	}
	if keep {
		p.keep()
	}
	if key.session == "" {
		// The caller's sessions share a process. Its previous one may have been stopped while
		// this request waited, and that has ended every session with an earlier time.
		in = newSession(m.Params, s.pool.now())
	}
	return initializeResponse(m, response, in), nil
}

func (s *Server) serveSession(ctx context.Context, owner string, in session, m *protocol.Message) (*http.Response, error) {
	p, err := s.supervisor.use(ctx, s.supervisor.keyFor(owner, in), in)
	if errors.Is(err, errEnded) {
		return notFound(m), nil
	}
	if err != nil {
		return nil, err
	}
	defer p.release()
	// The process may be new: after a crash, or if the session began on another replica.
	response, err := p.handshake.initialize(ctx, in.initParams())
	if err != nil {
		return nil, err
	}
	if response.Error != nil {
		return nil, errors.New("the command's new process refused to be initialized")
	}
	return serveCall(ctx, p.calls, in, m)
}

func (s *Server) serveStateless(ctx context.Context, owner string, m *protocol.Message) (*http.Response, error) {
	if s.supervisor.needsSessions(owner) {
		return sessionNeeded(m), nil
	}
	p, err := s.supervisor.use(ctx, processKey{owner: owner, stateless: true}, "")
	if err != nil {
		return nil, err
	}
	defer p.release()
	stateless, err := p.handshake.probe(ctx, m, p.saveForSession)
	if err != nil {
		return nil, err
	}
	if !stateless {
		return sessionNeeded(m), nil
	}
	return serveCall(ctx, p.calls, "", m)
}

// sessionNeeded refuses a stateless request. A client falls back to initialize when it gets a
// 400 whose error is not one of the stateless revision's own.
func sessionNeeded(m *protocol.Message) *http.Response {
	return whole(http.StatusBadRequest, protocol.Failure(m.ID, protocol.MethodNotFound, "This server needs a session. Begin with initialize.", nil))
}

// serveCall sends a request to a process. It answers with JSON, or with an event stream if the
// process sends anything before its response.
func serveCall(ctx context.Context, calls *calls, in session, m *protocol.Message) (*http.Response, error) {
	c, err := calls.send(ctx, in, m)
	if err != nil {
		return nil, err
	}
	first, err := c.next(ctx)
	switch {
	case err != nil:
		calls.abandon(c)
		return nil, err
	case !first.IsResponse():
		return streamed(&events{ctx: ctx, from: c.stream, unread: encodeEvent(first), close: func() { calls.abandon(c) }}), nil
	case c.stateless && isStatelessRefusal(first):
		return whole(http.StatusBadRequest, first), nil
	case c.stateless && first.Code() == protocol.MethodNotFound:
		return whole(http.StatusNotFound, first), nil
	default:
		return whole(http.StatusOK, first), nil
	}
}

// forward passes on a client's notification or response. It starts no process for either.
func (s *Server) forward(ctx context.Context, owner string, in session, m *protocol.Message) (*http.Response, error) {
	p, err := s.supervisor.findInitialized(owner, in)
	switch {
	case errors.Is(err, errEnded):
		return notFound(&protocol.Message{}), nil
	case m.IsResponse() && (p == nil || p.requests.restoreID(m) == nil):
		return whole(http.StatusBadRequest, protocol.Failure(nil, protocol.InvalidRequest, "The process that asked has ended, or runs on another replica.", nil)), nil
	case m.IsResponse():
		err = p.input.write(ctx, p.requests.restoreID(m))
	case p == nil, m.Method == protocol.Initialized: // the handshake has sent its own
	case m.Method == protocol.Cancelled:
		p.calls.cancelFor(in, m)
	default:
		err = p.input.write(ctx, m)
	}
	if err != nil {
		return nil, err
	}
	return empty(http.StatusAccepted), nil
}

// listen opens a session's GET stream. It starts no process, but while the stream is open, the
// session's process is not stopped for being idle.
func (s *Server) listen(ctx context.Context, owner string, in session) *http.Response {
	if in == "" {
		return empty(http.StatusMethodNotAllowed)
	}
	key, get := s.supervisor.keyFor(owner, in), newStream(in)
	if !s.supervisor.addGetStream(key, get) {
		return notFound(&protocol.Message{})
	}
	return streamed(&events{ctx: ctx, from: get, close: func() { s.supervisor.removeGetStream(key, get) }})
}
