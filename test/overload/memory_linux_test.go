package overload

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/toolgw/toolgw/test/rig"
)

// nearMaxBody is a little under the default requests.max_body.
const nearMaxBody = 9_900_000

func oneString(size int) string { return `["` + strings.Repeat("x", size) + `"]` }

func tinyValues(value string, size int) string {
	return "[" + strings.Repeat(value+",", size/(len(value)+1)) + value + "]"
}

func tinyMembers(size int) string {
	members := []byte("{")
	for i := int64(0); len(members) < size; i++ {
		members = append(strconv.AppendInt(append(members, '"'), i, 36), `":0,`...)
	}
	return string(members) + `"":0}`
}

func zip(text string) string {
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, _ = io.WriteString(zipper, text)
	_ = zipper.Close()
	return zipped.String()
}

// quietTool answers every request with what answer returns for its path, and keeps no ledger. If the
// path has /zipped, that is already compressed. As an MCP server it has no tools to list.
func quietTool(b *testing.B, answer func(path string) string) (url string) {
	tool := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		body := answer(r.URL.Path)
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		if strings.Contains(r.URL.Path, "/zipped") {
			w.Header().Set("Content-Encoding", "gzip")
		}
		_, _ = io.WriteString(w, body)
	}))
	b.Cleanup(tool.Close)
	return tool.URL
}

