package overload

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"runtime"
	"runtime/metrics"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgw/toolgw/test/rig"
)

var expiring = flag.Int("actions", 1_000_000, "how many actions BenchmarkExpiry makes")

const mebibyte = 1 << 20

// peak calls sample repeatedly. stop ends that and returns the highest value.
func peak(sample func() int64) (stop func() float64) {
	done, result := make(chan struct{}), make(chan int64)
	go func() {
		for most := int64(0); ; most = max(most, sample()) {
			select {
			case <-done:
				result <- most
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	}()
	return func() float64 { close(done); return float64(<-result) / mebibyte }
}

func heapUsed() int64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

// countingTool answers once gate is closed, and keeps no ledger but a count.
func countingTool(b *testing.B, gate <-chan struct{}) (url string, effects *atomic.Int64) {
	effects = new(atomic.Int64)
	tool := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		n := effects.Add(1)
		select {
		case <-gate:
		case <-b.Context().Done():
		}
		rig.Created(w, r, rig.Request{Number: int(n)})
	}))
	b.Cleanup(tool.Close)
	return tool.URL, effects
}

// BenchmarkExpiry makes actions that are remembered, and audited, for 20 seconds, and
// then waits for the embedded store to shrink. Run it with -benchtime 1x.
func BenchmarkExpiry(b *testing.B) {
	const window = 20 * time.Second
	open := make(chan struct{})
	close(open)
	url, effects := countingTool(b, open)
	g, handler := startInProcess(b, rig.Config{
		URL: url, Upstream: fmt.Sprintf("dedupe: {window: %s}", window), Top: longLease + fmt.Sprintf("audit: {retention: %s}", window),
	})
	header := g.Request(b.Context(), http.MethodPost, "", order(0)).Header
	peakDisk, peakHeap, start := peak(func() int64 { return diskUsed(g) }), peak(heapUsed), time.Now()
	spread(*expiring, 256, func(i int) {
		request, _ := http.NewRequestWithContext(b.Context(), http.MethodPost, g.URL+"/api/orders", strings.NewReader(order(i)))
		request.Header = header
		handler.ServeHTTP(httptest.NewRecorder(), request)
	})
	b.ReportMetric(float64(*expiring)/time.Since(start).Seconds(), "actions/s")
	rig.Equal(b, "effects", effects.Load(), int64(*expiring))

	time.Sleep(window + 15*time.Second)
	b.ReportMetric(peakDisk(), "peak-disk-MiB")
	b.ReportMetric(float64(diskUsed(g))/mebibyte, "final-disk-MiB")
	b.ReportMetric(peakHeap(), "peak-heap-MiB")
	runtime.GC()
	b.ReportMetric(float64(heapUsed())/mebibyte, "final-heap-MiB")
}

// BenchmarkHungTool sends many calls at once to a gateway with the default limits. The tool
// answers none of them until each has been admitted or refused. It reads Linux's /proc. Run it
// with -benchtime 1x.
func BenchmarkHungTool(b *testing.B) {
	for _, c := range []struct{ callers, size int }{{6000, 100}, {200, 10*mebibyte - 100}} {
		b.Run(fmt.Sprintf("%d callers of %d bytes", c.callers, c.size), func(b *testing.B) {
			gate := make(chan struct{})
			url, effects := countingTool(b, gate)
			g := rig.Start(b, rig.Config{URL: url, Top: longLease})
			body, refusals, replies := padded(0, c.size), make(chan time.Duration, c.callers), make(chan rig.Reply, c.callers)
			for i := range c.callers {
				time.Sleep(time.Millisecond)
				go func() {
					start := time.Now()
					reply := g.Call(http.MethodPost, fmt.Sprintf("/orders/%d", i), body)
					if reply.Status != http.StatusCreated {
						refusals <- time.Since(start)
					}
					replies <- reply
				}()
			}
			for int(effects.Load())+len(refusals) < c.callers { // a caller that times out counts too
				time.Sleep(20 * time.Millisecond)
			}
			close(gate)
			var times []time.Duration
			for range c.callers {
				if reply := <-replies; reply.Status != http.StatusCreated {
					reply.WantProblem(http.StatusServiceUnavailable, "unavailable")
					times = append(times, <-refusals)
				}
			}
			slices.Sort(times)
			b.ReportMetric(float64(effects.Load()), "served")
			b.ReportMetric(float64(times[len(times)/2].Microseconds())/1000, "median-refusal-ms")
			b.ReportMetric(peakResident(b, g), "peak-RSS-MiB")
		})
	}
}

func peakResident(b *testing.B, g *rig.Gateway) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", g.Pid()))
	if err != nil {
		b.Fatal(err)
	}
	kibibytes, _ := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	return kibibytes / 1024
}
