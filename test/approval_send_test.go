package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/test/rig"
)

const sentApprovalTools = `retries: 0, hold: 1ms, breaker: {failures: 0}, tools: {
	pay: {match: "/pay/*", approval: {send: true}},
	order: {match: "/order/{id}", dedupe: {identity: "{{ params.id }}"}, approval: {}}}`

func awaitState(t *testing.T, g *rig.Gateway, id string, state approval.State) {
	t.Helper()
	rig.Until(t, id+" is "+string(state), func() bool { return shownApproval(g, id).State == state })
}

func TestTheGatewaySendsApprovedCalls(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		tool, hook := rig.NewTool(t, rig.JSON(http.StatusTooManyRequests, "{}")), rig.NewTool(t, nil)
		g := rig.Start(t, rig.Config{Store: store, URL: tool.URL, Upstream: sentApprovalTools, Top: fmt.Sprintf("notify: [{url: %q}]", hook.URL)})
		awaitEvent := func(parts ...string) {
			rig.Until(t, fmt.Sprint("a webhook has ", parts), func() bool {
				for _, event := range hook.Requests() {
					if strings.Contains(event.Body, parts[0]) && strings.Contains(event.Body, parts[1]) {
						return true
					}
				}
				return false
			})
		}
		id := askedFor(g.Call(http.MethodPost, "/pay/1", toApprove))
		awaitEvent("approval.requested", `"send":true`)
		wantText(t, "the list", g.Run("approvals", "list"), "and is then sent")
		g.Crash()
		g.Run("approvals", "approve", id)

		// The tool says to wait, so the call is kept until it is ready.
		tool.AwaitRequests(1)
		rig.Until(t, "the call is queued", func() bool { return g.Call(http.MethodPost, "/pay/1", toApprove).Problem.Code == "queued" })
		tool.Answer(rig.Created)
		awaitEvent("action.delivered", id)
		later := g.Call(http.MethodPost, "/pay/1", toApprove)
		rig.Equal(t, "a later call gets the result", fmt.Sprint(later.Status, later.Replayed()), "201 true")
		rig.Equal(t, "the requests", len(approvalsOf(g, "bot", "all")), 1)
	})
}

func TestTheGatewaySendsApprovedCallsOnMCP(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		runMCPScenarios(t, store, "", mcpScenario{
			name: "send", upstream: `hold: 1ms, tools: {refund: {dedupe: {identity: "{{ args.order }}"}, approval: {send: true}}}`,
			run: func(p *mcpPeers) {
				agent, first, second := p.connect(nil), rig.Args{"order": "o1", "memo": "first words"}, rig.Args{"order": "o1", "memo": "other words"}
				id := askedForOnMCP(agent.Call("refund", first))
				reworded := agent.Call("refund", second)
				rig.Equal(p, "the request of a reworded call", askedForOnMCP(reworded), id)
				p.wantIn(reworded.Text, "first words")
				rig.Equal(p, "closing the agent's session", agent.Close(), nil)

				p.other.Run("approvals", "approve", id)
				rig.Until(p.T, "the gateway has sent it", func() bool { return len(p.server.Calls("refund")) > 0 })
				agent = p.connect(nil)
				rig.Until(p.T, "it has its result", func() bool { return agent.Call("refund", first).Text == "obj_1" })
				agent.Call("refund", second).WantProblem("duplicate", "not_run")
				p.wantCalls("refund", 1)
			},
		})
	})
}

func TestWordingsAndSentApprovalsAcrossReplicas(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, nil)
	c := rig.Config{Store: rig.Redis(t), URL: tool.URL, Upstream: sentApprovalTools}
	replicas := []*rig.Gateway{rig.Start(t, c), rig.Start(t, c)}
	for round := range 4 {
		worded := func(i int) rig.Reply {
			return replicas[i%2].Call(http.MethodPost, fmt.Sprint("/order/", round), fmt.Sprintf(`{"memo":%d}`, i))
		}
		asked := rig.Together(8, worded)
		id := approveCall(replicas[1], asked[0])
		for _, reply := range asked {
			rig.Equal(t, "the request of another wording", askedFor(reply), id)
		}
		rig.Together(8, worded)
		tool.WantEffects(2*round + 1)
		rig.Equal(t, "the body sent", tool.Effects()[2*round].Body, strings.Join(strings.Fields(string(shownApproval(replicas[0], id).Args)), ""))

		retry := func(i int) rig.Reply {
			return replicas[i%2].Call(http.MethodPost, fmt.Sprint("/pay/", round), toApprove)
		}
		id = askedFor(retry(0))
		rig.Together(8, func(i int) rig.Reply {
			if i == 0 {
				if _, err := replicas[1].Try("approvals", "approve", id); err != nil {
					t.Error(err)
				}
			}
			return retry(i)
		})
		awaitState(t, replicas[0], id, approval.Used)
		rig.Until(t, "a retry is replayed", func() bool { return retry(0).Replayed() })
		tool.WantEffects(2*round + 2)
	}
	rig.Equal(t, "the requests", len(approvalsOf(replicas[0], "bot", "all")), 8)
}
