package test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/test/rig"
)

var mcpPlainJSON = &mcp.StreamableHTTPOptions{JSONResponse: true}

const mcpShortTimeout = "tools: {refund: {effect: write, timeout: 1s}}, unlisted: allow"

// awaitSettled waits until none of the scenario's actions is unknown.
func (p *mcpPeers) awaitSettled() {
	p.Helper()
	rig.Until(p, "the action is settled", func() bool {
		return !strings.Contains(p.other.Run("calls", "list", "--outcome", "unknown", "--agent", p.name, "--json"), p.name)
	})
}

// sentAs counts the requests with this HTTP method that reached the server.
func (p *mcpPeers) sentAs(method string) (n int) {
	for _, request := range p.server.HTTP.Requests() {
		if request.Method == method {
			n++
		}
	}
	return n
}

func mcpLateResult(p *mcpPeers) {
	release, cancelled := p.hold(&mcp.Tool{Name: "refund"})
	p.initialize()
	p.call(1, mcpRefund).WantProblem("outcome_unknown", "unknown")
	p.call(2, mcpRefund).WantProblem("outcome_unknown", "unknown")
	release()
	p.awaitSettled()
	p.call(3, mcpRefund).WantReplay("obj_1")
	p.call(4, mcpRefund).WantProblem("duplicate", "done")
	p.wantCalls("refund", 1)
	rig.Equal(p, "cancellations", len(cancelled), 0)
	p.wantIn(p.g.Run("audit", "export"), `"operator":"late answer"`)
}

// mcpWorkWithProgress takes three seconds.
func mcpWorkWithProgress(ctx context.Context, r *mcp.CallToolRequest, entry rig.MCPCall) (*mcp.CallToolResult, error) {
	for step := range 15 {
		_ = r.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: r.Params.GetProgressToken(), Progress: float64(step)})
		time.Sleep(200 * time.Millisecond)
	}
	return rig.Made(ctx, r, entry)
}

func TestMCPLongLateAndLargeAnswers(t *testing.T) {
	t.Parallel()
	runMCPScenarios(t, rig.Redis(t), "requests: {max_body: 64KiB}", mcpLongCallScenarios...)
}

