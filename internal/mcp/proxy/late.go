package proxy

import (
	"context"
	"errors"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/mcp/client"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
)

const (
	// lateTime is how long the answer to a write is waited for after its time-out.
	lateTime = 10 * time.Minute
	// lateCancelledTime is the same after a cancellation, to which most servers never respond.
	lateCancelledTime = time.Minute
)

// lateWrite is a write whose attempt may end before its answer comes.
type lateWrite struct {
	req        request
	attempt    pipeline.Attempt
	tasks      *taskWatcher
	writes     *runningWrites
	background *background
}

// await waits for the answer in the background, and settles the write's action with it. cause is
// what ended the attempt.
func (w lateWrite) await(cause error, answer client.LateAnswer) {
	cancelled := errors.Is(cause, client.ErrCancelled)
	patience, endWrite := lateCancelledTime, func() {}
	if !cancelled {
		patience, endWrite = lateTime, w.writes.begin(w.req.session.name)
	}
	started := w.background.start(limit.HolderOf(w.req.call), func(ctx context.Context) {
		waiting, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		reply, err := answer(waiting)
		endWrite()
		if err != nil {
			return
		}
		result := classify(w.req, reply)
		task := w.tasks.begin(&w.req, w.attempt, reply, &result)
		// An error after a cancellation does not say how far the tool had got.
		if !cancelled || result.Outcome == call.Done || result.Outcome == call.Pending {
			w.attempt.Late.Settle(ctx, result, task...)
		}
	})
	if started {
		return
	}
	// There is no room to wait. Calling answer with a context that has ended closes the connection.
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_, _ = answer(ended)
	endWrite()
}
