package overload

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

const callRefund = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"refund","arguments":{"order":%d}}}`

// hungServer starts a gateway in front of an MCP server that takes requests and never answers.
func hungServer(t *testing.T, upstream, top string) (*rig.Gateway, *rig.Tool) {
	server := rig.NewTool(t, func(_ http.ResponseWriter, r *http.Request, _ rig.Request) { <-r.Context().Done() })
	return rig.Start(t, rig.Config{URL: server.URL, Upstream: "protocol: mcp, retries: 0, " + upstream, Top: longLease + top}), server
}

// beginRefund sends a call from an agent of its own, so that it shares no question with another.
func beginRefund(g *rig.Gateway, n int) <-chan rig.Reply {
	reply, _ := g.Begin(http.MethodPost, "", fmt.Sprintf(callRefund, n), "Accept: application/json", rig.As(fmt.Sprint("agent", n)))
	return reply
}

func wantMCPProblem(t *testing.T, reply <-chan rig.Reply, code string) {
	t.Helper()
	if body := rig.Receive(t, "the problem "+code, reply).Body; !strings.Contains(body, `"code":"`+code+`"`) {
		t.Fatalf("want the problem %s; got %s", code, body)
	}
}

func TestCallsDoNotPileUpWhileAServerIsAskedForItsTools(t *testing.T) {
	t.Parallel()
	g, server := hungServer(t, "timeout: 10m", "requests: {max_calls: 2}")
	beginRefund(g, 0)
	beginRefund(g, 1)
	server.AwaitRequests(2)
	for n := range 5 {
		wantMCPProblem(t, beginRefund(g, 2+n), "unavailable")
	}
	rig.Equal(t, "requests to the server", len(server.Requests()), 2)
}

func TestAServerIsNotAskedForItsToolsWhileItsBreakerIsOpen(t *testing.T) {
	t.Parallel()
	for keys, firstProblem := range map[string]string{"pin: false": "outcome_unknown", "pin: true": "unavailable"} {
		t.Run(keys, func(t *testing.T) {
			t.Parallel()
			g, server := hungServer(t, keys+", timeout: 1s, breaker: {failures: 1, cooldown: 1h}", "")
			wantMCPProblem(t, beginRefund(g, 0), firstProblem)
			asked := len(server.Requests())
			wantMCPProblem(t, beginRefund(g, 1), "circuit_open")
			rig.Equal(t, "requests to the server", len(server.Requests()), asked)
		})
	}
}

func TestNoHandshakeOrListingReachesAServerWhoseBreakerIsOpen(t *testing.T) {
	t.Parallel()
	g, server := hungServer(t, "timeout: 1s, breaker: {failures: 1, cooldown: 1h}", "")
	wantMCPProblem(t, beginRefund(g, 0), "outcome_unknown")
	asked := len(server.Requests())

	rig.Connect(t, g.URL+"/api", rig.Sessions, nil).Call("refund", nil).WantProblem("circuit_open", "not_run")
	listed, _ := g.Begin(http.MethodPost, "", `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`, "Accept: application/json")
	wantMCPProblem(t, listed, "circuit_open")
	rig.Equal(t, "requests to the server", len(server.Requests()), asked)
}

func TestARevocationEndsTheWaitForAServersTools(t *testing.T) {
	t.Parallel()
	g, server := hungServer(t, "timeout: 10m", "")
	reply := beginRefund(g, 0)
	server.AwaitRequests(1)
	g.Run("revoke", "agent", "agent0")
	wantMCPProblem(t, reply, "revoked")
}
