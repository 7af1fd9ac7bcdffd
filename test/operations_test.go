package test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgw/toolgw/test/rig"
)

func TestOutcomesInTheBody(t *testing.T) {
	t.Parallel()
	fixture := rig.NewFixture(t, rig.Config{Upstream: `retries: 0, tools: {
		coded: {match: /coded/*, failed_when: result.code != 0, unknown_when: status == 202}}`})
	const (
		rpc      = `{"jsonrpc":"2.0","id":1,"method":"pay"}`
		mutation = `{"query":"mutation { refund { id } }"}`
	)
	for _, row := range []struct {
		tool, request string
		status        int
		answer        string
		outcome       string
	}{
		{"plain", refund, 200, `{"ok":false,"error":"not_in_channel"}`, "failed"},
		{"plain", refund, 200, `{"ok":false,"error":"fatal_error"}`, "unknown"},
		{"plain", refund, 200, `{"ok":true,"checks":{"ok":false}}`, "done"},
		{"plain", refund, 200, `[{"ok":false}]`, "done"},
		{"plain", refund, 200, `{"errors":[{"message":"the receipt was not sent"}]}`, "done"},
		{"plain", refund, 500, `{"ok":false}`, "unknown"},
		{"plain", rpc, 200, `{"jsonrpc":"2.0","id":1,"error":{"code":-32602}}`, "failed"},
		{"plain", rpc, 200, `{"jsonrpc":"2.0","id":1,"error":{"code":-32603}}`, "unknown"},
		{"plain", rpc, 200, `{"id":1,"result":1,"error":null}`, "done"},
		{"plain", "[" + rpc + "," + rpc + "]", 200, `[{"error":{"code":-32602}},{"result":1}]`, "done"},
		{"plain", "[" + rpc + "," + rpc + "]", 200, `[{"error":{"code":-32602}}]`, "unknown"},
		{"plain", mutation, 200, `{"errors":[{"message":"Throttled"}]}`, "failed"},
		{"plain", `{"query":"mutation {"}`, 200, `{"errors":[{"message":"Syntax Error"}]}`, "failed"},
		{"plain", mutation, 200, `{"data":null,"errors":[{"message":"The request timed out"}]}`, "unknown"},
		{"plain", mutation, 200, `{"data":null,"errors":[{"message":"null for id","path":["refund","id"]}]}`, "unknown"},
		{"plain", mutation, 200, `{"data":{"refund":null},"errors":[{"message":"partly"}]}`, "done"},
		{"plain", `{"query":"mutation { refund { id } }","variables":{"n":NaN}}`, 200, `{"errors":[{"message":"Throttled"}]}`, "unknown"},
		{"plain", "{}\n{}", 200, `{"imported":1,"errors":[{"line":2}]}`, "done"},
		{"coded", refund, 200, `{"code":7}`, "failed"},
		{"coded", refund, 500, `{"code":7}`, "failed"},
		{"coded", refund, 202, `{"code":7}`, "unknown"},
		{"coded", refund, 200, `{"code":0}`, "done"},
		{"coded", refund, 200, `{}`, "done"},
		{"coded", refund, 500, `no JSON`, "unknown"},
	} {
		fixture.Scenario(row.tool, row.answer, func(s *rig.Scenario) {
			s.Answer(rig.JSON(row.status, row.answer), rig.Created)
			first := s.Post(row.request, s.Key).WantFresh(row.status).WantOutcome(row.outcome)
			rig.Equal(s.T, "the answer", first.Body, row.answer)
			switch again := s.Post(row.request, s.Key); row.outcome {
			case "failed":
				again.WantFresh(201)
			case "unknown":
				again.WantProblem(409, "outcome_unknown")
			default:
				again.WantReplayOf(first)
			}
		})
	}
	fixture.Scenario("plain", "waiting out a rate limit is no loop", func(s *rig.Scenario) {
		for _, status := range []int{408, 425, 429} {
			s.Answer(rig.JSON(status, "{}"))
			for range 11 {
				s.Post(refund).WantFresh(status)
			}
		}
	})
}

func TestVerifyFollowsUpAnUnsettledAnswer(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, nil)
	tool.Answer(func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
		rig.JSON(map[string]int{"POST": 202, "GET": 200}[r.Method], `{"paid":true}`)(w, r, entry)
	})
	g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: `tools: {pay: {match: POST /pay, unknown_when: status == 202,
		verify: {request: GET /paid, done: result.paid}}}`})
	g.Call("POST", "/pay", refund).WantFresh(202).WantOutcome("unknown")
	rig.Until(t, "verify has settled it", func() bool { return len(openCalls(g, "unknown")) == 0 })
	g.Call("POST", "/pay", refund).WantProblem(409, "duplicate").WantOutcome("done")
	tool.WantEffects(1)
}

