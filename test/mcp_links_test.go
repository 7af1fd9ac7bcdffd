package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgw/toolgw/test/rig"
)

func TestMergedPassesOnInstructions(t *testing.T) {
	t.Parallel()
	p := startMerged(t, rig.Store{}, "{upstream: old}, {upstream: modern, prefix: m_}", "", "")
	for server, text := range map[*rig.MCPServer]string{p.old: "Amounts are in cents.", p.modern: "Be brief."} {
		server.SDK = mcp.NewServer(&mcp.Implementation{Name: "ledger", Version: "1"}, &mcp.ServerOptions{Instructions: text})
		server.Add(&mcp.Tool{Name: "refund"}, nil)
	}
	instructions := func(era rig.Era) string {
		return rig.Connect(t, p.URL+"/all", era, nil).InitializeResult().Instructions
	}
	for _, era := range []rig.Era{rig.Sessions, rig.Stateless} {
		wantText(t, "the instructions", instructions(era), "tools of old:\nAmounts are in cents.", "begin with m_:\nBe brief.")
	}
	p.Run("revoke", "upstream", "old")
	rig.Equal(t, "a revoked member speaks", strings.Contains(instructions(rig.Sessions), "cents"), false)
}

func TestMergedLinkKeepsItsCookies(t *testing.T) {
	t.Parallel()
	p := startMerged(t, rig.Redis(t), "{upstream: old}", "", "")
	// Like some load balancers, the server sets a new cookie each time, and needs the last.
	p.old.HTTP.Answer(func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
		if entry.Number > 1 && r.Header.Get("Cookie") != fmt.Sprintf("node=%d", entry.Number-1) {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		w.Header().Set("Set-Cookie", fmt.Sprintf("node=%d; Path=/; HttpOnly", entry.Number))
		p.old.Handler(w, r, entry)
	})
	send := func(g *rig.Gateway, body string, headers ...string) rig.Reply {
		request := g.Request(t.Context(), http.MethodPost, "", body, append(headers, "Accept: application/json, text/event-stream")...)
		request.URL.Path = "/all"
		return rig.Send(t, request).WantHeader("Set-Cookie", "")
	}
	session := "Mcp-Session-Id: " + send(p.Gateway, `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{}}`).Header.Get("Mcp-Session-Id")
	wantText(t, "the answer", send(p.Gateway, legacyCall(1, "refund"), session).Body, "obj_1")
	wantText(t, "the answer at another replica", send(rig.Start(t, p.config), legacyCall(2, "wipe"), session).Body, "obj_1")
}

func TestMergedWaitsForAMemberThatStarts(t *testing.T) {
	t.Parallel()
	l := newStdioLedger(t)
	c := l.command("stdio-server")
	g := rig.Start(t, rig.Config{Top: fmt.Sprintf(`upstreams:
  all: {merge: [{upstream: late}]}
  late: {command: [sh, -c, 'sleep 4; exec "$@"', sh, %q, %q, %q], processes: {max: 1, idle: 50ms}}`, c[0], c[1], c[2])})
	ann := rig.Connect(t, g.URL+"/all", rig.Sessions, nil, rig.As("ann"))
	wantText(t, "the tools", ann.ToolNames(), "refund")
	ann.Call("refund", nil).WantFresh("obj_1")
	l.want(t, "start", 1)

	// The session ends with its member's process.
	rig.Connect(t, g.URL+"/all", rig.Sessions, nil, rig.As("bob"))
	wantSessionEnded(t, ann.Call("refund", stdioOrder))
	l.want(t, "refund", 1)
}
