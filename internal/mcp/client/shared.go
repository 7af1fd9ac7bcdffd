package client

import (
	"context"
	"time"

	"golang.org/x/sync/singleflight"
)

// Shared runs fetch once for all callers that ask for the same key at the same time. fetch may
// take up to limit, and goes on when a caller's ctx ends, so that one caller cannot fail the others.
func Shared[T any](ctx context.Context, group *singleflight.Group, key string, limit time.Duration, fetch func(context.Context) (T, error)) (T, error) {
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
