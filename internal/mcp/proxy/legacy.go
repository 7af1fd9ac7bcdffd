package proxy

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/upstream"
)

// In the transport of 2024-11-05 a session is one GET stream. Its first event names
// a URL to which the client posts, and every response comes on the stream.

// legacyParameter holds the signed session in the URL that an agent posts to.
const legacyParameter = "toolgw_session"

// legacyLateTime is how long the server's stream is kept for late answers once the agent has left.
const legacyLateTime = time.Minute

var errForeignEndpoint = errors.New("the server's endpoint event names a URL outside its own origin")

// legacy is such a session. It lives in the gateway that holds its two streams.
type legacy struct {
	id string
	// at is where the server takes messages.
	at *url.URL
	// out is the agent's stream, and agent ends when the agent may hear no more.
	out   *outbound
	agent context.Context
	// broken is closed when the server's stream has ended.
	broken chan struct{}
	// exchanges counts the messages that are in the pipeline.
	exchanges sync.WaitGroup

	mu     sync.Mutex
	closed bool
	active int
	// aliases has an entry for each request of the agent's that is unanswered, by its
	// IDKey: the id under which it was last sent, if it has been.
	aliases map[string]jsontext.Value
	// waiters are by the IDKey of an alias.
	waiters map[string]chan<- arrival
}

// legacies are the sessions that one gateway holds. The zero value is empty.
type legacies struct {
	byID sync.Map // of *legacy
	// receipts are the channels of the hand-overs that wait for one, by id.
	receipts sync.Map // of chan receipt
}

// holderOf returns the gateway that holds a session.
func holderOf(id string) string {
	holder, _, _ := strings.Cut(id, ".")
	return holder
}

// opener watches a GET with no session, whose stream may prove to begin one.
type opener struct {
	*exchange
	agent context.Context
	// hangUp closes the server's stream.
	hangUp context.CancelCauseFunc
	unbind func() bool

	decided bool
}

// mayOpenLegacy returns the context in which a GET's stream is read. The opener is
// nil for any other message, and must be closed otherwise.
func (x *exchange) mayOpenLegacy(agent context.Context) (context.Context, *opener) {
	if x.r.Method != http.MethodGet || x.session.id != "" {
		return agent, nil
	}
	ctx, hangUp := context.WithCancelCause(context.WithoutCancel(agent))
	return ctx, &opener{exchange: x, agent: agent, hangUp: hangUp, unbind: context.AfterFunc(agent, func() { hangUp(nil) })}
}

// event returns what the agent is to get of an event, if anything.
func (o *opener) event(e protocol.Event) (_ protocol.Event, relay bool) {
	if !o.decided && e.Data != nil {
		if o.decided = true; e.Type == "endpoint" {
			return o.open(strings.TrimSpace(string(e.Data)))
		}
	}
	if o.legacy == nil {
		return e, true
	}
	m := e.Message()
	if m != nil && m.IsResponse() {
		o.legacy.deliver(m.ID, arrival{response: m})
	}
	e.ID, e.HasID = "", false // a new stream is a new session
	return e, m == nil && e.Data == nil || m != nil && !m.IsResponse()
}

// skipped fails the request whose response was too large.
func (o *opener) skipped(id jsontext.Value) {
	if o.legacy != nil {
		o.legacy.deliver(id, arrival{err: protocol.ErrTooLarge})
	}
}

func (o *opener) open(reference string) (_ protocol.Event, ok bool) {
	endpoint := o.Endpoints.For(o.upstream.URL)
	at, err := endpoint.Resolve(o.peer(endpoint, upstream.Grant{}).path, "").Parse(reference)
	if err != nil || !endpoint.Owns(at) {
		o.log.Warn(errForeignEndpoint.Error(), "upstream", o.upstream.Name, "call_id", o.call.ID)
		o.hangUp(errForeignEndpoint)
		return protocol.Event{}, false
	}
	if !o.unbind() {
		return protocol.Event{}, false // the agent has left
	}
	l := &legacy{
		id: o.name + "." + call.NewID("sse"), at: at, out: o.out, agent: o.agent, broken: make(chan struct{}),
		aliases: map[string]jsontext.Value{}, waiters: map[string]chan<- arrival{},
	}
	// The server's stream outlives the agent's, since writes in flight end on it.
	o.legacy, o.session.name = l, o.sessionTag("u", o.owner[:sessionTagSize], l.id)
	draining := o.draining(o.r)
	o.unbind = context.AfterFunc(o.agent, func() {
		l.drain()
		late, cancel := context.WithTimeout(draining, legacyLateTime)
		defer cancel()
		o.writes.await(late, o.session.name)
		o.hangUp(nil)
	})
	o.legacies.byID.Store(l.id, l)
	query := url.Values{legacyParameter: {o.sign(session{id: l.id})}}
	return protocol.Event{Type: "endpoint", Data: []byte(cmp.Or(httpio.Prefix(o.r)+o.upstream.Mount, "/") + "?" + query.Encode())}, true
}

// close follows the end of the server's stream. The agent's stays open until each
// of its requests has been told what became of it.
func (o *opener) close() {
	if o == nil {
		return
	}
	o.unbind()
	o.hangUp(nil)
	if l := o.legacy; l != nil {
		o.legacies.byID.Delete(l.id)
		close(l.broken)
		l.drain()
	}
}

// drain admits no more messages, and waits for those that are in the pipeline.
func (l *legacy) drain() {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.exchanges.Wait()
}
