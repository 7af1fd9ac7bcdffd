package test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/test/rig"
)

var (
	mcpResumable = &mcp.StreamableHTTPOptions{EventStore: mcp.NewMemoryEventStore(nil)}
	mcpReadOnly  = &mcp.ToolAnnotations{ReadOnlyHint: true}
)

// mcpAskFirst is a tool that asks the user for confirmation, and does nothing without it.
func mcpAskFirst(ctx context.Context, r *mcp.CallToolRequest, _ rig.MCPCall) (*mcp.CallToolResult, error) {
	answer, err := r.Session.Elicit(ctx, &mcp.ElicitParams{Message: "Sure?"})
	if err != nil {
		return rig.TextResult("nobody answered"), nil
	}
	return rig.TextResult(answer.Action), nil
}

var mcpStreamScenarios = []mcpScenario{
	{name: "progress is live", run: func(p *mcpPeers) {
		heard := make(chan struct{})
		p.server.Add(&mcp.Tool{Name: "refund"}, func(ctx context.Context, r *mcp.CallToolRequest, entry rig.MCPCall) (*mcp.CallToolResult, error) {
			_ = r.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: r.Params.GetProgressToken(), Progress: 1})
			select {
			case <-heard:
			case <-p.Context().Done():
			}
			return rig.Made(ctx, r, entry)
		})
		agent := p.connect(&mcp.ClientOptions{ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { close(heard) }})
		agent.Send(p.Context(), &mcp.CallToolParams{Name: "refund", Meta: mcp.Meta{"progressToken": "p"}}).WantFresh("obj_1")
	}},
	{name: "elicitation and sampling", only: rig.Sessions, upstream: "concurrency: {max: 1}", run: func(p *mcpPeers) {
		p.server.Add(&mcp.Tool{Name: "refund"}, mcpAskFirst)
		//nolint:staticcheck // sampling is deprecated, and servers still use it
		p.server.Add(&mcp.Tool{Name: "wipe"}, func(ctx context.Context, r *mcp.CallToolRequest, _ rig.MCPCall) (*mcp.CallToolResult, error) {
			sample, err := r.Session.CreateMessage(ctx, &mcp.CreateMessageParams{MaxTokens: 1})
			if err != nil {
				return nil, err
			}
			return rig.TextResult(sample.Model), nil
		})
		//nolint:staticcheck // as above
		agent := p.connect(&mcp.ClientOptions{
			ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				return &mcp.ElicitResult{Action: "accept"}, nil
			},
			CreateMessageHandler: func(context.Context, *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
				return &mcp.CreateMessageResult{Model: "small", Role: "assistant", Content: &mcp.TextContent{}}, nil
			},
		})
		agent.Call("refund", mcpOrder).WantFresh("accept")
		agent.Call("wipe", mcpOrder).WantFresh("small")
	}},
	{name: "the gateway resumes a stream that the server closes", only: rig.Sessions, options: mcpResumable, run: func(p *mcpPeers) {
		p.server.Add(&mcp.Tool{Name: "refund"}, func(ctx context.Context, r *mcp.CallToolRequest, entry rig.MCPCall) (*mcp.CallToolResult, error) {
			r.Extra.CloseSSEStream(mcp.CloseSSEStreamArgs{RetryAfter: 10 * time.Millisecond})
			return rig.Made(ctx, r, entry)
		})
		p.initialize()
		p.call(1, mcpRefund).WantFresh("obj_1")
		requests := p.server.HTTP.Requests()
		rig.Equal(p, "the last request", requests[len(requests)-1].Method, http.MethodGet)
		p.call(2, mcpRefund).WantProblem("duplicate", "done")
		p.wantCalls("refund", 1)
	}},
	{name: "an agent resumes through another replica", only: rig.Sessions, options: mcpResumable, run: func(p *mcpPeers) {
		p.initialize()
		for i, tool := range []*mcp.Tool{{Name: "refund"}, {Name: "status", Annotations: mcpReadOnly}} {
			release, cancelled := p.hold(tool)
			stream := p.open(p.g, http.MethodPost, p.message(i+1, protocol.CallTool, `{"name":"`+tool.Name+`"}`))
			last := strings.TrimPrefix(stream.until("id: "), "id: ")
			stream.hangUp()
			p.awaitCalls(tool.Name, 1)
			time.AfterFunc(300*time.Millisecond, release) // No event shows that the stream has been resumed.
			p.result(p.open(p.other, http.MethodGet, "", "Last-Event-Id: "+last).until(`"result"`)).WantFresh("obj_1")
			p.wantCalls(tool.Name, 1)
			rig.Equal(p, "cancellations", len(cancelled), 0)
		}
	}},
	{name: "no stream is resumed from an id that the gateway did not sign", only: rig.Sessions, run: func(p *mcpPeers) {
		rig.Send(p, p.request(p.Context(), p.g, http.MethodGet, "", "Last-Event-Id: 7"))
		rig.Equal(p, "Last-Event-Id at the server", p.server.HTTP.Requests()[0].Header.Get("Last-Event-Id"), "")
	}},
	{name: "news is relayed until the agent is revoked", run: func(p *mcpPeers) {
		p.initialize()
		stream := p.listen()
		p.server.Add(&mcp.Tool{Name: "new"}, nil)
		stream.until(protocol.ToolsChanged)
		p.other.Run("revoke", "agent", p.name)
		if rest, err := stream.rest(); err != nil && strings.Contains(err.Error(), "Client.Timeout") {
			p.Fatalf("the stream stayed open: %s", rest)
		}
		p.call(1, mcpRefund).WantProblem("revoked", "not_run")
		p.call(2, `{"name":"status"}`).WantProblem("revoked", "not_run")
		rig.Equal(p, "calls sent", p.received(protocol.CallTool), 0)
	}},
}

