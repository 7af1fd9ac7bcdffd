package proxy

import (
	"bytes"
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/mcp/client"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/mcp/sse"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/upstream"
)

const (
	// personTime is the least silence that is allowed after the server has asked the client
	// something, since a person may be answering.
	personTime = 10 * time.Minute
	// subscriptionSilence is the silence that is allowed on a stream that only waits for notifications.
	subscriptionSilence = 24 * time.Hour
	// progressPerSecond is how often one stream may tell other replicas of progress.
	progressPerSecond = 20
)

// relay passes one attempt's events to the agent as they come, and extends the attempt's time while
// the server shows signs of life. The response is not relayed: it waits for the pipeline.
type relay struct {
	forwarder *forwarder
	req       request
	attempt   pipeline.Attempt
	clock     *upstream.Clock
	wait      *agentWait
	out       *outbound
	// sseStream is set for a GET that may begin a session of 2024-11-05.
	sseStream *sse.Stream

	// opening has the status and the headers of the server's stream, once that has begun.
	opening *client.Reply
	// live is set once the agent has been sent part of this attempt's answer.
	live bool
	// gaveEventID is set once the agent has an event to resume from.
	gaveEventID bool
	// awaited is the request whose response the stream has yet to carry.
	awaited awaited
	// resumesWrite is set until a stream that resumes a write has carried its response.
	resumesWrite atomic.Bool
	// If the agent cancels its call, the gateway answers the last request that the server made of
	// the agent. stopAnswering calls that off, when a newer request has come.
	stopAnswering func() bool
	// extensible is set once the attempt's deadline may be extended.
	extensible atomic.Bool
	// progressLimit is made when the stream first tells other replicas of progress.
	progressLimit *rate.Limiter
}

// begin registers the attempt with its session, until end is called.
func (r *relay) begin() (end func()) {
	if r.out.streaming() {
		r.goLive()
	}
	if !r.req.needsResponse() {
		r.awaited = r.req.resumes
		r.resumesWrite.Store(r.awaited.call != "")
		return func() {}
	}
	r.awaited.id = r.req.message.ID
	stopWatching, endWrite := func() {}, func() {}
	if r.req.session.name != "" {
		stopWatching = r.forwarder.progress.watch(r.req.session.name, r.req.message, r.onProgress)
	}
	if r.req.call.Effect == call.Read {
		r.allowExtension()
	} else {
		r.awaited.call, endWrite = r.req.call.ID, r.forwarder.writes.begin(r.req.session.name)
		if r.out.ssePost != nil {
			r.out.ssePost.NoteWrite()
		}
	}
	return func() { stopWatching(); endWrite() }
}

func (r *relay) listener() client.Listener {
	l := client.Listener{Opened: r.onOpened, Event: r.onEvent}
	if r.req.call.Effect != call.Read {
		// A write must not be sent after its deadline, so the deadline is extended only once it is sent.
		l.Sent = r.allowExtension
	}
	if r.attempt.Late != nil {
		l.Late = lateWrite{req: r.req, attempt: r.attempt, tasks: r.forwarder.tasks, writes: r.forwarder.writes, background: r.forwarder.background}.await
		l.Rerouted = func() (<-chan *protocol.Message, func()) { return r.forwarder.rerouted.expect(r.req.call.ID) }
	}
	if r.sseStream != nil {
		l.Skipped = r.sseStream.Skipped
	}
	return l
}

func (r *relay) allowExtension() {
	r.extensible.Store(true)
	if r.req.tool.Untimed() && r.req.call.Method != protocol.Listen {
		r.clock.Await(r.attempt.Agent, r.req.tool.Timeout)
	}
}

// onProgress gives the request more time, as an event on its own stream would.
func (r *relay) onProgress(p progress) {
	if !r.extensible.Load() {
		return
	}
	r.clock.Stream(r.attempt.Agent, r.req.tool.Timeout)
	if p.Asks {
		r.clock.Allow(max(r.req.tool.Timeout, personTime))
		r.clock.Resume()
	}
}

func (r *relay) onOpened(opening *client.Reply) {
	r.opening = opening
	if !r.req.isSubscription() {
		r.clock.Stream(r.attempt.Agent, r.req.tool.Timeout)
		return
	}
	r.clock.Stream(r.attempt.Agent, subscriptionSilence)
	r.goLive()
}

