package redisstore

import (
	"context"
	"fmt"
	"runtime"
)

const (
	maxQueue = 1024
	// Redis serves nobody else during a script, so batches stay small.
	maxBatchCalls = 128
	maxBatchBytes = 1 << 20
)

// batcher collects the calls that arrive during one round trip, and sends them together in the
// next. A call that arrives while it is idle is sent at once.
type batcher[In, Out any] struct {
	life  context.Context
	queue chan *call[In, Out]
	// send returns one reply for each input, or one error for all.
	send func(context.Context, []In) ([]reply[Out], error)
}

type call[In, Out any] struct {
	ctx   context.Context // ends when the caller stops waiting
	in    In
	bytes int
	done  chan reply[Out]
}

func newBatcher[In, Out any](life context.Context, send func(context.Context, []In) ([]reply[Out], error)) *batcher[In, Out] {
	return &batcher[In, Out]{life: life, queue: make(chan *call[In, Out], maxQueue), send: send}
}

// do sends one input and waits for its reply. If ctx ends, do may return while in is still
// being sent, so the caller must not change in afterwards.
func (b *batcher[In, Out]) do(ctx context.Context, in In, bytes int) (Out, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errTimeout)
	defer cancel()
	c := &call[In, Out]{ctx: ctx, in: in, bytes: bytes, done: make(chan reply[Out], 1)}
	select {
	case b.queue <- c:
	case <-ctx.Done():
	case <-b.life.Done():
	}
	return await(ctx, b.life, c.done)
}

func (b *batcher[In, Out]) run() {
	for {
		select {
		case first := <-b.queue:
			runtime.Gosched() // callers that are ready to run join this batch
			if calls := b.gather(first); len(calls) > 0 {
				b.serve(calls)
			}
		case <-b.life.Done():
			return
		}
	}
}

func (b *batcher[In, Out]) gather(first *call[In, Out]) (calls []*call[In, Out]) {
	bytes := 0
	for c := first; ; c = <-b.queue {
		if c.ctx.Err() == nil {
			calls = append(calls, c)
			bytes += c.bytes
		}
		if len(b.queue) == 0 || len(calls) >= maxBatchCalls || bytes >= maxBatchBytes {
			return calls
		}
	}
}

// serve sends one batch. It uses none of the callers' contexts, so a caller that gives up
// cannot fail the batch for the others.
func (b *batcher[In, Out]) serve(calls []*call[In, Out]) {
	ctx, cancel := context.WithTimeout(b.life, timeout)
	defer cancel()
	ins := make([]In, len(calls))
	for i, c := range calls {
		ins[i] = c.in
	}
	replies, err := b.send(ctx, ins)
	for i, c := range calls {
		if err != nil {
			c.done <- reply[Out]{err: fmt.Errorf("redis: %w", err)}
			continue
		}
		c.done <- replies[i]
	}
}
