package client

import (
	"context"
	"sync"
	"time"
)

// maxAbandoned is the most fetches of one Group that go on with nobody waiting for them.
const maxAbandoned = 128

// Group runs one fetch for all callers that ask for the same key at the same time. The zero value
// is ready for use.
//
// A fetch goes on when its callers have left, so that a server which is too slow for one call is
// ready for the next. The limit on calls does not count such abandoned fetches, so they would pile
// up on a server that hangs. Unlike singleflight, a Group therefore cancels those beyond maxAbandoned.
type Group[T any] struct {
	mu        sync.Mutex
	running   map[string]*fetch[T]
	abandoned int
}

type fetch[T any] struct {
	cancel  context.CancelFunc
	waiters int
	// done is closed when value and err are set.
	done  chan struct{}
	value T
	err   error
}

// Do returns the result of the running fetch for a key, or else starts get, which may take up to
// limit. If ctx ends first, Do returns its cause, and the other callers are not affected.
func (g *Group[T]) Do(ctx context.Context, key string, limit time.Duration, get func(context.Context) (T, error)) (T, error) {
	f := g.join(ctx, key, limit, get)
	defer g.leave(key, f)
	select {
	case <-f.done:
		return f.value, f.err
	case <-ctx.Done():
		return *new(T), context.Cause(ctx)
	}
}

func (g *Group[T]) join(ctx context.Context, key string, limit time.Duration, get func(context.Context) (T, error)) *fetch[T] {
	g.mu.Lock()
	defer g.mu.Unlock()
	if f := g.running[key]; f != nil {
		if f.waiters == 0 {
			g.abandoned--
		}
		f.waiters++
		return f
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	f := &fetch[T]{cancel: cancel, waiters: 1, done: make(chan struct{})}
	if g.running == nil {
		g.running = map[string]*fetch[T]{}
	}
	g.running[key] = f
	go func() {
		defer cancel()
		f.value, f.err = get(ctx)
		g.finish(key, f)
	}()
	return f
}

func (g *Group[T]) leave(key string, f *fetch[T]) {
	g.mu.Lock()
	defer g.mu.Unlock()
	f.waiters--
	switch {
	case f.waiters > 0 || g.running[key] != f:
	case g.abandoned < maxAbandoned:
		g.abandoned++
	default:
		delete(g.running, key)
		f.cancel()
	}
}

func (g *Group[T]) finish(key string, f *fetch[T]) {
	g.mu.Lock()
	defer g.mu.Unlock()
	close(f.done)
	if g.running[key] != f {
		return
	}
	delete(g.running, key)
	if f.waiters == 0 {
		g.abandoned--
	}
}
