package test

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/golang-jwt/jwt/v5"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgw/toolgw/internal/ops/notify"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/testutil/redistest"
	"github.com/toolgw/toolgw/test/rig"
)

const queuesAll = "retries: 0, not_run_on: [503], breaker: {failures: 0}, queue: {for: 1h}, "

// switchedTool answers 503 until it is switched on. Only then do requests reach the ledger of the tool behind it.
type switchedTool struct {
	*rig.Tool
	mu     sync.Mutex
	ledger []rig.Request
}

func newSwitchedTool(t *testing.T) *switchedTool {
	return &switchedTool{Tool: rig.NewTool(t, rig.JSON(http.StatusServiceUnavailable, "{}"))}
}

func (s *switchedTool) switchOn(handler rig.Handler) {
	s.Answer(func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
		s.mu.Lock()
		entry.Number = len(s.ledger) + 1
		s.ledger = append(s.ledger, entry)
		s.mu.Unlock()
		handler(w, r, entry)
	})
}

// await waits for n requests, and returns all that have come.
func (s *switchedTool) await(t *testing.T, n int) (ledger []rig.Request) {
	t.Helper()
	rig.Until(t, fmt.Sprintf("the tool has carried out %d requests", n), func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		ledger = s.ledger
		return len(ledger) >= n
	})
	return ledger
}

func bodiesOf(ledger []rig.Request) (bodies string) {
	for _, entry := range ledger {
		bodies += entry.Body + " "
	}
	return strings.TrimSpace(bodies)
}

func TestQueuedWriteArrivesAsItCame(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		tool, hook := newSwitchedTool(t), rig.NewTool(t, nil)
		g := rig.Start(t, rig.Config{Store: store, URL: tool.URL, Top: "proxy: {others: deny}\nnotify: [" + signedHook(hook) + "]", Upstream: queuesAll + `
			headers: {Authorization: Bearer the-gateways-own-key, X-For: "{{ user }}"},
			tools: {pay: {match: "POST /pay/*", undo: {request: "DELETE /pay/{{ result.id }}"}}}`})
		var zipped bytes.Buffer
		zipper := gzip.NewWriter(&zipped)
		_, _ = zipper.Write([]byte(`{"password":"swordfish-1234"}`))
		_ = zipper.Close()
		token := rig.Token("bot", jwt.MapClaims{"run_id": "r", "sub": "kim", "act": map[string]string{"sub": "bot"}})
		pay := func() rig.Reply {
			return g.Call("POST", "/pay/a%2Cb?x=1&x=%ff", zipped.String(), "Authorization: Bearer "+token, "Content-Encoding: gzip", "X-Note: caf\xe9")
		}
		queued := pay().WantProblem(409, "queued").WantOutcome("pending")
		proxied := g.ByProxy(token).Call("POST", tool.URL+"/pay/2", "{}").WantProblem(409, "queued")
		awaitMetrics(t, g, `toolgw_queued_calls{upstream="api"} 2`)
		g.Crash()
		tool.switchOn(rig.Created)

		ledger := tool.await(t, 2)
		sent := ledger[0]
		rig.Equal(t, "the request", fmt.Sprintln(sent.URI, sent.Body == zipped.String(), sent.Header["Authorization"], sent.Header["X-For"], sent.Header["X-Note"]),
			"/pay/a%2Cb?x=1&x=%ff true [Bearer the-gateways-own-key] [kim] [caf\xe9]\n")
		rig.Equal(t, "the second", ledger[1].URI, "/pay/2")
		notice := signedNotice(t, awaitNotices(t, hook, 1, queued.CallID())[0], notify.ActionDelivered)
		rig.Equal(t, "the notice", fmt.Sprintln(notice.State, notice.Outcome, notice.Run), "done done r\n")
		awaitNotices(t, hook, 1, proxied.CallID())
		back := pay()
		rig.Equal(t, "what the agent gets", fmt.Sprint(back.Replayed(), back.Body), fmt.Sprint(true, `{"id":"obj_1"}`))

		g.Run("runs", "rollback", "r")
		ledger = tool.await(t, 4)
		rig.Equal(t, "the undos", fmt.Sprint(len(ledger), ledger[2].URI, ledger[3].URI), fmt.Sprint(4, "/pay/obj_2", "/pay/obj_1"))
	})
}

func TestReplicasShareOneQueue(t *testing.T) {
	t.Parallel()
	for name, url := range map[string]func(*testing.T) string{
		"redis":   func(t *testing.T) string { return rig.Redis(t).Redis.URL },
		"cluster": func(t *testing.T) string { return redistest.StartCluster(t, 0).URL },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tool, dead := newSwitchedTool(t), newSwitchedTool(t)
			config := rig.Config{Top: fmt.Sprintf("store: {redis: %q}\nupstreams: {api: {%s url: %q}, dead: {%[2]s url: %[4]q}}", url(t), queuesAll, tool.URL, dead.URL)}
			replicas := []*rig.Gateway{rig.Start(t, config), rig.Start(t, config)}
			toDead := replicas[0].Request(t.Context(), "POST", "/pay", "0")
			toDead.URL.Path = "/dead/pay"
			rig.Send(t, toDead).WantProblem(409, "queued")
			for n := range 8 {
				for _, g := range []*rig.Gateway{replicas[n%2], replicas[1-n%2]} {
					g.Call("POST", "/pay", fmt.Sprint(n), "Toolgw-Run: r").WantProblem(409, "queued")
				}
			}
			tool.switchOn(rig.Created)
			rig.Equal(t, "the ledger", bodiesOf(tool.await(t, 8)), "0 1 2 3 4 5 6 7")
			awaitMetrics(t, replicas[1], `toolgw_queued_calls{upstream="dead"} 1`)
		})
	}
}

