package limit

import (
	"context"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/share"
)

// Queues caps the calls that one gateway has open at each upstream. The zero
// value is ready for use.
type Queues struct {
	mu     sync.Mutex
	queues map[string]*queue
}

type queue struct {
	settings config.Concurrency
	// places are at the upstream, and seats are for the calls that wait for one.
	places, seats share.Pool
}

// Enter waits its turn, for up to hold, for a place at an upstream that has a cap.
// A free place goes to the agent that has the fewest. The call must leave when it is over.
func (q *Queues) Enter(ctx context.Context, c *call.Call, u *config.Upstream, hold time.Duration) (leave func(), waited bool, _ *call.Problem) {
	line := q.get(u)
	place, seat := line.places.For(HolderOf(c)), line.seats.For(HolderOf(c))
	places := share.Bound{Most: int64(line.settings.Max), Strict: true}
	if place.Take(1, places) {
		return place.Release, false, nil
	}
	if seat.Take(1, share.Bound{Most: int64(line.settings.Queue)}) {
		defer seat.Release()
		ctx, cancel := context.WithTimeout(ctx, hold)
		defer cancel()
		if place.Await(ctx, 1, places) {
			return place.Release, true, nil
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
	line := &queue{settings: u.Concurrency}
	q.queues[u.Name] = line
	return line
}