func TestToolsThatShareARoute(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: `tools: {
		rest: {match: POST /rpc/*},
		look: {match: "POST /rpc/{shop}", when: args.method == "look", effect: read},
		wipe: {match: "POST /rpc/{shop}", when: args.method == "wipe", allow: "false"},
		own: {match: "POST /rpc/{name}", when: params.name == "own" && args.method != "pay"},
		peek: {match: POST /aws, when: 'headers["x-target"] == "Peek"'}}`})
	for _, row := range []struct{ path, body, header, tool, decision string }{
		{"/rpc/a", `{"method":"look"}`, "", "look", "sent"},
		{"/rpc/a", `{"method":"pay"}`, "", "rest", "sent"},
		{"/rpc/a", `{"method":"wipe"}`, "", "wipe", "denied"},
		{"/rpc/own", `{"method":"other"}`, "", "own", "sent"},
		{"/rpc/own", `{"method":"look"}`, "", "own", "denied"},
		{"/rpc/a", `[{"method":"wipe"}]`, "", "look", "denied"},
		{"/rpc/a", `{"method":"look","method":"wipe"}`, "", "look", "denied"},
		{"/rpc/a", `{"method":"pay","METHOD":"wipe"}`, "", "look", "denied"},
		{"/rpc/a", `{"method":"wipe"} x`, "", "", "bad_request"},
		{"/aws;x", `{}`, "X-Target: Peek", "", "bad_request"},
		{"/aws", `{}`, "X-Target: Peek", "peek", "sent"},
		{"/aws", `{}`, "X-Target: Pay", "", "denied"},
	} {
		before := len(tool.Requests())
		record := recordOf(g, g.Call("POST", row.path, row.body, cmp.Or(row.header, "X-Filler: 1")))
		rig.Equal(t, row.path+" "+row.body, record.Tool+" "+record.Decision, row.tool+" "+row.decision)
		rig.Equal(t, "it was sent", len(tool.Requests()) > before, row.decision == "sent")
	}
}

func TestObserveModeSendsACallWhoseToolIsInDoubt(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: `mode: observe, tools: {wipe: {match: POST /rpc, when: args.method == "wipe"}}`})
	for _, body := range []string{`{"method":"wipe"} x`, `[{"method":"wipe"}]`} {
		g.Call("POST", "/rpc", body).WantFresh(201)
	}
	tool.WantEffects(2)
	wantText(t, "what was observed", g.Run("policy", "observed", "--json"), "bad_request")
}

func TestNoticeCarriesTheWholeResult(t *testing.T) {
	rig.InBothEras(t, func(t *testing.T, era rig.Era) {
		long := strings.Repeat("receipt ", 1000)
		server := rig.NewMCPServer(t, era, nil)
		server.Add(&mcp.Tool{Name: "pay"}, func(context.Context, *mcp.CallToolRequest, rig.MCPCall) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{StructuredContent: map[string]string{"id": "re_77"}, Content: []mcp.Content{
				&mcp.TextContent{Text: "Paid."}, &mcp.ImageContent{Data: []byte("qr"), MIMEType: "image/png"},
				&mcp.ResourceLink{URI: "shop://receipts/77", Name: "receipt"}, &mcp.TextContent{Text: long},
			}}, nil
		})
		g := rig.Start(t, rig.Config{URL: server.URL, Upstream: "protocol: mcp"})
		agent := rig.Connect(t, g.URL+"/api", era, nil)
		agent.Call("pay", nil)
		notice := agent.Call("pay", nil).WantProblem("duplicate", "done")
		whole, _ := json.Marshal(notice.CallToolResult)
		for _, part := range []string{`"structuredContent":{"id":"re_77"}`, `"data":"cXI="`, `"uri":"shop://receipts/77"`, long, "Paid."} {
			rig.Equal(t, "the notice has "+part[:5], strings.Contains(string(whole), part), true)
		}
	})
}

func TestACancellationAfterTheAnswerMakesTheNextCallARetry(t *testing.T) {
	t.Parallel()
	server := rig.NewMCPServer(t, rig.Stateless, nil)
	server.Add(&mcp.Tool{Name: "edit_file"}, nil)
	g := rig.Start(t, rig.Config{URL: server.URL, Upstream: "protocol: mcp"})
	post := func(message string) rig.Reply {
		return g.Call("POST", "", `{"jsonrpc":"2.0",`+message+"}", "Accept: application/json, text/event-stream")
	}
	edit := func(id int) rig.Reply {
		return post(fmt.Sprintf(`"id":%d,"method":"tools/call","params":{"name":"edit_file"}`, id))
	}
	edit(1).WantFresh(200)
	post(`"method":"notifications/cancelled","params":{"requestId":1}`)
	rig.Equal(t, "the retry is replayed", strings.Contains(edit(2).Body, "toolgw/replayed"), true)
	edit(3).WantFresh(200)
	rig.Equal(t, "edits", len(server.Calls("edit_file")), 2)
}
