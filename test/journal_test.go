package test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/golang-jwt/jwt/v5"

	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/recovery"
	"github.com/toolgw/toolgw/test/rig"
)

func askJournal(t *testing.T, g *rig.Gateway, below string, headers ...string) rig.Reply {
	request := g.Request(t.Context(), http.MethodGet, "", "", headers...)
	request.URL.Path = "/_toolgw/run" + below
	return rig.Send(t, request)
}

func decodeJournal(t *testing.T, reply rig.Reply) (journal recovery.Journal) {
	t.Helper()
	if err := json.Unmarshal([]byte(reply.WantFresh(http.StatusOK).Body), &journal); err != nil {
		t.Fatal(err)
	}
	return journal
}

// journal reads the agent's journal from the other replica, the one that the agent did not
// call.
func (s runScenario) journal(headers ...string) recovery.Journal {
	s.T.Helper()
	return decodeJournal(s.T, askJournal(s.T, s.other, "", headers...))
}

func outcomesOf(journal recovery.Journal) string {
	var outcomes []string
	for _, step := range journal.Steps {
		outcomes = append(outcomes, string(step.Outcome))
	}
	return strings.Join(outcomes, " ")
}

func (s runScenario) wantOutcomes(outcomes string, journal recovery.Journal) []recovery.JournalStep {
	s.T.Helper()
	if outcomesOf(journal) != outcomes {
		s.T.Fatalf("want the outcomes %q; got %+v", outcomes, journal)
	}
	return journal.Steps
}

func (s runScenario) shown() recovery.Journal {
	return recovery.Journal{Steps: rig.Rows[recovery.JournalStep](s.other, "runs", "show", s.name)}
}

const (
	journalPin  = "pin-8841-7702"
	pinnedThing = `{"id":"a","pin":"` + journalPin + `"}`
)

func (s runScenario) wantNoPin(what, text string) {
	s.T.Helper()
	if strings.Contains(text, journalPin) {
		s.T.Errorf("%s shows the pin: %s", what, text)
	}
}

func TestJournal(t *testing.T) {
	const rules = `rules: [{name: no-pins, stage: result, when: 'path.endsWith("/withheld")', then: deny}]`
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		fixture := newRunFixture(t, store, rules)
		defer fixture.scenarios.Wait()

		fixture.begin("a step for each action, as it stands now", func(s runScenario) {
			held, release := rig.Held(s.T)
			s.Answer(echoThing, rig.JSON(400, `{}`), rig.Drop, held)
			first := s.step("", "a").WantFresh(200)
			s.step("", "a").WantReplayOf(first)
			s.step("", "refused").WantFresh(400)
			lost := s.step("", "lost").CallID()
			s.step("", "lost").WantProblem(409, "outcome_unknown")
			reply, _ := s.Begin(http.MethodPost, s.Path, `{"id":"slow"}`, s.headers()...)
			s.AwaitSent(4)
			for _, journal := range []recovery.Journal{s.journal(s.headers()...), s.shown()} {
				steps := s.wantOutcomes("done failed unknown pending", journal)
				rig.Equal(s.T, "the id", steps[0].ID, first.CallID())
				rig.Equal(s.T, "the result", string(steps[0].Result), `{"id":"a"}`)
				rig.Equal(s.T, "the undo", steps[0].Undo, "possible")
				rig.Equal(s.T, "duplicates", [2]int{steps[0].Duplicates, steps[2].Duplicates}, [2]int{1, 1})
			}
			release()
			rig.Receive(s.T, "the slow write", reply).WantFresh(201)
			s.Run("calls", "resolve", lost, "--done")
			s.wantOutcomes("done failed done done", s.shown())

			listed := slices.ContainsFunc(rig.Rows[journal.Head](s.other, "runs", "list"), func(h journal.Head) bool { return h.ID == s.name && h.Agent == s.name })
			rig.Equal(s.T, "listed", listed, true)
			wantCommandFails(s.T, s.other, "there is no run never-ran", "runs", "show", "never-ran")
		})
		fixture.begin("waiting for approval is part of its step", func(s runScenario) {
			s.step("/ask", "a").WantProblem(428, "approval_pending")
			s.step("/ask", "a").WantProblem(428, "approval_pending")
			s.Run("approvals", "approve", s.wantOutcomes("not_run", s.shown())[0].ApprovalID)
			s.step("/ask", "a").WantFresh(200)
			s.wantOutcomes("done", s.shown())
		})
		fixture.begin("only its own caller sees a whole result, and only a claim hands over", func(s runScenario) {
			s.Answer(rig.JSON(200, pinnedThing))
			s.make("a")
			own := s.wantOutcomes("done", decodeJournal(s.T, askJournal(s.T, s.other, "/"+s.name, rig.As(s.name))))
			rig.Equal(s.T, "its own result", string(own[0].Result), pinnedThing)

			for _, stranger := range []string{rig.As("stranger"), rig.As("alice", jwt.MapClaims{"act": map[string]string{"sub": s.name}})} {
				s.wantOutcomes("", s.journal(s.headers(stranger)...))
				s.wantOutcomes("", decodeJournal(s.T, askJournal(s.T, s.other, "/"+s.name, stranger)))
			}
			elsewhere := rig.As("stranger", jwt.MapClaims{"run_id": "elsewhere"})
			s.wantOutcomes("", s.journal(s.headers(elsewhere)...))
			askJournal(s.T, s.other, "/"+s.name, elsewhere).WantProblem(403, "denied")

			handed := askJournal(s.T, s.other, "", rig.As("successor", jwt.MapClaims{"run_id": s.name}))
			wantText(s.T, "the successor's result", string(s.wantOutcomes("done", decodeJournal(s.T, handed))[0].Result), `"id":"a"`)
			s.wantNoPin("the successor's journal", handed.Body)
			s.wantNoPin("runs show", s.Run("runs", "show", s.name, "--json"))
			s.wantNoPin("runs export", s.Run("runs", "export", s.name))
		})
		fixture.begin("an action that another caller went on to do keeps its answer", func(s runScenario) {
			s.Answer(rig.JSON(503, `{}`), rig.JSON(200, pinnedThing))
			s.step("/claim", "a").WantFresh(503)
			s.step("/claim", "a", rig.As("rival"), "Toolgw-Run:").WantFresh(200)
			s.wantNoPin("the first caller's journal", askJournal(s.T, s.other, "", s.headers()...).WantFresh(200).Body)
		})
		fixture.begin("a withheld result stays withheld", func(s runScenario) {
			s.Answer(rig.JSON(200, pinnedThing))
			s.step("/withheld", "a").WantProblem(403, "result_withheld")
			rig.Equal(s.T, "the result", string(s.wantOutcomes("done", s.journal(s.headers()...))[0].Result), "")
		})
		fixture.begin("it needs a live credential and a run", func(s runScenario) {
			s.make("a")
			askJournal(s.T, s.other, "", s.headers("Authorization:")...).WantProblem(401, "unauthenticated")
			askJournal(s.T, s.other, "", rig.As(s.name)).WantProblem(400, "bad_request")
			for _, kind := range []string{"agent", "run"} {
				s.Run("revoke", kind, s.name)
				askJournal(s.T, s.other, "/"+s.name, rig.As(s.name)).WantProblem(403, "revoked")
				s.Run("restore", kind, s.name)
			}
			s.wantOutcomes("done", s.journal(s.headers()...))
		})
		fixture.begin("a snapshot verifies only as it was signed", func(s runScenario) {
			s.make("a", "b")
			snapshot := s.other.Run("runs", "export", s.name)
			key := strings.TrimSpace(s.Run("audit", "key"))
			s.WriteFile("snapshot", snapshot)
			wantText(s.T, "the verdict", s.Run("runs", "verify", "snapshot"), "verifies", "2 steps")
			s.Run("runs", "verify", "snapshot", "--public-key", key)

			journal, _, _ := strings.Cut(snapshot, "\n")
			for text, complaint := range map[string]string{
				strings.Replace(snapshot, `"outcome":"done"`, `"outcome":"failed"`, 1): "changed after it was signed",
				journal:                   "not a snapshot",
				snapshot + journal + "\n": "not a snapshot",
			} {
				s.WriteFile("snapshot", text)
				wantCommandFails(s.T, s.Gateway, complaint, "runs", "verify", "snapshot")
			}
		})
	})
}

