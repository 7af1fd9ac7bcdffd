package test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/test/rig"
)

// stall freezes Redis until the gateway has cut the stream of a read, which shows that it has
// stopped trusting its revocations.
func stall(t *testing.T, store rig.Store, cut func()) {
	t.Helper()
	store.Redis.Pause()
	cut()
	store.Redis.Resume()
}

func TestAStallDoesNotCutTheAnswerOfAWrite(t *testing.T) {
	t.Parallel()
	t.Run("HTTP", func(t *testing.T) {
		t.Parallel()
		events, finish := twoEvents()
		store, tool := rig.Redis(t), rig.NewTool(t, events)
		g := rig.Start(t, rig.Config{Store: store, URL: tool.URL})
		write, revoked, read := openEvents(t, g, "POST", "/a"), openEvents(t, g, "POST", "/b", rig.As("bad")), openEvents(t, g, "GET", "/c")
		stall(t, store, func() { wantCut(t, read) })

		g.Run("revoke", "agent", "bad")
		wantCut(t, revoked)
		finish()
		rest := rig.Receive(t, "the end of the answer", write)
		rig.Equal(t, "the error", rest.Err, nil)
		rig.Equal(t, "the rest", rest.Body, "data: 2\n\n")
	})
	t.Run("MCP", func(t *testing.T) {
		t.Parallel()
		rig.InBothEras(t, func(t *testing.T, era rig.Era) {
			store, server := rig.Redis(t), rig.NewMCPServer(t, era, nil)
			gate, began := make(chan struct{}), make(chan struct{}, 2)
			release := sync.OnceFunc(func() { close(gate) })
			defer release()
			slow := func(ctx context.Context, r *mcp.CallToolRequest, entry rig.MCPCall) (*mcp.CallToolResult, error) {
				_ = r.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: r.Params.GetProgressToken()})
				<-gate
				return rig.Made(ctx, r, entry)
			}
			server.Add(&mcp.Tool{Name: "refund"}, slow)
			server.Add(&mcp.Tool{Name: "status", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}, slow)
			g := rig.Start(t, rig.Config{Store: store, URL: server.URL, Upstream: "protocol: mcp, unlisted: allow, tools: {status: {effect: read}}"})
			begin := func(tool string) <-chan rig.MCPResult {
				agent := rig.Connect(t, g.URL+"/api", era, &mcp.ClientOptions{
					ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { began <- struct{}{} },
				})
				result := make(chan rig.MCPResult, 1)
				go func() {
					result <- agent.Send(t.Context(), &mcp.CallToolParams{Name: tool, Meta: mcp.Meta{"progressToken": tool}})
				}()
				rig.Receive(t, "the stream to begin", began)
				return result
			}
			write, read := begin("refund"), begin("status")
			stall(t, store, func() { rig.Receive(t, "the read to be cut", read) })
			release()
			rig.Receive(t, "the result", write).WantFresh("obj_1")
		})
	})
	t.Run("MCP over HTTP+SSE", func(t *testing.T) {
		t.Parallel()
		store := rig.Redis(t)
		server, release := legacyServer(t)
		g := rig.Start(t, rig.Config{Store: store, URL: server.URL, Upstream: "protocol: mcp"})
		writer, idle := legacyConnect(t, g), legacyConnect(t, g)
		writer.want(202, legacyCall(1, "slow"))
		rig.Until(t, "the write is sent", func() bool { return len(server.Calls("slow")) == 1 })

		store.Redis.Kill()
		rig.Equal(t, "what an idle session hears", idle.next(), "")
		release()
		writer.hears("obj_1")
		rig.Equal(t, "what the session hears after its write", writer.next(), "")
	})
	t.Run("MCP on a resumed stream", func(t *testing.T) {
		t.Parallel()
		store := rig.Redis(t)
		runMCPScenarios(t, store, "", mcpScenario{name: "write", only: rig.Sessions, upstream: "effect: write", run: func(p *mcpPeers) {
			gate := make(chan struct{})
			p.server.HTTP.Answer(func(w http.ResponseWriter, r *http.Request, _ rig.Request) {
				w.Header().Set("Content-Type", "text/event-stream")
				_, _ = io.WriteString(w, "id: e1\ndata:\n\n")
				_ = http.NewResponseController(w).Flush()
				answer := gate
				if r.Header.Get("Last-Event-Id") == "" {
					answer = nil
				}
				select {
				case <-answer:
					_, _ = io.WriteString(w, `data: {"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"paid"}]}}`+"\n\n")
				case <-r.Context().Done():
				}
			})
			first := p.open(p.g, http.MethodPost, p.message(1, protocol.CallTool, mcpRefund))
			last := strings.TrimPrefix(first.until("id: "), "id: ")
			first.hangUp()
			resumed := p.open(p.g, http.MethodGet, "", "Last-Event-Id: "+last)
			resumed.until("id: ")
			idle, err := rig.Client.Do(p.request(p.Context(), p.g, http.MethodGet, ""))
			if err != nil {
				p.Fatal(err)
			}
			defer idle.Body.Close()

			stall(p.T, store, func() { _, _ = io.Copy(io.Discard, idle.Body) })
			close(gate)
			p.result(resumed.until("result")).WantFresh("paid")
		}})
	})
}

func TestAHoldWhoseReplyWasLostIsGivenBack(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"lock", "limit"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			store, tool := rig.Redis(t), rig.NewTool(t, nil)
			addr, lost := loseFirstReply(t, store.Redis.Addr, ":"+kind+"/")
			const tools = "tools: {pay: {match: 'POST /pay/{n}', hold: 0s, lock: orders, limits: [{per: all, window: 24h, max: 1}]}}"
			g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: tools, Top: fmt.Sprintf(`store: {redis: "redis://%s/0"}`, addr)})
			other := rig.Start(t, rig.Config{URL: tool.URL, Upstream: tools, Store: store})

			g.Call("POST", "/pay/1", refund).WantProblem(503, "unavailable")
			rig.Receive(t, "the lost reply", lost)
			rig.Until(t, "no action is pending", func() bool { return len(openCalls(other, "pending")) == 0 })
			other.Call("POST", "/pay/2", refund).WantFresh(201)
			other.Call("POST", "/pay/3", refund).WantProblem(429, "limit_exceeded")
			tool.WantEffects(1)
		})
	}
}

func TestAWaitingRunKeepsItsStepsAcrossGateways(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		tool := rig.NewTool(t, nil)
		config := rig.Config{Store: store, URL: tool.URL, Upstream: "hold: 0s, unlisted: allow, dedupe: {window: 2s}, tools: {pay: {match: POST /pay, approval: {}}}"}
		g := rig.Start(t, config)
		other := g
		if store.Redis != nil {
			other = rig.Start(t, config)
		}
		const run = "Toolgw-Run: r"
		before := other.Call("POST", "/before", refund, run).WantFresh(201)
		askedFor(g.Call("POST", "/pay", refund, run))
		after := other.Call("POST", "/after", refund, run).WantFresh(201)
		g.Call("POST", "/outside", refund).WantFresh(201)
		g.Stop(os.Kill)
		g.Start()

		rig.Until(t, "the window has passed", func() bool { return !g.Call("POST", "/outside", refund).Replayed() })
		g.Call("POST", "/before", refund, run).WantReplayOf(before)
		g.Call("POST", "/after", refund, run).WantReplayOf(after)
		tool.WantEffects(4)
	})
}