// goLive begins the agent's stream. That is put off until there is something to relay, so that a
// call whose stream holds only its response can still be retried.
func (r *relay) goLive() {
	if r.live {
		return
	}
	r.live = true
	r.attempt.Live(false, r.carriesWrite)
	if r.opening != nil {
		r.out.open(agentHeader(r.forwarder.keys, &r.req, r.opening.Header))
	}
	r.out.cutOn(r.attempt.Agent, r.wait.ctx)
}

func (r *relay) onEvent(e protocol.Event) {
	r.clock.Pause() // a slow agent is not the server's silence
	defer r.clock.Resume()
	if r.sseStream != nil {
		var pass bool
		if e, pass = r.sseStream.Event(e); !pass {
			return
		}
		if s := r.sseStream.Session(); s != nil && r.req.sse == nil {
			r.req.sse, r.req.session.name = s, sessionIDsFor(r.forwarder.keys, r.req).name(session{id: s.ID})
		}
	}
	m := e.Message()
	if m != nil && r.req.message == nil && r.req.session.name != "" {
		r.reportProgress(m)
	}
	switch {
	case e.Type == "endpoint" && r.sseStream != nil && r.req.sse != nil: // sseStream has rewritten it, and it passes
	case r.attempt.Agent.Err() != nil:
		r.answerForAgent(m)
		return
	case m == nil && len(bytes.TrimSpace(e.Data)) > 0:
		return // it is not JSON-RPC, so the gateway cannot tell what it would pass on
	case m == nil: // it has no data, as a comment has none, and passes
	case m.IsResponse():
		e.Data = r.resumedResponse(m)
		if e.Data == nil {
			return
		}
	case m.Method == resourceUpdated && !maySubscribe(r.req.upstream), !r.screenTask(m):
		return
	case m.Method == protocol.ToolsChanged:
		r.forwarder.catalogs.forget(r.req)
	case m.IsRequest() && !r.req.isSubscription():
		r.awaitAgent(m)
	}
	r.forwarder.eventIDs.replace(&e, r.req, r.attempt, r.awaited)
	r.goLive()
	r.out.event(e)
	r.gaveEventID = r.gaveEventID || e.HasID
	if r.awaited.call == "" {
		r.resumesWrite.Store(false)
	}
}

// carriesWrite reports whether the response to a write that was sent is still due on this stream.
func (r *relay) carriesWrite() bool {
	return r.resumesWrite.Load() || r.sseStream != nil && r.sseStream.CarriesWrite()
}

// reportProgress takes progress on a session's stream to its request, which another replica may hold.
func (r *relay) reportProgress(m *protocol.Message) {
	watchers := r.forwarder.progress
	p, ok := progressIn(r.req.session.name, m)
	if !ok || watchers.deliver(p) || r.req.sse != nil {
		return
	}
	if r.progressLimit == nil {
		r.progressLimit = rate.NewLimiter(progressPerSecond, progressPerSecond)
	}
	if r.progressLimit.Allow() {
		watchers.broadcast(r.clock.Context(), p)
	}
}

// awaitAgent gives the agent time to answer a request from the server. If the agent cancels its
// call instead, the gateway answers for it.
func (r *relay) awaitAgent(m *protocol.Message) {
	r.clock.Allow(max(r.req.tool.Timeout, personTime))
	if r.stopAnswering != nil {
		r.stopAnswering()
	}
	r.stopAnswering = context.AfterFunc(r.wait.cancelled, func() { r.answerForAgent(m) })
}

// answerForAgent answers a request that the agent is no longer there to answer. The server would
// otherwise wait for ever, and leave the write's outcome unknown.
func (r *relay) answerForAgent(m *protocol.Message) {
	if m == nil || !m.IsRequest() || r.attempt.Fallback != "" {
		return
	}
	answer := client.Decline(m, protocol.InternalError, "The agent has left.")
	r.forwarder.client.notify(r.clock.Context(), &r.req, r.attempt, answer)
}

// resumedResponse returns what to relay of a response to another request than the relay's own, or
// nil. Only a resumed stream may carry such a response, and only the one that its event id names.
func (r *relay) resumedResponse(m *protocol.Message) []byte {
	if r.req.message != nil || len(r.awaited.id) == 0 || !m.Answers(r.awaited.id) {
		return nil
	}
	if r.awaited.call != "" {
		r.forwarder.rerouted.pass(r.clock.Context(), rerouted{Call: r.awaited.call, Response: m.Raw})
	}
	r.awaited = awaited{}
	if result, _ := protocol.ParseObject(m.Result); result.Get("tools").Kind() == '[' {
		return m.With("result", r.forwarder.filter.filter(r.wait.ctx, r.req, result, listSource{}).JSON()).Raw
	}
	return m.Raw
}
