package proxy

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/call"
)

const (
	// lateTime is how long the answer to a write is waited for after its time-out.
	lateTime = 10 * time.Minute
	// lateCancelledTime is the same after a cancellation, which most servers never answer.
	lateCancelledTime = time.Minute
	// maxBackground bounds the late answers and the DELETEs that wait, for each upstream.
	maxBackground = 128
)

// lateAnswer waits for the answer to a request whose attempt has ended. It must be called
// once, and lets go of the request when ctx ends.
type lateAnswer func(ctx context.Context) (*reply, error)

// late has a write's answer settle its action, should it still come.
func (r *relay) late(cause error, answer lateAnswer) {
	judge := *r.exchange // the next attempt, if any, changes the original
	cancelled, limit, ended := errors.Is(cause, errCancelled), lateCancelledTime, func() {}
	if !cancelled {
		limit, ended = lateTime, r.writes.begin(r.session.name)
	}
	started := r.background.start(r.upstream.Name, func(ctx context.Context) {
		waiting, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		reply, err := answer(waiting)
		ended()
		if err != nil {
			return
		}
		// An error after a cancellation does not say how far the tool had got.
		if result := judge.classify(reply, nil); !cancelled || result.Outcome == call.Done {
			r.attempt.Late.Settle(ctx, result)
		}
	})
	if !started {
		over, cancel := context.WithCancel(context.Background())
		cancel()
		_, _ = answer(over)
		ended()
	}
}

// background runs the work that goes on after a call has been answered.
type background struct {
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu sync.Mutex
	// counts are by upstream, so that one that hangs leaves room for the others.
	counts map[string]int
}

func newBackground() *background {
	b := &background{counts: map[string]int{}}
	b.ctx, b.stop = context.WithCancel(context.Background())
	return b
}

// start reports false if there is no room for the work, or the gateway is closing.
func (b *background) start(upstream string, work func(context.Context)) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ctx.Err() != nil || b.counts[upstream] >= maxBackground {
		return false
	}
	b.counts[upstream]++
	b.running.Go(func() {
		work(b.ctx)
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.counts[upstream]--; b.counts[upstream] == 0 {
			delete(b.counts, upstream)
		}
	})
	return true
}

// close ends all work, and waits for that.
func (b *background) close() {
	b.mu.Lock()
	b.stop()
	b.mu.Unlock()
	b.running.Wait()
}
