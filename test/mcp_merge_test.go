package test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgw/toolgw/test/rig"
)

// mergedPair is a server of each era, and a gateway that merges them at /all.
type mergedPair struct {
	*rig.Gateway
	old, modern *rig.MCPServer
	config      rig.Config
}

// startMerged starts two servers with the same tools, and a gateway that merges them. oldKeys
// and modernKeys are more settings for each server's upstream.
func startMerged(t *testing.T, store rig.Store, members, oldKeys, modernKeys string) *mergedPair {
	p := &mergedPair{old: rig.NewMCPServer(t, rig.Sessions, nil), modern: rig.NewMCPServer(t, rig.Stateless, nil)}
	p.config = rig.Config{Store: store, Top: fmt.Sprintf(`upstreams:
  all: {merge: [%s]}
  old: {url: %q, protocol: mcp, retries: 0, breaker: {failures: 0}, %s}
  modern: {url: %q, protocol: mcp, retries: 0, breaker: {failures: 0}, %s}`, members, p.old.URL, oldKeys, p.modern.URL, modernKeys)}
	p.Gateway = rig.Start(t, p.config)
	return p
}

const (
	bothPrefixed = "{upstream: old, prefix: o_}, {upstream: modern, prefix: m_}"
	nonePrefixed = "{upstream: old}, {upstream: modern}"
)

func answerAllWith(s *rig.MCPServer, status int) {
	s.HTTP.Answer(func(w http.ResponseWriter, _ *http.Request, _ rig.Request) { w.WriteHeader(status) })
}

func listedMeta(t *testing.T, agent *rig.MCPAgent, name string) string {
	t.Helper()
	list, err := agent.ListTools(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprint(list.Meta[name])
}

func TestMergedCallIsTheMembers(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		p := startMerged(t, store, bothPrefixed,
			`headers: {X-Key: for-old-only}, tools: {status: {}, refund: {allow: "args.amount < 10"}}`, "")
		for i, era := range []rig.Era{rig.Sessions, rig.Stateless} {
			agent := rig.Connect(t, p.URL+"/all", era, nil, "Toolgw-Token: "+rig.Token("bot"), "Authorization: Bearer for-nobody")
			made, args := fmt.Sprint("obj_", i+1), rig.Args{"amount": i}
			agent.Call("o_refund", args).WantFresh(made)
			agent.Call("m_refund", args).WantFresh(made)
			rig.Equal(t, "tools", agent.ToolNames(), "m_refund m_status m_wipe o_refund o_status")
			agent.Call("o_refund", args).WantProblem("duplicate", "done")
			rig.Connect(t, p.URL+"/old", rig.Sessions, nil).Call("refund", args).WantProblem("duplicate", "done")
			agent.Call("o_refund", rig.Args{"amount": 10}).WantProblem("denied", "not_run")
			agent.Call("o_wipe", nil).WantProblem("denied", "not_run")
			wantText(t, "the text", fmt.Sprint(agent.Call("refund", nil).Err), "no tool named refund")
		}
		rig.Equal(t, "old refunds", len(p.old.Calls("refund")), 2)
		rig.Equal(t, "modern refunds", len(p.modern.Calls("refund")), 2)
		rig.Equal(t, "wipes", len(p.old.Calls("wipe")), 0)
		for key, server := range map[string]*rig.MCPServer{"for-old-only": p.old, "": p.modern} {
			for _, request := range server.HTTP.Requests() {
				rig.Equal(t, "credentials", request.Header.Get("X-Key")+request.Header.Get("Authorization"), key)
			}
		}

		agent := rig.Connect(t, p.URL+"/all", rig.Sessions, nil)
		for _, party := range [][2]string{{"upstream", "all"}, {"upstream", "modern"}, {"tool", "modern.wipe"}, {"tool", "all.m_wipe"}} {
			p.Run("revoke", party[0], party[1])
			agent.Call("m_wipe", nil).WantProblem("revoked", "not_run")
			if party[0] == "tool" {
				rig.Equal(t, "tools", agent.ToolNames(), "m_refund m_status o_refund o_status")
			}
			p.Run("restore", party[0], party[1])
		}
		agent.Call("m_wipe", nil).WantFresh("obj_1")
	})
}

