package gateway

import (
	"net/http"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/store/jsonout"
)

// BenchmarkJSONOut measures what package jsonout saves in a whole call, compared with
// the JSON library. The two take turns and are measured in processor time, so other
// work on the machine affects both alike. Use -benchtime 100x or more.
func BenchmarkJSONOut(b *testing.B) {
	const callers, callsEach = 32, 20
	defer jsonout.UseLibrary.Store(false)
	for _, kind := range []string{"embedded", "redis"} {
		for _, c := range [][2]string{{"read", http.MethodGet}, {"write", http.MethodPost}} {
			b.Run(kind+"/"+c[0], func(b *testing.B) {
				g := newBench(b, kind)
				microsecondsPerCall := func(useLibrary bool) float64 {
					jsonout.UseLibrary.Store(useLibrary)
					before := processorTime(b)
					var wg sync.WaitGroup
					for range callers {
						wg.Go(func() {
							for range callsEach {
								g.call(b, c[1])
							}
						})
					}
					wg.Wait()
					return float64((processorTime(b) - before).Microseconds()) / (callers * callsEach)
				}
				var library, direct float64
				for b.Loop() {
					library += microsecondsPerCall(true)
					direct += microsecondsPerCall(false)
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(library/float64(b.N), "library-µs/call")
				b.ReportMetric(direct/float64(b.N), "jsonout-µs/call")
				b.ReportMetric(100*(library-direct)/library, "%saved")
			})
		}
	}
}

// processorTime returns how much processor time this process has used.
func processorTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
