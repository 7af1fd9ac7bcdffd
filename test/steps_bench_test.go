package test

import (
	"fmt"
	"testing"
	"time"

	"github.com/toolgw/toolgw/test/rig"
)

// BenchmarkSteps times writes in a run of 10,000 steps, in turns: with no condition, with one that names a tool
// which has one step, and with one that reads the results of all 10,000. It reports the milliseconds of each, and
// of the first call that reads the run.
func BenchmarkSteps(b *testing.B) {
	b.Run("embedded", func(b *testing.B) { benchmarkSteps(b, rig.Store{}) })
	b.Run("redis", func(b *testing.B) { benchmarkSteps(b, rig.Redis(b)) })
}

func benchmarkSteps(b *testing.B, store rig.Store) {
	const steps, atOnce, run = 10_000, 20, "Toolgw-Run: r"
	tool, agent := rig.NewTool(b, rig.JSON(200, `{"id":"re_1","score":0.1,"status":"succeeded"}`)), rig.As("bot")
	g := rig.Start(b, rig.Config{Store: store, URL: tool.URL, Upstream: `tools: {
		look: {match: GET /look}, check: {match: GET /check}, plain: {match: POST /plain},
		named: {match: POST /named, allow: 'steps.exists(s, s.tool == "check" && s.result.score < 0.5)'},
		all: {match: POST /all, allow: '!steps.exists(s, s.tool == "look" && s.result.score > 0.5)'}}`})
	for range steps / atOnce {
		rig.Together(atOnce, func(int) rig.Reply { return g.Call("GET", "/look", "", agent, run).WantFresh(200) })
	}
	g.Call("GET", "/check", "", agent, run).WantFresh(200)
	writes := 0
	write := func(tool string) float64 {
		writes++
		began := time.Now()
		g.Call("POST", "/"+tool, fmt.Sprintf(`{"n":%d}`, writes), agent, run).WantFresh(200)
		return time.Since(began).Seconds() * 1000
	}
	first, spent := write("named"), map[string]float64{}
	write("all") // it parses the results
	for b.Loop() {
		for _, tool := range []string{"plain", "named", "all"} {
			spent[tool] += write(tool)
		}
	}
	for tool, ms := range spent {
		b.ReportMetric(ms/float64(b.N), "ms/"+tool)
	}
	b.ReportMetric(first, "ms/first")
	b.ReportMetric(spent["named"]/spent["plain"], "named/plain")
	b.ReportMetric(0, "ns/op")
}
