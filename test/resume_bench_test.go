package test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/toolgw/toolgw/test/rig"
)

// BenchmarkResume replays a run of 1,000 steps, of which a third each are reads, model calls and writes. It
// reports the seconds that this takes beyond what the same calls take with a tool that answers at once, and
// the same for the first launch, whose calls are sent. It needs Linux.
func BenchmarkResume(b *testing.B) {
	b.Run("embedded", func(b *testing.B) { benchmarkResume(b, rig.Store{}) })
	b.Run("redis", func(b *testing.B) { benchmarkResume(b, rig.Redis(b)) })
}

func benchmarkResume(b *testing.B, store rig.Store) {
	const steps = 1000
	tool, agent := rig.NewTool(b, rig.Created), rig.As("bot")
	g := rig.Start(b, rig.Config{Store: store, URL: tool.URL})
	play := func(url string, launch int) time.Duration {
		began := time.Now()
		for step := range steps {
			method, path, body := "GET", "/job", ""
			switch step % 3 {
			case 1:
				method, path = "POST", "/v1/chat/completions"
				body = fmt.Sprintf(`{"model":"m","messages":[{"role":"user","content":"It is %s. Step %d. %s"}]}`,
					time.Now().Format(time.RFC3339Nano), step, strings.Repeat("Settle the claim. ", 200))
			case 2:
				method, path, body = "POST", "/payouts", fmt.Sprintf(`{"step":%d}`, step)
			}
			request := g.Request(b.Context(), method, path, body, ofLaunch(launch, agent)...)
			request.URL.Host = strings.TrimPrefix(url, "http://")
			if reply := rig.Send(b, request); reply.Status/100 != 2 || reply.Replayed() != (launch > 1) {
				b.Fatalf("step %d of launch %d: %+v", step, launch, reply)
			}
		}
		return time.Since(began)
	}
	own := play(tool.URL, 0)
	live := play(g.URL, 1) - own
	replaying, before := time.Duration(0), processorTime(b, g)
	for launch := range b.N {
		replaying += play(g.URL, launch+2) - own
	}
	b.ReportMetric(replaying.Seconds()/float64(b.N), "s/replay")
	b.ReportMetric((processorTime(b, g)-before).Seconds()/float64(b.N), "gateway-cpu-s/replay")
	b.ReportMetric(live.Seconds(), "s/first-launch")
	b.ReportMetric(0, "ns/op")
}

// processorTime returns the user and system time of a gateway, which Linux counts in hundredths of a second.
func processorTime(b *testing.B, g *rig.Gateway) time.Duration {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", g.Pid()))
	if err != nil {
		b.Fatal(err)
	}
	fields := strings.Fields(string(stat))
	user, _ := strconv.Atoi(fields[13])
	system, _ := strconv.Atoi(fields[14])
	return time.Duration(user+system) * 10 * time.Millisecond
}
