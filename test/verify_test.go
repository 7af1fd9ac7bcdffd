package test

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/test/rig"
)

const (
	verifyBody  = `{"ref":"r1"}`
	verifyTools = `retries: 0, tools: {
		found: {match: "POST /found/{n}", dedupe: {headers: [X-Tenant]},
			verify: {request: "GET /found/{{ params.n }}", done: "result.exists(r, r.ref == args.ref)", tries: 3}},
		loose: {match: "POST /loose/{n}", verify: {request: "GET /loose/{{ params.n }}", after: 1ms, tries: 1,
			done: "status == 200 && size(result) > 0", not_run: "status != 200 || size(result) == 0"}},
		filled: {match: "POST /filled/{n}", verify: {request: "POST /filled/{{ params.n }}/{{ args.p }}?q={{ args.q }}",
			args: {whole: "{{ args.q }}", part: "x{{ args.q }}"}, done: "true", tries: 1}}}`
)

var verifyFound = rig.JSON(http.StatusOK, `[`+verifyBody+`]`)

// awaitUnlisted waits until no action of a tool is pending or unknown.
func awaitUnlisted(t *testing.T, g *rig.Gateway, tool string) {
	t.Helper()
	rig.Until(t, "the action is settled", func() bool {
		return !slices.ContainsFunc(append(openCalls(g, "pending"), openCalls(g, "unknown")...), func(r audit.Record) bool { return r.Tool == tool })
	})
}

// verifyFixture is a fixture whose notices go to hook.
type verifyFixture struct {
	*rig.Fixture
	hook *rig.Tool
}

func (v verifyFixture) told(first rig.Reply) bool {
	return slices.ContainsFunc(v.hook.Requests(), func(r rig.Request) bool { return strings.Contains(r.Body, first.CallID()) })
}

func (v verifyFixture) awaitTold(s *rig.Scenario, first rig.Reply) {
	s.T.Helper()
	rig.Until(s.T, "a person is told", func() bool { return v.told(first) })
}

func loseAnswer(s *rig.Scenario, body string, headers ...string) rig.Reply {
	s.T.Helper()
	return s.Post(body, headers...).WantProblem(http.StatusBadGateway, "outcome_unknown")
}

// TestVerify covers the real stores, HTTP and notices. The logic is tested in internal/pipeline.
func TestVerify(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		hook := rig.NewTool(t, nil)
		fixture := verifyFixture{rig.NewFixture(t, rig.Config{Store: store, Upstream: verifyTools, Top: fmt.Sprintf("notify: [{url: %q}]", hook.URL)}), hook}
		verifySettles(fixture)
		verifyDoubts(fixture)
		verifyFills(fixture)
		resolveMany(fixture.Fixture)
	})
}

func verifySettles(fixture verifyFixture) {
	fixture.Scenario("found", "done, unasked", func(s *rig.Scenario) {
		s.Answer(rig.Drop, verifyFound)
		first := loseAnswer(s, verifyBody, "X-Tenant: acme")
		awaitUnlisted(s.T, s.Gateway, "found")
		s.Post(verifyBody, "X-Tenant: acme").WantProblem(http.StatusConflict, "duplicate").WantOutcome("done")
		asked := s.WantSent(2)[1]
		rig.Equal(s.T, "the tenant", asked.Header.Get("X-Tenant"), "acme")
		rig.Equal(s.T, "the credential", asked.Header.Get("Authorization"), "")
		rig.Equal(s.T, "caching", asked.Header.Get("Cache-Control"), "no-cache")
		rig.Equal(s.T, "a person is told", fixture.told(first), false)
	})
	fixture.Scenario("loose", "a 404 frees it, and the retry that asked is sent", func(s *rig.Scenario) {
		s.Answer(rig.Drop)
		fixture.awaitTold(s, loseAnswer(s, verifyBody))
		s.Answer(rig.JSON(http.StatusNotFound, `{}`), rig.Created)
		s.Post(verifyBody).WantFresh(http.StatusCreated)
	})
}

// verifyDoubts gives careless conditions answers that say nothing of the action.
func verifyDoubts(fixture verifyFixture) {
	fixture.Scenario("loose", "answers that prove nothing", func(s *rig.Scenario) {
		s.Answer(rig.Drop)
		fixture.awaitTold(s, loseAnswer(s, verifyBody))
		answers := []rig.Handler{
			rig.JSON(http.StatusOK, ``), rig.JSON(http.StatusOK, `[{"ref":`), answerInPart("application/json"),
			func(w http.ResponseWriter, _ *http.Request, _ rig.Request) {
				_, _ = fmt.Fprint(w, "<html>Sign in</html>")
			},
		}
		for _, status := range []int{202, 206, 302, 400, 401, 403, 429, 500} {
			answers = append(answers, rig.JSON(status, `[]`))
		}
		for _, answer := range answers {
			before := len(s.Ledger())
			s.Answer(answer)
			s.Post(verifyBody).WantProblem(http.StatusConflict, "outcome_unknown")
			rig.Equal(s.T, "the request", s.WantSent(before + 1)[before].Method, http.MethodGet)
		}
	})
}

func verifyFills(fixture verifyFixture) {
	fixture.Scenario("filled", "a value stays one value", func(s *rig.Scenario) {
		s.Answer(rig.Drop, verifyFound)
		loseAnswer(s, `{"p":"a/b?c#d","q":"1&all=\",\"all\":\""}`)
		s.AwaitSent(2)
		asked := s.Ledger()[1]
		rig.Equal(s.T, "the target", asked.URI, s.Path+"/a%2Fb%3Fc%23d?q="+url.QueryEscape(`1&all=","all":"`))
		wantText(s.T, "the body", asked.Body, `"whole":"1&all=\",\"all\":\""`, `"part":"x1&all=\",\"all\":\""`)
	})
}

