package test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/testutil/redistest"
	"github.com/toolgw/toolgw/test/rig"
)

const resumePrompt = `{"model":"m","stream":true,"messages":[{"role":"user","content":"Settle claim 1."}]}`

// ofLaunch returns the headers of the nth launch of a run.
func ofLaunch(n int, more ...string) []string {
	return append([]string{"Toolgw-Run: claim-1", fmt.Sprint("Toolgw-Launch: ", n)}, more...)
}

func TestResumeKeepsWhatAKilledAgentWasWaitingFor(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		// The stream is larger than requests.max_stored, and its agent is killed after the first event.
		const first = "data: {\"n\":0}\n\n"
		rest, killed := strings.Repeat("data: "+strings.Repeat("x", 300)+"\n\n", 6000)+"data: [DONE]\n\n", make(chan struct{})
		tool := rig.NewTool(t, func(w http.ResponseWriter, _ *http.Request, _ rig.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, first)
			_ = http.NewResponseController(w).Flush()
			select {
			case <-killed:
				_, _ = io.WriteString(w, rest)
			case <-t.Context().Done():
			}
		})
		g := rig.Start(t, rig.Config{Store: store, URL: tool.URL})
		response, err := rig.Client.Do(g.Request(t.Context(), "POST", "/v1/chat/completions", resumePrompt, ofLaunch(1)...))
		if err != nil {
			t.Fatal(err)
		}
		_, _ = bufio.NewReader(response.Body).ReadString('\n')
		_ = response.Body.Close()
		asking, _ := g.Begin("POST", "/v1/chat/completions", resumePrompt, ofLaunch(2)...)
		close(killed)
		whole := rig.Receive(t, "the model's answer", asking).WantHeader(httpio.ReplayedHeader, "true").WantHeader("Content-Type", "text/event-stream")
		rig.Equal(t, "the answer is whole", whole.Body == first+rest, true)

		held, release := rig.Held(t)
		tool.Answer(held)
		_, kill := g.Begin("POST", "/payouts", `{"memo":"Claim 1"}`, ofLaunch(2)...)
		tool.AwaitRequests(2)
		kill()
		g.Call("POST", "/v1/chat/completions", resumePrompt, ofLaunch(3)...).WantReplayOf(whole)
		paying, _ := g.Begin("POST", "/payouts", `{"memo":"Claim 1"}`, ofLaunch(3)...)
		release()
		paid := rig.Receive(t, "the payout's answer", paying).WantHeader(httpio.ReplayedHeader, "true")

		g.Crash()
		g.Call("POST", "/v1/chat/completions", resumePrompt, ofLaunch(4)...).WantReplayOf(whole)
		g.Call("POST", "/payouts", `{"memo":"Claim 1"}`, ofLaunch(4)...).WantReplayOf(paid)
		tool.WantEffects(2)
	})
}

func TestResumeAfterTheGatewayDiedWithItsAgent(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		held, _ := rig.Held(t)
		tool := rig.NewTool(t, held)
		g := rig.Start(t, rig.Config{Store: store, URL: tool.URL, Upstream: "hold: 50ms"})
		g.Begin("POST", "/payouts", `{"memo":"Claim 1"}`, ofLaunch(1)...)
		g.Begin("POST", "/v1/chat/completions", resumePrompt, ofLaunch(1)...)
		tool.AwaitRequests(2)
		g.Crash()
		tool.Answer(rig.Created)

		g.Call("POST", "/v1/chat/completions", resumePrompt, ofLaunch(2)...).WantFresh(201)
		g.Call("POST", "/payouts", `{"memo":"For claim 1"}`, ofLaunch(2)...).WantProblem(409, "diverged")
		g.Call("POST", "/payouts", `{"memo":"Claim 1"}`, ofLaunch(2)...).WantProblem(409, "outcome_unknown")
		tool.WantEffects(3)
	})
}

