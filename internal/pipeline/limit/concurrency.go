package limit

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

// Queues caps the calls that one gateway has open at each upstream. The zero
// value is ready for use.
type Queues struct {
	mu     sync.Mutex
	queues map[string]*queue
}

type queue struct {
	settings config.Concurrency
	places   *semaphore.Weighted
	waiting  atomic.Int64
}

// Enter waits its turn, for up to hold, for a place at an upstream that has a cap.
// The call must leave when it is over.
func (q *Queues) Enter(ctx context.Context, u *config.Upstream, hold time.Duration) (leave func(), waited bool, _ *call.Problem) {
	line := q.get(u)
	leave = func() { line.places.Release(1) }
	if line.places.TryAcquire(1) {
		return leave, false, nil
	}
	defer line.waiting.Add(-1)
	if line.waiting.Add(1) <= int64(line.settings.Queue) {
		ctx, cancel := context.WithTimeout(ctx, hold)
		defer cancel()
		if line.places.Acquire(ctx, 1) == nil {
			return leave, true, nil
		}
	}
	p := call.Refusef(call.LimitExceeded, "This call was not sent, because %s is already serving as many calls as it may (%d). "+
		"Wait a moment and send the same call again.", u.Name, line.settings.Max)
	p.Rule = u.Name + ".concurrency"
	return nil, true, p
}

func (q *Queues) get(u *config.Upstream) *queue {
	q.mu.Lock()
	defer q.mu.Unlock()
	if line := q.queues[u.Name]; line != nil && line.settings == u.Concurrency {
		return line
	}
	if q.queues == nil {
		q.queues = map[string]*queue{}
	}
	line := &queue{settings: u.Concurrency, places: semaphore.NewWeighted(int64(u.Concurrency.Max))}
	q.queues[u.Name] = line
	return line
}
