package gateway

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/testutil/redistest"
)

// countingStore counts the round trips that a call can wait for.
type countingStore struct {
	store.Store
	trips atomic.Int64
}

func (s *countingStore) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	s.trips.Add(1)
	return s.Store.Get(ctx, keys...)
}

func (s *countingStore) Commit(ctx context.Context, batch store.Batch) ([]store.Result, error) {
	s.trips.Add(1)
	return s.Store.Commit(ctx, batch)
}

type bench struct {
	handler http.Handler
	store   *countingStore
	token   string
	orders  atomic.Int64
}

func newBench(tb testing.TB, kind string) *bench {
	tool := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"id":"re_1","status":"succeeded"}`)
	}))
	tb.Cleanup(tool.Close)
	overrides := config.Overrides{Dir: tb.TempDir(), Secret: strings.Repeat("s", 32)}
	if kind == "redis" {
		overrides.Dir, overrides.Redis = "", redistest.Start(tb, "--appendfsync", "everysec").URL
	}
	// The lease is long so that no renewal is counted.
	text := fmt.Sprintf("{auth: {}, store: {lease: 1h}, upstreams: {api: {url: %q}}}", tool.URL)
	cfg, err := config.Parse([]byte(text), "bench", ".", overrides)
	if err != nil {
		tb.Fatal(err)
	}
	log := slog.New(slog.DiscardHandler)
	s, err := openStore(tb.Context(), cfg.Store, log)
	if err != nil {
		tb.Fatal(err)
	}
	b := &bench{store: &countingStore{Store: s}}
	keys, secrets, err := openKeyring(tb.Context(), s, cfg)
	if err != nil {
		tb.Fatal(err)
	}
	g := start(Options{}, cfg, resources{store: b.store, keys: keys, secrets: secrets}, log)
	tb.Cleanup(func() { _ = g.Close() })
	b.token, _, err = authz.Mint(keys, authz.Grant{Agent: "bot"})
	if err != nil {
		tb.Fatal(err)
	}
	b.handler = g.Handler()
	for range 20 { // the first calls register the audit chain and load the revocations
		b.call(tb, http.MethodPost)
	}
	return b
}

// call makes a read, or a write of a new action with a 300-byte body.
func (b *bench) call(tb testing.TB, method string) {
	var body io.Reader
	if method == http.MethodPost {
		body = strings.NewReader(fmt.Sprintf(`{"order":"ord_%010d","amount":40,"note":%q}`, b.orders.Add(1), strings.Repeat("lost ", 50)))
	}
	r := httptest.NewRequest(method, "/api/refunds", body)
	r.Header.Set("Authorization", "Bearer "+b.token)
	r.Header.Set("Content-Type", "application/json")
	w := httptest.NewRecorder()
	b.handler.ServeHTTP(w, r)
	if w.Code != http.StatusOK || w.Header().Get("Idempotent-Replayed") != "" {
		tb.Errorf("got %d %s", w.Code, w.Body)
	}
}

func TestStoreRoundTrips(t *testing.T) {
	for _, kind := range []string{"embedded", "redis"} {
		b := newBench(t, kind)
		for method, want := range map[string]int64{http.MethodGet: 1, http.MethodPost: 2} {
			const calls = 50
			before := b.store.trips.Load()
			for range calls {
				b.call(t, method)
			}
			// Rounding down leaves out the odd trip of background work.
			if got := (b.store.trips.Load() - before) / calls; got != want {
				t.Errorf("a %s on the %s store takes %d round trips, want %d", method, kind, got, want)
			}
		}
	}
}

// BenchmarkPipeline includes the tool, which runs in this process.
func BenchmarkPipeline(b *testing.B) {
	for _, kind := range []string{"embedded", "redis"} {
		for _, c := range [][2]string{{"read", http.MethodGet}, {"write", http.MethodPost}} {
			b.Run(kind+"/"+c[0], func(b *testing.B) {
				g := newBench(b, kind)
				before := g.store.trips.Load()
				b.ReportAllocs()
				b.SetParallelism(32)
				b.ResetTimer()
				b.RunParallel(func(pb *testing.PB) {
					for pb.Next() {
						g.call(b, c[1])
					}
				})
				b.ReportMetric(float64(g.store.trips.Load()-before)/float64(b.N), "trips/op")
			})
		}
	}
}