func TestResumeNeverReplaysAPartOfAnAnswer(t *testing.T) {
	t.Parallel()
	large := strings.Repeat("x", 2<<20)
	tool := rig.NewTool(t, func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
		if r.URL.Path != "/v1/chat/completions" {
			rig.JSON(200, large)(w, r, entry)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, "data: {}\n\n")
		_ = http.NewResponseController(w).Flush()
		rig.Drop(w, r, entry)
	})
	g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: "retries: 0"})
	for n := 1; n <= 2; n++ {
		broken := g.Call("POST", "/v1/chat/completions", resumePrompt, ofLaunch(n)...)
		rig.Equal(t, "the stream is live, and breaks", broken.Err != nil && !broken.Replayed(), true)
		rig.Equal(t, "the size of the read", len(g.Call("GET", "/file", "", ofLaunch(n)...).WantFresh(200).Body), len(large))
		if export := g.Call("POST", "/exports", "{}", ofLaunch(n)...); n == 1 {
			export.WantFresh(200)
		} else {
			export.WantProblem(409, "duplicate").WantOutcome("done")
		}
	}
	rig.Equal(t, "the requests", len(tool.Requests()), 5)
}

func TestResumeAcrossReplicas(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) string{
		"one server": func(t *testing.T) string { return redistest.Start(t).URL },
		"cluster":    func(t *testing.T) string { return redistest.StartCluster(t, 0).URL },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tool := rig.NewTool(t, rig.Created)
			config := rig.Config{URL: tool.URL, Upstream: "hold: 10ms", Top: fmt.Sprintf("store: {redis: %q}", start(t))}
			replicas := []*rig.Gateway{rig.Start(t, config), rig.Start(t, config)}
			poll := func(n int) string {
				var bodies []string
				for _, reply := range rig.Together(40, func(i int) rig.Reply { return replicas[i%2].Call("GET", "/job", "", ofLaunch(n)...) }) {
					bodies = append(bodies, reply.Body)
				}
				slices.Sort(bodies)
				return strings.Join(bodies, " ")
			}
			rig.Equal(t, "the answers", poll(1), poll(2))
			rig.Equal(t, "the requests", len(tool.Requests()), 40)

			// The old launch's payout races the new launch's, which has other words. One of them must lose.
			const races = 30
			for race := range races {
				run := fmt.Sprint("Toolgw-Run: race-", race)
				replicas[0].Call("GET", "/job", "", run, "Toolgw-Launch: 0")
				rig.Together(2, func(i int) rig.Reply {
					return replicas[i].Call("POST", "/payouts", fmt.Sprintf(`{"wording":%d}`, i), run, fmt.Sprint("Toolgw-Launch: ", i))
				})
				if effects := len(tool.Effects()); effects > race+1 {
					t.Fatalf("%d payouts after %d races", effects, race+1)
				}
			}
		})
	}
}

func TestResumeKeepsStrangersApart(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, rig.Created)
	g := rig.Start(t, rig.Config{URL: tool.URL, Top: "auth: {anonymous: true}"})
	const kim, lee = "Authorization: Bearer key-of-kim", "Authorization: Bearer key-of-lee"
	first := g.Call("POST", "/payouts", "{}", ofLaunch(1, kim)...)
	g.Call("POST", "/payouts", "{}", ofLaunch(2, lee)...).WantFresh(201)
	g.Call("GET", "/job", "", ofLaunch(1, kim)...).WantFresh(200)
	g.Call("POST", "/payouts", "{}", ofLaunch(3, kim)...).WantReplayOf(first)
	g.Call("GET", "/job", "", ofLaunch(1, kim)...).WantProblem(403, "revoked")
}

