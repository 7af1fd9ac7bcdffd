package redisstore

import (
	"context"
	"sync/atomic"
	"time"
)

const followEvery = time.Second

// clock tracks the server's clock with the local monotonic one.
type clock struct {
	start  time.Time
	origin atomic.Int64 // the server's time at start, in Unix nanoseconds
}

// Now implements store.Store.
func (s *Store) Now() time.Time {
	return time.Unix(0, s.clock.origin.Load()).Add(time.Since(s.clock.start)).Truncate(time.Microsecond)
}

// measureOrigin returns a lower and an upper bound for clock.origin. It cannot be exact,
// because the server reads its clock at some unknown moment of the round trip.
func (s *Store) measureOrigin(ctx context.Context) (low, high int64, err error) {
	sent := time.Since(s.clock.start)
	t, err := roundTrip(ctx, s.life, func(ctx context.Context) (time.Time, error) {
		if s.cluster == nil {
			return s.client.Time(ctx).Result()
		}
		primary, err := s.cluster.MasterForKey(ctx, prefixes[0]) // the same one for every gateway
		if err != nil {
			return time.Time{}, err
		}
		return primary.Time(ctx).Result()
	})
	return t.Add(-time.Since(s.clock.start)).UnixNano(), t.Add(-sent).UnixNano(), err
}

func (s *Store) startClock(ctx context.Context) error {
	s.clock.start = time.Now()
	low, high, err := s.measureOrigin(ctx)
	s.clock.origin.Store(low + (high-low)/2)
	return err
}

// followClock measures the server's clock every second. It moves the origin only as far as
// needed to be within the measured bounds, so a slow round trip does no harm.
func (s *Store) followClock() {
	tick := time.NewTicker(followEvery)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			if low, high, err := s.measureOrigin(s.life); err == nil {
				s.clock.origin.Store(min(max(s.clock.origin.Load(), low), high))
			}
		case <-s.life.Done():
			return
		}
	}
}
