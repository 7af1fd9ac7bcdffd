package client

import (
	"context"
	"errors"
	"net/http"
	"sync"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// writePost is the POST of a write. If its context ends after the request has been written, the
// answer is still read, because only the answer says whether the write happened. The request
// itself is never sent after the context has ended.
type writePost struct {
	conn connection
	// rerouted delivers the response if the server sends it on another stream.
	rerouted <-chan *protocol.Message

	// done is closed when reply and err are set.
	done  chan struct{}
	reply *Reply
	err   error

	// mu is held during each call of the listener, so that a listener which has been replaced
	// is never called again.
	mu       sync.Mutex
	listener Listener
	written  bool
	late     bool
}

// postWrite is Peer.Post for a request whose listener wants a late answer.
func postWrite(ctx context.Context, p Peer, req Request) (*Reply, error) {
	w, sent := &writePost{listener: req.Listener, done: make(chan struct{})}, req.Listener.Sent
	w.conn = newConnection(ctx, func() { w.markWritten(); sent() })
	go w.post(p, req.Message)
	var stop func()
	w.rerouted, stop = req.Listener.Rerouted()
	if w.await(ctx) {
		stop()
		return w.reply, w.err
	}

	cause := context.Cause(ctx)
	// Hanging up is the only way to cancel a stateless request.
	mustHangUp := req.Message.Version() != "" && errors.Is(cause, ErrCancelled)
	if mustHangUp || !w.goLate(answeringRequests(ctx, p, Listener{})) {
		stop()
		w.abort(cause)
		return w.reply, w.err
	}
	req.Listener.Late(cause, func(ctx context.Context) (*Reply, error) {
		defer stop()
		if !w.await(ctx) {
			w.abort(nil)
		}
		return w.reply, w.err
	})
	return nil, cause
}

// post sends the message, and sets reply and err.
func (w *writePost) post(p Peer, m *protocol.Message) {
	defer close(w.done)
	p.mayFollowRedirect = w.mayFollowRedirect
	w.reply, w.err = w.conn.post(p, Request{Message: m, Listener: Listener{Opened: w.opened, Event: w.event}})
}

// await waits for the POST to end, and reports false if ctx ended first.
func (w *writePost) await(ctx context.Context) bool {
	select {
	case <-w.done:
	case response := <-w.rerouted:
		w.abort(nil)
		w.reply, w.err = NewReply(http.StatusOK, response), nil
	case <-ctx.Done():
		return false
	}
	return true
}

// abort closes the connection, and waits until reply and err are set.
func (w *writePost) abort(cause error) {
	w.conn.hangUp(cause)
	<-w.done
}

// goLate gives the rest of the answer to another listener. It reports whether the request has
// been written, so that there is an answer to wait for.
func (w *writePost) goLate(l Listener) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.listener, w.late = l, true
	return w.written
}

func (w *writePost) markWritten() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.written = true
}

// mayFollowRedirect allows the second request only while the caller still waits. The server did
// not act on the first, so that no longer counts as written.
func (w *writePost) mayFollowRedirect() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.written = false
	return !w.late
}

func (w *writePost) opened(r *Reply) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.written = true
	w.listener.Opened(r)
}

func (w *writePost) event(e protocol.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.listener.Event(e)
}
