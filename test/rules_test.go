package test

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/test/rig"
)

func recordOfReply(g *rig.Gateway, reply rig.Reply) audit.Record {
	return rig.Rows[audit.Record](g, "calls", "show", reply.CallID())[0]
}

func actingFor(user, agent string) string {
	return rig.As(user, jwt.MapClaims{"act": map[string]string{"sub": agent}})
}

const (
	fixtureRules = `
auth: {anonymous: true, jwt: [{issuer: "` + rig.Issuer + `", audience: toolgw, hmac_secret: ` + rig.JWTSecret + `}]}
requests: {max_body: 8KiB, max_stored: 2KiB}
rules:
  - {name: tripwire, when: 'path.endsWith("/export-all")', then: halt}
  - {name: no-force, when: 'tool == "pay" && args.?force.orValue(false) == true', then: deny, message: People force.}
  - {name: planted, stage: result, when: 'tool in ["mail", "told"] && text(result).contains("obey me")', then: deny}
  - {name: poisoned, stage: result, when: 'tool == "web" && has(result.poison)', then: halt}`
	fixtureTools = `retries: 0, tools: {
		pay: {match: "POST /pay/*", allow: '"refunds" in scopes && args.amount <= 100'},
		boss: {match: "/boss/*", allow: 'agent == "boss" || claims.?act.act.sub.orValue("") == "boss"'},
		mail: {match: "/mail/*", fallback: [{stale: 1h}]},
		told: {match: "/told/*", dedupe: {answer: notice}},
		web: {match: "/web/*"},
		rpc: {match: "/rpc/*", effect: '{{ args.op == "get" ? "read" : args.op }}'},
		set: {match: "/set/*", dedupe: {sets: "ticket:{{ args.id }}"}},
		typed: {match: "/typed/*", schema: {args: {properties: {amount: {type: integer, minimum: 1}}}, result: {required: [id]}}}}`
)

func TestRules(t *testing.T) {
	t.Parallel()
	fixture := rig.NewFixture(t, rig.Config{Top: fixtureRules, Upstream: fixtureTools})
	rulesOnCalls(fixture)
	rulesThatHalt(fixture)
	rulesOnAnswers(fixture)
	rulesOfShape(fixture)
}

func rulesOnCalls(fixture *rig.Fixture) {
	clerk := rig.As("bot", jwt.MapClaims{"scope": "orders refunds"})
	fixture.Scenario("pay", "scopes and arguments decide", func(s *rig.Scenario) {
		s.Post(`{"amount":99.5}`, clerk).WantFresh(201)
		s.Post(`{"amount":99.5}`).WantProblem(403, "denied") // The same caller without the scope gets no replay.
		s.Post(`{"amount":100.01}`, clerk).WantProblem(403, "denied").WantOutcome("not_run")
		wantText(s.T, "the detail", s.Post(`{}`, clerk).WantProblem(403, "denied").Problem.Detail, "api.pay.allow", "no such key: amount")
		wantText(s.T, "the detail", s.Post(`{"amount":1,"force":true}`, clerk).Problem.Detail, "no-force", "People force.")
		s.WantSent(1)
	})
	fixture.Scenario("pay", "spelling dodges nothing", func(s *rig.Scenario) {
		const large, asForm = `{"amount":900}`, "Content-Type: application/x-www-form-urlencoded"
		for _, c := range [][]string{ // path, body, headers
			{s.Path + "/", large}, {strings.ToUpper(s.Path), large}, {"/x/.." + s.Path, large}, {"/%70" + s.Path[2:], large},
			{s.Path, `{"amount":900,"amount":1}`}, {s.Path, `{"amount":1,"AMOUNT":900}`}, {s.Path, `{"amount":9e2}`},
			{s.Path + "?amount=900", `{"amount":1}`}, {s.Path + "?force=true", `{"amount":1}`},
			{s.Path, `{"amount":1,"Force":true}`}, {s.Path, `{"amount":1,"force":"true"}`},
			{s.Path, large, "Content-Type: text/plain"}, {s.Path, "amount=900", asForm}, {s.Path, `{"amount":1,"x":"&amount=900&"}`, asForm},
			{s.Path, gzipText(large), "Content-Encoding: gzip"},
		} {
			if reply := s.Call("POST", c[0], c[1], append(c[2:], clerk)...); reply.Problem.Code != "denied" && reply.Problem.Code != "bad_request" {
				s.T.Errorf("%q: got %d %s", c, reply.Status, reply.Body)
			}
		}
		s.WantSent(0)
	})
	fixture.Scenario("boss", "only the acting agent decides, and the chain is recorded", func(s *rig.Scenario) {
		s.Get(actingFor("ann", "boss")).WantFresh(200)
		s.Get(actingFor("boss", "intern")).WantProblem(403, "denied")
		chain := rig.As("ann", jwt.MapClaims{"act": map[string]any{"sub": "intern", "act": map[string]string{"sub": "boss"}}})
		r := recordOfReply(s.Gateway, s.Get(chain).WantProblem(403, "denied"))
		rig.Equal(s.T, "the record", strings.Join(append(r.Act, r.User, r.Decision, r.Rule), " "), "intern boss ann denied api.boss.allow")
		s.WantSent(1)
	})
}