func TestJournalAsksTheDecisionPointAboutOtherAgentsSteps(t *testing.T) {
	t.Parallel()
	pdp := rig.NewTool(t, func(w http.ResponseWriter, r *http.Request, asked rig.Request) {
		refused := strings.Contains(asked.Body, `"payer"`) && strings.Contains(asked.Body, "/charts")
		rig.JSON(http.StatusOK, fmt.Sprintf(`{"decision":%t}`, !refused))(w, r, asked)
	})
	g := rig.Start(t, rig.Config{URL: rig.NewTool(t, echoThing).URL, Top: fmt.Sprintf(
		"auth: {jwt: [{issuer: %q, audience: toolgw, hmac_secret: %s}], authzen: {url: %q, timeout: 20s, cache: 0s}}", rig.Issuer, rig.JWTSecret, pdp.URL)})
	run := jwt.MapClaims{"run_id": "r"}
	g.Call(http.MethodPost, "/charts", `{"id":"ligament"}`, rig.As("reviewer", run)).WantFresh(200)
	g.Call(http.MethodPost, "/bills", `{"id":"invoice"}`, rig.As("reviewer", run)).WantFresh(200)
	withheld := func() [2]bool {
		reply := askJournal(t, g, "", rig.As("payer", run))
		steps := decodeJournal(t, reply).Steps
		rig.Equal(t, "the chart is shown", strings.Contains(reply.Body, "ligament"), false)
		rig.Equal(t, "the bill is shown", strings.Contains(reply.Body, "invoice"), !steps[1].Withheld)
		return [2]bool{steps[0].Withheld, steps[1].Withheld}
	}
	rig.Equal(t, "what is withheld", withheld(), [2]bool{true, false})
	pdp.Answer(rig.JSON(http.StatusInternalServerError, `{}`))
	rig.Equal(t, "what is withheld while the decision point fails", withheld(), [2]bool{true, true})
}

func TestJournalWithholdsOtherAgentsMCPCalls(t *testing.T) {
	t.Parallel()
	runMCPScenarios(t, rig.Store{}, "", mcpScenario{
		name:     "a tool that the reader may not call",
		upstream: `unlisted: allow, tools: {refund: {allow: 'agent != "payer"'}}`,
		run: func(p *mcpPeers) {
			run := jwt.MapClaims{"run_id": p.name}
			agent := p.connect(nil, rig.As(p.name, run))
			agent.Call("refund", rig.Args{"n": 1}).WantFresh("obj_1")
			agent.Call("status", nil).WantFresh("obj_1")
			steps := decodeJournal(p.T, askJournal(p.T, p.other, "", rig.As("payer", run))).Steps
			rig.Equal(p, "what is shown of the refund", steps[0].Tool+string(steps[0].Args)+string(steps[0].Result), "refund")
			p.wantIn(string(steps[1].Result), "obj_1")
		},
	})
}
