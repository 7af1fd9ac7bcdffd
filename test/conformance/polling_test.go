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

// resultIsLost recognises the one difference that is allowed. The Go SDK's fixture
// keeps no events, so its stream cannot be resumed and no client ever gets the result.
// The suite only warns of that silence, but fails the outcome_unknown that toolgw owes
// the agent in its place.
func resultIsLost(direct, through []check) bool {
	failed := failures(through)
	return !gotResult(direct) && len(failed) == 1 && bytes.Contains(failed[0].Details, []byte(`"code": "outcome_unknown"`))
}

func gotResult(checks []check) bool {
	return slices.ContainsFunc(checks, func(c check) bool { return bytes.Contains(c.Details, []byte(`"receivedToolResponse": true`)) })
}

// TestPolling runs that scenario against a server that does keep its events.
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

	for way, url := range map[string]string{"directly": upstream.URL, "through toolgw": openGateway(t, upstream.URL, "")} {
		checks := runSuite(t, url, "--scenario", polling)[polling]
		if !passes(checks) || !gotResult(checks) {
			t.Errorf("%s: the result did not arrive; failed: %v", way, failures(checks))
		}
		rig.Equal(t, way+": priming events", successes(checks)["server-sse-priming-event"], 1)
		rig.Equal(t, way+": runs of the tool", runs.Swap(0), 1)
	}
}
