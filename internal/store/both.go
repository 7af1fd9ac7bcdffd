package store

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// BothReader is a store that can send a Read and a Get as one request.
type BothReader interface {
	ReadAndGet(ctx context.Context, log string, after Position, limit int, keys ...string) ([]Entry, []Record, error)
}

// ReadAndGet returns up to limit entries of a log that come after a position, and the records of some keys.
// It waits for one round trip. The two are not read at one instant, nor in any certain order.
func ReadAndGet(ctx context.Context, s Store, log string, after Position, limit int, keys ...string) (entries []Entry, records []Record, _ error) {
	if both, ok := s.(BothReader); ok {
		return both.ReadAndGet(ctx, log, after, limit, keys...)
	}
	var reads errgroup.Group
	reads.Go(func() (err error) {
		entries, err = s.Read(ctx, log, Span{After: after, Limit: limit})
		return err
	})
	reads.Go(func() (err error) {
		records, err = s.Get(ctx, keys...)
		return err
	})
	err := reads.Wait()
	return entries, records, err
}