func mcpCall(n int, arguments string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"save%d","arguments":%s}}`, n, arguments)
}

func mcpResult(content string) string {
	return `{"jsonrpc":"2.0","id":1,"result":{"content":[],"structuredContent":` + content + `}}`
}

// A memoryCase puts a value into one call, or into its answer.
type memoryCase struct {
	name, upstream, top string
	inAnswer, mcp       bool
}

// growth returns how many MiB the call adds to a new gateway's resident memory, at the peak.
func (c memoryCase) growth(b *testing.B, value string) float64 {
	// The names make the gateway look for JSON-RPC, GraphQL and an error in the answer.
	request, answer, path := `{"method":"x","query":"x","ok":true,"rows":`+value+`}`, `{"rows":[]}`, "/search"
	var headers []string
	if c.inAnswer {
		request, answer = answer, request
	}
	if c.mcp {
		request, answer, path = mcpCall(0, request), mcpResult(answer), ""
		c.upstream, headers = "protocol: mcp, effect: write, "+c.upstream, []string{"Accept: application/json"}
	}
	g := rig.Start(b, rig.Config{URL: quietTool(b, func(string) string { return answer }), Upstream: c.upstream, Top: longLease + c.top})
	defer g.Crash()
	if err := os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", g.Pid()), []byte("5"), 0); err != nil { // resets the peak
		b.Fatal(err)
	}
	before := peakResident(b, g)
	if reply := g.Call(http.MethodPost, path, request, headers...); reply.Status == 0 || reply.Status >= http.StatusInternalServerError {
		b.Fatalf("got %d: %.200s", reply.Status, reply.Body)
	}
	return peakResident(b, g) - before
}

// BenchmarkTinyValues compares bodies of tiny values with a string of the same size. It fails if one
// takes over three times the memory. Run it with -benchtime 1x.
func BenchmarkTinyValues(b *testing.B) {
	const argsRule, resultRule = `rules: [{name: r, when: "size(args.rows) == 7", then: deny}]`, `rules: [{name: r, stage: result, when: "size(result) == 7", then: deny}]`
	const tool = `tools: {save0: {match: POST /search, %s}}`
	const mcpTool = `tools: {save0: {%s}}`
	for _, c := range []memoryCase{
		{name: "HTTP request"},
		{name: "HTTP request with a rule", top: argsRule},
		{name: "HTTP request with a schema", upstream: fmt.Sprintf(tool, "schema: {args: {type: object}}")},
		{name: "HTTP request with redact", upstream: fmt.Sprintf(tool, "redact: [args.rows.pin]")},
		{name: "HTTP answer", inAnswer: true, top: "requests: {max_stored: 10MiB}"},
		{name: "HTTP answer with a rule", inAnswer: true, top: resultRule},
		{name: "MCP request", mcp: true},
		{name: "MCP request with a rule", mcp: true, top: argsRule},
		{name: "MCP answer", mcp: true, inAnswer: true},
		{name: "MCP answer with a schema", mcp: true, inAnswer: true, upstream: fmt.Sprintf(mcpTool, "schema: {result: {type: object}}")},
	} {
		b.Run(c.name, func(b *testing.B) {
			text := c.growth(b, oneString(nearMaxBody))
			b.ReportMetric(text, "string-MiB")
			for shape, value := range map[string]string{
				"objects": tinyValues("{}", nearMaxBody), "numbers": tinyValues("1", nearMaxBody), "members": tinyMembers(nearMaxBody),
			} {
				grown := c.growth(b, value)
				b.ReportMetric(grown, shape+"-MiB")
				if grown > 3*text {
					b.Errorf("tiny %s took %.0f MiB, and a string %.0f", shape, grown, text)
				}
			}
		})
	}
}

// BenchmarkMixture sends large and compressed requests, and calls with large answers, from several
// agents at once to a gateway with the default bounds. The tool holds each call for two seconds. It
// fails if the gateway takes 1 GiB. Run it with -benchtime 1x.
func BenchmarkMixture(b *testing.B) {
	usual := rig.Client.Timeout
	rig.Client.Timeout = 5 * time.Minute
	defer func() { rig.Client.Timeout = usual }()
	text, objects := `{"rows":`+oneString(nearMaxBody)+"}", `{"ok":true,"rows":`+tinyValues("{}", nearMaxBody)+"}"
	zipped, stored, result := zip(objects), oneString(1_000_000), mcpResult(text)
	url := quietTool(b, func(path string) string {
		time.Sleep(2 * time.Second)
		switch {
		case strings.Contains(path, "/zipped"):
			return zipped
		case strings.Contains(path, "/stored"):
			return stored
		case strings.Contains(path, "/mcp"):
			return result
		}
		return "{}"
	})
	type load struct {
		calls      int
		path, body string
		header     string
	}
	loads := map[string]load{
		"large requests":      {60, "/http/rows", text, "X-Load: 1"},
		"compressed requests": {60, "/http/rows", zipped, "Content-Encoding: gzip"},
		"requests for a rule": {60, "/judged/rows", `{"rows":` + tinyValues("{}", 700_000) + "}", "X-Load: 1"},
		"large answers":       {600, "/http/stored", "{}", "X-Load: 1"},
		"compressed answers":  {60, "/http/zipped", "{}", "Accept-Encoding: gzip"},
		"MCP answers":         {100, "/mcp", "", "Accept: application/json"},
	}
	run := func(b *testing.B, loads ...load) {
		g := rig.Start(b, rig.Config{Top: longLease + fmt.Sprintf(`upstreams:
  http: {url: %q, path: /api/http, timeout: 2m}
  judged: {url: %[1]q, path: /api/judged, tools: {rows: {match: "POST /rows", allow: "size(args.rows) > 0"}}}
  mcp: {url: "%[1]s/mcp", path: /api/mcp, protocol: mcp, effect: write, timeout: 2m}`, url)})
		var calls sync.WaitGroup
		statuses := make(chan int, 2000)
		for _, l := range loads {
			for i := range l.calls {
				calls.Go(func() {
					body := l.body
					if body == "" {
						body = mcpCall(i, "{}")
					}
					request := g.Request(b.Context(), http.MethodPost, l.path, body, l.header, rig.As(fmt.Sprint("agent", i%4)), fmt.Sprintf("Idempotency-Key: %s%d-%d", l.path, len(body), i))
					if response, err := rig.Client.Do(request); err == nil {
						_, _ = io.Copy(io.Discard, response.Body)
						_ = response.Body.Close()
						statuses <- response.StatusCode
					}
				})
			}
		}
		calls.Wait()
		close(statuses)
		served := 0
		for status := range statuses {
			if status == http.StatusOK {
				served++
			}
		}
		resident := peakResident(b, g)
		b.ReportMetric(float64(served), "served")
		b.ReportMetric(resident, "peak-RSS-MiB")
		if served == 0 || resident >= 1024 {
			b.Errorf("the gateway served %d calls in %.0f MiB, want some in under 1 GiB", served, resident)
		}
	}
	var all []load
	for name, l := range loads {
		all = append(all, l)
		b.Run(name, func(b *testing.B) { run(b, l) })
	}
	b.Run("all at once", func(b *testing.B) { run(b, all...) })
}
