package upstream

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/mcp/stdio"
)

// orphanTimeouts is how many time-outs a write's stream may go on for once its
// agent has left.
const orphanTimeouts = 10

var errTimeout = errors.New("the upstream did not answer in time")

// Clock enforces a tool's time-out on one attempt: first as a deadline for the
// whole answer and then, if that is a stream, as the longest silence.
// It is safe for concurrent use.
type Clock struct {
	parent context.Context
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer

	mu      sync.Mutex
	silence time.Duration
	// waiting is an agent for which no silence is too long, or nil.
	waiting context.Context
	// release is set once the deadline is lifted.
	release func() bool
}

// StartClock starts an attempt. Stop must be called when it is over.
func StartClock(parent context.Context, deadline time.Time) *Clock {
	c := &Clock{parent: parent}
	c.ctx, c.cancel = context.WithCancelCause(parent)
	left := time.Until(deadline)
	if left <= 0 { // at once, so that nothing is sent
		c.expire()
	}
	c.timer = time.AfterFunc(left, c.expire)
	return c
}

func (c *Clock) expire() { c.cancel(errTimeout) }

// Context ends when the time is up.
func (c *Clock) Context() context.Context { return c.ctx }

// Stream lifts the deadline, bounds each silence instead, and starts the first. A
// second call only starts a new silence.
func (c *Clock) Stream(agent context.Context, silence time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.release == nil && c.ctx.Err() == nil {
		c.silence = silence
		c.release = context.AfterFunc(agent, func() { c.outlive(silence) })
	}
	c.resumeLocked()
}

// Await is Stream with no bound at all for as long as the agent waits.
func (c *Clock) Await(agent context.Context, silence time.Duration) {
	c.mu.Lock()
	c.waiting = agent
	c.mu.Unlock()
	c.Stream(agent, silence)
}

// outlive bounds a stream whose agent has left.
func (c *Clock) outlive(silence time.Duration) {
	c.mu.Lock()
	if c.waiting != nil {
		c.resumeLocked()
	}
	c.mu.Unlock()
	select {
	case <-time.After(orphanTimeouts * silence):
		c.expire()
	case <-c.ctx.Done():
	}
}

// Allow changes the longest silence, from the next Resume on.
func (c *Clock) Allow(silence time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.silence = silence
}

// Pause stops a stream's clock while the gateway is not listening.
func (c *Clock) Pause() { c.timer.Stop() }

// Resume starts a new silence.
func (c *Clock) Resume() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.resumeLocked()
}

func (c *Clock) resumeLocked() {
	if c.ctx.Err() != nil || c.waiting != nil && c.waiting.Err() == nil {
		c.timer.Stop()
	} else {
		c.timer.Reset(c.silence)
	}
}

// Stop ends the attempt.
func (c *Clock) Stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.timer.Stop()
	c.cancel(nil)
	if c.release != nil {
		c.release()
	}
}

// Failure returns the result of an attempt that ended in an error. It counts
// against the upstream unless the agent ended it.
func (c *Clock) Failure(err error) call.Result {
	result := call.Result{Outcome: call.NotRun, Err: err, Faulty: c.parent.Err() == nil}
	if !IsNotSent(err) {
		result.Outcome = call.Unknown
	}
	if errors.Is(context.Cause(c.ctx), errTimeout) {
		result.Err, result.TimedOut = errTimeout, true
	} else if !result.Faulty {
		result.Err = errors.New("the agent left before the answer")
	}
	// The upstream is well, and another attempt would end the same.
	result.TooLarge = errors.Is(result.Err, protocol.ErrTooLarge)
	if errors.Is(err, stdio.ErrBusy) || errors.Is(err, protocol.ErrTooLarge) {
		result.Faulty = false
	}
	return result
}
