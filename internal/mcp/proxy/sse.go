package proxy

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/mcp/client"
	"github.com/toolgw/toolgw/internal/mcp/sse"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// sseLateTime is how long a server's stream is kept open for late answers once the agent has left.
const sseLateTime = time.Minute

// handOverCopies is how many times its size a body takes while it is encoded and sealed for the store.
const handOverCopies = 4

// serveSSEPost answers a request whose URL names a session of the transport of 2024-11-05. The
// exchange runs in a goroutine of its own, because a request's POST is answered before its call ends.
func (s *Server) serveSSEPost(steps *steps, in *inbound, out *outbound, c *call.Call, signed string) {
	c.Query = "" // the server's URL has a query of its own, to which an agent may add nothing
	mayBeElsewhere := s.signals.hasReplicas() && in.r.Method == http.MethodPost && !strings.Contains(signed, "."+s.name+".")
	if mayBeElsewhere {
		if holder := steps.sse.holder(in, c, signed); holder != "" && s.handOver(in, c, holder) {
			in.room.Close()
			return
		}
	}
	post, done := sse.NewPost(), make(chan struct{})
	out.ssePost = post
	go func() {
		defer close(done)
		defer post.Leave()
		defer in.room.Close()
		newExchange(limit.WithRoom(context.WithoutCancel(in.r.Context()), in.room), steps, in, out, 0).run(c)
	}()
	select {
	case <-post.Accepted():
	case <-done:
	}
	if post.IsAccepted() {
		in.w.WriteHeader(http.StatusAccepted)
	}
}

// handOver sends a POST to the gateway that holds its session, and reports whether the agent has had
// an answer. If not, the pipeline here finds the fitting refusal.
func (s *Server) handOver(in *inbound, c *call.Call, holder string) (answered bool) {
	size := in.r.ContentLength
	if size < 0 || size > in.limits.MaxBody {
		size = in.limits.MaxBody
	}
	if size > limit.Small {
		size *= handOverCopies
	}
	if problem := cmp.Or(in.room.Enter(limit.Control), in.room.HoldBody(size)); problem != nil {
		httpio.Refuse(in.w, in.r, c, problem)
		return true
	}
	unanswered := s.handOvers.Forward(in.w, in.r, c, holder, in.limits.MaxBody)
	if unanswered != nil {
		in.r = unanswered
	}
	return unanswered == nil
}

// sseSessions connects the sessions of package sse to signed session ids and to the agents' streams.
type sseSessions struct {
	sessions      *sse.Sessions
	writes        *runningWrites
	shutdowns     *shutdowns
	keys          *keyring.Keyring
	log           *slog.Logger
	authenticator *authz.Authenticator
	parser        parser
}

// watch prepares a GET with no session, whose stream may prove to begin one.
func (s sseSessions) watch(ctx context.Context, req request, server client.Peer, out *outbound) (context.Context, *sse.Stream) {
	ids, shutdown := sessionIDsFor(s.keys, req), s.shutdowns.watch(req.from)
	return s.sessions.Watch(ctx, server, sse.Hooks{
		Emit: out.event,
		PostURL: func(id string) string {
			query := url.Values{sse.Parameter: {ids.sign(session{id: id})}}
			path := httpio.Root(req.from, req.upstream)
			if req.upstream.IsOther() {
				path = httpio.EscapedPath(req.from)
			}
			return cmp.Or(path, "/") + "?" + query.Encode()
		},
		AwaitWrites: func(id string) {
			ctx, cancel := context.WithTimeout(shutdown, sseLateTime)
			defer cancel()
			s.writes.await(ctx, ids.name(session{id: id}))
		},
		Log: s.log.With("upstream", req.upstream.Name, "call_id", req.call.ID),
	})
}

// join adds a POST to the session that its URL names, and returns the request with that session.
// It never waits. Its refusals go in the answer to the POST, since there is no stream for them.
func (s sseSessions) join(req request, b body, post *sse.Post, wait *agentWait) (_ request, problem *call.Problem) {
	if signed := req.from.URL.Query().Get(sse.Parameter); signed != "" {
		req, problem = inSession(s.keys, req, signed)
	}
	if problem != nil {
		return req, problem
	}
	req.sse, problem = s.sessions.Find(req.session.id)
	if problem == nil && req.upstream.IsOther() {
		problem = addressAsOpened(req)
	}
	if problem != nil {
		return req, problem
	}
	if b.batch || b.messages == nil {
		return req, httpio.BadRequest(errors.New("this URL takes only POSTs of one message each"))
	}
	return req, post.Join(req.sse, b.messages[0], func() { wait.end(nil) })
}

// holder returns the name of the gateway that holds a session. It returns "" unless the request
// comes from that session's own caller, so that nobody else can make replicas hand requests over.
// It sets the Caller of the request's call.
func (s sseSessions) holder(in *inbound, own *call.Call, signed string) string {
	c := httpio.NewCall(in.r, in.upstream, in.path)
	caller, problem := s.authenticator.AuthenticateCall(in.r.Context(), s.parser.config, c)
	if problem != nil {
		return ""
	}
	c.SetCaller(caller)
	own.Caller = caller
	found, ok := s.parser.peekSession(in, c, signed)
	if !ok {
		return ""
	}
	return sse.Holder(found.id)
}
