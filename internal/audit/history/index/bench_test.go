package index_test

import (
	"context"
	"strconv"
	"testing"

	"github.com/toolgw/toolgw/internal/audit/history/index"
	"github.com/toolgw/toolgw/internal/audit/history/index/indextest"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/testutil/redistest"
)

// sized knows the size of each record. The embedded store's folder would also count what Pebble has yet to free.
type sized struct {
	store.Store
	sizes map[string]int
}

func (s sized) Commit(ctx context.Context, b store.Batch) ([]store.Result, error) {
	for _, w := range b.Writes {
		if s.sizes[w.Key] = len(w.Key) + len(w.Value); w.Token == store.Absent {
			delete(s.sizes, w.Key)
		}
	}
	return s.Store.Commit(ctx, b)
}

func BenchmarkIndexEmbedded(b *testing.B) {
	s := sized{openEmbedded(b), map[string]int{}}
	indextest.Benchmark(b, index.New(s, keysOf(b, s), indextest.Retention), func() (sum int64) {
		for _, size := range s.sizes {
			sum += int64(size)
		}
		return sum
	})
}

func BenchmarkIndexRedis(b *testing.B) {
	server := redistest.Start(b, "--appendonly", "no")
	s := openRedis(b, server.URL)
	used := func() int64 {
		n, err := strconv.ParseInt(server.Client.InfoMap(b.Context(), "memory").Item("Memory", "used_memory"), 10, 64)
		must(b, err)
		return n
	}
	before := used()
	indextest.Benchmark(b, index.New(s, keysOf(b, s), indextest.Retention), func() int64 { return used() - before })
}