var mcpLongCallScenarios = []mcpScenario{
	{name: "a late result settles its action", upstream: mcpShortTimeout, run: mcpLateResult},
	{name: "a late result in plain JSON settles its action", upstream: mcpShortTimeout, options: mcpPlainJSON, run: mcpLateResult},
	{name: "a late refusal frees its action and its charge", only: rig.Stateless,
		upstream: "tools: {refund: {effect: write, timeout: 1s, limits: [{max: 1, per: agent, window: 1h}]}}", run: func(p *mcpPeers) {
			late := make(chan struct{})
			p.server.Add(&mcp.Tool{Name: "refund"}, func(ctx context.Context, r *mcp.CallToolRequest, entry rig.MCPCall) (*mcp.CallToolResult, error) {
				if <-late; entry.Number == 1 {
					return &mcp.CallToolResult{IsError: true, Content: rig.TextResult("no such order").Content}, nil
				}
				return rig.Made(ctx, r, entry)
			})
			first := p.call(1, mcpRefund)
			close(late)
			first.WantProblem("outcome_unknown", "unknown")
			rig.Until(p, "the retry is sent", func() bool { return p.call(2, mcpRefund).Text == "obj_2" })
		}},
	{name: "a redirect that comes late is not followed", only: rig.Stateless, upstream: mcpShortTimeout, run: func(p *mcpPeers) {
		late := make(chan struct{})
		sent := p.script(func(w http.ResponseWriter, _ *protocol.Message) {
			<-late
			w.Header().Set("Location", "/mcp/")
			w.WriteHeader(http.StatusTemporaryRedirect)
		})
		first := p.call(1, mcpRefund)
		close(late)
		first.WantProblem("outcome_unknown", "unknown")
		p.awaitSettled()
		rig.Equal(p, "calls sent", sent(), 1)
	}},
	{name: "progress on the session's stream extends a call at another replica", only: rig.Sessions, upstream: "timeout: 2s", options: mcpPlainJSON,
		run: func(p *mcpPeers) {
			p.server.Add(&mcp.Tool{Name: "refund"}, mcpWorkWithProgress)
			p.initialize()
			p.open(p.other, http.MethodGet, "")
			p.call(1, `{"name":"refund","_meta":{"progressToken":"p"}}`).WantFresh("obj_1")
		}},
	{name: "a DELETE at another replica waits for a write", only: rig.Sessions, run: func(p *mcpPeers) {
		release, _ := p.hold(&mcp.Tool{Name: "refund"})
		p.initialize()
		answer := make(chan rig.Reply, 1)
		go func() { answer <- p.post(p.message(1, protocol.CallTool, mcpRefund)) }()
		p.awaitCalls("refund", 1)
		p.post(p.message(2, "ping", `{}`)) // Once this returns, the store also knows of the write in progress.

		// The DELETE is answered at once, but reaches the server only after the write has
		// ended.
		rig.Send(p, p.request(p.Context(), p.other, http.MethodDelete, "")).WantFresh(http.StatusNoContent)
		rig.Equal(p, "DELETEs during the write", p.sentAs(http.MethodDelete), 0)
		release()
		p.result(rig.Receive(p, "the write", answer).Body).WantFresh("obj_1")
		rig.Until(p, "the server has the DELETE", func() bool { return p.sentAs(http.MethodDelete) == 1 })
	}},
	{name: "a write that is not deduplicated is cancelled", upstream: "dedupe: {by: key}", run: func(p *mcpPeers) {
		_, cancelled := p.hold(&mcp.Tool{Name: "refund"})
		p.initialize()
		ctx, hangUp := context.WithCancel(p.Context())
		defer hangUp()
		go rig.Send(p, p.request(ctx, p.g, http.MethodPost, p.message(5, protocol.CallTool, mcpRefund)))
		p.awaitCalls("refund", 1)
		hangUp()
		if p.era == rig.Sessions {
			p.cancel(p.other, 5)
		}
		rig.Receive(p, "the server to be told", cancelled)
		p.wantCalls("refund", 1)
	}},
	{name: "a result that is too large is fetched once", upstream: "retries: 2", run: mcpTooLarge},
	{name: "a result in plain JSON that is too large is fetched once", upstream: "retries: 2", options: mcpPlainJSON, run: mcpTooLarge},
	{name: "a redirect is explained", only: rig.Stateless, run: func(p *mcpPeers) {
		p.server.HTTP.Answer(func(w http.ResponseWriter, r *http.Request, _ rig.Request) {
			http.Redirect(w, r, "https://user:pass@shop.example/v2/mcp?key=hush", http.StatusPermanentRedirect)
		})
		for _, body := range []string{p.message(1, protocol.Discover, `{}`), p.message(2, protocol.CallTool, mcpRefund)} {
			reply := p.post(body)
			p.wantIn(reply.Body, "redirect to https://shop.example,", "upstreams."+p.name+".url", `"outcome":"not_run"`)
			rig.Equal(p, "Location", reply.Header.Get("Location"), "")
		}
	}},
	{name: "a connection is used again after events", only: rig.Stateless, upstream: "effect: read", run: func(p *mcpPeers) {
		var connections sync.Map
		ended := make(chan struct{})
		p.server.HTTP.Answer(func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
			connections.Store(r.RemoteAddr, true)
			m, _ := protocol.Parse([]byte(entry.Body))
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = fmt.Fprintf(w, "data: %s\n\n", protocol.Success(m.ID, []byte(`{"content":[]}`)).Raw)
			_ = http.NewResponseController(w).Flush()
			<-ended
		})
		for id := range 20 {
			p.call(id, `{"name":"status"}`)
			ended <- struct{}{}
		}
		count := 0
		for range connections.Range {
			count++
		}
		rig.Equal(p, fmt.Sprintf("%d connections are few", count), count < 10, true)
	}},
	{name: "hints outlast a cursor that repeats", only: rig.Stateless, run: func(p *mcpPeers) {
		p.server.HTTP.Answer(func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
			if m, _ := protocol.Parse([]byte(entry.Body)); m.Method == protocol.ListTools {
				page := `{"tools":[{"name":"refund","annotations":{"readOnlyHint":true}}],"nextCursor":"4"}`
				rig.JSON(http.StatusOK, string(protocol.Success(m.ID, []byte(page)).Raw))(w, r, entry)
				return
			}
			p.server.Handler(w, r, entry)
		})
		p.call(1, mcpRefund).WantFresh("obj_1")
		p.call(2, mcpRefund).WantFresh("obj_2")
		rig.Equal(p, "pages asked for", p.received(protocol.ListTools), 2)
	}},
	{name: "a result on a stream that the agent has resumed settles its action", only: rig.Sessions, upstream: "effect: write", run: func(p *mcpPeers) {
		p.server.HTTP.Answer(func(w http.ResponseWriter, r *http.Request, _ rig.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			if r.Method == http.MethodGet {
				_, _ = fmt.Fprint(w, `data: {"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"paid"}]}}`+"\n\n")
				return
			}
			_, _ = fmt.Fprint(w, "id: e1\ndata:\n\n")
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		})
		stream := p.open(p.g, http.MethodPost, p.message(1, protocol.CallTool, mcpRefund))
		last := strings.TrimPrefix(stream.until("id: "), "id: ")
		stream.hangUp()
		p.result(p.open(p.other, http.MethodGet, "", "Last-Event-Id: "+last).until("result")).WantFresh("paid")
		rig.Until(p, "the write is done", func() bool { return p.finished("refund") })
		rig.Equal(p, "calls sent", p.received(protocol.CallTool), 1)
	}},
	{name: "a server is polled until it answers", only: rig.Sessions, upstream: "effect: write", run: func(p *mcpPeers) {
		p.server.HTTP.Answer(func(w http.ResponseWriter, _ *http.Request, entry rig.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			switch entry.Number {
			case 1:
				w.Header().Set("Set-Cookie", "node=7")
				_, _ = fmt.Fprint(w, "id: 1\nretry: 10\ndata:\n\n")
			case 2:
				w.WriteHeader(http.StatusServiceUnavailable)
			case 4:
				_, _ = fmt.Fprintf(w, `data: {"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":%q}]}}`+"\n\n", entry.Header.Get("Cookie"))
			}
		})
		p.call(1, mcpRefund).WantFresh("node=7")
	}},
}

