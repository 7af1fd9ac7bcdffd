package history

import "sync"

const (
	// maxUnmoved bounds the keys that a gateway holds, to about 20 MB. Sweep finds those that did not fit.
	maxUnmoved = 200_000
	// maxMove is the most records that move together.
	maxMove = 1024
)

// unmoved is a queue of the keys that this gateway is to move. Its zero value is empty, and it is safe for concurrent use.
type unmoved struct {
	mu     sync.Mutex
	queue  []string
	queued map[string]bool
	// moving counts the keys that have been taken and not yet settled, and dropped those that did not fit.
	moving, dropped int
	// halvings makes a batch smaller after each failure, since it may have been too large to move in time.
	halvings int
}

func (u *unmoved) add(keys ...string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.push(keys)
}

func (u *unmoved) push(keys []string) {
	if u.queued == nil {
		u.queued = map[string]bool{}
	}
	for _, key := range keys {
		switch {
		case u.queued[key]:
		case len(u.queue) >= maxUnmoved:
			u.dropped++
		default:
			u.queue, u.queued[key] = append(u.queue, key), true
		}
	}
}

// take returns the next batch, which must be settled, and whether more keys wait behind it.
func (u *unmoved) take() (keys []string, more bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	n := min(len(u.queue), maxMove>>u.halvings)
	keys, u.queue, u.moving = u.queue[:n:n], u.queue[n:], u.moving+n
	for _, key := range keys {
		delete(u.queued, key)
	}
	if len(u.queue) == 0 {
		u.queue, u.queued = nil, nil // frees the memory of a backlog
	}
	return keys, len(u.queue) > 0
}

// settle ends the move of a batch. If that failed, the keys go to the end, where they hold up no others.
func (u *unmoved) settle(keys []string, moved bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.moving -= len(keys)
	if moved {
		u.halvings = max(u.halvings-1, 0)
		return
	}
	u.push(keys)
	if maxMove>>u.halvings > 1 {
		u.halvings++
	}
}

// count returns how many keys are held, and how many have been dropped.
func (u *unmoved) count() (held, dropped int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	return len(u.queue) + u.moving, u.dropped
}

// found notes that some of the dropped keys have been found again.
func (u *unmoved) found(dropped int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.dropped -= dropped
}
