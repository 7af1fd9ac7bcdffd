package client

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/upstream"
)

// A server ends a request's stream just after the response. A connection can be reused only once
// its answer has been read to the end, so the gateway waits this long and reads this much for that.
const (
	tailTime = time.Second
	maxTail  = 64 << 10
)

// ErrCancelled is the cause with which a request's context must end when the agent has cancelled
// the request, as opposed to hanging up or running out of time.
var ErrCancelled = errors.New("the agent cancelled the request")

// Request is a message to be posted to a server.
type Request struct {
	Message *protocol.Message
	// Harmless is set if it does not matter that the server gets the message twice.
	Harmless bool
	Listener Listener
}

// Listener is told what happens before a response comes. Any function may be nil, but if Late is
// set, Opened, Event, Sent and Rerouted must be set too.
type Listener struct {
	// Sent is called, from any goroutine, once the request has been written.
	Sent func()
	// Opened is called with the status and the headers if the answer is a stream.
	Opened func(*Reply)
	// Event gets every event of the stream but the response.
	Event func(protocol.Event)
	// Skipped gets the id, or nil, of a message on a GET's stream that was too large to read.
	Skipped func(id jsontext.Value)
	// Late is called if the request's context ends after the request was written. It gets the
	// context's cause, and a function with which to go on waiting for the answer.
	Late func(cause error, answer LateAnswer)
	// Rerouted returns the channel on which the response arrives if the server sends it on
	// another stream, and a function that ends the wait for that.
	Rerouted func() (_ <-chan *protocol.Message, stop func())
}

// LateAnswer waits for the answer to a request whose own context has ended. It must be called
// exactly once, and gives up the request when ctx ends.
type LateAnswer func(ctx context.Context) (*Reply, error)

// Post sends a message and reads its answer.
func (p Peer) Post(ctx context.Context, req Request) (*Reply, error) {
	if ctx.Err() != nil {
		return nil, upstream.NotSent(context.Cause(ctx))
	}
	if req.Listener.Late != nil {
		return postWrite(ctx, p, req)
	}
	conn := newConnection(ctx, req.Listener.Sent)
	stop := context.AfterFunc(ctx, func() { conn.hangUp(context.Cause(ctx)) })
	defer stop()
	return conn.post(p, req)
}

// connection controls how long one POST's connection stays open. That can be longer than the
// caller waits: to read the end of a stream, or the late answer to a write.
type connection struct {
	ctx    context.Context
	hangUp context.CancelCauseFunc
}

// newConnection returns a connection that has parent's values, but that only hangUp ends. If sent
// is not nil, it is called each time that a request has been written whole.
func newConnection(parent context.Context, sent func()) connection {
	ctx := context.WithoutCancel(parent)
	if sent != nil {
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteRequest: func(info httptrace.WroteRequestInfo) {
			if info.Err == nil {
				sent()
			}
		}})
	}
	ctx, hangUp := context.WithCancelCause(ctx)
	return connection{ctx: ctx, hangUp: hangUp}
}

func (c connection) post(p Peer, req Request) (*Reply, error) {
	response, err := p.do(c.ctx, http.MethodPost, req.Message.Raw, req.Harmless, nil) //nolint:bodyclose // c.close does
	if err != nil {
		c.hangUp(nil)
		return nil, err
	}
	r, err := p.read(c.ctx, response, req.Message, req.Listener)
	if err == nil && r.Event != nil {
		go c.closeAtEnd(response.Body)
	} else {
		c.close(response.Body)
	}
	return r, err
}

func (c connection) closeAtEnd(body io.ReadCloser) {
	limit := time.AfterFunc(tailTime, func() { c.hangUp(nil) })
	defer limit.Stop()
	_, _ = io.CopyN(io.Discard, body, maxTail) // after an error the connection is not used again
	c.close(body)
}

func (c connection) close(body io.Closer) {
	_ = body.Close()
	c.hangUp(nil)
}
