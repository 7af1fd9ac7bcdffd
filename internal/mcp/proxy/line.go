package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// A server ends a request's stream just after the response. The gateway waits that long
// and reads that much for it, because only a whole answer frees its connection for reuse.
const (
	tailTime = time.Second
	maxTail  = 64 << 10
)

// line is the lifetime of one POST's connection, which can be longer than its attempt's.
type line struct {
	ctx    context.Context
	hangUp context.CancelCauseFunc
	// untie keeps the end of the attempt from hanging up.
	untie func() bool
}

// newLine returns a line that only hangUp ends. sent may be nil; else it is called when
// a request has been written whole.
func newLine(attempt context.Context, sent func()) line {
	ctx := context.WithoutCancel(attempt)
	if sent != nil {
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteRequest: func(info httptrace.WroteRequestInfo) {
			if info.Err == nil {
				sent()
			}
		}})
	}
	on := line{untie: func() bool { return true }}
	on.ctx, on.hangUp = context.WithCancelCause(ctx)
	return on
}

// post sends a message and reads its answer. With an error, sent is false only if
// the server cannot have seen it.
func (p peer) post(ctx context.Context, m *protocol.Message, harmless bool, l listener) (_ *reply, sent bool, err error) {
	if ctx.Err() != nil {
		return nil, false, context.Cause(ctx)
	}
	if l.late != nil {
		return (&lastingPost{to: l, done: make(chan struct{})}).run(ctx, p, m)
	}
	on := newLine(ctx, l.sent)
	on.untie = context.AfterFunc(ctx, func() { on.hangUp(context.Cause(ctx)) })
	return on.post(p, m, harmless, l)
}

func (on line) post(p peer, m *protocol.Message, harmless bool, l listener) (_ *reply, sent bool, err error) {
	defer on.untie()
	response, sent, err := p.do(on.ctx, http.MethodPost, m.Raw, harmless, nil) //nolint:bodyclose // on.close does
	if err != nil {
		on.hangUp(nil)
		return nil, sent, err
	}
	r, err := p.read(on.ctx, response, m, l)
	if err == nil && r.event != nil {
		go on.closeAtEnd(response.Body)
	} else {
		on.close(response.Body)
	}
	return r, true, err
}

func (on line) closeAtEnd(body io.ReadCloser) {
	limit := time.AfterFunc(tailTime, func() { on.hangUp(nil) })
	defer limit.Stop()
	_, _ = io.CopyN(io.Discard, body, maxTail) // after an error the connection is not used again
	on.close(body)
}

func (on line) close(body io.Closer) {
	_ = body.Close()
	on.hangUp(nil)
}

// lastingPost is the POST of a write. If the attempt ends once the request has been
// written, its answer is still read. Nothing is ever sent after the attempt's end.
type lastingPost struct {
	// done is closed when reply, sent and err are set.
	done  chan struct{}
	reply *reply
	sent  bool
	err   error

	// mu is held while to is told of something, so that the attempt's listener hears
	// nothing after it has been replaced.
	mu      sync.Mutex
	to      listener
	written bool
	late    bool
}

func (l *lastingPost) run(ctx context.Context, p peer, m *protocol.Message) (*reply, bool, error) {
	attempt := l.to
	on := newLine(ctx, func() { l.markWritten(); attempt.sent() })
	guarded := p
	guarded.maySendAgain = l.maySendAgain
	go func() {
		defer close(l.done)
		l.reply, l.sent, l.err = on.post(guarded, m, false, listener{opened: l.opened, event: l.event})
	}()
	detour, forget := attempt.detour()
	if l.await(ctx, on, detour) {
		forget()
		return l.reply, l.sent, l.err
	}
	cause := context.Cause(ctx)
	// Hanging up is the only way to cancel a stateless request.
	if m.Version() != "" && errors.Is(cause, errCancelled) || !l.goLate(shield(ctx, p, listener{})) {
		forget()
		on.hangUp(cause)
		<-l.done
		return l.reply, l.sent, l.err
	}
	attempt.late(cause, func(ctx context.Context) (*reply, error) {
		defer forget()
		if !l.await(ctx, on, detour) {
			on.hangUp(nil)
			<-l.done
		}
		return l.reply, l.err
	})
	return nil, true, cause
}

// await reports whether the POST was over before ctx was.
func (l *lastingPost) await(ctx context.Context, on line, detour <-chan *protocol.Message) bool {
	select {
	case <-l.done:
	case response := <-detour:
		on.hangUp(nil)
		<-l.done
		l.reply, l.sent, l.err = localReply(http.StatusOK, response), true, nil
	case <-ctx.Done():
		return false
	}
	return true
}

// goLate gives the rest of the answer to another listener, and reports whether there is
// an answer to wait for.
func (l *lastingPost) goLate(to listener) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.to, l.late = to, true
	return l.written
}

func (l *lastingPost) markWritten() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.written = true
}

func (l *lastingPost) maySendAgain() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.written = false
	return !l.late
}

func (l *lastingPost) opened(r *reply) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.written = true
	l.to.opened(r)
}

func (l *lastingPost) event(e protocol.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.to.event(e)
}
