// Package bridge is the client's side of `toolgw stdio`. It reads MCP messages from one client's
// stdin, posts each to a handler that serves Streamable HTTP, and writes what comes back to stdout.
package bridge

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

const (
	// drainTime is how long answers are waited for once the client's input has ended.
	drainTime = 10 * time.Second
	// maxInFlight bounds the requests that are open; further ones are refused.
	maxInFlight = 1024
)

type bridge struct {
	transport *http.Transport
	// ctx ends every exchange. subscriptions ends earlier, when the client leaves, and ends the
	// streams that only wait for notifications.
	ctx, subscriptions context.Context
	fail               context.CancelCauseFunc
	slots              chan struct{}
	inFlight           sync.WaitGroup
	listening          sync.Once

	writing sync.Mutex
	out     io.Writer

	mu               sync.Mutex
	session, version string
	requests         map[string]*request // by protocol.IDKey
	// asked holds the ids of the server's requests that the client has yet to answer.
	asked    map[string]jsontext.Value
	draining bool
}

// Serve passes messages of up to limit bytes between a client and a handler, until
// in ends or ctx does. It then calls leaving, waits a while for the answers that
// are due, and hangs up on the handler. It may leave a read of in, or a write to
// out, blocked.
func Serve(ctx context.Context, handler http.Handler, in io.Reader, out io.Writer, limit int64, leaving func()) error {
	listener := newPipes()
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }() // until it is closed
	defer func() { _ = server.Close() }()

	b := &bridge{
		// With no connection used twice, the transport never resends by itself.
		transport: &http.Transport{DialContext: listener.dial, DisableKeepAlives: true, DisableCompression: true},
		out:       out, slots: make(chan struct{}, maxInFlight), requests: map[string]*request{}, asked: map[string]jsontext.Value{},
	}
	b.ctx, b.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	defer b.fail(nil)
	var endSubscriptions context.CancelFunc
	b.subscriptions, endSubscriptions = context.WithCancel(b.ctx)
	defer endSubscriptions()

	ended := make(chan struct{})
	go func() { b.read(in, limit); close(ended) }()
	select {
	case <-ended:
	case <-ctx.Done():
	case <-b.ctx.Done():
	}
	leaving()
	endSubscriptions()
	b.drain()
	return context.Cause(b.ctx)
}

func (b *bridge) read(in io.Reader, limit int64) {
	lines := bufio.NewReaderSize(in, 32<<10)
	for {
		line, err := protocol.ReadLine(lines, limit)
		switch {
		case errors.Is(err, protocol.ErrTooLarge):
			b.write(protocol.Failure(protocol.EdgeID(line), protocol.InvalidRequest, fmt.Sprintf("This message was not sent, because it is larger than %d bytes.", limit), nil).Raw)
		case err != nil:
			return
		case len(line) > 0 && !b.take(line):
			return
		}
	}
}

// take handles a line from the client, and reports whether more are wanted.
func (b *bridge) take(line []byte) bool {
	if !b.enter() {
		return false
	}
	defer b.inFlight.Done()
	m, err := protocol.Parse(line)
	if err != nil {
		m = &protocol.Message{Raw: line} // a batch, or something for the handler to refuse
	}
	switch {
	case m.Method == protocol.Initialize && m.IsRequest():
		b.exchange(b.track(m)) // not in the background, because later messages need its session
	case m.IsRequest() || err != nil:
		b.begin(m)
	case m.Method == protocol.Cancelled:
		b.cancel(m)
		b.exchange(b.track(m))
	default:
		b.mu.Lock()
		delete(b.asked, protocol.IDKey(m.ID))
		b.mu.Unlock()
		b.exchange(b.track(m))
		if m.Method == protocol.Initialized {
			b.listening.Do(func() { go b.listen() })
		}
	}
	return true
}

// enter counts a message as in flight, or reports false if the bridge is shutting down.
func (b *bridge) enter() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.draining {
		b.inFlight.Add(1)
	}
	return !b.draining
}

// begin starts an exchange in the background. If too many are open it refuses the request and
// does not wait, because the next line may be the response or cancellation that frees a slot.
func (b *bridge) begin(m *protocol.Message) {
	select {
	case b.slots <- struct{}{}:
		r := b.track(m)
		b.inFlight.Go(func() { b.exchange(r); <-b.slots })
	default:
		b.write(protocol.Failure(m.ID, protocol.InternalError, "This call was not sent, because too many are open.", nil).Raw)
	}
}

// drain declines the server's open requests, and waits up to drainTime for the answers that are due.
func (b *bridge) drain() {
	b.mu.Lock()
	b.draining = true
	for _, id := range b.asked {
		go b.decline(id)
	}
	b.mu.Unlock()

	drained := make(chan struct{})
	go func() { b.inFlight.Wait(); close(drained) }()
	select {
	case <-drained:
	case <-time.After(drainTime):
	}
}

// decline answers the server for a client that no longer can, so that the call
// which waits for it can end.
func (b *bridge) decline(id jsontext.Value) {
	if response, err := b.do(b.ctx, http.MethodPost, protocol.Failure(id, protocol.InternalError, "The client has left.", nil)); err == nil {
		_ = response.Body.Close()
	}
}

func (b *bridge) write(text []byte) {
	b.writing.Lock()
	defer b.writing.Unlock()
	_, _ = b.out.Write(protocol.Line(text)) // if the client has left, read notices that
}
