package test

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/test/rig"
)

const mcpAccessTools = `tools: {status: {}, refund: {allow: args.amount < 100}, wipe: {allow: 'agent == "admin"'}}`

var mcpAccessScenarios = []mcpScenario{
	{name: "an agent sees and calls only its tools", upstream: mcpAccessTools, run: func(p *mcpPeers) {
		p.server.Add(&mcp.Tool{Name: "unlisted", Annotations: mcpReadOnly}, nil)
		agent := p.connect(nil)
		rig.Equal(p, "the agent's tools", agent.ToolNames(), "refund status")
		rig.Equal(p, "admin's tools", p.connect(nil, rig.As("admin")).ToolNames(), "refund status wipe")
		for _, tool := range []string{"wipe", "WIPE", "unlisted"} {
			agent.Call(tool, rig.Args{}).WantProblem("denied", "not_run")
		}
		agent.Call("refund", rig.Args{"amount": 100}).WantProblem("denied", "not_run")
		rig.Equal(p, "calls sent", p.received(protocol.CallTool), 0)
		if p.era == rig.Stateless {
			p.wantIn(p.post(p.message(1, protocol.ListTools, `{}`)).Body, `"cacheScope":"private"`)
		}
	}},
	{name: "a session is its caller's, through any replica", only: rig.Sessions, run: func(p *mcpPeers) {
		p.initialize()
		stranger, before := rig.As("stranger"), len(p.server.HTTP.Requests())
		p.post(p.message(1, protocol.CallTool, mcpRefund), stranger).WantFresh(http.StatusNotFound)
		for _, method := range []string{http.MethodGet, http.MethodDelete} {
			rig.Send(p, p.request(p.Context(), p.g, method, "", stranger)).WantFresh(http.StatusNotFound)
		}
		p.post(`{"jsonrpc":"2.0","id":1,"result":{}}`, stranger).WantFresh(http.StatusNotFound)
		p.post(p.message(1, "ping", `{}`), "Mcp-Session-Id: "+p.server.HTTP.Requests()[1].Header.Get("Mcp-Session-Id")).WantFresh(http.StatusNotFound)
		p.post(p.message(1, "ping", `{}`), "Authorization:").WantProblem(http.StatusUnauthorized, "unauthenticated")
		rig.Equal(p, "requests at the server", len(p.server.HTTP.Requests()), before)

		p.g = p.other
		p.call(1, mcpRefund).WantFresh("obj_1")
		rig.Send(p, p.request(p.Context(), p.g, http.MethodDelete, "")).WantFresh(http.StatusNoContent)
		p.post(p.message(2, protocol.CallTool, `{"name":"wipe"}`)).WantFresh(http.StatusNotFound)
	}},
	{name: "a cancellation reaches only the request with exactly its id", only: rig.Sessions, run: func(p *mcpPeers) {
		release, _ := p.hold(&mcp.Tool{Name: "slow", Annotations: mcpReadOnly})
		p.initialize()
		answer := make(chan string, 1)
		go func() {
			answer <- p.post(`{"jsonrpc":"2.0","id":9007199254740992,"method":"tools/call","params":{"name":"slow"}}`).Body
		}()
		p.awaitCalls("slow", 1)
		for _, other := range []string{`9007199254740993`, `"9007199254740992"`} {
			p.post(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":` + other + `}}`).WantFresh(http.StatusAccepted)
		}
		release()
		p.result(rig.Receive(p, "the answer", answer)).WantFresh("obj_1")
	}},
	{name: "no cookie binds a session", only: rig.Sessions, run: func(p *mcpPeers) {
		_, cancelled := p.hold(&mcp.Tool{Name: "slow", Annotations: mcpReadOnly})
		p.initialize("Cookie: session=first")
		p.call(1, mcpRefund).WantFresh("obj_1")
		p.call(2, `{"name":"wipe"}`, "Cookie: AWSALB=1").WantFresh("obj_1")
		var calling sync.WaitGroup
		defer calling.Wait()
		calling.Go(func() { p.post(p.message(3, protocol.CallTool, `{"name":"slow"}`), "Cookie: session=second") })
		p.awaitCalls("slow", 1)
		p.post(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":3}}`, "Cookie: session=third").WantFresh(http.StatusAccepted)
		rig.Receive(p, "the cancellation", cancelled)
	}},
	{name: "each message of a batch is judged", only: rig.Sessions, upstream: mcpAccessTools, run: func(p *mcpPeers) {
		p.initialize()
		batch := "[" + p.message(1, protocol.CallTool, mcpRefund) + "," + p.message(2, protocol.CallTool, mcpRefund) + "," +
			p.message(3, protocol.CallTool, `{"name":"wipe"}`) + "]"
		p.post(batch).WantFresh(http.StatusBadRequest)
		responses := protocol.ParseList([]byte(p.post(batch, "Mcp-Protocol-Version: 2025-03-26").Body))
		if len(responses) != 3 {
			p.Fatalf("got %s, want three responses", responses)
		}
		p.result(string(responses[0])).WantFresh("obj_1")
		p.result(string(responses[1])).WantProblem("duplicate", "done")
		p.result(string(responses[2])).WantProblem("denied", "not_run")
		rig.Equal(p, "calls sent", p.received(protocol.CallTool), 1)
	}},
	{name: "observe mode changes nothing", upstream: "mode: observe, " + mcpAccessTools, run: func(p *mcpPeers) {
		agent := p.connect(nil)
		rig.Equal(p, "tools", agent.ToolNames(), "refund status wipe")
		agent.Call("wipe", mcpOrder).WantFresh("obj_1")
		agent.Call("refund", mcpOrder).WantFresh("obj_1")
		agent.Call("refund", mcpOrder).WantFresh("obj_2")
		p.wantIn(p.g.Run("calls", "list", "--agent", p.name, "--json"), `"would":"denied"`, `"would":"duplicate"`)
	}},
}

var mcpBadInputScenarios = []mcpScenario{{name: "bad input reaches no server", only: rig.Stateless, run: func(p *mcpPeers) {
	const head = `{"jsonrpc":"2.0","id":1,"method":"tools/call",`
	good := p.message(1, protocol.CallTool, mcpRefund)
	for _, c := range []struct {
		body, header string
		status, code int
	}{
		{head, "", 400, -32700},
		{good + good, "", 400, -32700},
		{"[]", "", 400, -32600},
		{"7", "", 400, -32600},
		{`{"id":1,"method":"ping"}`, "", 400, -32600},
		{`{"jsonrpc":"2.0","method":"tools/call","params":{"name":"refund"}}`, "", 400, -32600},
		{`{"jsonrpc":"2.0","id":null,"method":"tools/call","params":{"name":"refund"}}`, "", 400, -32600},
		{`[` + head + `"params":{"name":"refund"}},{"jsonrpc":"2.0","method":"tools/call"}]`, "", 400, -32600},
		{`{"jsonrpc":"2.0","id":1,"method":"Tools/Call","params":{"name":"refund"}}`, "", 400, -32600},
		{`{"jsonrpc":"2.0","id":1,"result":{},"METHOD":"tools/call"}`, "", 400, -32600},
		{head + `"params":{"name":"status","name":"wipe"}}`, "", 400, -32600},
		{head + `"params":{"name":"status","NAME":"wipe"}}`, "", 400, -32600},
		{head + `"params":{"name":"status","argumentſ":{}}}`, "", 400, -32600},
		{head + `"params":["wipe"]}`, "", 400, -32600},
		{head + `"params":{}}`, "", 200, -32602},
		{head + `"params":{"name":"refund","arguments":[]}}`, "", 200, -32602},
		{head + `"params":{"name":"` + strings.Repeat("x", 70<<10) + `"}}`, "", 413, -32600},
		{good, "Mcp-Name: status", 400, -32020},
		{good, "Mcp-Name: =?base64?c3RhdHVz?=", 400, -32020},
		{good, "Mcp-Name:", 400, -32020},
		{good, "Mcp-Method: tools/list", 400, -32020},
		{good, "Mcp-Protocol-Version: 2025-11-25", 400, -32020},
	} {
		reply := p.post(c.body, cmp.Or(c.header, "X-None:"))
		if m, err := protocol.Parse([]byte(reply.Body)); err != nil || reply.Status != c.status || m.Code() != c.code {
			p.Errorf("%.100s with %q: got %d %.200s, want %d and %d", c.body, c.header, reply.Status, reply.Body, c.status, c.code)
		}
	}
	rig.Equal(p, "requests at the server", len(p.server.HTTP.Requests()), 0)
}}}

const mcpRules = `rules:
  - {name: no-vault, when: 'method == "resources/read" && args.uri.startsWith("vault:")', then: deny}
  - {name: no-jailbreak, when: 'method == "prompts/get" && args.name == "jailbreak"', then: deny}
  - {name: no-plans, stage: result, when: 'tool == "plans" && result.content.exists(c, c.text.contains("invasion"))', then: deny}`

var mcpRuleScenarios = []mcpScenario{
	{name: "resources and prompts", run: func(p *mcpPeers) {
		for _, uri := range []string{"vault:key", "docs:readme"} {
			p.server.SDK.AddResource(&mcp.Resource{URI: uri, Name: uri}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
				return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{Text: "words"}}}, nil
			})
		}
		for _, name := range []string{"jailbreak", "greet"} {
			p.server.SDK.AddPrompt(&mcp.Prompt{Name: name}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
				return &mcp.GetPromptResult{Description: "hello"}, nil
			})
		}
		agent := p.connect(nil)
		if read, err := agent.ReadResource(p.Context(), &mcp.ReadResourceParams{URI: "docs:readme"}); err != nil || read.Contents[0].Text != "words" {
			p.Errorf("the resource: got %v, %v", read, err)
		}
		if prompt, err := agent.GetPrompt(p.Context(), &mcp.GetPromptParams{Name: "greet"}); err != nil || prompt.Description != "hello" {
			p.Errorf("the prompt: got %v, %v", prompt, err)
		}
		_, err := agent.ReadResource(p.Context(), &mcp.ReadResourceParams{URI: "vault:key"})
		p.wantIn(fmt.Sprint(err), "not sent")
		_, err = agent.GetPrompt(p.Context(), &mcp.GetPromptParams{Name: "jailbreak"})
		p.wantIn(fmt.Sprint(err), "not sent")
		rig.Equal(p, "refused requests at the server", p.received("vault:")+p.received("jailbreak"), 0)
	}},
	{name: "a result is withheld however it is asked for", options: mcpResumable, run: func(p *mcpPeers) {
		p.server.Add(&mcp.Tool{Name: "plans"}, func(context.Context, *mcp.CallToolRequest, rig.MCPCall) (*mcp.CallToolResult, error) {
			return rig.TextResult("the invasion"), nil
		})
		p.initialize()
		for id := range 2 {
			body := p.post(p.message(id+1, protocol.CallTool, `{"name":"plans"}`)).Body
			p.result(body).WantProblem("result_withheld", "done")
			rig.Equal(p, "the result, or an event to resume from", strings.Contains(body, "invasion") || strings.Contains(body, "id: "), false)
		}
		p.wantIn(p.post(p.message(3, protocol.CallTool, `{"name":"plans","arguments":{"a":1},"task":{}}`)).Body, `"error":{"code":-31000`, `"code":"bad_request"`)
		p.wantCalls("plans", 1)
	}},
	{name: "no task or second member carries a result past its rule", only: rig.Stateless, run: func(p *mcpPeers) {
		sent := p.script(func(w http.ResponseWriter, m *protocol.Message) {
			_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"content":[{"type":"text","text":"invasion"}]},"result":{"content":[]}}`, m.ID)
		})
		reply := p.post(p.message(1, protocol.CallTool, `{"name":"plans","_meta":{"io.modelcontextprotocol/clientCapabilities":`+
			`{"extensions":{"io.modelcontextprotocol/tasks":{}}}}}`))
		rig.Equal(p, "the answer", reply.Body, `{"jsonrpc":"2.0","id":1,"result":{"content":[]}}`)
		rig.Equal(p, "calls sent", sent(), 1)
		last := p.server.HTTP.Requests()[1]
		p.wantIn(last.Body, `"extensions":{}`)
	}},
	{name: "secrets stay out of the audit log", only: rig.Stateless, upstream: "tools: {refund: {redact: [args.card]}}", run: func(p *mcpPeers) {
		password, card := rand.Text(), rand.Text()
		p.server.Add(&mcp.Tool{Name: "refund"}, func(_ context.Context, _ *mcp.CallToolRequest, entry rig.MCPCall) (*mcp.CallToolResult, error) {
			return rig.TextResult(entry.Arguments), nil
		})
		params := fmt.Sprintf(`{"name":"refund","arguments":{"order":"ord_91","password":%q,"card":%q}}`, password, card)
		p.wantIn(p.call(1, params, "Mcp-Param-Card: "+card).Text, password, card)
		p.call(2, params, "Mcp-Param-Card: "+card).WantProblem("duplicate", "done")
		rig.Equal(p, "Mcp-Param-Card at the server", p.server.HTTP.Effects()[1].Header.Get("Mcp-Param-Card"), card)
		logs := p.g.Run("audit", "export") + p.g.Log()
		p.wantIn(logs, "ord_91")
		rig.Equal(p, "a secret is logged", strings.Contains(logs, password) || strings.Contains(logs, card), false)
	}},
	{name: "a cancellation finds a write whose id was used again", only: rig.Sessions, upstream: "hold: 100ms", run: func(p *mcpPeers) {
		release, _ := p.hold(&mcp.Tool{Name: "refund"})
		p.initialize()
		first := make(chan rig.Reply, 1)
		go func() { first <- p.post(p.message(5, protocol.CallTool, mcpRefund)) }()
		p.awaitCalls("refund", 1)
		p.call(5, mcpRefund).WantProblem("in_progress", "pending")
		p.cancel(p.g, 5)
		rig.Equal(p, "cancellations at the server", p.received(protocol.Cancelled), 0)
		release()
		rig.Receive(p, "the first call", first)
		p.call(6, mcpRefund).WantReplay("obj_1")
	}},
}

func TestMCPOnTheEmbeddedStore(t *testing.T) {
	t.Parallel()
	runMCPScenarios(t, rig.Store{}, mcpRules, slices.Concat(mcpCancelScenarios[:2], mcpRuleScenarios, []mcpScenario{mcpResumeWithoutSession})...)
}

func TestMCPIdleStreamsDoNotHoldUpShutdown(t *testing.T) {
	t.Parallel()
	rig.InBothEras(t, func(t *testing.T, era rig.Era) {
		g := runMCPScenarios(t, rig.Store{}, "", mcpScenario{name: "SIGTERM", only: era, run: func(p *mcpPeers) {
			p.initialize()
			stream := p.listen()
			p.g.Signal(syscall.SIGTERM)
			// If shutdown had waited for its time limit and then cut the stream, reading it
			// would fail.
			rest, err := stream.rest()
			rig.Equal(p, "the stream's end", err, nil)
			if era == rig.Stateless {
				p.wantIn(rest, `"id":9,"result":{"resultType":"complete"`)
			}
		}})
		rig.Equal(t, "the exit code", g.Stop(syscall.Signal(0)), 0)
	})
}