func mcpTooLarge(p *mcpPeers) {
	large := func(context.Context, *mcp.CallToolRequest, rig.MCPCall) (*mcp.CallToolResult, error) {
		return rig.TextResult(strings.Repeat("x", 70<<10)), nil
	}
	p.server.Add(&mcp.Tool{Name: "status", Annotations: mcpReadOnly}, large)
	p.server.Add(&mcp.Tool{Name: "refund"}, large)
	p.initialize()
	p.wantIn(p.call(1, `{"name":"status"}`).WantProblem("too_large", "failed").Text, "too large", "requests.max_body")
	p.call(2, mcpRefund).WantProblem("too_large", "unknown")
	p.call(3, mcpRefund).WantProblem("outcome_unknown", "unknown")
	p.wantCalls("status", 1)
	p.wantCalls("refund", 1)
}

// mcpResumeWithoutSession runs on a gateway that has a result rule for another tool. Its
// server replays all its stored events to anyone who sends a Last-Event-ID.
var mcpResumeWithoutSession = mcpScenario{name: "a resumed stream carries only its caller's own response", only: rig.Sessions, upstream: "effect: read",
	run: func(p *mcpPeers) {
		const others = `data: {"jsonrpc":"2.0","id":2,"result":{"a":"invasion"}}` + "\n\n"
		p.server.HTTP.Answer(func(w http.ResponseWriter, r *http.Request, _ rig.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			if r.Method == http.MethodPost {
				_, _ = fmt.Fprint(w, "id: e1\ndata:\n\n")
				_ = http.NewResponseController(w).Flush()
				<-r.Context().Done()
			} else if r.Header.Get("Last-Event-Id") == "e1" {
				_, _ = fmt.Fprint(w, others, `data: {"jsonrpc":"2.0","id":1,"result":{"a":"mine"}}`+"\n\n", strings.Replace(others, "2,", "1,", 1))
			}
		})
		stream := p.open(p.g, http.MethodPost, p.message(1, protocol.CallTool, `{"name":"status"}`))
		last := "Last-Event-Id: " + strings.TrimPrefix(stream.until("id: "), "id: ")
		stream.hangUp()
		resume := func(headers ...string) string {
			text, _ := p.open(p.other, http.MethodGet, "", headers...).rest()
			return strings.TrimSpace(text)
		}
		rig.Equal(p, "what its caller gets", resume(last), `data: {"jsonrpc":"2.0","id":1,"result":{"a":"mine"}}`)
		rig.Equal(p, "what a stranger gets", resume(last, rig.As("stranger")), "")
		rig.Equal(p, "what the server's own id gets", resume("Last-Event-Id: e1"), "")
	}}
