package mcptool

import (
	"bytes"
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
}

func (r *relay) listener() listener { return listener{opened: r.opened, event: r.event} }

func (r *relay) waitsForNews() bool { return r.message == nil || r.is(mcpwire.Listen) }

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
	m := e.Message()
	switch {
	case m == nil && len(bytes.TrimSpace(e.Data)) > 0:
		return // a batch, or something else that has not been judged
	case m == nil:
	case m.IsResponse():
		if e.Data = r.strayResponse(m); e.Data == nil {
			return
		}
	case m.Method == mcpwire.ToolsChanged:
		r.catalogs.Remove(r.catalogKey())
	case m.IsRequest() && !r.waitsForNews():
		r.clock.Allow(max(r.tool.Timeout, personTime))
	}
	r.goLive()
	r.out.event(e)
}

// resumable reports whether the agent may pick up a broken stream from the server.
// What it gets that way has not been through the pipeline, so where answers are
// judged it has to retry instead.
func (x *exchange) resumable() bool {
	u := x.upstream
	return !x.session.detached && !x.batch && (u.Observe ||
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
