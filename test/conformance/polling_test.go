//go:build conformance

package conformance

import (
	"bytes"
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgw/toolgw/test/rig"
)

// polling is the scenario whose tool closes its stream before it answers.
const polling = "server-sse-polling"

func gotResult(checks []check) bool {
	return slices.ContainsFunc(checks, func(c check) bool { return bytes.Contains(c.Details, []byte(`"receivedToolResponse": true`)) })
}

// TestPolling runs that scenario against a server that keeps its events, which the Go SDK's
// fixture does not.
func TestPolling(t *testing.T) {
	var runs atomic.Int32
	server := mcp.NewServer(&mcp.Implementation{Name: "resumable", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "test_reconnection"}, func(_ context.Context, r *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		runs.Add(1)
		r.Extra.CloseSSEStream(mcp.CloseSSEStreamArgs{RetryAfter: 10 * time.Millisecond})
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "done"}}}, nil, nil
	})
	upstream := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
		&mcp.StreamableHTTPOptions{EventStore: mcp.NewMemoryEventStore(nil)}))
	t.Cleanup(upstream.Close)

	for way, url := range map[string]string{"directly": upstream.URL, "through toolgw": openGateway(t, upstream.URL)} {
		checks := runSuite(t, url, "--scenario", polling)[polling]
		if !passes(checks) || !gotResult(checks) {
			t.Errorf("%s: the result did not arrive; failed: %v", way, failures(checks))
		}
		rig.Equal(t, way+": priming events", successes(checks)["server-sse-priming-event"], 1)
		rig.Equal(t, way+": runs of the tool", runs.Swap(0), 1)
	}
}
