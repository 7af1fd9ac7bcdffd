package test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/test/rig"
)

// searched returns the ids of the calls that a search lists, the newest first.
func searched(g *rig.Gateway, value string, flags ...string) string {
	var ids []string
	for _, r := range rig.Rows[audit.Record](g, append([]string{"calls", "list", "--search", value}, flags...)...) {
		ids = append(ids, r.ID)
	}
	return strings.Join(ids, " ")
}

func TestSearch(t *testing.T) {
	t.Parallel()
	for name, newStore := range map[string]func(testing.TB) rig.Store{
		"embedded": func(testing.TB) rig.Store { return rig.Store{} }, "redis": rig.Redis, "postgres": rig.History,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testSearch(t, newStore(t))
		})
	}
}

func testSearch(t *testing.T, store rig.Store) {
	const password = "correct-horse-battery"
	tool, server := rig.NewTool(t, nil), rig.NewMCPServer(t, rig.Stateless, nil)
	server.Add(&mcp.Tool{Name: "refund"}, func(context.Context, *mcp.CallToolRequest, rig.MCPCall) (*mcp.CallToolResult, error) {
		return rig.TextResult(`{"refund":{"id":"re_mcp"}}`), nil
	})
	g := rig.Start(t, rig.Config{Store: store, Top: fmt.Sprintf(`upstreams:
  api: {url: %[1]q}
  masked: {url: %[1]q, redact: [headers.idempotency-key]}
  mcp: {url: %q, protocol: mcp}`, tool.URL, server.URL)})
	post := func(path, body string, headers ...string) string {
		return g.Call("POST", path, body, headers...).WantFresh(201).CallID()
	}

	inPath := post("/orders/ord%5F17/refunds", `{"amount":40.50}`, "Idempotency-Key: k-1")
	post("/orders/ord_170/refunds", `{"password":"`+password+`"}`)
	inQuery := g.Call("GET", "/orders?id=ord_17", "", rig.As("reader")).CallID()
	inForm := post("/refunds", "order=ord_17&note=a+b", "Content-Type: application/x-www-form-urlencoded")
	inCut := post("/bulk", `{"items":[`+strings.Repeat(`{"sku":"GL-204"},`, 5000)+`{"order":"ord_17"}]}`)
	rig.Send(t, maskedKeyRequest(t, g)).WantFresh(201)
	rig.Connect(t, g.URL+"/mcp", rig.Stateless, nil).Send(t.Context(), &mcp.CallToolParams{Name: "refund", Meta: mcp.Meta{"toolgw/idempotency-key": "k-mcp"}})
	overMCP := rig.Rows[audit.Record](g, "calls", "list", "--tool", "refund")[0].ID

	check := func() {
		t.Helper()
		for value, want := range map[string]string{
			"ord_17": strings.Join([]string{inCut, inForm, inQuery, inPath}, " "), "k-1": inPath, "40.5": inPath, inQuery: inQuery,
			"k-mcp": overMCP, "re_mcp": overMCP, "ord_1": "", password: "", "k-masked": "",
		} {
			rig.Equal(t, "the calls with "+value, searched(g, value), want)
		}
		rig.Equal(t, "with a filter", searched(g, "ord_17", "--agent", "reader"), inQuery)
		rig.Equal(t, "the call that is shown", rig.Rows[audit.Record](g, "calls", "show", inQuery)[0].Agent, "reader")
	}
	check()
	g.Crash()
	check()
	g.Run("audit", "verify")

	if out, err := g.Try("calls", "list", "--search", strings.Repeat("x", 300)); err == nil || !strings.Contains(out+err.Error(), "256 bytes") {
		t.Errorf("a search for a long value: %q, %v", out, err)
	}
}

func maskedKeyRequest(t *testing.T, g *rig.Gateway) *http.Request {
	request := g.Request(t.Context(), "POST", "/pay", "{}", "Idempotency-Key: k-masked")
	request.URL.Path = "/masked/pay"
	return request
}

func TestCallsAreFoundWhilePostgreSQLIsAway(t *testing.T) {
	t.Parallel()
	store, tool := rig.History(t), rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{Store: store, URL: tool.URL, Upstream: "retries: 0, hold: 1ms"})
	moved := g.Call("GET", "/orders/ord_17", "").CallID()
	tool.Answer(rig.Drop)
	unknown := g.Call("POST", "/refunds", "{}").WantOutcome("unknown").CallID()
	tool.Answer(rig.Created)
	g.Call("GET", "/last", "") // the newest entry of a chain stays in Redis
	rig.Until(t, "the first calls have left Redis", func() bool {
		logs := store.Redis.Client.Keys(t.Context(), "toolgw:*:l:audit:log:*").Val()
		return len(logs) == 1 && store.Redis.Client.XLen(t.Context(), logs[0]).Val() == 1
	})

	store.Postgres.Kill()
	fresh := g.Call("GET", "/orders/ord_17", "").CallID()
	out, err := g.Try("calls", "list", "--search", "ord_17", "--json", "--strict")
	rig.Equal(t, "the search has the fresh call", strings.Contains(out, fresh), true)
	rig.Equal(t, "the search names the cause", strings.Contains(fmt.Sprint(err), "incomplete: PostgreSQL"), true)
	g.Run("calls", "show", fresh)
	g.Run("calls", "show", unknown)
	g.Run("calls", "resolve", unknown, "--not-run")
	if out, err := g.Try("calls", "show", moved); err == nil || !strings.Contains(out+err.Error(), "PostgreSQL") {
		t.Errorf("calls show of a moved call: %q, %v", out, err)
	}

	store.Postgres.Restart()
	rig.Until(t, "both calls are found", func() bool {
		out, err := g.Try("calls", "list", "--search", "ord_17", "--json")
		return err == nil && strings.Contains(out, fresh) && strings.Contains(out, moved)
	})
}
