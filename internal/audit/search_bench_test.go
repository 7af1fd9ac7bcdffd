package audit

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/toolgw/toolgw/internal/audit/history"
	"github.com/toolgw/toolgw/internal/audit/history/postgres"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/embedded"
	"github.com/toolgw/toolgw/internal/store/keyring"
	"github.com/toolgw/toolgw/internal/store/redisstore"
	"github.com/toolgw/toolgw/internal/testutil/pgtest"
	"github.com/toolgw/toolgw/internal/testutil/redistest"
)

var searchedCalls = flag.Int("calls", 100_000, "how many calls BenchmarkSearch stores before it searches")

const (
	benchRetention = 30 * 24 * time.Hour
	// A gateway stores benchBatch calls in a batch, and indexes them after benchStretch batches.
	benchBatch   = 32
	benchStretch = 500
)

// BenchmarkSearch lists calls by value, in a log of real batches with its real index.
func BenchmarkSearch(b *testing.B) {
	secrets := []secret.Text{secret.New("a secret that only this benchmark uses")}
	keysOf := func(b *testing.B, s store.Store) *keyring.Keyring {
		b.Cleanup(func() { _ = s.Close() })
		keys, err := keyring.Open(b.Context(), s, secrets)
		must(b, err)
		return keys
	}
	alone := func(b *testing.B, s store.Store) {
		keys := keysOf(b, s)
		open := func() *Log { return New(s, keys, Options{Retention: benchRetention}) }
		fillLogs(b, open(), open())
		measureSearch(b, open())
	}
	redis := func(b *testing.B) store.Store {
		s, err := redisstore.Open(b.Context(), redistest.Start(b, "--appendonly", "no", "--save", "").URL, redisstore.Options{})
		must(b, err)
		return s
	}

	b.Run("embedded", func(b *testing.B) {
		s, err := embedded.Open(b.TempDir(), quiet)
		must(b, err)
		alone(b, s)
	})
	b.Run("redis", func(b *testing.B) { alone(b, redis(b)) })
	b.Run("postgres", func(b *testing.B) {
		db, err := postgres.Open(pgtest.Start(b).URL, benchRetention)
		must(b, err)
		s := history.New(redis(b), db, history.Options{Logs: []string{LogPrefix}, Retention: benchRetention, Secrets: secrets})
		keys := keysOf(b, s)
		chains := NewChainLogs(s, keys)
		must(b, s.Start(b.Context(), chains))
		open := func() *Log { return New(s, keys, Options{Retention: benchRetention, Index: db.Index()}) }
		one, other := open(), open()

		ctx, stop := context.WithCancel(b.Context())
		var moving sync.WaitGroup
		defer moving.Wait()
		defer stop()
		moving.Go(func() { s.Run(ctx, s.LogMover(chains, one.OwnLog()), s.LogMover(chains, other.OwnLog())) })
		fillLogs(b, one, other)
		for backlog := (history.Backlog{Records: 1}); backlog.Records > 0; time.Sleep(100 * time.Millisecond) {
			backlog, err = s.LogBacklog(ctx, chains)
			must(b, err)
		}
		measureSearch(b, open())
	})
}

// fillLogs stores and indexes the calls, as Run would but without its pauses.
func fillLogs(b *testing.B, logs ...*Log) {
	calls, began := *searchedCalls, time.Now()
	gateways, ctx := errgroup.WithContext(b.Context())
	for i, l := range logs {
		gateways.Go(func() (err error) {
			from, to := i*calls/len(logs), (i+1)*calls/len(logs)
			for ; from < to && err == nil; from += benchBatch * benchStretch {
				err = fillStretch(ctx, l, from, min(to, from+benchBatch*benchStretch))
			}
			return err
		})
	}
	must(b, gateways.Wait())
	b.Logf("%d calls were stored and indexed in %v", calls, time.Since(began).Round(time.Second))
}

func fillStretch(ctx context.Context, l *Log, from, to int) error {
	for from < to {
		var items []*item
		for ; from < to && len(items) < benchBatch; from++ {
			r := typicalRead(from)
			r.Args = fmt.Appendf(nil, `{"order":"ord_n%d"}`, from)
			items = append(items, newItem(l.keys, r, nil))
		}
		batch := l.writer.prepare(items)
		batch.Lazy = true // an fsync for each would take longer than all the rest
		if _, err := l.writer.commit(ctx, batch); err != nil {
			return err
		}
	}
	if _, err := l.indexer.indexOwn(ctx); err != nil {
		return err
	}
	_, err := l.indexer.tidy(ctx)
	return err
}

// measureSearch searches with a Log that has stored nothing, and so has nothing in memory.
func measureSearch(b *testing.B, l *Log) {
	rng := rand.New(rand.NewPCG(1, 1))
	for _, c := range []struct {
		name  string
		value func() string
		calls int
	}{
		{"one order", func() string { return fmt.Sprint("ord_n", rng.IntN(*searchedCalls)) }, 1},
		{"an absent order", func() string { return fmt.Sprint("ord_x", rng.Int()) }, 0},
		{"a value of every call", func() string { return "succeeded" }, defaultLimit},
	} {
		b.Run(c.name, func(b *testing.B) {
			var slowest time.Duration
			for b.Loop() {
				began := time.Now()
				list, err := l.List(b.Context(), Query{Value: c.value()})
				if err != nil || len(list.Records) != c.calls || list.Incomplete != "" {
					b.Fatalf("%d calls, %q, %v", len(list.Records), list.Incomplete, err)
				}
				slowest = max(slowest, time.Since(began))
			}
			b.ReportMetric(slowest.Seconds()*1000, "slowest-ms")
		})
	}
}
