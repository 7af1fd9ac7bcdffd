package overload

import (
	"context"
	"io"
	"net/http"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgw/toolgw/test/rig"
)

func TestAFullGatewayPassesAnMCPClientsAnswer(t *testing.T) {
	t.Parallel()
	server := rig.NewMCPServer(t, rig.Sessions, nil)
	server.Add(&mcp.Tool{Name: "refund"}, func(ctx context.Context, r *mcp.CallToolRequest, _ rig.MCPCall) (*mcp.CallToolResult, error) {
		answer, err := r.Session.Elicit(ctx, &mcp.ElicitParams{Message: "Sure?"})
		if err != nil {
			return nil, err
		}
		return rig.TextResult(answer.Action), nil
	})
	g := rig.Start(t, rig.Config{URL: server.URL, Upstream: "protocol: mcp", Top: longLease + "requests: {max_calls: 1, max_buffered: 1KiB}"})

	asked, sure := make(chan struct{}), make(chan struct{})
	agent := rig.Connect(t, g.URL+"/api", rig.Sessions, &mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			close(asked)
			select {
			case <-sure:
			case <-t.Context().Done():
			}
			return &mcp.ElicitResult{Action: "accept"}, nil
		},
	})
	result := make(chan rig.MCPResult, 1)
	go func() { result <- agent.Call("refund", rig.Args{"note": padded(0, 100<<10)}) }()
	rig.Receive(t, "the server's question", asked)

	other := rig.Connect(t, g.URL+"/api", rig.Sessions, nil)
	other.Call("wipe", nil).WantProblem("unavailable", "not_run")
	rig.Equal(t, "the refused tool's effects", len(server.Calls("wipe")), 0)
	close(sure)
	rig.Receive(t, "the result", result).WantFresh("accept")
	other.Call("wipe", nil).WantFresh("obj_1")
}

func TestIdleMCPStreamsTakeNoPlaceOfACall(t *testing.T) {
	const streams = 1200
	server := rig.NewMCPServer(t, rig.Stateless, nil)
	server.HTTP.Answer(func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
		if r.Method != http.MethodGet && r.Header.Get("Mcp-Method") != "subscriptions/listen" {
			server.Handler(w, r, entry)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, ": open\n\n")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	g := rig.Start(t, rig.Config{URL: server.URL, Upstream: "protocol: mcp", Top: longLease + "requests: {max_calls: 1}"})

	const accept = "Accept: application/json, text/event-stream"
	const listen = `{"jsonrpc":"2.0","id":1,"method":"subscriptions/listen",` +
		`"params":{"_meta":{"io.modelcontextprotocol/protocolVersion":"` + string(rig.Stateless) + `"}}}`
	for i := range streams {
		request := g.Request(t.Context(), http.MethodGet, "", "", accept, "Mcp-Protocol-Version: "+string(rig.Sessions))
		if i%2 == 0 {
			request = g.Request(t.Context(), http.MethodPost, "", listen, accept, "Mcp-Protocol-Version: "+string(rig.Stateless), "Mcp-Method: subscriptions/listen")
		}
		response, err := rig.Client.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = response.Body.Close() })
		if kind := response.Header.Get("Content-Type"); kind != "text/event-stream" {
			t.Fatalf("stream %d got %s, %s", i, response.Status, kind)
		}
	}
	rig.Connect(t, g.URL+"/api", rig.Stateless, nil).Call("refund", nil).WantFresh("obj_1")
}