func (p *mcpPeers) cancel(g *rig.Gateway, id int) {
	p.Helper()
	body := fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%d}}`, id)
	rig.Send(p, p.request(p.Context(), g, http.MethodPost, body)).WantFresh(http.StatusAccepted)
}

func mcpCancelRead(p *mcpPeers) {
	_, cancelled := p.hold(&mcp.Tool{Name: "status", Annotations: mcpReadOnly})
	ctx, cancel := context.WithCancel(p.Context())
	go p.connect(nil).Send(ctx, &mcp.CallToolParams{Name: "status"})
	p.awaitCalls("status", 1)
	cancel()
	rig.Receive(p, "the server to be told", cancelled)
}

var mcpCancelScenarios = []mcpScenario{
	{name: "a read is cancelled", run: mcpCancelRead},
	{name: "a resumable read is cancelled", only: rig.Sessions, options: mcpResumable, run: mcpCancelRead},
	{name: "a read is cancelled through another replica", only: rig.Sessions, run: func(p *mcpPeers) {
		_, cancelled := p.hold(&mcp.Tool{Name: "status", Annotations: mcpReadOnly})
		p.initialize()
		go p.post(p.message(5, protocol.CallTool, `{"name":"status"}`))
		p.awaitCalls("status", 1)
		p.cancel(p.other, 5)
		rig.Receive(p, "the server to be told", cancelled)
	}},
	{name: "a cancelled write is finished, and its first retry replayed", upstream: "hold: 200ms", run: func(p *mcpPeers) {
		release, cancelled := p.hold(&mcp.Tool{Name: "refund"})
		ctx, cancel := context.WithCancel(p.Context())
		go p.connect(nil).Send(ctx, &mcp.CallToolParams{Name: "refund", Arguments: mcpOrder})
		p.awaitCalls("refund", 1)
		cancel()
		agent := rig.Connect(p, p.other.URL+"/api/"+p.name, p.era, nil, rig.As(p.name))
		agent.Call("refund", mcpOrder).WantProblem("in_progress", "pending")
		release()
		rig.Until(p, "the write is done", func() bool { return p.finished("refund") })
		agent.Call("refund", mcpOrder).WantReplay("obj_1")
		agent.Call("refund", mcpOrder).WantProblem("duplicate", "done")
		p.wantCalls("refund", 1)
		rig.Equal(p, "cancellations", len(cancelled), 0)
	}},
	{name: "a write that is cancelled while it asks is finished", only: rig.Sessions, run: func(p *mcpPeers) {
		p.server.Add(&mcp.Tool{Name: "refund"}, mcpAskFirst)
		p.initialize()
		stream := p.open(p.g, http.MethodPost, p.message(5, protocol.CallTool, mcpRefund))
		stream.until("elicitation/create")
		p.cancel(p.other, 5)
		stream.until("nobody answered")
		p.call(6, mcpRefund).WantReplay("nobody answered")
		rig.Equal(p, "cancellations at the server", p.received(protocol.Cancelled), 0)
	}},
	{name: "a write that asks after a cancellation is finished", only: rig.Sessions, options: mcpResumable, run: func(p *mcpPeers) {
		left := make(chan struct{})
		p.server.Add(&mcp.Tool{Name: "refund"}, func(ctx context.Context, r *mcp.CallToolRequest, entry rig.MCPCall) (*mcp.CallToolResult, error) {
			<-left
			return mcpAskFirst(ctx, r, entry)
		})
		p.initialize()
		stream := p.open(p.g, http.MethodPost, p.message(5, protocol.CallTool, mcpRefund))
		p.cancel(p.g, 5)
		close(left)
		rest, _ := stream.rest()
		p.result(rest).WantFresh("nobody answered")
		rig.Equal(p, "the agent is asked", strings.Contains(rest, "elicitation/create"), false)
	}},
}

// finished reports whether the audit log has a call to a tool that is done.
func (p *mcpPeers) finished(tool string) bool {
	return strings.Contains(p.g.Run("calls", "list", "--agent", p.name, "--outcome", "done", "--json"), `"tool":"`+tool+`"`)
}