func TestResumeIgnoresRequestIDsAndBoundaries(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, rig.JSON(200, `{"jsonrpc":"2.0","id":1,"result":"sent"}`))
	g := rig.Start(t, rig.Config{URL: tool.URL})
	for n := 1; n <= 2; n++ {
		sent := g.Call("POST", "/rpc", fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"transfer"}`, n), ofLaunch(n, fmt.Sprint("X-Request-Id: ", n))...)
		rig.Equal(t, "the answer has the call's id", strings.Contains(sent.Body, fmt.Sprintf(`"id":%d`, n)), true)
		form := fmt.Sprintf("--b%[1]d\r\nContent-Disposition: form-data; name=\"f\"; filename=\"f\"\r\n\r\ntext\r\n--b%[1]d--\r\n", n)
		uploaded := g.Call("POST", "/files", form, ofLaunch(n, fmt.Sprint("Content-Type: multipart/form-data; boundary=b", n))...)
		rig.Equal(t, "the upload is replayed", uploaded.Replayed(), n == 2)
	}
	tool.WantEffects(2)
}

func TestResumeOverMCP(t *testing.T) {
	rig.InBothEras(t, func(t *testing.T, era rig.Era) {
		server := rig.NewMCPServer(t, era, nil)
		server.Add(&mcp.Tool{Name: "charge"}, func(context.Context, *mcp.CallToolRequest, rig.MCPCall) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{IsError: true, Content: rig.TextResult("declined").Content}, nil
		})
		server.Add(&mcp.Tool{Name: "transfer"}, func(context.Context, *mcp.CallToolRequest, rig.MCPCall) (*mcp.CallToolResult, error) {
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "no such account"}
		})
		g := rig.Start(t, rig.Config{URL: server.URL, Upstream: "protocol: mcp, hold: 10ms"})
		play := func(n int) *rig.MCPAgent {
			agent := rig.Connect(t, g.URL+"/api", era, nil, ofLaunch(n)...)
			rig.Equal(t, "the tools are listed", strings.Contains(agent.ToolNames(), "refund"), true)
			status, declined, refused := agent.Call("status", nil), agent.Call("charge", nil), agent.Call("transfer", nil)
			refund := agent.Call("refund", rig.Args{"memo": "Claim 1"})
			rig.Equal(t, "the results", fmt.Sprint(status.Text, " ", declined.Text, " ", refund.Text), "obj_1 declined obj_1")
			rig.Equal(t, "the errors", fmt.Sprint(status.IsError, declined.IsError, refund.IsError), "false true false")
			rig.Equal(t, "the refund is marked", refund.Replayed, n > 1)
			rig.Equal(t, "the JSON-RPC error is one", strings.Contains(fmt.Sprint(refused.Err), "no such account"), true)
			return agent
		}
		old := play(1)
		play(2).Call("refund", rig.Args{"memo": "Claim 1"}).WantProblem("duplicate", "done")
		old.Call("status", nil).WantProblem("revoked", "not_run")

		third := rig.Connect(t, g.URL+"/api", era, nil, ofLaunch(3)...)
		diverged := third.Call("refund", rig.Args{"memo": "For claim 1"}).WantProblem("diverged", "not_run")
		rig.Equal(t, "the earlier result is shown", strings.Contains(diverged.Text, "obj_1"), true)
		_, token, _ := strings.Cut(diverged.Text, `toolgw_repeat="`)
		third.Call("refund", rig.Args{"memo": "For claim 1", "toolgw_repeat": strings.TrimSuffix(token, `".`)}).WantFresh("obj_2")
		for tool, want := range map[string]int{"status": 1, "charge": 1, "transfer": 1, "refund": 2} {
			rig.Equal(t, "the calls of "+tool, len(server.Calls(tool)), want)
		}
	})
}

func TestResumeLeavesOnlyAMarkerOfAnExpiredRun(t *testing.T) {
	t.Parallel()
	store, tool := rig.Redis(t), rig.NewTool(t, rig.Created)
	g := rig.Start(t, rig.Config{Store: store, URL: tool.URL, Top: "runs: {keep: 1s}"})
	for n := 1; n <= 2; n++ {
		for range 40 {
			g.Call("GET", "/job", "", ofLaunch(n)...)
		}
		g.Call("POST", "/payouts", "{}", ofLaunch(n)...)
	}
	rig.Until(t, "one key is left", func() bool { return len(store.Redis.Client.Keys(t.Context(), "*resume*").Val()) == 1 })
	refused := g.Call("POST", "/payouts", `{"memo":"again"}`, ofLaunch(3)...).WantProblem(403, "denied")
	rig.Equal(t, "the refusal says why", strings.Contains(refused.Problem.Detail, "expired"), true)
	tool.WantEffects(1)
}
