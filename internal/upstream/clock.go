package upstream

import (
	"context"
	"errors"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/stdio"
)

// orphanTimeouts is how many time-outs a write's stream may go on for once its
// agent has left.
const orphanTimeouts = 10

var errTimeout = errors.New("the upstream did not answer in time")

// Clock enforces a tool's time-out on one attempt: first as a deadline for the
// whole answer and then, if that is a stream, as the longest silence.
type Clock struct {
	parent  context.Context
	ctx     context.Context
	cancel  context.CancelCauseFunc
	timer   *time.Timer
	silence time.Duration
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

// Stream lifts the deadline, and bounds each silence instead.
func (c *Clock) Stream(agent context.Context, silence time.Duration) {
	c.silence = silence
	c.Resume()
	c.release = context.AfterFunc(agent, func() {
		select {
		case <-time.After(orphanTimeouts * silence):
			c.expire()
		case <-c.ctx.Done():
		}
	})
}

// Allow changes the longest silence, from the next Resume on.
func (c *Clock) Allow(silence time.Duration) { c.silence = silence }

// Pause stops a stream's clock while the gateway is not listening.
func (c *Clock) Pause() { c.timer.Stop() }

// Resume starts a new silence.
func (c *Clock) Resume() { c.timer.Reset(c.silence) }

// Stop ends the attempt.
func (c *Clock) Stop() {
	c.timer.Stop()
	c.cancel(nil)
	if c.release != nil {
		c.release()
	}
}

// Failure returns the result of an attempt that ended in an error. It counts
// against the upstream unless the agent ended it.
func (c *Clock) Failure(err error, sent bool) call.Result {
	result := call.Result{Outcome: call.NotRun, Err: err, Faulty: c.parent.Err() == nil}
	if sent {
		result.Outcome = call.Unknown
	}
	if errors.Is(context.Cause(c.ctx), errTimeout) {
		result.Err, result.TimedOut = errTimeout, true
	} else if !result.Faulty {
		result.Err = errors.New("the agent left before the answer")
	}
	if errors.Is(err, stdio.ErrBusy) { // else one caller too many opens the breaker for all
		result.Faulty = false
	}
	return result
}
