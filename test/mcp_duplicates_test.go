package test

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/test/rig"
)

func mcpDuplicateNotice(p *mcpPeers) {
	p.connect(nil).Call("refund", mcpOrder).WantFresh("obj_1")
	again := p.connect(nil).Call("refund", mcpOrder).WantProblem("duplicate", "done")
	p.wantIn(again.Text, "already done", "not done again", "obj_1", "toolgw_repeat=")
	rig.Equal(p, "blocks", len(again.Content), 1)
	p.wantCalls("refund", 1)
}

var mcpDuplicateScenarios = []mcpScenario{
	{name: "a twin gets a notice, from events", run: mcpDuplicateNotice},
	{name: "a twin gets a notice, from JSON", options: &mcp.StreamableHTTPOptions{JSONResponse: true}, run: mcpDuplicateNotice},
	{name: "a strict tool is repeated on purpose, once", run: func(p *mcpPeers) {
		type order struct {
			Order string `json:"order"`
		}
		made := make(chan order, 4)
		mcp.AddTool(p.server.SDK, &mcp.Tool{Name: "strict"}, func(_ context.Context, _ *mcp.CallToolRequest, in order) (*mcp.CallToolResult, order, error) {
			made <- in
			return rig.TextResult("made"), in, nil
		})
		p.initialize()
		listed := p.post(p.message(1, protocol.ListTools, `{}`)).Body
		p.wantIn(listed, `"additionalProperties":false`, `"outputSchema"`)
		rig.Equal(p, "tools that advertise toolgw_repeat", strings.Count(listed, "toolgw_repeat"), 3) // all but status
		agent := p.connect(nil)
		agent.Call("strict", rig.Args{"order": "a"}).WantFresh("made")
		token := mcpRepeatToken.FindStringSubmatch(agent.Call("strict", rig.Args{"order": "a"}).WantProblem("duplicate", "done").Text)[1]
		agent.Call("strict", rig.Args{"order": "a", "toolgw_repeat": "guessed"}).WantProblem("duplicate", "done")
		second := agent.Call("strict", rig.Args{"order": "a", "toolgw_repeat": token}).WantFresh("made")
		rig.Equal(p, "structured content", fmt.Sprint(second.StructuredContent), "map[order:a]")
		agent.Call("strict", rig.Args{"order": "a", "toolgw_repeat": token}).WantProblem("duplicate", "done")
		rig.Equal(p, "effects", len(made), 2)
	}},
	{name: "an argument at its default equals one left out", upstream: "tools: {ship: {effect: write}}", run: func(p *mcpPeers) {
		schema := map[string]any{"type": "object", "properties": map[string]any{"express": map[string]any{"type": "boolean", "default": false}}}
		p.server.Add(&mcp.Tool{Name: "ship", InputSchema: schema}, nil)
		agent := p.connect(nil)
		agent.Call("ship", rig.Args{"order": "a"}).WantFresh("obj_1")
		agent.Call("ship", rig.Args{"order": "a", "express": false}).WantProblem("duplicate", "done")
		agent.Call("ship", rig.Args{"order": "a", "express": true}).WantFresh("obj_2")
	}},
	{name: "annotations count without a listing", run: func(p *mcpPeers) {
		p.server.Add(&mcp.Tool{Name: "set", Annotations: &mcp.ToolAnnotations{IdempotentHint: true}}, nil)
		for _, tool := range []string{"status", "set"} {
			p.connect(nil).Call(tool, mcpOrder).WantFresh("obj_1")
			p.connect(nil).Call(tool, mcpOrder).WantFresh("obj_2")
		}
	}},
	{name: "a key in _meta", run: func(p *mcpPeers) {
		agent := p.connect(nil)
		send := func(key any, args rig.Args) rig.MCPResult {
			return agent.Send(p.Context(), &mcp.CallToolParams{Name: "refund", Arguments: args, Meta: mcp.Meta{"toolgw/idempotency-key": key}})
		}
		send("a", mcpOrder).WantFresh("obj_1")
		send("a", mcpOrder).WantReplay("obj_1")
		send("a", rig.Args{"amount": 41}).WantProblem("key_reused", "not_run")
		send("b", mcpOrder).WantFresh("obj_2")
		p.wantIn(fmt.Sprint(send([]int{1}, mcpOrder).Err), "is not a string")
		p.wantCalls("refund", 2)
	}},
	{name: "a twin that overlaps is kept alive and replayed", upstream: "hold: 15s", run: func(p *mcpPeers) {
		release, _ := p.hold(&mcp.Tool{Name: "refund"})
		agent, first := p.connect(nil), make(chan rig.MCPResult, 1)
		go func() { first <- agent.Call("refund", mcpOrder) }()
		p.awaitCalls("refund", 1)
		p.initialize()
		twin := p.open(p.other, http.MethodPost, p.message(70, protocol.CallTool, mcpRefund))
		rig.Equal(p, "the first line", twin.until(":"), ":")
		release()
		response := twin.until("data: ")
		p.wantIn(response, `"id":70`)
		p.result(response).WantReplay("obj_1")
		rig.Receive(p, "the first call", first).WantFresh("obj_1")
		p.wantCalls("refund", 1)
	}},
	{name: "rounds of input_required are one action", only: rig.Stateless, run: func(p *mcpPeers) {
		paid := make(chan string, 4)
		p.server.Add(&mcp.Tool{Name: "refund"}, func(_ context.Context, r *mcp.CallToolRequest, _ rig.MCPCall) (*mcp.CallToolResult, error) {
			answer, ok := r.Params.InputResponses["to"].(*mcp.ElicitResult)
			if !ok {
				return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"to": &mcp.ElicitParams{Message: "To whom?"}}, RequestState: "s"}, nil
			}
			paid <- answer.Action
			return rig.TextResult(fmt.Sprint("paid ", answer.Content["name"])), nil
		})
		agent := p.connect(&mcp.ClientOptions{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept", Content: rig.Args{"name": "ann"}}, nil
		}})
		agent.Call("refund", mcpOrder).WantFresh("paid ann")
		p.wantIn(agent.Call("refund", mcpOrder).WantProblem("duplicate", "done").Text, "paid ann")

		round := func(answer string) rig.MCPResult {
			return p.call(1, `{"name":"refund","_meta":{"toolgw/idempotency-key":"k"},"requestState":"s","inputResponses":{"to":`+answer+`}}`)
		}
		round(`{"action":"accept","content":{"name":"bob"}}`).WantFresh("paid bob")
		round(`{"content":{"name":"bob"}, "action":"accept"}`).WantReplay("paid bob")
		p.wantIn(round(`{"action":"accept","content":{"name":"eve"}}`).WantProblem("duplicate", "not_run").Text, "other answers", "paid bob")
		p.call(2, `{"name":"refund","_meta":{"toolgw/idempotency-key":"k"}}`).WantReplay("paid bob")
		rig.Equal(p, "effects", len(paid), 2)
	}},
}

