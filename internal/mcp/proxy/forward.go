package proxy

import (
	"context"
	"errors"
	"net/http"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/mcp/client"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/mcp/sse"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/store/keyring"
	"github.com/toolgw/toolgw/internal/upstream"
)

// forwarder makes the attempts of an agent's messages, and relays what the server streams meanwhile.
type forwarder struct {
	client   upstreamClient
	filter   toolFilter
	sse      sseSessions
	keys     *keyring.Keyring
	eventIDs eventIDs
	tasks    *taskWatcher

	catalogs   *catalogs
	known      *knownServers
	shutdowns  *shutdowns
	progress   *progressWatchers
	rerouted   *reroutedResponses
	writes     *runningWrites
	background *background
}

// forward sends a request once. The responder holds the request, and goes into the result so that
// it can answer the agent later.
//
// down is set, with no result, if the server has failed a handshake and the upstream has a fallback or a queue.
// The gateway must then answer the handshake itself. Many agents connect anew for each call, and
// would otherwise never reach either.
func (f *forwarder) forward(ctx context.Context, to *responder, wait *agentWait, attempt pipeline.Attempt) (_ call.Result, down bool) {
	r := &relay{forwarder: f, req: to.req, attempt: attempt, wait: wait, out: to.out}
	ctx, mustEnd, release := f.attemptContext(ctx, r)
	defer release()
	if r.out.ssePost != nil {
		r.out.ssePost.AcceptRequest()
	}
	if r.req.from.Method == http.MethodGet && r.req.session.id == "" {
		ctx, r.sseStream = f.watchForSSE(ctx, r)
		defer r.sseStream.Close()
	}
	r.clock = upstream.StartClock(ctx, attempt.Deadline)
	defer r.clock.Stop()
	defer r.begin()()

	reply, err := f.client.send(r.clock.Context(), &r.req, attempt, r.listener())
	failed := err != nil && upstream.AsCredentialRefused(err) == nil || err == nil && reply.Status >= http.StatusInternalServerError
	switch {
	case failed && r.req.isHandshake() && r.req.upstream.ServesWhileAway() && !r.live:
		return call.Result{}, true
	case err != nil && r.live && mustEnd():
		reply = subscriptionEnd(r.req)
	case err != nil:
		return f.failure(to, r, err), false
	default:
		f.prepareReply(ctx, r, reply)
	}
	result := to.result(reply)
	result.Relayed, result.OnlyNotifications = r.live, true
	attempt.Keep(f.tasks.begin(&r.req, attempt, reply, &result))
	return result, false
}

// attemptContext returns the context in which an attempt is sent. For a subscription it also ends at
// shutdown, or when a reload removes the server, and mustEnd then reports true. For a write that may
// be cancelled it ends with the agent's cancellation.
func (f *forwarder) attemptContext(ctx context.Context, r *relay) (_ context.Context, mustEnd func() bool, release func()) {
	if r.req.isSubscription() {
		return untilEither(ctx, f.shutdowns.watch(r.req.from), f.known.find(r.req.upstream).inConfig)
	}
	release = func() {}
	if r.req.call.Effect != call.Read && r.attempt.Cancellable {
		ctx, release = r.wait.untilCancelled(ctx, r.req.stateless())
	}
	return ctx, func() bool { return false }, release
}

// watchForSSE prepares a GET with no session, which may begin a session of 2024-11-05.
func (f *forwarder) watchForSSE(ctx context.Context, r *relay) (context.Context, *sse.Stream) {
	return f.sse.watch(ctx, r.req, f.client.peer(&r.req, r.attempt.Endpoint, r.attempt.Grant), r.out)
}

// failure returns the result of an attempt that got no reply.
func (f *forwarder) failure(to *responder, r *relay, err error) call.Result {
	result := r.clock.Failure(err)
	result.Relayed, result.OnlyNotifications = r.live, true
	if errors.Is(err, client.ErrNoEventID) && r.live {
		// The server broke the protocol and the tool has said nothing, so the agent gets a
		// JSON-RPC error instead of a result that the gateway made up.
		to.errorCode = refusedCode
		result.Reply = to
	}
	f.cancelAtServer(r)
	return result
}

// prepareReply removes from a server's reply what the agent must not get.
func (f *forwarder) prepareReply(ctx context.Context, r *relay, reply *client.Reply) {
	req, attempt := r.req, r.attempt
	pointChallengeAtGateway(reply.Header, reply.Status, req.from, req.upstream)
	if reply.Event != nil {
		f.eventIDs.replace(reply.Event, req, attempt, awaited{})
	}
	if attempt.Whole && reply.Response != nil {
		reply.Response = reply.Response.Bare() // the rules judge only the result or the error
	}
	if req.is(protocol.ListTools) && reply.Result() != nil {
		page := f.filter.filter(ctx, req, reply.Result(), listSource{own: attempt.Fallback == ""})
		reply.Response = reply.Response.With("result", page.JSON())
	}
	if req.is(protocol.ListTasks) && reply.Result() != nil {
		reply.Response = f.tasks.filterList(ctx, &r.req, reply.Result())
	}
	if req.task != nil {
		f.tasks.overhear(r.clock.Context(), &r.req, attempt, reply)
	}
}

// cancelAtServer tells the server of a call that the agent has cancelled, or of a read that nobody
// waits for.
func (f *forwarder) cancelAtServer(r *relay) {
	req, attempt, wait := r.req, r.attempt, r.wait
	unwanted := req.call.Effect == call.Read && attempt.Agent.Err() != nil || attempt.Cancellable && wait.cancelled.Err() != nil
	inOwnSession := attempt.Fallback == "" && !req.session.detached
	if !unwanted || !inOwnSession || !isCancellable(req) || req.is(protocol.Initialize) || req.upstream.Observe {
		return
	}
	// A hang-up alone does not say whether the agent will resume or cancel, because clients hang up
	// before both. So the server is told only if a cancellation follows.
	if r.gaveEventID && wait.ctx.Err() != nil && !wait.awaitCancellation() {
		return
	}
	f.client.notify(wait.ctx, &req, attempt, client.Cancellation(req.message.ID))
}