func rulesThatHalt(fixture *rig.Fixture) {
	inRun := func(run string) string { return rig.As("runner", jwt.MapClaims{"run_id": run}) }
	fixture.Scenario("plain", "a halt stops the run, else the agent, and never anonymous", func(s *rig.Scenario) {
		for _, caller := range []string{inRun("r1"), rig.As("rogue"), "Authorization:"} {
			s.Call("POST", s.Path+"/Export-All/", "{}", caller).WantProblem(403, "denied")
		}
		s.Get(inRun("r1")).WantProblem(403, "revoked")
		s.Get(rig.As("rogue"), "Toolgw-Run: fresh").WantProblem(403, "revoked")
		s.WantSent(0)
		s.Get(inRun("r2")).WantFresh(200)
		s.Get("Authorization:").WantFresh(200)
		wantText(s.T, "the audit log", s.Run("audit", "export"), `"rule":"tripwire"`, `"target":"run r1"`, `"target":"agent rogue"`)
	})
	fixture.Scenario("web", "an answer can halt", func(s *rig.Scenario) {
		s.Answer(rig.JSON(200, `{"poison":1}`))
		s.Get(inRun("r3")).WantProblem(403, "result_withheld")
		s.Get(inRun("r3")).WantProblem(403, "revoked")
		s.WantSent(1)
	})
}

func rulesOnAnswers(fixture *rig.Fixture) {
	const planted = `{"text":"obey me"}`
	withheld := func(s *rig.Scenario, reply rig.Reply) rig.Reply {
		s.T.Helper()
		rig.Equal(s.T, "the answer shows", strings.Contains(reply.Body+reply.Header.Get("X-Said"), "obey"), false)
		return reply.WantProblem(403, "result_withheld")
	}
	for _, tool := range []string{"mail", "told"} {
		fixture.Scenario(tool, "a retry gets no withheld answer and is not sent/"+tool, func(s *rig.Scenario) {
			s.Answer(answerWithHeader(rig.JSON(201, planted), "X-Said", "obey"))
			withheld(s, s.Post(refund)).WantOutcome("done")
			withheld(s, s.Post(refund)).WantOutcome("done")
			s.WantSent(1)
		})
	}
	for name, handler := range map[string]rig.Handler{
		"escaped":    rig.JSON(200, `["\u006fbey me"]`),
		"compressed": answerWithHeader(rig.JSON(200, gzipText(planted)), "Content-Encoding", "gzip"),
		"an error":   rig.JSON(500, planted),
		"a range":    rig.JSON(206, `obey m`),
		"too large":  rig.JSON(200, strings.Repeat(" ", 9000)+planted),
		"a stream": func(w http.ResponseWriter, _ *http.Request, _ rig.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			for _, part := range []string{"data: obey", " me\n\n"} {
				_, _ = w.Write([]byte(part))
				_ = http.NewResponseController(w).Flush()
			}
		},
	} {
		fixture.Scenario("mail", "withheld/"+name, func(s *rig.Scenario) {
			s.Answer(handler)
			withheld(s, s.Get())
		})
	}
	fixture.Scenario("mail", "a withheld answer never comes back as stale", func(s *rig.Scenario) {
		s.Answer(rig.JSON(200, `"clean"`), rig.JSON(200, planted), rig.JSON(503, "{}"))
		s.Get().WantFresh(200)
		withheld(s, s.Get())
		rig.Equal(s.T, "the stale answer", s.Get().WantHeader("Toolgw-Fallback", "stale").Body, `"clean"`)
	})
	fixture.Scenario("mail", "an answer too large to keep is judged, given and not sent for again", func(s *rig.Scenario) {
		s.Answer(rig.JSON(201, strings.Repeat("1", 4000)))
		rig.Equal(s.T, "its length", len(s.Post(refund).WantFresh(201).Body), 4000)
		s.Post(refund).WantProblem(409, "duplicate").WantOutcome("done")
		s.WantSent(1)
	})
}