func TestMergedClashIsContained(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		p := startMerged(t, store, nonePrefixed, "", "")
		p.old.Add(&mcp.Tool{Name: "archive"}, nil)
		p.modern.Add(&mcp.Tool{Name: "mail"}, nil)
		agent := rig.Connect(t, p.URL+"/all", rig.Stateless, nil)
		wantText(t, "the text", agent.Call("refund", nil).WantProblem("denied", "not_run").Text, "modern and old", "prefix")
		agent.Call("archive", nil).WantFresh("obj_1")
		rig.Equal(t, "tools", agent.ToolNames(), "archive mail")
		wantText(t, "the text", listedMeta(t, agent, "toolgw/clashes"), "refund:modern and old")
		wantText(t, "the text", p.Log(), "clashes")

		// A member that is revoked or down keeps its tool names, so the clash remains. That
		// holds after a restart too.
		p.Run("revoke", "upstream", "old")
		rig.Equal(t, "tools", agent.ToolNames(), "mail")
		agent.Call("refund", nil).WantProblem("denied", "not_run")
		p.Run("restore", "upstream", "old")
		answerAllWith(p.old, http.StatusServiceUnavailable)
		p.Stop(os.Kill)
		p.Start()
		agent = rig.Connect(t, p.URL+"/all", rig.Sessions, nil, rig.As("newcomer"))
		agent.Call("refund", nil).WantProblem("denied", "not_run")
		agent.Call("mail", nil).WantFresh("obj_1")
		agent.Call("archive", nil).WantProblem("upstream_unreachable", "not_run")
		wantText(t, "the text", listedMeta(t, agent, "toolgw/unavailable"), "[old]")
		rig.Equal(t, "refunds", len(p.old.Calls("refund"))+len(p.modern.Calls("refund")), 0)
	})
}

func TestMergedOutlivesAHungMember(t *testing.T) {
	t.Parallel()
	p := startMerged(t, rig.Store{}, nonePrefixed, "timeout: 300ms", "")
	release := make(chan struct{})
	defer close(release)
	p.old.HTTP.Answer(func(http.ResponseWriter, *http.Request, rig.Request) { <-release })
	agent := rig.Connect(t, p.URL+"/all", rig.Sessions, nil)
	agent.Call("refund", nil).WantFresh("obj_1")
	rig.Equal(t, "tools", agent.ToolNames(), "refund status wipe")

	answerAllWith(p.modern, http.StatusUnauthorized)
	if _, err := agent.ListTools(t.Context(), nil); err == nil {
		t.Error("a list came with no member to give it")
	}
	wantText(t, "the text", fmt.Sprint(agent.Call("wipe", nil).Err), "Unauthorized")
	p.modern.HTTP.Answer(p.modern.Handler)
	agent.Call("wipe", nil).WantFresh("obj_1")
}

func TestMergedListsEveryPage(t *testing.T) {
	t.Parallel()
	p := startMerged(t, rig.Store{}, bothPrefixed, "", "")
	for i := range mcp.DefaultPageSize {
		p.old.Add(&mcp.Tool{Name: fmt.Sprint("t", i)}, nil)
	}
	names := rig.Connect(t, p.URL+"/all", rig.Stateless, nil).ToolNames()
	rig.Equal(t, "tools", len(strings.Fields(names)), mcp.DefaultPageSize+6)
}

