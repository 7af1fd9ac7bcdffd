package history

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgw/toolgw/internal/audit/history/postgres"
	"github.com/toolgw/toolgw/internal/store"
)

const (
	// watchEvery is how often the link and the database are checked. It is well below trustTime.
	watchEvery = 400 * time.Millisecond
	// moveEvery is the pause of a mover that has caught up, or has failed.
	moveEvery = time.Second
	// A mover's error is logged once it has failed failuresToLog times in a row. By then an outage has been
	// noticed, and has a line of its own.
	failuresToLog = 3
)

// Mover moves a bounded amount from Redis to PostgreSQL, and reports whether more is waiting. It commits to
// PostgreSQL, calls Confirm, and only then removes from Redis. Every gateway runs every mover.
type Mover func(context.Context) (more bool, err error)

// Confirm notes in Redis how far the database has come, so that one which later lacks what it has taken is
// noticed. If it fails, the mover must remove nothing from Redis.
func (s *Store) Confirm(ctx context.Context) error { return s.link.confirm(ctx) }

// Run watches the database until ctx ends. While that is usable, it calls each mover again and again, on a
// goroutine of its own.
func (s *Store) Run(ctx context.Context, movers ...Mover) {
	var running sync.WaitGroup
	defer running.Wait()
	var usable atomic.Bool
	for _, move := range movers {
		running.Go(func() { s.keepMoving(ctx, move, usable.Load) })
	}
	for logged := (condition{}); ctx.Err() == nil; sleep(ctx, watchEvery) {
		err := s.link.sync(ctx)
		usable.Store(err == nil && s.link.redis.knownToAll())
		if ctx.Err() != nil || err != nil && !errors.Is(err, store.ErrHistoryAway) {
			continue // Redis's failures are reported by those who commit
		}
		s.trouble.Store(&err)
		if now := conditionOf(err); now != logged {
			logged = now
			s.logCondition(now, err)
		}
	}
}

func (s *Store) keepMoving(ctx context.Context, move Mover, usable func() bool) {
	for failures := 0; ctx.Err() == nil; {
		if !usable() {
			failures = 0
			sleep(ctx, watchEvery)
			continue
		}
		more, err := move(ctx)
		if err == nil {
			failures = 0
		} else if failures++; failures == failuresToLog && ctx.Err() == nil {
			s.options.Log.Error("history cannot be moved to PostgreSQL; retrying", withAdvice(err)...)
		}
		if err != nil || !more {
			sleep(ctx, moveEvery)
		}
	}
}

// condition is a state of the database that is logged when it begins. The zero value means that it is usable.
type condition struct{ message, advice string }

func conditionOf(err error) condition {
	switch {
	case err == nil:
		return condition{}
	case errors.Is(err, postgres.ErrLost):
		return condition{message: "PostgreSQL has lost history, so none is moved or read until the right database is back, or `toolgw store accept`"}
	case errors.Is(err, store.ErrHistoryNotConfigured):
		return condition{message: "other gateways move this store's history to PostgreSQL, so this one cannot read it until it has history.postgres too"}
	case errors.Is(err, errDetached):
		return condition{message: "PostgreSQL has been detached; take history out of the config before this gateway restarts"}
	}
	return condition{"PostgreSQL is away, so history waits in Redis, and what has moved cannot be read", postgres.Advice(err)}
}

func (s *Store) logCondition(c condition, err error) {
	switch {
	case err != nil:
		s.options.Log.Error(c.message, withAdvice(err)...)
	case s.link.configured:
		s.options.Log.Info("PostgreSQL is back")
	}
}

// withAdvice returns an error as the attributes of a log line.
func withAdvice(err error) []any {
	if advice := postgres.Advice(err); advice != "" {
		return []any{"error", err, "advice", advice}
	}
	return []any{"error", err}
}

// Trouble returns why Run last found the database unusable, or nil.
func (s *Store) Trouble() error {
	if err := s.trouble.Load(); err != nil {
		return *err
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
