package bridge

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"math"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

const reopenTime = time.Second

// request is a message from the client whose exchange is not over.
type request struct {
	*protocol.Message
	ctx       context.Context
	hangUp    context.CancelFunc
	cancelled atomic.Bool
	answered  bool
}

func (b *bridge) track(m *protocol.Message) *request {
	r, parent := &request{Message: m}, b.ctx
	if m.Method == protocol.Listen {
		parent = b.subscriptions
	}
	r.ctx, r.hangUp = context.WithCancel(parent)
	if m.IsRequest() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.requests[protocol.IDKey(m.ID)] = r
	}
	return r
}

func (b *bridge) untrack(r *request) {
	r.hangUp()
	b.mu.Lock()
	defer b.mu.Unlock()
	if key := protocol.IDKey(r.ID); b.requests[key] == r {
		delete(b.requests, key)
	}
}

// cancel notes a cancellation, and hangs up on a stateless request, which is how HTTP cancels one.
// The notification is sent on in any case: after the answer, it tells the gateway that the next
// equal call is a retry.
func (b *bridge) cancel(m *protocol.Message) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if r := b.requests[protocol.IDKey(m.Params.Get("requestId"))]; r != nil {
		r.cancelled.Store(true)
		if r.Version() != "" {
			r.hangUp()
		}
	}
}

// exchange posts a message and relays what comes of it. A request always gets a
// response, unless it is cancelled.
func (b *bridge) exchange(r *request) {
	defer b.untrack(r)
	if response, err := b.do(r.ctx, http.MethodPost, r.Message); err == nil {
		b.relay(response, r)
		_ = response.Body.Close()
	}
	if r.IsRequest() && !r.answered && !r.cancelled.Load() && r.ctx.Err() == nil {
		b.write(protocol.Failure(r.ID, protocol.InternalError, "The answer broke off. If this call was a write, it may have happened.", nil).Raw)
	}
}

// do sends one HTTP request to the handler. For a GET, m is empty.
func (b *bridge) do(ctx context.Context, method string, m *protocol.Message) (*http.Response, error) {
	r, err := http.NewRequestWithContext(ctx, method, "http://localhost/", bytes.NewReader(m.Raw))
	if err != nil {
		return nil, err
	}
	r.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	maps.Copy(r.Header, headerIn(ctx))
	b.mu.Lock()
	session, version := b.session, b.version
	b.mu.Unlock()
	if m.Version() != "" {
		m.SetHeaders(r.Header)
	} else if session != "" && m.Method != protocol.Initialize {
		r.Header.Set(protocol.SessionHeader, session)
		r.Header.Set(protocol.VersionHeader, version)
	}
	return b.transport.RoundTrip(r)
}

// relay passes the messages in a response on to the client. It sets no size limit, since the
// handler has bounded each message.
func (b *bridge) relay(response *http.Response, r *request) {
	if !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		if body, err := io.ReadAll(response.Body); err == nil {
			b.deliver(body, response, r)
		}
		return
	}
	for events := protocol.NewEventReader(response.Body, math.MaxInt32); ; {
		e, err := events.Next()
		if err != nil {
			return
		}
		b.deliver(e.Data, response, r)
	}
}

func (b *bridge) deliver(text jsontext.Value, response *http.Response, r *request) {
	m, err := protocol.Parse(text)
	switch {
	case text.Kind() == '[':
		b.write(text)
	case err != nil || !m.IsJSONRPC():
	case m.IsResponse():
		b.respond(m, response, r)
	case m.IsRequest() && !b.expectAnswer(m.ID):
		go b.decline(m.ID)
	case m.IsRequest() || !r.cancelled.Load():
		b.write(text)
	}
}

// respond writes the response to a message, unless the client expects none.
func (b *bridge) respond(m *protocol.Message, response *http.Response, r *request) {
	if r.cancelled.Load() || r.IsResponse() || r.Raw == nil || r.ID == nil && strings.HasPrefix(r.Method, "notifications/") {
		return
	}
	r.answered = true
	// An error about the HTTP request has a null id, and the client could not match it to a call.
	if r.IsRequest() && m.ID.Kind() == 'n' && (r.ID.Kind() == '"' || r.ID.Kind() == '0') {
		m = m.With("id", r.ID)
	}
	if r.Method == protocol.Initialize && m.Error == nil {
		b.openSession(response.Header.Get(protocol.SessionHeader), m)
	}
	b.write(m.Raw)
	if r.Method == protocol.Initialize && response.StatusCode == http.StatusBadGateway {
		b.fail(errors.New("the command did not start as an MCP server; run it by itself to see why"))
	}
	// Over stdio, only an exit tells a client that its session is over.
	if response.StatusCode == http.StatusNotFound && response.Request.Header.Get(protocol.SessionHeader) != "" {
		b.fail(errors.New("the session has ended, as it does when the gateway restarts or a changed config stops the command; start toolgw stdio again"))
	}
}

// expectAnswer notes a request of the server's, and reports whether the client can still answer.
func (b *bridge) expectAnswer(id jsontext.Value) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.asked) < maxInFlight {
		b.asked[protocol.IDKey(id)] = id
	}
	return !b.draining
}

func (b *bridge) openSession(id string, m *protocol.Message) {
	result, _ := protocol.ParseObject(m.Result)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.session, b.version = id, result.Text("protocolVersion")
}

// listen keeps a GET stream open, for what the server says outside any call.
func (b *bridge) listen() {
	none := &request{Message: &protocol.Message{}}
	for pause := reopenTime; ; pause = min(2*pause, time.Minute) {
		if response, err := b.do(b.subscriptions, http.MethodGet, none.Message); err == nil {
			b.relay(response, none)
			_ = response.Body.Close()
			if response.StatusCode == http.StatusOK {
				pause = reopenTime
			}
		}
		select {
		case <-time.After(pause):
		case <-b.subscriptions.Done():
			return
		}
	}
}
