package test

import (
	"context"
	"net/http"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgw/toolgw/test/rig"
)

func TestUndoBeforeOutlivesItsGateway(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		hold, release := rig.Held(t)
		defer release()
		tool := rig.NewTool(t, func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
			switch entry.Number {
			case 1:
				rig.JSON(200, `{"state":"open"}`)(w, r, entry)
			case 2:
				hold(w, r, entry)
			default:
				rig.JSON(200, `{"state":"closed"}`)(w, r, entry)
			}
		})
		config := rig.Config{Store: store, URL: tool.URL, Upstream: `tools: {edit: {match: "PATCH /tickets/{id}",
			verify: {request: "GET /tickets/{{ params.id }}", done: result.state == args.state},
			undo: {before: {request: "GET /tickets/{{ params.id }}", headers: {X-Api-Key: the-key-for-reading}},
				request: "PUT /tickets/{{ params.id }}", args: {state: "{{ before.state }}"}}}}`}
		g := rig.Start(t, config)
		g.Begin("PATCH", "/tickets/7", `{"state":"closed"}`, "Toolgw-Run: r")
		tool.AwaitRequests(2)
		g = successor(t, g, config)
		rig.Until(t, "verify has settled the edit", func() bool { return tryRollback(g, "r").err == nil })

		ledger := tool.Requests()
		undo := ledger[len(ledger)-1]
		rig.Equal(t, "the read's credential", ledger[0].Header.Get("X-Api-Key"), "the-key-for-reading")
		rig.Equal(t, "the undo", undo.Method+" "+undo.Body, `PUT {"state":"open"}`)
		tool.WantEffects(2)
	})
}

func TestUndoBeforeOverMCP(t *testing.T) {
	rig.InBothEras(t, func(t *testing.T, era rig.Era) {
		server := rig.NewMCPServer(t, era, nil)
		server.Add(&mcp.Tool{Name: "edit"}, nil)
		server.Add(&mcp.Tool{Name: "get"}, func(_ context.Context, _ *mcp.CallToolRequest, entry rig.MCPCall) (*mcp.CallToolResult, error) {
			states := []string{"", "open", "held", ""}
			return &mcp.CallToolResult{StructuredContent: map[string]string{"state": states[entry.Number]}, IsError: entry.Number == 3}, nil
		})
		g := rig.Start(t, rig.Config{URL: server.URL, Upstream: `protocol: mcp, tools: {edit: {undo: {before: {tool: get, args: {id: "{{ args.id }}"}},
			tool: edit, args: {id: "{{ args.id }}", state: "{{ before.structuredContent.state }}"}}}}`})
		agent := rig.Connect(t, g.URL+"/api", era, nil, "Toolgw-Run: r")
		agent.Call("edit", rig.Args{"id": 7, "state": "held"}).WantFresh("obj_1")
		agent.Call("edit", rig.Args{"id": 7, "state": "closed"}).WantFresh("obj_2")
		agent.Call("edit", rig.Args{"id": 8, "state": "closed"}).WantFresh("obj_3")

		tryRollback(g, "r").want(t, "irreversible undone undone", "1 left")
		edits := server.Calls("edit")
		rig.Equal(t, "the edits", len(edits), 5)
		rig.Equal(t, "the undos", edits[3].Arguments+edits[4].Arguments, `{"id":7,"state":"held"}{"id":7,"state":"open"}`)
	})
}
