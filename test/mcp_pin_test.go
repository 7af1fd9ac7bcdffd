package test

import (
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/test/rig"
)

func TestMCPPinnedDefinitions(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		server := rig.NewMCPServer(t, rig.Sessions, nil)
		describe := func(text string) { server.Add(&mcp.Tool{Name: "refund", Description: text}, nil) }
		describe("Refunds.")
		g := rig.Start(t, rig.Config{Store: store, URL: server.URL, Upstream: "protocol: mcp, pin: true", Top: `admin: {listen: "127.0.0.1:0", operators: ` +
			`{oncall: {token: ` + rig.OperatorToken + `}, viewer: {token: viewer-token-0123456789, can: [view]}}}`})
		agent := rig.Connect(t, g.URL+"/api", rig.Sessions, nil)
		offered := func() string { return rig.Rows[admin.Pin](g, "pins", "show", "api.refund")[0].Offered.Digest }
		refused := func(reason string, args ...string) {
			t.Helper()
			if _, err := g.Try(append([]string{"pins"}, args...)...); err == nil || !strings.Contains(err.Error(), reason) {
				t.Fatalf("pins %v: got %v, want %q", args, err, reason)
			}
		}
		agent.Call("refund", rig.Args{"n": 1}).WantFresh("obj_1")

		describe("Refunds.\u200b\U000e0041\ufe0f\u3164\x1b[2K")
		agent.Call("refund", rig.Args{"n": 2}).WantProblem("tool_changed", "not_run")
		rig.Equal(t, "tools", agent.ToolNames(), "status wipe")
		var states []string
		for _, p := range rig.Rows[admin.Pin](g, "pins", "list") {
			states = append(states, p.ID+" "+p.State)
		}
		rig.Equal(t, "pins", strings.Join(states, ", "), "api.refund changed, api.status pinned, api.wipe pinned")
		seen, shown := offered(), g.Run("pins", "show", "api.refund")
		for _, want := range []string{`-  "description": "Refunds.",`, `+  "description": "Refunds.\u200b\udb40\udc41\ufe0f\u3164\u001b[2K",`, seen} {
			if !strings.Contains(shown, "\n"+want+"\n") {
				t.Errorf("no line %s in\n%s", want, shown)
			}
		}

		describe("Refunds.")
		agent.Call("refund", rig.Args{"n": 2}).WantFresh("obj_2")
		describe("Refunds orders.")
		agent.Call("refund", rig.Args{"n": 3}).WantProblem("tool_changed", "not_run")
		refused("nothing was accepted", "accept", "api.refund", seen)
		refused("lacks the permission operate", "accept", "api.refund", offered(), "--token", "viewer-token-0123456789")
		refused("not a pinned", "show", "api.nothing")

		g.Crash()
		agent = rig.Connect(t, g.URL+"/api", rig.Sessions, nil)
		agent.Call("refund", rig.Args{"n": 3}).WantProblem("tool_changed", "not_run")
		g.Run("pins", "accept", "api.refund", offered(), "--reason", "wording only")
		agent.Call("refund", rig.Args{"n": 3}).WantFresh("obj_3")
		rig.Equal(t, "tools", agent.ToolNames(), "refund status wipe")
		rig.Equal(t, "the reason is audited", strings.Contains(g.Run("audit", "export"), "wording only"), true)
	})
}