func resolveMany(fixture *rig.Fixture) {
	fixture.Scenario("plain", "resolving many", func(s *rig.Scenario) {
		s.Answer(rig.Drop)
		body := func(i int) string { return fmt.Sprintf(`{"n":%d}`, i) }
		var ids []string
		for i := range 4 {
			ids = append(ids, loseAnswer(s, body(i), rig.As("many")).CallID())
		}
		loseAnswer(s, body(0), rig.As("bystander"))
		s.Answer(rig.Created)

		wantCommandFails(s.T, s.Gateway, "either ids", "calls", "resolve", ids[0], "--all", "--done")
		wantCommandFails(s.T, s.Gateway, "1 of 3 were not resolved", "calls", "resolve", ids[0], "call_none", ids[1], "--done")
		s.Run("calls", "resolve", "--all", "--agent", "many", "--not-run")
		for i := range 2 {
			s.Post(body(i), rig.As("many")).WantProblem(http.StatusConflict, "duplicate").WantOutcome("done")
			s.Post(body(i+2), rig.As("many")).WantFresh(http.StatusCreated)
		}
		s.Post(body(0), rig.As("bystander")).WantProblem(http.StatusConflict, "outcome_unknown")
		s.WantSent(7)
	})
}

// successor kills a gateway, and returns the one that carries on: a replica on
// Redis, else the same one started again.
func successor(t *testing.T, g *rig.Gateway, c rig.Config) *rig.Gateway {
	t.Helper()
	if c.Store.Redis == nil {
		g.Crash()
		return g
	}
	replica := rig.Start(t, c)
	g.Stop(os.Kill)
	return replica
}

func TestVerifyOutlivesItsGateway(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		tool := rig.NewTool(t, neverAnswer)
		c := rig.Config{Store: store, URL: tool.URL, Upstream: verifyTools}
		g := rig.Start(t, c)
		g.Begin(http.MethodPost, "/found/1", verifyBody)
		tool.AwaitRequests(1)
		g = successor(t, g, c) // in mid-write
		tool.AwaitRequests(2)
		tool.Answer(verifyFound)
		g = successor(t, g, c) // in mid-verify
		tool.AwaitRequests(3)
		awaitUnlisted(t, g, "found")
		g.Call(http.MethodPost, "/found/1", verifyBody).WantProblem(http.StatusConflict, "duplicate").WantOutcome("done")
		tool.WantEffects(1)
	})
}

func TestVerifyAsksAsTheGateway(t *testing.T) {
	t.Parallel()
	issuer := rig.NewTool(t, mintToken)
	fixture := rig.NewFixture(t, rig.Config{Upstream: oauthAt(issuer.URL, "grant: token_exchange") + ", " + verifyTools})
	fixture.Scenario("found", "with its own token, for an agent that is revoked", func(s *rig.Scenario) {
		revoked, release := context.WithCancel(s.T.Context())
		defer release()
		s.Answer(func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
			<-revoked.Done()
			rig.Drop(w, r, entry)
		}, verifyFound)
		s.Begin(http.MethodPost, s.Path, verifyBody)
		s.AwaitSent(1)
		s.Run("revoke", "agent", "bot")
		release()
		awaitUnlisted(s.T, s.Gateway, "found")
		rig.Equal(s.T, "verify's token", s.WantSent(2)[1].Header.Get("Authorization"), "Bearer "+mintedToken(2))
		wantText(s.T, "the agent's grant", issuer.Requests()[0].Body, "subject_token=")
		rig.Equal(s.T, "the gateway's grant", issuer.Requests()[1].Body, "grant_type=client_credentials")
	})
}

func TestVerifyOnMCP(t *testing.T) {
	const tools = `tools: {refund: {timeout: 3s, verify: {tool: status, args: {order: "{{ args.order }}"}, after: 1ms,
		done: "result.content[0].text == 'refunded'", not_run: "result.content[0].text != 'refunded'"}}}`
	// lose has the first refund never answer, and status answer with an error, and then with text.
	lose := func(p *mcpPeers, text string) *rig.MCPAgent {
		var failing atomic.Bool
		failing.Store(true)
		p.server.Add(&mcp.Tool{Name: "status"}, func(context.Context, *mcp.CallToolRequest, rig.MCPCall) (*mcp.CallToolResult, error) {
			if failing.Load() {
				return &mcp.CallToolResult{IsError: true, Content: rig.TextResult("busy").Content}, nil
			}
			return rig.TextResult(text), nil
		})
		release, _ := p.hold(&mcp.Tool{Name: "refund"})
		agent := p.connect(nil)
		p.Cleanup(release) // before the session is closed, which would wait for it
		agent.Call("refund", mcpOrder).WantProblem("outcome_unknown", "unknown")
		p.server.Add(&mcp.Tool{Name: "refund"}, nil)
		p.awaitCalls("status", 1)
		rig.Equal(p, "verify's arguments", p.server.Calls("status")[0].Arguments, `{"order":"ord_17"}`)
		agent.Call("refund", mcpOrder).WantProblem("outcome_unknown", "unknown")
		failing.Store(false)
		return agent
	}
	upstream := strings.Join(strings.Fields(tools), " ")
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		runMCPScenarios(t, store, "",
			mcpScenario{name: "done", upstream: upstream, run: func(p *mcpPeers) {
				lose(p, "refunded").Call("refund", mcpOrder).WantProblem("duplicate", "done")
				p.wantCalls("refund", 1)
			}},
			mcpScenario{name: "not run", upstream: upstream, run: func(p *mcpPeers) {
				lose(p, "none").Call("refund", mcpOrder).WantFresh("obj_2")
			}})
	})
}
