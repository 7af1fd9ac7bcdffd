package proxy

import (
	"context"
	"sync"
)

// maxBackground is the most late answers and postponed DELETEs that wait, for each upstream.
const maxBackground = 128

// background runs the work that goes on after a call has been answered.
type background struct {
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu sync.Mutex
	// counts has the running work by upstream, so that one that hangs leaves room for the others.
	counts map[string]int
}

func newBackground() *background {
	b := &background{counts: map[string]int{}}
	b.ctx, b.stop = context.WithCancel(context.Background())
	return b
}

// start runs work in a goroutine. It reports false if there is no room, or the gateway is closing.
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
		b.counts[upstream]--
		if b.counts[upstream] == 0 {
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