// mcpOutcomeScenarios has a scenario for each way in which a write can end.
func mcpOutcomeScenarios() (scenarios []mcpScenario) {
	const refused = `"result":{"isError":true,"content":[{"type":"text","text":"no"}]}`
	const made = `{"jsonrpc":"2.0","id":ID,"result":{"content":[]}}`
	response := func(rest string) string { return `{"jsonrpc":"2.0","id":ID,` + rest + `}` }
	for _, c := range []struct {
		name, upstream string
		status         int // zero breaks the connection
		body, outcome  string
	}{
		{"success", "", 200, made, "done"},
		{"success in a batch of events", "", 200, `data: [{"jsonrpc":"2.0","method":"notifications/message"},` + made + "]\n\n", "done"},
		{"success in a batch", "", 200, `[{"jsonrpc":"2.0","method":"notifications/message"},` + made + "]", "done"},
		{"isError", "", 200, response(refused), "failed"},
		{"invalid params", "", 200, response(`"error":{"code":-32602,"message":"no"}`), "failed"},
		{"403", "", 403, "no", "failed"},
		{"307", "", 307, "", "not_run"},
		{"503 in not_run_on", "not_run_on: [503], retries: 0", 503, "", "not_run"},
		{"500", "", 500, "", "unknown"},
		{"internal error", "", 200, response(`"error":{"code":-32603,"message":"no"}`), "unknown"},
		{"internal error with 400", "", 400, response(`"error":{"code":-32603,"message":"no"}`), "unknown"},
		{"broken connection", "", 0, "", "unknown"},
		{"202 and no response", "", 202, "", "unknown"},
		{"a response to another id", "", 200, strings.Replace(made, "ID", "99", 1), "unknown"},
		{"a stream that ends early", "", 200, "data: " + made, "unknown"},
		{"an oversize event", "", 200, "data: " + response(`"result":{"a":"`+strings.Repeat("x", 70<<10)+`"}`) + "\n\n", "unknown"},
	} {
		scenarios = append(scenarios, mcpScenario{name: "outcome of " + c.name, only: rig.Stateless, upstream: c.upstream, run: func(p *mcpPeers) {
			sent := p.script(func(w http.ResponseWriter, m *protocol.Message) {
				if c.status == 0 {
					panic(http.ErrAbortHandler)
				}
				if strings.HasPrefix(c.body, "data:") {
					w.Header().Set("Content-Type", "text/event-stream")
				}
				w.WriteHeader(c.status)
				_, _ = fmt.Fprint(w, strings.Replace(c.body, "ID", string(m.ID), 1))
			})
			first := p.post(p.message(1, protocol.CallTool, mcpRefund))
			if c.outcome == "done" {
				rig.Equal(p, "isError", p.result(first.Body).IsError, false)
			} else {
				first.WantOutcome(c.outcome)
			}
			retry, want := p.post(p.message(2, protocol.CallTool, mcpRefund)), 1
			switch c.outcome {
			case "done":
				p.result(retry.Body).WantProblem("duplicate", "done")
			case "unknown":
				p.result(retry.Body).WantProblem("outcome_unknown", "unknown")
			default:
				want = 2
			}
			rig.Equal(p, "calls sent", sent(), want)
		}})
	}
	return append(scenarios,
		mcpScenario{name: "outcome of no connection", only: rig.Stateless, upstream: "retries: 0", run: func(p *mcpPeers) {
			p.server.HTTP.Close()
			p.call(1, mcpRefund).WantProblem("upstream_unreachable", "not_run")
		}})
}
