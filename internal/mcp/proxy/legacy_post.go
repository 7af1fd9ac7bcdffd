package proxy

import (
	"context"
	"errors"
	"net/http"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// maxPending bounds the unanswered requests of a session. As many other messages
// may join them, so that a full session can still answer the server, or cancel.
const maxPending = 256

// posting is one POST in a legacy session.
type posting struct {
	signed string
	// accepted is closed when the POST is to get 202. From then on its writer and its
	// request are not the exchange's to use.
	accepted chan struct{}
	accept   func()

	// These are set once it has joined its session. Only a request has an id.
	session *legacy
	id      jsontext.Value
	// freeID lets the agent use the id again.
	freeID func()
	leave  func()
}

// serveLegacy answers a request that names a legacy session, and reports whether it
// was one.
func (in *inbound) serveLegacy(c *call.Call, out *outbound) bool {
	query := in.r.URL.Query()
	if !query.Has(legacyParameter) {
		return false
	}
	// The server's URL has a query of its own, to which an agent may add nothing.
	c.Query = ""
	p := &posting{signed: query.Get(legacyParameter), accepted: make(chan struct{}), leave: func() {}}
	p.accept = sync.OnceFunc(func() { close(p.accepted) })
	if in.handOver(c, p.signed) {
		return true
	}
	out.posting = p
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() { p.leave() }()
		in.exchange(c, 0, out).run(context.WithoutCancel(in.r.Context()))
	}()
	select {
	case <-p.accepted:
	case <-done:
	}
	if p.isAccepted() {
		in.w.WriteHeader(http.StatusAccepted)
	}
	return true
}

func (p *posting) isAccepted() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.accepted:
		return true
	default:
		return false
	}
}

// acceptRequest lets the POST of a request end. Any other message keeps its POST
// until the server has it, so that it is not overtaken by the next.
func (p *posting) acceptRequest() {
	if p != nil && p.id != nil {
		p.accept()
	}
}

// respond puts the answer to a request on the agent's stream, and reports whether
// it did. Any other answer is the POST's own.
func (p *posting) respond(r *reply) bool {
	if p.id == nil {
		if r.status == http.StatusOK && r.response != nil { // a refusal, which a client would not read
			r.status = http.StatusServiceUnavailable
		}
		return false
	}
	p.accept()
	response := r.response
	if response == nil {
		response = protocol.Failure(p.id, protocol.InternalError, "The server answered "+http.StatusText(r.status)+".", nil)
	}
	p.freeID()
	p.session.out.event(protocol.Event{Type: "message", Data: response.Raw})
	return true
}

// joinLegacy makes the exchange part of the legacy session that it names, if any. Its
// refusals are HTTP statuses, since they have no place on the stream.
func (x *exchange) joinLegacy() *call.Problem {
	p := x.out.posting
	if p == nil {
		return nil
	}
	if problem := x.openSigned(p.signed); problem != nil {
		return problem
	}
	held, _ := x.legacies.byID.Load(x.session.id)
	l, ok := held.(*legacy)
	if !ok {
		return sessionGone()
	}
	if x.batch || x.messages == nil {
		x.out.batch, x.batch = false, false
		return httpio.BadRequest(errors.New("this URL takes only POSTs of one message each"))
	}
	var id jsontext.Value
	if m := x.messages[0]; m.IsRequest() {
		id = m.ID
	}
	if problem := l.join(id); problem != nil {
		return problem
	}
	x.legacy, p.session, p.id = l, l, id
	p.freeID = sync.OnceFunc(func() { l.forget(id) })
	stop := context.AfterFunc(l.agent, func() { x.cancel(nil) })
	p.leave = func() {
		stop()
		x.cancel(nil)
		p.freeID()
		l.leave()
	}
	return nil
}

// openSigned is openSession for an id that came in the URL.
func (x *exchange) openSigned(signed string) *call.Problem {
	x.transport.Set(protocol.SessionHeader, signed)
	return x.openSession()
}

func sessionGone() *call.Problem {
	return call.Refuse(call.NotFound, "This call was not sent, because its session has ended. Connect again.")
}

func (l *legacy) join(id jsontext.Value) *call.Problem {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, taken := l.aliases[protocol.IDKey(id)]
	switch {
	case l.closed:
		return sessionGone()
	case taken:
		return httpio.BadRequest(errors.New("its id is that of a request which has not been answered yet"))
	case l.active >= 2*maxPending, id != nil && len(l.aliases) >= maxPending:
		return call.Refusef(call.LimitExceeded, "This call was not sent, because its session has %d requests unanswered. Wait for them.", maxPending)
	}
	if id != nil {
		l.aliases[protocol.IDKey(id)] = nil
	}
	l.active++
	l.exchanges.Add(1)
	return nil
}

func (l *legacy) forget(id jsontext.Value) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.aliases, protocol.IDKey(id))
}

func (l *legacy) leave() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.active--
	l.exchanges.Done()
}