func TestMergedRelaysProgressAndRounds(t *testing.T) {
	t.Parallel()
	p := startMerged(t, rig.Store{}, bothPrefixed, "", "")
	heard := make(chan string, 1)
	for _, server := range []*rig.MCPServer{p.old, p.modern} {
		server.Add(&mcp.Tool{Name: "slow"}, func(ctx context.Context, r *mcp.CallToolRequest, _ rig.MCPCall) (*mcp.CallToolResult, error) {
			err := r.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: r.Params.GetProgressToken(), Message: "half"})
			return rig.TextResult(rig.Receive(t, "the agent to hear of progress", heard)), err
		})
	}
	p.modern.Add(&mcp.Tool{Name: "ask"}, func(_ context.Context, r *mcp.CallToolRequest, _ rig.MCPCall) (*mcp.CallToolResult, error) {
		if answer, ok := r.Params.InputResponses["sure"].(*mcp.ElicitResult); ok {
			return rig.TextResult(answer.Action + r.Params.RequestState), nil
		}
		return &mcp.CallToolResult{RequestState: "ed", InputRequests: mcp.InputRequestMap{"sure": &mcp.ElicitParams{Message: "Sure?"}}}, nil
	})
	p.old.Add(&mcp.Tool{Name: "ping"}, func(ctx context.Context, r *mcp.CallToolRequest, _ rig.MCPCall) (*mcp.CallToolResult, error) {
		return rig.TextResult("pong"), r.Session.Ping(ctx, nil)
	})
	options := &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) { heard <- r.Params.Message },
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept"}, nil
		},
	}
	for _, era := range []rig.Era{rig.Sessions, rig.Stateless} {
		agent, args := rig.Connect(t, p.URL+"/all", era, options), rig.Args{"era": era}
		for _, tool := range []string{"o_slow", "m_slow"} {
			agent.Send(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: args, Meta: mcp.Meta{"progressToken": "p"}}).WantFresh("half")
		}
		agent.Call("o_ping", args).WantFresh("pong")
		if result := agent.Call("m_ask", args); era == rig.Stateless {
			result.WantFresh("accepted")
		} else if result.Err == nil {
			t.Errorf("a session client was told %+v of a call that needs input", result)
		}
	}
}

func TestMergedAgentsShareALink(t *testing.T) {
	t.Parallel()
	p := startMerged(t, rig.Store{}, bothPrefixed, "", "")
	var arrived, calling sync.WaitGroup
	arrived.Add(4)
	all := make(chan struct{})
	go func() { arrived.Wait(); close(all) }()
	p.old.Add(&mcp.Tool{Name: "echo"}, func(_ context.Context, _ *mcp.CallToolRequest, entry rig.MCPCall) (*mcp.CallToolResult, error) {
		arrived.Done()
		rig.Receive(t, "the other calls", all)
		return rig.TextResult(entry.Arguments), nil
	})
	for i := range 4 { // each uses the same request id
		agent := rig.Connect(t, p.URL+"/all", rig.Stateless, nil)
		calling.Go(func() {
			rig.Equal(t, "answer", agent.Call("o_echo", rig.Args{"n": i}).Text, fmt.Sprintf(`{"n":%d}`, i))
		})
	}
	calling.Wait()
}

func TestMergedSessionEndsItsLinks(t *testing.T) {
	t.Parallel()
	p := startMerged(t, rig.Store{}, bothPrefixed, "", "")
	agent := rig.Connect(t, p.URL+"/all", rig.Sessions, nil)
	agent.Call("o_refund", nil).WantFresh("obj_1")
	for session := range p.old.SDK.Sessions() {
		_ = session.Close()
	}
	agent.Call("o_wipe", nil).WantFresh("obj_1")
	_ = agent.Close()
	rig.Until(t, "the member has no session", func() bool {
		for range p.old.SDK.Sessions() {
			return false
		}
		return true
	})
}

func wantFallback(t *testing.T, result rig.MCPResult, kind, text string) {
	t.Helper()
	rig.Equal(t, "fallback", fmt.Sprint(result.WantFresh(text).Meta["toolgw/fallback"]), kind)
}

