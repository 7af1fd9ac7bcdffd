package index_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgw/toolgw/internal/audit/history/index"
	"github.com/toolgw/toolgw/internal/audit/history/index/indextest"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/memory"
)

// distant is a store whose round trips take time.
type distant struct {
	store.Store
	trip time.Duration
}

func (s distant) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	time.Sleep(s.trip)
	return s.Store.Get(ctx, keys...)
}

func (s distant) Commit(ctx context.Context, b store.Batch) ([]store.Result, error) {
	time.Sleep(s.trip)
	return s.Store.Commit(ctx, b)
}

func TestTwentyGatewaysDoNotStarveEachOther(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const gateways, seconds = 20, 9
		s := distant{memory.New(), 5 * time.Millisecond}
		keys := keysOf(t, s)
		var all sync.WaitGroup
		began := time.Now()
		for g := range gateways {
			x, stretch := index.New(s, keys, indextest.Retention), index.Stretch{Chain: fmt.Sprint(g)}
			all.Go(func() {
				for range seconds {
					time.Sleep(time.Second)
					stretch.After, stretch.Last = stretch.Last, store.PositionAt(s.Now())
					stretch.Postings = batches(stretch.Last, 1)
					if err := x.Add(t.Context(), stretch); err != nil {
						t.Error(err)
					}
				}
			})
			all.Go(func() {
				for range seconds / 3 {
					time.Sleep(3 * time.Second)
					if err := x.Tidy(t.Context(), 0); err != nil {
						t.Error(err)
					}
				}
			})
		}
		all.Wait()
		// The time is that of the bubble, so it counts only round trips and pauses.
		if took, n := time.Since(began), countFrequent(t, index.New(s, keys, 0)); took > 2*seconds*time.Second || n != gateways*seconds {
			t.Errorf("%d batches were added in %v", n, took)
		}
	})
}
