package proxy

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/pipeline"
)

// A cancellation is not passed on as it comes. A server that dropped a write halfway
// would leave its outcome unknown, so a write that its retries will be matched with is
// finished, as if the agent had hung up. For any other call, the gateway that holds it
// tells the server.

var errCancelled = errors.New("the agent cancelled the request")

const cancelTime = 2 * time.Second

func (x *exchange) requestName(id jsontext.Value) string {
	return x.keys.Name("mcp request", x.upstream.Name, x.owner, x.session.id, protocol.IDKey(id))
}

// cancellable leaves out stateless requests, which are cancelled by hanging up.
func (x *exchange) cancellable() bool {
	return x.message != nil && x.message.IsRequest() && !x.stateless()
}

func (x *exchange) track() {
	if x.message == nil || !x.message.IsRequest() {
		return
	}
	x.tracked = x.requestName(x.message.ID)
	if x.answered.Remove(x.tracked); x.cancellable() {
		x.mu.Lock()
		defer x.mu.Unlock()
		x.running[x.tracked] = append(x.running[x.tracked], x)
	}
}

func (x *exchange) untrack() {
	x.mu.Lock()
	defer x.mu.Unlock()
	if others := slices.DeleteFunc(x.running[x.tracked], func(other *exchange) bool { return other == x }); len(others) > 0 {
		x.running[x.tracked] = others
	} else {
		delete(x.running, x.tracked)
	}
}

// cancelNamed reports whether the request is running here, or was lately answered here.
func (s *Server) cancelNamed(name string) bool {
	s.mu.Lock()
	running := len(s.running[name]) > 0
	for _, x := range s.running[name] {
		x.cancel(errCancelled)
		x.markCancelled()
	}
	s.mu.Unlock()
	return s.noteLoss(name) || running
}

// noteLoss is for the cancellation of a write that has been answered. The agent did not get that
// answer in time, so its next equal call is a retry.
func (s *Server) noteLoss(name string) bool {
	onLoss, ok := s.answered.Peek(name)
	if !ok || !s.answered.Remove(name) {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), cancelTime)
	defer cancel()
	if err := onLoss(ctx); err != nil {
		s.log.Warn("could not note that an answer was lost, so a retry may be taken for a new call", "error", err)
	}
	return true
}

// cancelRequest obeys a cancellation, and reports whether the server must not get it.
func (x *exchange) cancelRequest(ctx context.Context) bool {
	if x.upstream.Observe {
		return false
	}
	name := x.requestName(x.message.Params.Get("requestId"))
	// Without a session, a command's process has no request that this could be about.
	if x.cancelNamed(name) || x.upstream.Command != nil && x.session.id == "" && !x.store.Shared() {
		return true
	}
	if !x.store.Shared() {
		return false
	}
	_ = x.signal(ctx, signal{Cancel: name}) // a cancellation may always come too late
	return true
}

// untilCancelled returns a context that ends with errCancelled when the agent cancels a
// write. In a session, hanging up is no cancellation.
func untilCancelled(ctx context.Context, x *exchange) (_ context.Context, release func()) {
	cancelled := x.cancelled
	if x.stateless() {
		cancelled = x.ctx
	}
	ctx, cancel := context.WithCancelCause(ctx)
	if cancelled.Err() != nil { // at once, so that nothing is sent
		cancel(errCancelled)
	}
	stop := context.AfterFunc(cancelled, func() { cancel(errCancelled) })
	return ctx, func() { stop(); cancel(nil) }
}

// forwardCancel tells the server of a call that was cancelled, or of a read that nobody
// waits for. Clients hang up before they cancel, so one that could still resume gets a
// moment to do that.
func (x *exchange) forwardCancel(attempt pipeline.Attempt, mayResume bool) {
	unwanted := x.call.Effect == call.Read && attempt.Agent.Err() != nil || attempt.Cancellable && x.cancelled.Err() != nil
	if !unwanted || attempt.Fallback != "" || x.session.detached || !x.cancellable() || x.is(protocol.Initialize) || x.upstream.Observe {
		return
	}
	if mayResume && x.ctx.Err() != nil {
		select {
		case <-x.cancelled.Done():
		case <-time.After(cancelTime):
			return
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(x.ctx), cancelTime)
	defer cancel()
	m := protocol.Request(nil, protocol.Cancelled, protocol.Object{{Name: "requestId", Value: x.message.ID}})
	_, _, _ = x.post(ctx, x.peer(attempt.Endpoint, attempt.Grant).forOwn(m), m, false, listener{})
}