func TestMCPFallbacks(t *testing.T) {
	t.Parallel()
	rig.InBothEras(t, func(t *testing.T, era rig.Era) {
		main, spare, other := rig.NewMCPServer(t, era, nil), rig.NewMCPServer(t, rig.Sessions, nil), rig.NewMCPServer(t, rig.Stateless, nil)
		main.Add(&mcp.Tool{Name: "quote"}, nil)
		other.Add(&mcp.Tool{Name: "erase"}, nil)
		g := rig.Start(t, rig.Config{Top: fmt.Sprintf(`upstreams:
  other: {url: %q, protocol: mcp, headers: {X-Other: for-other-only}}
  api:
    url: %q
    protocol: mcp
    headers: {X-Main: for-main-only}
    retries: 0
    not_run_on: [503]
    breaker: {failures: 0}
    tools:
      refund: {fallback: [{url: %q}]}
      wipe: {fallback: [{upstream: other, tool: erase}]}
      status: {effect: read, fallback: [{stale: 5m}]}
      quote: {effect: read, fallback: [{static: {body: {price: 0}}}]}`, other.URL, main.URL, spare.URL)})
		before := rig.Connect(t, g.URL+"/api", era, nil)
		before.Call("status", nil).WantFresh("obj_1")
		rig.Equal(t, "tools", before.ToolNames(), "quote refund status wipe")

		answerAllWith(main, http.StatusInternalServerError)
		before.Call("refund", rig.Args{"n": "may have run"}).WantProblem("outcome_unknown", "unknown")
		answerAllWith(main, http.StatusServiceUnavailable)
		during := rig.Connect(t, g.URL+"/api", era, nil)
		for i, agent := range []*rig.MCPAgent{before, during} {
			args, made := rig.Args{"n": i}, fmt.Sprint("obj_", i+1)
			rig.Equal(t, "tools", agent.ToolNames(), "quote refund status wipe")
			wantFallback(t, agent.Call("refund", args), "url", made)
			agent.Call("refund", args).WantProblem("duplicate", "done")
			wantFallback(t, agent.Call("wipe", args), "url", made)
			wantFallback(t, agent.Call("status", nil), "stale", "obj_1")
			wantFallback(t, agent.Call("quote", nil), "static", `{"price":0}`)
		}
		for _, party := range [][2]string{{"upstream", "other"}, {"tool", "other.erase"}} {
			g.Run("revoke", party[0], party[1])
			during.Call("wipe", nil).WantProblem("upstream_unreachable", "not_run")
			g.Run("restore", party[0], party[1])
		}
		rig.Equal(t, "spare refunds", len(spare.Calls("refund")), 2)
		rig.Equal(t, "erasures", len(other.Calls("erase")), 2)
		for _, request := range other.HTTP.Requests() {
			rig.Equal(t, "credentials", request.Header.Get("X-Main")+request.Header.Get("X-Other"), "for-other-only")
		}

		main.HTTP.Answer(main.Handler)
		for i, agent := range []*rig.MCPAgent{before, during} {
			wantFallback(t, agent.Call("refund", rig.Args{"later": i}), "<nil>", fmt.Sprint("obj_", i+1))
		}
	})
}

func TestMCPFallbackOnTheSameServer(t *testing.T) {
	t.Parallel()
	rig.InBothEras(t, func(t *testing.T, era rig.Era) {
		server := rig.NewMCPServer(t, era, nil)
		server.Add(&mcp.Tool{Name: "search"}, func(context.Context, *mcp.CallToolRequest, rig.MCPCall) (*mcp.CallToolResult, error) {
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "no index"}
		})
		g := rig.Start(t, rig.Config{URL: server.URL, Upstream: "protocol: mcp, retries: 0, tools: {search: {effect: read, fallback: [{tool: status}]}}"})
		wantFallback(t, rig.Connect(t, g.URL+"/api", era, nil).Call("search", rig.Args{"q": 1}), "url", "obj_1")
		rig.Equal(t, "arguments", server.Calls("status")[0].Arguments, `{"q":1}`)
	})
}

// While the server is down, the gateway can only assume that it speaks the agent's revision of
// MCP. Here it comes up with another.
func TestMCPServerComesUpInAnotherEra(t *testing.T) {
	t.Parallel()
	server := rig.NewMCPServer(t, rig.Sessions, nil)
	answerAllWith(server, http.StatusServiceUnavailable)
	g := rig.Start(t, rig.Config{URL: server.URL, Upstream: "protocol: mcp, fallback: [{stale: 1m}]"})
	agent := rig.Connect(t, g.URL+"/api", rig.Stateless, nil)
	server.HTTP.Answer(server.Handler)
	agent.Call("refund", nil).WantFresh("obj_1")
}
