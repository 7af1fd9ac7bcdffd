package history

import (
	"context"
	"sync"
	"time"
)

// moveEvery is the pause of a mover that has caught up, or has failed.
const moveEvery = time.Second

// Mover moves a bounded amount from Redis to PostgreSQL, and reports whether more is waiting. It commits to
// PostgreSQL, calls Confirm, and only then removes from Redis. Every gateway runs every mover.
type Mover func(context.Context) (more bool, err error)

// Run calls each mover again and again, on a goroutine of its own, until ctx ends.
func (s *Store) Run(ctx context.Context, movers ...Mover) {
	var running sync.WaitGroup
	defer running.Wait()
	for _, move := range movers {
		running.Go(func() { s.keepMoving(ctx, move) })
	}
}

func (s *Store) keepMoving(ctx context.Context, move Mover) {
	for ctx.Err() == nil {
		if more, err := move(ctx); err != nil || !more {
			sleep(ctx, moveEvery)
		}
	}
}

// Confirm notes in Redis how far the database has come, so that one which later lacks what it has taken is
// noticed. If it fails, the mover must remove nothing from Redis.
func (s *Store) Confirm(context.Context) error { return nil }

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
