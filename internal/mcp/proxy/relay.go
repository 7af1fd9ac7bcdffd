package proxy

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/upstream"
)

const (
	// personTime is the least silence allowed after the server has asked the client
	// something, since a person may be answering.
	personTime = 10 * time.Minute
	// idleTime is the silence allowed on a stream that only waits for news.
	idleTime = 24 * time.Hour
	// progressPerSecond bounds how often one stream tells other replicas of progress.
	progressPerSecond = 20
)

// relay passes one attempt's events to the agent as they come. The response is not
// among them: it waits for the pipeline.
type relay struct {
	*exchange
	attempt pipeline.Attempt
	clock   *upstream.Clock
	from    *reply
	live    bool
	opener  *opener
	// gaveID is set once the agent has an event to resume from.
	gaveID bool
	// forget ends the watch on the last request that the server made of the agent.
	forget  func() bool
	awaited awaited
	// extensible is set once the attempt's deadline may be lifted.
	extensible atomic.Bool
	signals    *rate.Limiter
}

// begin makes the attempt known to the rest of its session, until end is called.
func (r *relay) begin() (end func()) {
	if r.out.streaming() {
		r.goLive()
	}
	if r.message == nil || !r.message.IsRequest() {
		r.awaited = r.resumes
		return func() {}
	}
	r.awaited.id = r.message.ID
	leave, ended := func() {}, func() {}
	if r.session.name != "" {
		leave = r.audience.join(r.session.name, r.message, r.heard)
	}
	if r.call.Effect == call.Read {
		r.allowExtension()
	} else {
		r.awaited.call, ended = r.call.ID, r.writes.begin(r.session.name)
	}
	return func() { leave(); ended() }
}

func (r *relay) listener() listener {
	l := listener{opened: r.opened, event: r.event}
	if r.call.Effect != call.Read {
		l.sent = r.allowExtension // no write may be sent after its deadline
	}
	if r.attempt.Late != nil {
		l.late = r.late
		l.detour = func() (<-chan *protocol.Message, func()) { return r.detours.expect(r.call.ID) }
	}
	if r.opener != nil {
		l.skipped = r.opener.skipped
	}
	return l
}

func (r *relay) allowExtension() {
	if r.extensible.Store(true); r.tool.Untimed() && r.call.Method != protocol.Listen {
		r.clock.Await(r.attempt.Agent, r.tool.Timeout)
	}
}

// heard gives the request more time, as an event in a stream of its own would.
func (r *relay) heard(p progress) {
	if !r.extensible.Load() {
		return
	}
	r.clock.Stream(r.attempt.Agent, r.tool.Timeout)
	if p.Asks {
		r.clock.Allow(max(r.tool.Timeout, personTime))
		r.clock.Resume()
	}
}

// spread takes progress on a session's stream to its request, which another replica may hold.
func (r *relay) spread(m *protocol.Message) {
	p, ok := progressIn(r.session.name, m)
	if !ok || r.audience.tell(p) || r.legacy != nil || !r.store.Shared() {
		return
	}
	if r.signals == nil {
		r.signals = rate.NewLimiter(progressPerSecond, progressPerSecond)
	}
	if r.signals.Allow() {
		_ = r.signal(r.clock.Context(), signal{Progress: &p}) // or the request times out
	}
}

func (x *exchange) waitsForNews() bool {
	return x.message == nil && x.r.Method == http.MethodGet || x.is(protocol.Listen)
}

func (r *relay) opened(from *reply) {
	r.from = from
	if !r.waitsForNews() {
		r.clock.Stream(r.attempt.Agent, r.tool.Timeout)
		return
	}
	r.clock.Stream(r.attempt.Agent, idleTime)
	r.goLive()
}

