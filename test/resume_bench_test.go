package test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/toolgw/toolgw/test/rig"
)

// BenchmarkResume replays a run of 1,000 steps through the forward proxy. A third each are reads, writes and model
// calls with a streamed answer. Their prompts have 4 KB, or else grow to over 200 KB. It reports the seconds that
// this takes beyond what the same calls take with a tool that answers at once, and the same for the first launch,
// whose calls are sent. With PostgreSQL the answers have moved before they are replayed, and on Redis it
// reports the bytes that resume keeps there for each step. It needs Linux.
func BenchmarkResume(b *testing.B) {
	for name, grows := range map[string]bool{"short": false, "growing": true} {
		b.Run("embedded/"+name, func(b *testing.B) { benchmarkResume(b, rig.Store{}, grows) })
		b.Run("redis/"+name, func(b *testing.B) { benchmarkResume(b, rig.Redis(b), grows) })
		b.Run("postgres/"+name, func(b *testing.B) { benchmarkResume(b, rig.History(b), grows) })
	}
}

func benchmarkResume(b *testing.B, store rig.Store, grows bool) {
	const steps = 1000
	stream := strings.Repeat(`data: {"model":"m-1","choices":[{"index":0,"delta":{"content":"word "}}]}`+"\n\n", 100) + "data: [DONE]\n\n"
	tool := rig.NewTool(b, func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
		if r.URL.Path != "/v1/chat/completions" {
			rig.Created(w, r, entry)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, stream)
	})
	g := rig.Start(b, rig.Config{Store: store, URL: tool.URL, Top: "proxy: {others: deny}"})
	direct, proxied := g.ByProxy(""), g.ByProxy(rig.Token("bot"))
	direct.Client = rig.Client
	play := func(agent *rig.ProxyAgent, launch int) time.Duration {
		began := time.Now()
		system := fmt.Sprintf(`{"role":"system","content":"It is %s. %s"}`, began.Format(time.RFC3339Nano), strings.Repeat("Settle the claim. ", 200))
		var turns strings.Builder
		for step := range steps {
			method, path, body := "GET", "/job", ""
			switch step % 3 {
			case 1:
				if !grows {
					turns.Reset()
				}
				fmt.Fprintf(&turns, `,{"role":"tool","tool_call_id":"call_%d","content":%q}`, step, fmt.Sprintf(
					`{"id":"0b0e7a52-3c1d-4f6a-9b1e-%012d","created_at":"2026-11-03T10:15:00Z","note":"%s"}`,
					step, strings.Repeat("The payout for 12 items was made, and the claim is closed. ", 8)))
				method, path, body = "POST", "/v1/chat/completions", `{"model":"m","stream":true,"messages":[`+system+turns.String()+"]}"
			case 2:
				method, path, body = "POST", "/payouts", fmt.Sprintf(`{"step":%d}`, step)
			}
			if reply := agent.Call(method, tool.URL+path, body, ofLaunch(launch)...); reply.Status/100 != 2 || reply.Replayed() != (launch > 1) {
				b.Fatalf("step %d of launch %d: %+v", step, launch, reply)
			}
		}
		return time.Since(began)
	}
	own := play(direct, 0)
	live := play(proxied, 1) - own
	if store.Postgres != nil {
		awaitAnswersMoved(b, store, steps)
	}
	if store.Redis != nil {
		b.ReportMetric(float64(resumeMemory(b, store))/steps, "redis-B/step")
	}
	replaying, before := time.Duration(0), processorTime(b, g)
	for launch := range b.N {
		replaying += play(proxied, launch+2) - own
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

// resumeMemory returns the bytes that the records and indexes of launches take in Redis.
func resumeMemory(b *testing.B, store rig.Store) (bytes int64) {
	for _, key := range store.Redis.Client.Keys(b.Context(), "toolgw:*:resume/*").Val() {
		bytes += store.Redis.Client.MemoryUsage(b.Context(), key, 0).Val()
	}
	return bytes
}
