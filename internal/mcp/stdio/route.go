package stdio

import (
	"cmp"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

const (
	// A server often asks for roots before its client has opened a stream.
	maxWaiting = 16
	waitTime   = 5 * time.Second

	subscriptionID = "io.modelcontextprotocol/subscriptionId"
)

// interactive reports whether a server may have things to say while it works on the call.
func (c *call) interactive() bool {
	return slices.Contains([]string{protocol.CallTool, "prompts/get", "resources/read", "tasks/result"}, c.method)
}

// route takes a message from the process to the stream that it belongs on.
func (p *process) route(m *protocol.Message) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case m.IsResponse():
		p.routeResponse(m)
	case m.IsRequest():
		p.routeRequest(m)
	case m.Method != "":
		p.routeNotification(m)
	}
}

func (p *process) routeResponse(m *protocol.Message) {
	c := p.callWith(m.ID)
	if c == nil {
		return
	}
	if c.method == protocol.Listen {
		if result, _ := protocol.ParseObject(m.Result); result.Object("_meta").Get(subscriptionID) != nil {
			m = m.With("result", result.WithMeta(subscriptionID, c.id).JSON())
		}
	}
	if !p.useful && !c.greets() {
		p.useful = true
		p.backOffs.Remove(p.seat.owner)
	}
	p.tasks.learn(c, m)
	c.push(m.With("id", c.id))
	p.finish(c, io.EOF)
}

func (p *process) routeRequest(m *protocol.Message) {
	if m.Method == "ping" {
		p.aside(protocol.Success(m.ID, jsontext.Value("{}")))
		return
	}
	streams := slices.Concat(p.callStreams(), p.newsStreams())
	if m.Method == "roots/list" { // which no call causes
		p.personal, streams = true, slices.Concat(p.newsStreams(), p.callStreams())
	}
	if !offer(p.marked(m), streams) {
		p.holdBack(m)
	}
}

func (p *process) routeNotification(m *protocol.Message) {
	subscription := m.Params.Object("_meta").Get(subscriptionID)
	if strings.HasPrefix(m.Method, "notifications/tasks") {
		p.tasks.update(m.Params)
		p.review()
	}
	switch {
	case m.Method == protocol.Progress:
		if c := p.callWith(m.Params.Get(progressToken)); c != nil && c.token != nil {
			c.push(m.With("params", m.Params.With(progressToken, c.token).JSON()))
		}
	case m.Method == protocol.Cancelled && p.seat.stateless:
		if c := p.callWith(m.Params.Get("requestId")); c != nil && c.method == protocol.Listen {
			p.finish(c, io.EOF)
		}
	case subscription != nil:
		if c := p.callWith(subscription); c != nil {
			c.push(m.With("params", m.Params.WithMeta(subscriptionID, c.id).JSON()))
		}
	case m.Method == protocol.Cancelled:
		m = m.With("params", m.Params.With("requestId", p.markID(m.Params.Get("requestId"))).JSON())
		offer(m, slices.Concat(p.callStreams(), p.newsStreams()))
	case m.Method == "notifications/message" && offer(m, p.callStreams()):
	case !broadcast(m, p.newsStreams()) && !p.seat.stateless:
		offer(m, p.callStreams())
	}
}

// callStreams lists the calls that may have caused a message, newest first: over
// stdio a server does not say which did.
func (p *process) callStreams() []*stream {
	calls := slices.SortedFunc(maps.Values(p.calls), func(a, b *call) int { return cmp.Compare(b.number, a.number) })
	var streams []*stream
	for _, c := range calls {
		if c.interactive() {
			streams = append(streams, c.stream)
		}
	}
	return streams
}

// newsStreams lists the GET streams of the process's sessions, newest first.
func (p *process) newsStreams() []*stream {
	streams := slices.Clone(p.listeners[p.seat])
	slices.Reverse(streams)
	return streams
}

// offer gives a message to the first stream that takes it. A request goes only to
// a client that can answer it.
func offer(m *protocol.Message, streams []*stream) bool {
	return slices.ContainsFunc(streams, func(s *stream) bool { return (!m.IsRequest() || s.session.accepts(m.Method)) && s.push(m) })
}

func broadcast(m *protocol.Message, streams []*stream) (taken bool) {
	for _, s := range streams {
		taken = s.push(m) || taken
	}
	return taken
}

// holdBack keeps a request for a stream that opens soon, and else turns it down.
func (p *process) holdBack(m *protocol.Message) {
	refusal := protocol.Failure(m.ID, protocol.InternalError, "No client that can answer this is listening.", nil)
	if len(p.waiting) >= maxWaiting {
		p.aside(refusal)
		return
	}
	p.waiting = append(p.waiting, m)
	time.AfterFunc(waitTime, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if i := slices.Index(p.waiting, m); i >= 0 {
			p.waiting = slices.Delete(p.waiting, i, i+1)
			p.aside(refusal)
		}
	})
}

func (p *process) offerWaiting(to *stream) {
	p.waiting = slices.DeleteFunc(p.waiting, func(m *protocol.Message) bool { return offer(p.marked(m), []*stream{to}) })
}

func (p *process) marked(m *protocol.Message) *protocol.Message { return m.With("id", p.markID(m.ID)) }

func (p *process) markID(id jsontext.Value) jsontext.Value {
	return protocol.Quote(p.mark + string(id))
}

// unmarked returns a client's response as the process is to get it, or nil if the
// process did not ask.
func (p *process) unmarked(m *protocol.Message) *protocol.Message {
	text, ours := strings.CutPrefix(protocol.Unquote(m.ID), p.mark)
	if id := jsontext.Value(text); ours && id.IsValid() {
		return m.With("id", id)
	}
	return nil
}
