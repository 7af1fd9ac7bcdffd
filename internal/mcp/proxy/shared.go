package proxy

import (
	"context"
	"time"

	"golang.org/x/sync/singleflight"
)

// shared runs fetch once, for up to limit, for all who ask for a key at the same time.
// One of them leaving does not fail the others.
func shared[T any](ctx context.Context, group *singleflight.Group, key string, limit time.Duration, fetch func(context.Context) (T, error)) (T, error) {
	results := group.DoChan(key, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
		defer cancel()
		return fetch(ctx)
	})
	select {
	case result := <-results:
		return result.Val.(T), result.Err
	case <-ctx.Done():
		return *new(T), context.Cause(ctx)
	}
}
