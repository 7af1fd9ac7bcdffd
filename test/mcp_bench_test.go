package test

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

var residentLine = regexp.MustCompile(`VmRSS:\s+(\d+) kB`)

// BenchmarkMCPIdleStreams opens 1,000 streams and reports the gateway's resident memory for
// each, including its connections to the agent and to the server. It needs Linux.
func BenchmarkMCPIdleStreams(b *testing.B) {
	const streams = 1000
	server := rig.NewTool(b, func(w http.ResponseWriter, r *http.Request, _ rig.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	grown := 0
	for range b.N {
		g := rig.Start(b, rig.Config{URL: server.URL, Upstream: "protocol: mcp"})
		before := residentBytes(b, g)
		for range streams {
			response, err := rig.Client.Transport.RoundTrip(g.Request(b.Context(), http.MethodGet, "", "", "Accept: text/event-stream"))
			if err != nil || response.StatusCode != http.StatusOK {
				b.Fatalf("opening a stream: %v, %v", response, err)
			}
			b.Cleanup(func() { _ = response.Body.Close() })
		}
		grown += residentBytes(b, g) - before
		g.Stop(os.Kill)
	}
	b.ReportMetric(float64(grown)/float64(b.N*streams)/1000, "kB/stream")
	b.ReportMetric(0, "ns/op")
}

func residentBytes(b *testing.B, g *rig.Gateway) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", g.Pid()))
	if err != nil {
		b.Fatal(err)
	}
	kibibytes, _ := strconv.Atoi(string(residentLine.FindSubmatch(status)[1]))
	return kibibytes << 10
}
