package overload

import (
	"flag"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/toolgw/toolgw/test/rig"
)

var queuedWrites = flag.Int("queued", 100_000, "how many writes BenchmarkQueue queues")

// returningTool answers 503 until it is back. It then takes a millisecond for each write, and counts them.
type returningTool struct {
	back  atomic.Bool
	tries atomic.Int64

	mu             sync.Mutex
	effects        map[string]int
	open, mostOpen int
}

func (tool *returningTool) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if !tool.back.Load() {
		tool.tries.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	tool.mu.Lock()
	tool.effects[string(body)]++
	tool.open++
	tool.mostOpen = max(tool.mostOpen, tool.open)
	tool.mu.Unlock()
	time.Sleep(time.Millisecond)
	tool.mu.Lock()
	defer tool.mu.Unlock()
	tool.open--
}

func (tool *returningTool) done() int {
	tool.mu.Lock()
	defer tool.mu.Unlock()
	return len(tool.effects)
}

// cpuDuring returns the processor time that this process takes while it sleeps.
func cpuDuring(sleep time.Duration) time.Duration {
	used := func() time.Duration {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	before := used()
	time.Sleep(sleep)
	return used() - before
}

// BenchmarkQueue queues many writes for a tool that is away, compares what the gateway then takes of the processor
// with what it took when it was idle, and brings the tool back. Run it with -benchtime 1x.
func BenchmarkQueue(b *testing.B) {
	const watch = 30 * time.Second
	for name, top := range map[string]func(*testing.B) string{
		"embedded": func(*testing.B) string { return longLease },
		"redis":    func(b *testing.B) string { return "store: {lease: 30s, redis: '" + rig.Redis(b).Redis.URL + "'}" },
	} {
		b.Run(name, func(b *testing.B) {
			tool := &returningTool{effects: map[string]int{}}
			server := httptest.NewServer(tool)
			b.Cleanup(server.Close)
			g, handler := startInProcess(b, rig.Config{URL: server.URL, Upstream: "not_run_on: [503], queue: {for: 24h}", Top: top(b)})
			idle := cpuDuring(watch)

			header, start := g.Request(b.Context(), http.MethodPost, "", order(0)).Header, time.Now()
			spread(*queuedWrites, 64, func(i int) {
				request, _ := http.NewRequestWithContext(b.Context(), http.MethodPost, g.URL+"/api/orders", strings.NewReader(order(i)))
				request.Header = header
				answer := httptest.NewRecorder()
				handler.ServeHTTP(answer, request)
				rig.Equal(b, "the status", answer.Code, http.StatusConflict)
			})
			b.ReportMetric(float64(*queuedWrites)/time.Since(start).Seconds(), "queued/s")

			time.Sleep(watch / 2) // the store and the garbage collector finish their work
			tries, waiting := tool.tries.Load(), cpuDuring(watch)
			b.ReportMetric(100*idle.Seconds()/watch.Seconds(), "idle-cpu-%")
			b.ReportMetric(100*waiting.Seconds()/watch.Seconds(), "waiting-cpu-%")
			b.ReportMetric(waiting.Seconds()/idle.Seconds(), "waiting/idle")
			b.ReportMetric(float64(tool.tries.Load()-tries)/watch.Minutes(), "tries/min")

			tool.back.Store(true)
			rig.Until(b, "the first write arrives", func() bool { return tool.done() > 0 })
			start = time.Now()
			for done := 0; done < *queuedWrites; done = tool.done() {
				rig.Until(b, "more writes arrive", func() bool { return tool.done() > done })
			}
			b.ReportMetric(float64(*queuedWrites)/time.Since(start).Seconds(), "sent/s")
			tool.mu.Lock()
			defer tool.mu.Unlock()
			b.ReportMetric(float64(tool.mostOpen), "most-at-once")
			for body, n := range tool.effects {
				rig.Equal(b, "the effects of "+body, n, 1)
			}
		})
	}
}