// goLive is put off until there is something to relay, so that a call whose stream
// holds only its response can still be retried.
func (r *relay) goLive() {
	if r.live {
		return
	}
	r.live = true
	r.attempt.Live(false)
	if r.from != nil {
		r.out.open(r.agentHeader(r.from.header))
	}
	r.out.cutOn(r.attempt.Agent, r.ctx)
}

func (r *relay) event(e protocol.Event) {
	r.clock.Pause()
	defer r.clock.Resume()
	if r.opener != nil {
		var relayed bool
		if e, relayed = r.opener.event(e); !relayed {
			return
		}
	}
	m := e.Message()
	if m != nil && r.message == nil && r.session.name != "" {
		r.spread(m)
	}
	switch {
	case e.Type == "endpoint" && r.opener != nil && r.legacy != nil:
	case r.attempt.Agent.Err() != nil:
		r.answerForAgent(m)
		return
	case m == nil && len(bytes.TrimSpace(e.Data)) > 0:
		return // something that has not been judged
	case m == nil:
	case m.IsResponse():
		if e.Data = r.resumedResponse(m); e.Data == nil {
			return
		}
	case m.Method == protocol.ToolsChanged:
		r.catalogs.Remove(r.catalogKey())
	case m.IsRequest() && !r.waitsForNews():
		r.clock.Allow(max(r.tool.Timeout, personTime))
		if r.forget != nil {
			r.forget()
		}
		r.forget = context.AfterFunc(r.cancelled, func() { r.answerForAgent(m) })
	}
	r.bookmark(&e)
	r.goLive()
	r.out.event(e)
	r.gaveID = r.gaveID || e.HasID
}

// answerForAgent answers a request that the agent is no longer there to answer. The
// server would wait for ever, and leave the write unknown.
func (r *relay) answerForAgent(m *protocol.Message) {
	if m == nil || !m.IsRequest() || r.attempt.Fallback != "" {
		return
	}
	answer := protocol.Failure(m.ID, protocol.InternalError, "The agent has left.", nil)
	if m.Method == "ping" {
		answer = protocol.Success(m.ID, protocol.Object{}.JSON())
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.clock.Context()), cancelTime)
	defer cancel()
	_, _, _ = r.post(ctx, r.peer(r.attempt.Endpoint, r.attempt.Grant).forOwn(answer), answer, false, listener{}) // or the call times out
}

// failure returns the result of an attempt that ended in an error.
func (r *relay) failure(err error, sent bool) call.Result {
	result := r.clock.Failure(marked(err, sent))
	result.Relayed = r.live
	if errors.Is(err, errSentAway) && r.live {
		// The server broke the protocol and the tool has said nothing, so no result is made
		// up for it: the problem goes in a JSON-RPC error.
		r.code = refusedCode
	}
	r.forwardCancel(r.attempt, r.gaveID)
	return result
}

// bookmark replaces an event's id with one from which the agent can resume, or removes it.
// A batch has the events of many streams, and a detached session has no stream at a server.
func (r *relay) bookmark(e *protocol.Event) {
	switch {
	case !e.HasID:
	case r.attempt.Whole || r.batch || r.session.detached || r.stateless():
		e.ID, e.HasID = "", false
	case e.ID != "":
		e.ID = bookmarksFor(r.exchange).make(e.ID, r.awaited)
	}
}

// resumedResponse returns what to pass on of a response that is not to the relay's own
// request. Only a resumed stream may carry one, and only the one that its bookmark names.
func (r *relay) resumedResponse(m *protocol.Message) []byte {
	if r.message != nil || len(r.awaited.id) == 0 || !m.Answers(r.awaited.id) {
		return nil
	}
	if r.awaited.call != "" {
		r.passBack(r.clock.Context(), detour{Call: r.awaited.call, Response: m.Raw})
	}
	r.awaited = awaited{}
	if result, _ := protocol.ParseObject(m.Result); result.Get("tools").Kind() == '[' {
		return m.With("result", r.filterTools(r.ctx, result, false).JSON()).Raw
	}
	return m.Raw
}
