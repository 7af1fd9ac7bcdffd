package mcptool

import (
	"bytes"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/expr"
	"github.com/toolgw/toolgw/internal/mcpwire"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/upstream"
)

const (
	// personTime is the least silence allowed after the server has asked the client
	// something, since a person may be answering.
	personTime = 10 * time.Minute
	// idleTime is the silence allowed on a stream that only waits for news.
	idleTime = 24 * time.Hour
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
	forget func() bool
}

func (r *relay) listener() listener {
	return listener{opened: r.opened, event: r.event, heard: r.heard}
}

func (x *exchange) waitsForNews() bool {
	return x.message == nil && x.r.Method == http.MethodGet || x.is(mcpwire.Listen)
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

func (r *relay) event(e mcpwire.Event) {
	r.clock.Pause()
	defer r.clock.Resume()
	if !r.resumable() {
		e.ID, e.HasID = "", false
	}
	if r.opener != nil {
		var relayed bool
		if e, relayed = r.opener.event(e); !relayed {
			return
		}
	}
	m := e.Message()
	switch {
	case e.Type == "endpoint" && r.opener != nil && r.legacy != nil:
	case r.attempt.Agent.Err() != nil:
		r.answerForAgent(m)
		return
	case m == nil && len(bytes.TrimSpace(e.Data)) > 0:
		return // something that has not been judged
	case m == nil:
	case m.IsResponse():
		if e.Data = r.strayResponse(m); e.Data == nil {
			return
		}
	case m.Method == mcpwire.ToolsChanged:
		r.catalogs.Remove(r.catalogKey())
	case m.IsRequest() && !r.waitsForNews():
		r.clock.Allow(max(r.tool.Timeout, personTime))
		if r.forget != nil {
			r.forget()
		}
		r.forget = context.AfterFunc(r.cancelled, func() { r.answerForAgent(m) })
	}
	r.goLive()
	r.out.event(e)
	r.gaveID = r.gaveID || e.HasID
}

// answerForAgent answers a request that the agent is no longer there to answer. The
// server would wait for ever, and leave the write unknown.
func (r *relay) answerForAgent(m *mcpwire.Message) {
	if m == nil || !m.IsRequest() || r.attempt.Fallback != "" {
		return
	}
	answer := mcpwire.Failure(m.ID, mcpwire.InternalError, "The agent has left.", nil)
	if m.Method == "ping" {
		answer = mcpwire.Success(m.ID, mcpwire.Object{}.JSON())
	}
	ctx, cancel := context.WithTimeout(r.clock.Context(), cancelTime)
	defer cancel()
	_, _, _ = r.post(ctx, r.peer(r.attempt.Endpoint, r.attempt.Grant).forOwn(answer), answer, false, listener{}) // or the call times out
}

// resumable reports whether the agent may pick up a broken stream from the server.
// What it gets that way has not been through the pipeline, so where answers are
// judged it has to retry instead. Without a session, nothing says whose a stream is.
func (x *exchange) resumable() bool {
	u := x.upstream
	return x.session.id != "" && !x.session.detached && !x.batch && (u.Observe ||
		!slices.ContainsFunc(x.Config.Rules, func(r config.Rule) bool { return r.Stage == expr.AfterAnswer }) &&
			!slices.ContainsFunc(u.Tools, func(t *config.Tool) bool { return t.ResultSchema != nil }))
}

// strayResponse returns what to pass on of a response to some other request, which
// only a resumed stream may carry.
func (r *relay) strayResponse(m *mcpwire.Message) []byte {
	if r.message != nil || r.transport.Get(mcpwire.LastEventHeader) == "" || !r.resumable() {
		return nil
	}
	if result, _ := mcpwire.ParseObject(m.Result); result.Get("tools").Kind() == '[' {
		return m.With("result", r.filterTools(r.ctx, result, false).JSON()).Raw
	}
	return m.Raw
}
