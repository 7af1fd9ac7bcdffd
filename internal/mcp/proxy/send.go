package proxy

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/upstream"
)

// Send implements pipeline.Target.
func (x *exchange) Send(ctx context.Context, attempt pipeline.Attempt) call.Result {
	x.out.stopKeepAlive()
	if x.r.Method == http.MethodDelete && x.session.name != "" {
		if (deletion{x, attempt}).postponed(ctx) {
			return x.classify(localReply(http.StatusNoContent, nil), nil)
		}
		attempt.Deadline = time.Now().Add(x.tool.Timeout)
	}
	if r := x.answerLocally(ctx); r != nil {
		return x.classify(r, nil)
	}
	dismissed := func() bool { return false }
	if x.waitsForNews() {
		var release func()
		ctx, dismissed, release = x.untilDismissed(ctx)
		defer release()
	}
	if x.call.Effect != call.Read && attempt.Cancellable {
		var release func()
		ctx, release = untilCancelled(ctx, x)
		defer release()
	}
	x.out.posting.acceptRequest()
	ctx, opener := x.mayOpenLegacy(ctx)
	defer opener.close()
	clock := upstream.StartClock(ctx, attempt.Deadline)
	defer clock.Stop()
	relay := &relay{exchange: x, attempt: attempt, clock: clock, opener: opener}
	defer relay.begin()()

	r, sent, err := x.transmit(clock.Context(), attempt, relay.listener())
	if (x.is(protocol.Initialize) || x.is(protocol.Discover)) && (err != nil || r.status >= http.StatusInternalServerError) && x.upstream.HasFallback() && !relay.live {
		return x.classify(x.detach(ctx), nil)
	}
	if err != nil && relay.live && dismissed() {
		return x.classify(x.lastWord(), relay)
	}
	if err != nil {
		return relay.failure(err, sent)
	}
	if r.event != nil {
		relay.awaited = awaited{}
		relay.bookmark(r.event)
	}
	if attempt.Whole && r.response != nil {
		r.response = r.response.Bare()
	}
	if x.is(protocol.ListTools) && r.result() != nil {
		r.response = r.response.With("result", x.filterTools(ctx, r.result(), attempt.Fallback == "").JSON())
	}
	return x.classify(r, relay)
}

// transmit sends the message in the agent's own session, or else over a link.
func (x *exchange) transmit(ctx context.Context, attempt pipeline.Attempt, l listener) (*reply, bool, error) {
	p := x.peer(attempt.Endpoint, attempt.Grant)
	if attempt.Key != "" {
		p.header[x.tool.KeyHeader] = []string{attempt.Key}
	}
	// An old connection is worth the risk only to a read that can be retried.
	harmless := x.call.Effect == call.Read && x.tool.Retries > 0
	switch {
	case x.message == nil:
		return x.transmitBodyless(ctx, p, l)
	case attempt.Fallback != "":
		return x.postFallback(ctx, p, attempt, harmless, l)
	default:
		return x.post(ctx, p, x.message, harmless, l)
	}
}

// post sends a message to the call's own upstream.
func (x *exchange) post(ctx context.Context, p peer, m *protocol.Message, harmless bool, l listener) (*reply, bool, error) {
	if x.legacy != nil {
		return x.legacy.post(ctx, p, m, harmless, l)
	}
	if x.linked(m) {
		return x.postDetached(ctx, p, m, harmless, l)
	}
	return p.post(ctx, m, harmless, l)
}

// transmitBodyless sends a GET or a DELETE. The stream that an agent wants to resume
// may still be the gateway's, which is finishing a write; the server then answers
// 409, and has the events ready once that is over.
func (x *exchange) transmitBodyless(ctx context.Context, p peer, l listener) (*reply, bool, error) {
	for {
		response, sent, err := p.do(ctx, x.r.Method, nil, true, nil)
		if err != nil {
			return nil, sent, err
		}
		r, err := p.read(ctx, response, nil, l)
		_ = response.Body.Close()
		if err != nil || r.status != http.StatusConflict || p.header.Get(protocol.LastEventHeader) == "" {
			return r, true, err
		}
		select {
		case <-time.After(2 * resumeWait):
		case <-ctx.Done():
			return r, true, nil
		}
	}
}

func (x *exchange) peer(endpoint *upstream.Endpoint, grant upstream.Grant) peer {
	p := peer{endpoint: endpoint, grant: grant, from: x.r, query: x.call.Query, header: x.call.Header.Clone(), limit: x.Config.Requests.MaxBody}
	maps.Copy(p.header, x.transport)
	endpoint.SetOwner(p.header, x.owner)
	if x.session.id != "" && !x.session.detached {
		p.header.Set(protocol.SessionHeader, x.session.id)
	}
	if endpoint.URL == x.upstream.URL && x.upstream.MCP.Slash {
		p.path = "/"
	}
	return p
}

// turnsDown reports whether a server gives an error before it acts. Any other may have come after.
func turnsDown(code int) bool {
	return protocol.TurnsDown(code) || slices.Contains([]int{
		protocol.ResourceNotFound, protocol.HeaderMismatch, protocol.MissingCapability, protocol.UnsupportedVersion, protocol.URLElicitation,
	}, code)
}

// classify says what a reply proves. The pipeline sees a response's result or
// error, without the id that differs on each retry.
func (x *exchange) classify(r *reply, relay *relay) call.Result {
	response := &call.Response{Status: r.status, Header: http.Header{"Content-Type": r.header["Content-Type"]}, Body: r.body}
	if r.response != nil {
		response.Header.Set("Content-Type", "application/json")
		if response.Body = r.response.Result; r.response.Error != nil {
			response.Body = r.response.Error.JSON()
		}
	}
	if answers := x.answers(); answers != "" {
		response.Header.Set(answersHeader, answers)
	}
	result := call.Result{Response: response, Reply: attemptReply{x, r}, Relayed: relay != nil && relay.live, RetryAfter: httpio.RetryAfter(r.header)}
	result.Outcome, result.Faulty = x.outcome(r)

	// A client would drop such an answer, and the model would never learn what happened.
	if r.response == nil && x.is(protocol.CallTool) && (result.Faulty || r.status/100 == 3) {
		result.Err = errors.New("the server answered " + http.StatusText(r.status))
	}
	return result
}

func (x *exchange) outcome(r *reply) (_ call.Outcome, faulty bool) {
	result := r.result()
	switch class := r.status / 100; {
	case r.status == http.StatusMovedPermanently, r.status == http.StatusTemporaryRedirect, r.status == http.StatusPermanentRedirect:
		return call.NotRun, false
	case class == 4 && r.response != nil && r.response.Code() == protocol.InternalError && r.response.Answers(x.message.ID):
		return call.Unknown, false // it got as far as the request, whatever the status says
	case class == 4:
		return call.Failed, false
	case slices.Contains(x.tool.NotRunOn, r.status):
		return call.NotRun, true
	case class != 2:
		return call.Unknown, true
	case r.response == nil:
		return call.Done, false
	case r.response.Error != nil && turnsDown(r.response.Code()):
		return call.Failed, false
	case r.response.Error != nil && x.call.Effect == call.Read && r.response.Code() != protocol.InternalError:
		return call.Failed, false
	case result == nil:
		return call.Unknown, r.response.Error == nil || r.response.Code() == protocol.InternalError
	case result.Text("resultType") == "input_required":
		// The next round is the same call again, so the action has to be free for it.
		return call.NotRun, false
	case result.Bool("isError") && x.tool.ErrorIsUnknown:
		return call.Unknown, false
	case result.Bool("isError"):
		return call.Failed, false
	default:
		return call.Done, false
	}
}
