package stdio

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http/httptrace"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

const (
	// stallTime is how long a message may stay half written after its sender has given up.
	// No other message can be written until it is whole, so the process is then stopped.
	stallTime = 10 * time.Second
	// maxAsync bounds the messages of writeAsync that wait to be written.
	maxAsync = 64
)

var errStopped = errors.New("the command's process has stopped")

// input writes messages to a child's stdin, one at a time. It is safe for concurrent use.
type input struct {
	stdin io.Writer
	log   *slog.Logger
	// process ends when the process is to stop, and stop ends it.
	process context.Context
	stop    context.CancelFunc
	// writing is a lock whose wait can be cancelled, and async a semaphore.
	writing, async chan struct{}
	// broken is closed, by markBroken, when a write has failed.
	broken     chan struct{}
	markBroken func()
}

func newInput(process context.Context, stop context.CancelFunc, stdin io.Writer, log *slog.Logger) *input {
	broken := make(chan struct{})
	return &input{
		stdin: stdin, log: log, process: process, stop: stop,
		writing: make(chan struct{}, 1), async: make(chan struct{}, maxAsync),
		broken: broken, markBroken: sync.OnceFunc(func() { close(broken) }),
	}
}

func (in *input) stopped() bool { return in.process.Err() != nil }

// write sends the child a message.
//
// It fails only before it has begun to write. The GotConn hook in ctx has not been called then,
// which tells the caller that a resend is safe. Once it has begun it returns nil, even if the
// pipe breaks: the process then stops, and that fails its calls as ones that may have run.
func (in *input) write(ctx context.Context, m *protocol.Message) error {
	line := protocol.Line(m.Raw)
	select {
	case in.writing <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-in.process.Done():
		return errStopped
	}
	if ctx.Err() != nil || in.stopped() {
		<-in.writing
		return cmp.Or(context.Cause(ctx), errStopped)
	}
	trace := cmp.Or(httptrace.ContextClientTrace(ctx), &httptrace.ClientTrace{})
	if trace.GotConn != nil {
		trace.GotConn(httptrace.GotConnInfo{})
	}
	written := make(chan struct{})
	go func() {
		if _, err := in.stdin.Write(line); err != nil {
			in.markBroken()
		}
		close(written)
		<-in.writing
	}()
	select {
	case <-written:
		if trace.WroteRequest != nil {
			trace.WroteRequest(httptrace.WroteRequestInfo{})
		}
	case <-ctx.Done():
		go in.stopIfStalled(written)
	}
	return nil
}

func (in *input) stopIfStalled(written <-chan struct{}) {
	select {
	case <-written:
	case <-time.After(stallTime):
		in.log.Warn("the command does not read its input, and is stopped")
		in.stop()
	}
}

// writeAsync writes a message in the background, or drops it if maxAsync wait already. It never
// blocks, so it may be called with the supervisor's mutex held.
func (in *input) writeAsync(m *protocol.Message) {
	select {
	case in.async <- struct{}{}:
	default:
		return
	}
	go func() {
		defer func() { <-in.async }()
		ctx, cancel := context.WithTimeout(in.process, time.Minute)
		defer cancel()
		_ = in.write(ctx, m) // nobody waits for the result
	}()
}