func TestDeliveryWhoseGatewayDiesIsNotSentAgain(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		tool, hook := newSwitchedTool(t), rig.NewTool(t, nil)
		g := rig.Start(t, rig.Config{Store: store, URL: tool.URL, Upstream: queuesAll + "dedupe: {by: key}", Top: "notify: [" + signedHook(hook) + "]"})
		for _, body := range []string{"1", "2"} {
			g.Call("POST", "/pay", body, "Toolgw-Run: r").WantProblem(409, "queued")
		}
		held, _ := rig.Held(t)
		tool.switchOn(held)
		tool.await(t, 1)
		tool.switchOn(rig.Created)
		g.Crash()

		unknown := signedNotice(t, awaitNotices(t, hook, 1, "action.unknown")[0], notify.ActionUnknown)
		g.Call("POST", "/pay", "1", "Toolgw-Run: r").WantProblem(409, "outcome_unknown")
		g.Run("calls", "resolve", unknown.CallID, "--done")
		rig.Equal(t, "the ledger", bodiesOf(tool.await(t, 2)), "1 2")
	})
}

func TestQueuedMCPCall(t *testing.T) {
	t.Parallel()
	rig.InBothEras(t, func(t *testing.T, era rig.Era) {
		for name, c := range map[string]struct{ mount, prefix, keys string }{
			"plain": {mount: "/api"}, "pinned": {mount: "/api", keys: "pin: true, "}, "merged": {mount: "/all", prefix: "api_"},
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				server, hook := rig.NewMCPServer(t, era, nil), rig.NewTool(t, nil)
				server.Add(&mcp.Tool{Name: "wipe"}, func(context.Context, *mcp.CallToolRequest, rig.MCPCall) (*mcp.CallToolResult, error) {
					return &mcp.CallToolResult{Content: rig.TextResult("not today").Content, IsError: true}, nil
				})
				server.HTTP.Answer(rig.JSON(http.StatusServiceUnavailable, "{}"))
				g := rig.Start(t, rig.Config{Top: fmt.Sprintf("notify: [%s]\nupstreams: {api: {%s protocol: mcp, url: %q}, all: {merge: [{upstream: api, prefix: api_}]}}", signedHook(hook), queuesAll+c.keys, server.URL)})
				agent := rig.Connect(t, g.URL+c.mount, era, nil, "Toolgw-Run: r")
				calls := func() []rig.MCPResult {
					return []rig.MCPResult{agent.Call(c.prefix+"refund", rig.Args{"amount": 4}), agent.Call(c.prefix+"wipe", nil), agent.Call(c.prefix+"absent", nil)}
				}
				for _, result := range append(calls(), calls()...) {
					result.WantProblem("queued", "pending")
				}
				server.HTTP.Answer(server.Handler)
				awaitNotices(t, hook, 3, `"run":"r"`)
				results := calls()
				results[0].WantReplay("obj_1")
				rig.Equal(t, "the tool's refusal", fmt.Sprint(results[1].IsError, results[1].Replayed, results[1].Text), fmt.Sprint(true, true, "not today"))
				if refusal := results[2]; refusal.Code != "tool_changed" && !strings.Contains(fmt.Sprint(refusal.Err), "unknown tool") {
					t.Errorf("want the refusal of a tool that does not exist, got %+v", refusal)
				}
				rig.Equal(t, "the ledger", fmt.Sprint(server.Calls("refund"), len(server.Calls("wipe"))), `[{1 refund {"amount":4}}] 1`)
			})
		}
	})
}

func TestQueuedCallOfACommand(t *testing.T) {
	t.Parallel()
	ledger, installed := newStdioLedger(t), filepath.Join(t.TempDir(), "installed")
	c := ledger.command("stdio-server")
	g := rig.Start(t, rig.Config{Upstream: fmt.Sprintf(`queue: {for: 1h}, command: [/bin/sh, -c, 'test -e "$0" && exec "$@"', %q, %q, %q, %q]`, installed, c[0], c[1], c[2])})
	agent := rig.Connect(t, g.URL+"/api", rig.Sessions, nil)
	agent.Call("refund", nil).WantProblem("queued", "pending")
	rig.Equal(t, "installing", os.WriteFile(installed, nil, 0o600), nil)
	ledger.await(t, "refund")
	agent.Call("refund", nil).WantReplay("obj_1")
	ledger.want(t, "refund", 1)
}

func TestApprovedCallIsSentToAnUnlistedHost(t *testing.T) {
	t.Parallel()
	tool, server := rig.NewTool(t, nil), rig.NewMCPServer(t, rig.Stateless, nil)
	g := rig.Start(t, rig.Config{URL: "https://listed.example", Top: `proxy: {others: guard}
rules: [{name: ask, when: 'effect == "write"', then: require_approval, send: true}]`})
	agent := g.ByProxy(rig.Token("bot"))
	client := mcp.NewClient(&mcp.Implementation{Name: "agent", Version: "1"}, nil)
	session, err := client.Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: server.URL, HTTPClient: agent.Client}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	asking := make(chan rig.Reply, 1)
	go func() { asking <- agent.Call("POST", tool.URL+"/refunds", "{}") }()
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "refund"})
	rig.NewMCPResult(t, result, err).WantProblem("approval_pending", "not_run")
	rig.Receive(t, "the answer", asking).WantProblem(428, "approval_pending")

	for _, request := range rig.Rows[approval.Request](g, "approvals", "list") {
		g.Run("approvals", "approve", request.ID)
	}
	rig.Until(t, "both are sent", func() bool { return len(tool.Effects()) == 1 && len(server.Calls("refund")) == 1 })
}
