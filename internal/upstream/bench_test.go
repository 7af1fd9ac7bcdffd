//go:build unix

package upstream_test

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/toolgw/toolgw/gateway"
	"github.com/toolgw/toolgw/internal/upstream"
)

// BenchmarkPool measures whole calls through two gateways, one with the pool and one with
// http.Transport alone. pool/transport is the ratio of their CPU time per call, which includes
// the tool's. The two take turns, so that other load on the machine affects both alike.
//
//	go test ./internal/upstream -run '^$' -bench Pool -benchtime 20x
func BenchmarkPool(b *testing.B) {
	const callsPerTurn = 512
	tool := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"id":"re_1","status":"succeeded"}`)
	}))
	defer tool.Close()
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		for _, agents := range []int{1, 32} {
			b.Run(fmt.Sprintf("%s/agents=%d", method, agents), func(b *testing.B) {
				without, with := openGateway(b, tool.URL, false), openGateway(b, tool.URL, true)
				turn := func(g http.Handler) time.Duration {
					start := cpuTime(b)
					var running sync.WaitGroup
					for range agents {
						running.Go(func() {
							for range callsPerTurn / agents {
								callOnce(b, g, method)
							}
						})
					}
					running.Wait()
					return cpuTime(b) - start
				}
				turn(without) // opens the connections
				turn(with)
				var transport, pool time.Duration
				for b.Loop() {
					transport += turn(without)
					pool += turn(with)
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(pool.Microseconds())/float64(b.N*callsPerTurn), "pool-cpu-µs/call")
				b.ReportMetric(float64(transport.Microseconds())/float64(b.N*callsPerTurn), "transport-cpu-µs/call")
				b.ReportMetric(float64(pool)/float64(transport), "pool/transport")
			})
		}
	}
}

func openGateway(b *testing.B, url string, pool bool) http.Handler {
	upstream.SetPoolEnabled(pool)
	defer upstream.SetPoolEnabled(true)
	g, err := gateway.Open(b.Context(), gateway.Options{Upstream: url, Dir: b.TempDir(), Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = g.Close() })
	return g.Handler()
}

var orders atomic.Int64

// callOnce makes a read, or a write of a new action with a 300-byte body.
func callOnce(b *testing.B, g http.Handler, method string) {
	var body io.Reader
	if method == http.MethodPost {
		body = strings.NewReader(fmt.Sprintf(`{"order":"ord_%010d","amount":40,"note":%q}`, orders.Add(1), strings.Repeat("lost ", 50)))
	}
	r, w := httptest.NewRequest(method, "http://localhost/refunds", body), httptest.NewRecorder()
	r.Header.Set("Content-Type", "application/json")
	g.ServeHTTP(w, r)
	if w.Code != http.StatusOK || w.Header().Get("Idempotent-Replayed") != "" {
		b.Errorf("got %d %s", w.Code, w.Body)
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
