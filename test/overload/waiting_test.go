package overload

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgw/toolgw/test/rig"
)

func TestAWriteWhoseAnswerWaitsForMemoryDoesNotTimeOut(t *testing.T) {
	t.Parallel()
	const timeout = time.Second
	answer, finish := oneString(512<<10), make(chan struct{})
	tool := rig.NewTool(t, func(w http.ResponseWriter, r *http.Request, _ rig.Request) {
		w.WriteHeader(http.StatusCreated)
		_, _ = io.WriteString(w, answer)
		if r.URL.Path == "/slow" {
			select {
			case <-finish:
			case <-r.Context().Done():
			}
		}
	})
	g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: fmt.Sprintf("tools: {slow: {match: POST /slow}, other: {match: GET /other}, pay: {match: POST /pay, timeout: %s}}", timeout),
		Top: longLease + `requests: {max_buffered: 256KiB}
rules: [{name: r, stage: result, when: "size(result) == 7", then: deny}]`})
	slow := postAll(g, 1, "/slow", order)
	tool.AwaitRequests(1)
	g.Call(http.MethodGet, "/other", "", rig.As("other")) // by its end the slow answer has the memory
	time.AfterFunc(timeout*3/2, func() { close(finish) })
	g.Call(http.MethodPost, "/pay", order(0)).WantFresh(http.StatusCreated)
	wantCreated(t, slow, 1)
}

func TestTheAnswersOfABatchDoNotWaitForEachOther(t *testing.T) {
	t.Parallel()
	server := rig.NewMCPServer(t, rig.Stateless, &mcp.StreamableHTTPOptions{JSONResponse: true})
	server.Add(&mcp.Tool{Name: "export"}, func(context.Context, *mcp.CallToolRequest, rig.MCPCall) (*mcp.CallToolResult, error) {
		return rig.TextResult(strings.Repeat("x", 200<<10)), nil
	})
	g := rig.Start(t, rig.Config{URL: server.URL, Upstream: "protocol: mcp", Top: longLease + "requests: {max_buffered: 512KiB}"})
	var calls []string
	for i := range 3 {
		calls = append(calls, fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"export","arguments":{"n":%[1]d}}}`, i+1))
	}
	reply := g.Call(http.MethodPost, "", "["+strings.Join(calls, ",")+"]", "Accept: application/json, text/event-stream", "Mcp-Protocol-Version: 2025-03-26")
	var responses []struct{ Result *mcp.CallToolResult }
	if err := json.Unmarshal([]byte(reply.Body), &responses); err != nil || len(responses) != 3 || responses[1].Result == nil {
		t.Fatalf("got %d: %.200s", reply.Status, reply.Body)
	}
	rig.Equal(t, "the second call's failure", responses[1].Result.IsError, false)
	rig.NewMCPResult(t, responses[2].Result, nil).WantProblem("unavailable", "not_run")
	rig.Equal(t, "the tool's effects", len(server.Calls("export")), 2)
}

func TestARetryThatWaitsKeepsNoOtherCallFromBeingChecked(t *testing.T) {
	t.Parallel()
	tool, release := heldUnlessOther(t)
	g := rig.Start(t, rig.Config{URL: tool.URL, Top: longLease})
	rows := func(n int) string { return fmt.Sprintf(`{"n":%d,"rows":%s}`, n, tinyValues("{}", 210_000)) } // checking one takes all the memory for that
	same := postAll(g, 3, "/first", func(int) string { return rows(0) })
	tool.AwaitRequests(1)
	for n := range 3 {
		g.Call(http.MethodPost, "/other", rows(n)).WantFresh(http.StatusCreated)
	}
	release()
	for range 3 {
		rig.Equal(t, "the status", rig.Receive(t, "an answer", same).Status, http.StatusCreated)
	}
}
