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
// down is set, with no result, if the server has failed a handshake and the upstream has a fallback.
// The gateway must then answer the handshake itself. Many agents connect anew for each call, and
// would otherwise never reach the fallback.
func (f *forwarder) forward(ctx context.Context, to responder, wait *agentWait, attempt pipeline.Attempt) (_ call.Result, down bool) {
	req := to.req
	mustEnd := func() bool { return false }
	if req.isSubscription() {
		var release func()
		ctx, mustEnd, release = untilEither(ctx, f.shutdowns.watch(req.from), f.known.find(req.upstream).inConfig)
		defer release()
	}
	if req.call.Effect != call.Read && attempt.Cancellable {
		var release func()
		ctx, release = wait.untilCancelled(ctx, req.stateless())
		defer release()
	}
	if to.out.ssePost != nil {
		to.out.ssePost.AcceptRequest()
	}
	var sseStream *sse.Stream
	if req.from.Method == http.MethodGet && req.session.id == "" {
		ctx, sseStream = f.sse.watch(ctx, req, f.client.peer(req, attempt.Endpoint, attempt.Grant), to.out)
		defer sseStream.Close()
	}
	clock := upstream.StartClock(ctx, attempt.Deadline)
	defer clock.Stop()
	relay := &relay{forwarder: f, req: req, attempt: attempt, clock: clock, wait: wait, out: to.out, sseStream: sseStream}
	defer relay.begin()()

	reply, err := f.client.send(clock.Context(), req, attempt, relay.listener())
	failed := err != nil || reply.Status >= http.StatusInternalServerError
	var result call.Result
	switch {
	case failed && req.isHandshake() && req.upstream.HasFallback() && !relay.live:
		return call.Result{}, true
	case err != nil && relay.live && mustEnd():
		result = to.result(subscriptionEnd(req))
	case err != nil:
		result = clock.Failure(err)
		if errors.Is(err, client.ErrNoEventID) && relay.live {
			// The server broke the protocol and the tool has said nothing, so the agent gets a
			// JSON-RPC error instead of a result that the gateway made up.
			to.errorCode = refusedCode
			result.Reply = to
		}
		f.cancelAtServer(req, attempt, wait, relay.gaveEventID)
	default:
		f.prepareReply(ctx, req, attempt, reply)
		result = to.result(reply)
	}
	result.Relayed = relay.live
	return result, false
}

// prepareReply removes from a server's reply what the agent must not get.
func (f *forwarder) prepareReply(ctx context.Context, req request, attempt pipeline.Attempt, reply *client.Reply) {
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
}

// cancelAtServer tells the server of a call that the agent has cancelled, or of a read that nobody
// waits for. mayResume says that the agent has an event id to resume from.
func (f *forwarder) cancelAtServer(req request, attempt pipeline.Attempt, wait *agentWait, mayResume bool) {
	unwanted := req.call.Effect == call.Read && attempt.Agent.Err() != nil || attempt.Cancellable && wait.cancelled.Err() != nil
	inOwnSession := attempt.Fallback == "" && !req.session.detached
	if !unwanted || !inOwnSession || !isCancellable(req) || req.is(protocol.Initialize) || req.upstream.Observe {
		return
	}
	// A hang-up alone does not say whether the agent will resume or cancel, because clients hang up
	// before both. So the server is told only if a cancellation follows.
	if mayResume && wait.ctx.Err() != nil && !wait.awaitCancellation() {
		return
	}
	f.client.notify(wait.ctx, req, attempt, client.Cancellation(req.message.ID))
}