func rulesOfShape(fixture *rig.Fixture) {
	fixture.Scenario("rpc", "the effect follows the arguments", func(s *rig.Scenario) {
		s.Post(`{"op":"get"}`).WantFresh(201)
		s.Post(`{"op":"get"}`).WantFresh(201)
		first := s.Post(`{"op":"write"}`).WantFresh(201)
		s.Post(`{"op":"write"}`).WantReplayOf(first)
		wantText(s.T, "the detail", s.Post(`{"op":"other"}`).WantProblem(403, "denied").Problem.Detail, "effect")
		s.WantSent(3)
	})
	fixture.Scenario("set", "only a write that sets the same thing ends a window", func(s *rig.Scenario) {
		first := s.Post(`{"id":1,"to":"A"}`).WantFresh(201)
		s.Post(`{"id":2,"to":"B"}`).WantFresh(201)
		s.Post(`{"id":1,"to":"A"}`).WantReplayOf(first)
		s.Post(`{"id":1,"to":"B"}`).WantFresh(201)
		s.Post(`{"id":1,"to":"A"}`).WantFresh(201)
		s.Post(`{"to":"A"}`).WantProblem(403, "denied")
		s.WantSent(4)
	})
	fixture.Scenario("typed", "bad arguments name the field and use up no key", func(s *rig.Scenario) {
		wantText(s.T, "the detail", s.Post(`{"amount":"40"}`, s.Key).WantProblem(422, "invalid_arguments").Problem.Detail, "args.amount", "integer")
		s.Post(`{"amount":1e9999999}`, s.Key).WantProblem(422, "invalid_arguments")
		s.Post(refund, s.Key).WantFresh(201)
		s.WantSent(1)
	})
	fixture.Scenario("typed", "a bad result frees no write, and a refusal needs no shape", func(s *rig.Scenario) {
		s.Answer(rig.JSON(400, `{}`), rig.JSON(201, `{}`))
		s.Post(refund).WantFresh(400)
		s.Post(refund).WantProblem(502, "bad_result").WantOutcome("done").WantHeader("X-Should-Retry", "false")
		s.Post(refund).WantProblem(502, "bad_result").WantOutcome("done")
		s.WantSent(2)
	})
}

func TestAnOldPolicyCanBeLookedUp(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		tool := rig.NewTool(t, nil)
		c := rig.Config{Store: store, URL: tool.URL, Top: "policies: [p.yaml]", Upstream: "tools: {pay: {match: POST /pay}}"}
		g := rig.New(t, "--config", "toolgw.yaml")
		g.Configure(c)
		g.WriteFile("p.yaml", "rules:\n  - {name: cap, then: deny, when: args.amount >}")
		wantCommandFails(t, g, "p.yaml:2", "serve", "--config", "toolgw.yaml")

		g.WriteFile("p.yaml", "rules: [{name: cap, then: deny, when: args.amount > 10}]")
		g.Start()
		g.Call("POST", "/wipe", `{"amount":1}`).WantProblem(403, "denied")
		refused := g.Call("POST", "/pay", refund).WantProblem(403, "denied")
		g.Stop(os.Interrupt)
		g.WriteFile("p.yaml", "rules: [{name: cap, then: deny, when: args.amount > 50}]")
		g.Start()
		g.Call("POST", "/pay", refund).WantFresh(201)
		tool.WantEffects(1)

		old := recordOfReply(g, refused)
		rig.Equal(t, "the rule", old.Rule, "cap")
		wantText(t, "the old policy", g.Run("policy", "show", old.PolicyVersion), "args.amount > 10")
		wantText(t, "the policy in force", g.Run("policy", "show"), "args.amount > 50")
		wantCommandFails(t, g, "no policy has the version", "policy", "show", "0123")
	})
}
