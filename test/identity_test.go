package test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgw/toolgw/test/rig"
)

// fixtureAndReplica starts a fixture. On Redis it also starts and returns a second gateway. On
// the embedded store it returns the fixture's own gateway.
func fixtureAndReplica(t *testing.T, store rig.Store, upstream string) (*rig.Fixture, *rig.Gateway) {
	fixture := rig.NewFixture(t, rig.Config{Store: store, Upstream: upstream})
	if store.Redis == nil {
		return fixture, fixture.Gateway
	}
	return fixture, rig.Start(t, rig.Config{Store: store, URL: fixture.Tool.URL, Upstream: "unlisted: allow, breaker: {failures: 0}, " + upstream})
}

// postVia posts to a scenario's path on another gateway.
func postVia(s *rig.Scenario, g *rig.Gateway, body string, headers ...string) rig.Reply {
	return rig.Send(s.T, g.Request(s.T.Context(), http.MethodPost, s.Path, body, headers...))
}

func TestIdentity(t *testing.T) {
	const (
		first    = `{"a":"1","b":"23","note":"refund"}`
		reworded = `{"a":1,"b":"23","note":"money back"}`
	)
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		fixture, other := fixtureAndReplica(t, store, `hold: 15s,
			tools: {refund: {match: "POST /refund/{n}", dedupe: {identity: "{{ params.n }}{{ args.a }}{{ args.b }}"}}}`)
		fixture.Scenario("refund", "is one action whatever the words, key, run or agent", func(s *rig.Scenario) {
			done := s.Post(first).WantFresh(http.StatusCreated)
			postVia(s, other, first, s.Key).WantReplayOf(done).WantHeader("Toolgw-Repeat", "")
			refused := postVia(s, other, reworded, s.Key, "Toolgw-Run: next").WantProblem(http.StatusConflict, "duplicate").WantOutcome("not_run")
			rig.Equal(s.T, "duplicate_of", refused.Problem.DuplicateOf, done.CallID())
			postVia(s, other, first, rig.As("rival")).WantProblem(http.StatusConflict, "duplicate").WantOutcome("done")
			s.WantSent(1)
		})
		fixture.Scenario("refund", "values do not run together", func(s *rig.Scenario) {
			s.Post(first).WantFresh(http.StatusCreated)
			s.Post(`{"a":"12","b":"3"}`).WantFresh(http.StatusCreated)
		})
		fixture.Scenario("refund", "a call without one is denied", func(s *rig.Scenario) {
			s.Post(`{"a":"1"}`).WantProblem(http.StatusForbidden, "denied")
			s.WantSent(0)
		})
		fixture.Scenario("refund", "of many agents at once one is sent", func(s *rig.Scenario) {
			created := 0
			for _, reply := range rig.Together(12, func(i int) rig.Reply {
				return postVia(s, []*rig.Gateway{s.Gateway, other}[i%2], fmt.Sprintf(`{"a":1,"b":2,"note":%d}`, i), rig.As(fmt.Sprint("agent", i)))
			}) {
				if reply.Status == http.StatusCreated {
					created++
				} else {
					reply.WantProblem(http.StatusConflict, "duplicate")
				}
			}
			rig.Equal(s.T, "successes", created, 1)
			s.WantSent(1)
		})
		fixture.Scenario("refund", "a refusal leaves it free", func(s *rig.Scenario) {
			s.Answer(rig.JSON(http.StatusUnprocessableEntity, `{}`), rig.Created)
			s.Post(first, s.Key).WantFresh(http.StatusUnprocessableEntity)
			postVia(s, other, reworded, rig.As("rival")).WantFresh(http.StatusCreated)
		})
		fixture.Scenario("refund", "an unknown action keeps it until it is resolved", func(s *rig.Scenario) {
			s.Answer(rig.Drop, rig.Created)
			lost := loseAnswer(s, first)
			postVia(s, other, reworded).WantProblem(http.StatusConflict, "duplicate").WantOutcome("not_run")
			postVia(s, other, first, rig.As("rival")).WantProblem(http.StatusConflict, "duplicate").WantOutcome("unknown")
			s.WantSent(1)
			s.Run("calls", "resolve", lost.CallID(), "--not-run")
			postVia(s, other, reworded).WantFresh(http.StatusCreated)
		})
	})
}

func TestIdentityAndLockOnMCP(t *testing.T) {
	rival := func(p *mcpPeers) *rig.MCPAgent {
		return rig.Connect(p, p.other.URL+"/api/"+p.name, p.era, nil, rig.As("rival"))
	}
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		runMCPScenarios(t, store, "",
			mcpScenario{name: "identity", upstream: `tools: {refund: {dedupe: {identity: "{{ args.order }}"}}}`, run: func(p *mcpPeers) {
				agent := p.connect(nil)
				agent.Call("refund", mcpOrder).WantFresh("obj_1")
				agent.Call("refund", rig.Args{"order": "ord_17", "amount": 41}).WantProblem("duplicate", "not_run")
				rival(p).Call("refund", mcpOrder).WantProblem("duplicate", "done")
				agent.Call("refund", rig.Args{"order": "ord_18"}).WantFresh("obj_2")
			}},
			mcpScenario{name: "lock", upstream: `hold: 50ms, tools: {refund: {lock: "{{ upstream }}"}, wipe: {lock: "{{ upstream }}"}}`, run: func(p *mcpPeers) {
				release, _ := p.hold(&mcp.Tool{Name: "refund"})
				agent, second, running := p.connect(nil), rival(p), make(chan rig.MCPResult, 1)
				go func() { running <- agent.Call("refund", mcpOrder) }()
				p.awaitCalls("refund", 1)
				second.Call("wipe", mcpOrder).WantProblem("locked", "not_run")
				release()
				rig.Receive(p, "the refund", running).WantFresh("obj_1")
				second.Call("wipe", mcpOrder).WantFresh("obj_1")
			}})
	})
}
