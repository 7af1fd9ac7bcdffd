package storetest

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

// Benchmark measures the store's share of the gateway's work.
func Benchmark(b *testing.B, s store.Store) {
	ctx := b.Context()
	get := func() error { _, err := s.Get(ctx, "a", "b", "c", "d"); return err }
	page := func(index string) func() error {
		return func() error { _, err := s.Range(ctx, index, store.Page{Limit: 100}); return err }
	}
	for _, callers := range []int{1, 64} {
		measure(b, "action", callers, func() error { return action(ctx, s) })
		measure(b, "get", callers, get)
	}
	measure(b, "range of an index that all have left", 1, page("open"))
	measure(b, "range of 100", 1, page("all"))
}

// action makes the two commits of a write: its claim and its result.
func action(ctx context.Context, s store.Store) error {
	key, now := strconv.FormatUint(uint64(store.NewToken()), 16), s.Now().UnixMicro()
	claim := store.Write{Key: key, Token: 1, Value: make([]byte, 300), Join: in("open", now)}
	result := store.Write{Key: key, If: 1, Token: 2, Value: make([]byte, 800), TTL: time.Hour, Leave: []string{"open"}, Join: in("all", now)}
	for _, w := range []store.Write{claim, result} {
		results, err := s.Commit(ctx, store.Batch{Writes: []store.Write{w}, Appends: []store.Append{{Log: "audit", Data: make([]byte, 400)}}})
		if err != nil {
			return err
		}
		if !results[0].Applied {
			return errors.New("conflict on a new key")
		}
	}
	return nil
}

func measure(b *testing.B, name string, callers int, op func() error) {
	b.Run(fmt.Sprintf("%s/callers=%d", name, callers), func(b *testing.B) {
		b.ReportAllocs()
		var begun atomic.Int64
		var wg sync.WaitGroup
		for range callers {
			wg.Go(func() {
				for begun.Add(1) <= int64(b.N) {
					if err := op(); err != nil {
						b.Error(err)
						return
					}
				}
			})
		}
		wg.Wait()
	})
}
