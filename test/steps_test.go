package test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/testutil/redistest"
	"github.com/toolgw/toolgw/test/rig"
)

const paidOnceAfterCheck = `run: "{{ args.claim }}", hold: 1m, tools: {
	check: {match: POST /checks, effect: read},
	pay: {match: POST /pay, lock: "{{ run }}", undo: {request: "DELETE /pay/{{ result.id }}"}, verify: {request: GET /pay, done: "true"},
		allow: 'steps.exists(s, s.tool == "check" && s.args.claim == args.claim && s.result.id != "") && !steps.exists(s, s.tool == "pay")'}}`

func claimOf(claim, memo int) string {
	return fmt.Sprintf(`{"claim":%d,"memo":"wording %d"}`, claim, memo)
}

func countSent(tool *rig.Tool, method, path string) (n int) {
	for _, r := range tool.Requests() {
		if r.Method == method && strings.HasPrefix(r.URI, path) {
			n++
		}
	}
	return n
}

func TestStepsAcrossReplicas(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) string{
		"one server": func(t *testing.T) string { return redistest.Start(t).URL },
		"cluster":    func(t *testing.T) string { return redistest.StartCluster(t, 0).URL },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const claims = 10
			tool := rig.NewTool(t, rig.JSON(200, `{"id":"x"}`))
			config := rig.Config{URL: tool.URL, Upstream: paidOnceAfterCheck, Top: fmt.Sprintf("store: {redis: %q}", start(t))}
			replicas := []*rig.Gateway{rig.Start(t, config), rig.Start(t, config)}
			for claim := range claims {
				pay := func(i int) rig.Reply { return replicas[i%2].Call("POST", "/pay", claimOf(claim, i)) }
				pay(claim).WantProblem(403, "denied") // that replica now holds the run, with no step
				replicas[(claim+1)%2].Call("POST", "/checks", claimOf(claim, 0), rig.As("checker")).WantFresh(200)
				for i, reply := range rig.Together(6, pay) {
					if reply.Status == http.StatusOK {
						replicas[(i+1)%2].Call("POST", "/pay", claimOf(claim, i)).WantReplayOf(reply)
					} else {
						reply.WantProblem(403, "denied")
					}
				}
				rig.Equal(t, "the payouts", countSent(tool, "POST", "/pay"), claim+1)
			}
		})
	}
}

func TestStepsOutliveTheirGatewayAndAreUndone(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		tool := rig.NewTool(t, rig.JSON(200, `{"id":"x"}`))
		config := rig.Config{Store: store, URL: tool.URL, Upstream: paidOnceAfterCheck}
		g := rig.Start(t, config)
		g.Call("POST", "/checks", claimOf(17, 0)).WantFresh(200)
		g = successor(t, g, config)
		g.Call("POST", "/pay", claimOf(17, 1)).WantFresh(200)
		g.Call("POST", "/pay", claimOf(17, 2)).WantProblem(403, "denied")

		tryRollback(g, "17").want(t, "undone", "")
		g.Call("POST", "/pay", claimOf(17, 2)).WantProblem(403, "revoked")
		g.Run("restore", "run", "17")
		g.Call("POST", "/pay", claimOf(17, 2)).WantFresh(200)
		rig.Equal(t, "the payouts", countSent(tool, "POST", "/pay"), 2)
		rig.Equal(t, "the undos", countSent(tool, "DELETE", "/pay/x"), 1)
	})
}

func TestWriteOfAKilledGatewayBlocksANotYetCondition(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		tool := rig.NewTool(t, neverAnswer)
		config := rig.Config{Store: store, URL: tool.URL, Upstream: `run: "{{ args.claim }}", tools: {
			pay: {match: POST /pay, allow: '!steps.exists(s, s.tool == "pay")'}}`}
		g := rig.Start(t, config)
		g.Begin("POST", "/pay", claimOf(1, 1))
		tool.AwaitRequests(1)
		g = successor(t, g, config)
		rig.Until(t, "the payout is unknown", func() bool { return strings.Contains(g.Call("POST", "/pay", claimOf(1, 1)).Body, "outcome_unknown") })
		reworded := g.Call("POST", "/pay", claimOf(1, 2)).WantProblem(403, "denied")
		rig.Equal(t, "the refusal names the doubt", strings.Contains(reworded.Body, "may or may not"), true)
		tool.WantEffects(1)
	})
}

func TestStepsOverMCP(t *testing.T) {
	rig.InBothEras(t, func(t *testing.T, era rig.Era) {
		p := startMerged(t, rig.Store{}, bothPrefixed, `run: "{{ args.claim }}", tools: {check: {effect: read}}`,
			`run: "{{ args.claim }}", tools: {pay: {dedupe: {answer: replay},
				allow: 'steps.exists(s, s.tool == "check" && s.upstream == "old" && s.result.structuredContent.score < 0.5) && !steps.exists(s, s.tool == "pay")'}}`)
		p.modern.Add(&mcp.Tool{Name: "pay"}, nil)
		p.old.Add(&mcp.Tool{Name: "check"}, func(_ context.Context, _ *mcp.CallToolRequest, entry rig.MCPCall) (*mcp.CallToolResult, error) {
			scores := []float64{0, 0.1, 0.9, 0.1}
			return &mcp.CallToolResult{StructuredContent: map[string]float64{"score": scores[entry.Number]}, IsError: entry.Number == 3}, nil
		})
		agent := rig.Connect(t, p.URL+"/all", era, nil)
		rig.Equal(t, "the tools that are offered", agent.ToolNames(), "m_pay o_check")
		for _, claim := range []string{"clean", "fraud", "failed"} {
			agent.Call("o_check", rig.Args{"claim": claim})
		}
		for _, claim := range []string{"fraud", "failed", "unchecked"} {
			agent.Call("m_pay", rig.Args{"claim": claim}).WantProblem("denied", "not_run")
		}
		agent.Call("m_pay", rig.Args{"claim": "clean"}).WantFresh("obj_1")
		agent.Call("m_pay", rig.Args{"claim": "clean"}).WantReplay("obj_1")
		agent.Call("m_pay", rig.Args{"claim": "clean", "memo": "again"}).WantProblem("denied", "not_run")
		rig.Equal(t, "the payouts", len(p.modern.Calls("pay")), 1)
	})
}

func TestMCPTaskBecomesAStep(t *testing.T) {
	t.Parallel()
	const once = `tools: {refund: {allow: '!steps.exists(s, s.tool == "refund" && s.result.structuredContent.id == "pay_7")'}}`
	runMCPScenarios(t, rig.Redis(t), "", mcpScenario{name: "a task is a step once it is done", upstream: once, run: func(p *mcpPeers) {
		s, run := serveTasks(p, &taskServer{}), "Toolgw-Run: "+p.name
		p.initialize()
		s.start(40, run).WantOutcome("pending")
		p.g, p.other = p.other, p.g
		p.wantIn(s.start(41, run).Body, "may or may not")
		p.wantIn(s.start(40, run).WantOutcome("pending").Body, "task-1")
		s.end(taskDone)
		s.about(protocol.GetTask)
		p.wantIn(s.start(41, run).Body, "does not allow")
		s.wantTasks(1)
	}})
}
