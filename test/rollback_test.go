package test

import (
	"fmt"
	"net/http"
	"path"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/golang-jwt/jwt/v5"

	"github.com/toolgw/toolgw/internal/recovery"
	"github.com/toolgw/toolgw/test/rig"
)

const undoableTools = `retries: 0, hold: 15s, tools: {
	make: {match: "POST /make/{n}", redact: [result.pin], undo: {request: "DELETE /make/{{ params.n }}/{{ result.id }}"}},
	named: {match: "POST /make/{n}/named", undo: {request: "DELETE /make/{{ params.n }}/{{ args.id }}"}},
	claim: {match: "POST /make/{n}/claim", key_header: Idempotency-Key, not_run_on: [503], dedupe: {identity: "{{ params.n }}"}},
	ask: {match: "POST /make/{n}/ask", approval: {}, hold: 10ms}}`

// runFixture is a fixture with undoable tools. On Redis, other is a second replica.
type runFixture struct {
	*rig.Fixture
	other     *rig.Gateway
	scenarios sync.WaitGroup
}

func newRunFixture(t *testing.T, store rig.Store, top string) *runFixture {
	s := &runFixture{Fixture: rig.NewFixture(t, rig.Config{Store: store, Upstream: undoableTools, Top: top})}
	s.other = s.Gateway
	if store.Redis != nil {
		s.other = rig.Start(t, rig.Config{Store: store, URL: s.Tool.URL, Upstream: "unlisted: allow, breaker: {failures: 0}, " + undoableTools, Top: top})
	}
	return s
}

// runScenario has its own agent and its own run, both called name. Agents call its Gateway,
// and operators use other.
type runScenario struct {
	*rig.Scenario
	name  string
	other *rig.Gateway
}

// begin starts a scenario that runs at the same time as the others.
func (s *runFixture) begin(name string, test func(runScenario)) {
	s.scenarios.Go(func() {
		s.Scenario("make", name, func(scenario *rig.Scenario) {
			scenario.Answer(echoThing)
			test(runScenario{scenario, "task-" + path.Base(scenario.Path), s.other})
		})
	})
}

// echoThing answers with the request's body.
func echoThing(w http.ResponseWriter, r *http.Request, entry rig.Request) {
	rig.JSON(http.StatusOK, entry.Body)(w, r, entry)
}

func (s runScenario) headers(more ...string) []string {
	return append([]string{rig.As(s.name), "Toolgw-Run: " + s.name}, more...)
}

func (s runScenario) step(below, id string, headers ...string) rig.Reply {
	return s.Call(http.MethodPost, s.Path+below, fmt.Sprintf(`{"id":%q}`, id), s.headers(headers...)...)
}

func (s runScenario) make(ids ...string) {
	s.T.Helper()
	for _, id := range ids {
		s.step("", id).WantFresh(http.StatusOK)
	}
}

func (s runScenario) wantDeleted(ids string) {
	s.T.Helper()
	var deleted []string
	for _, request := range s.Ledger() {
		if request.Method == http.MethodDelete {
			deleted = append(deleted, path.Base(request.URI))
		}
	}
	rig.Equal(s.T, "the undos in the ledger", strings.Join(deleted, " "), ids)
}

// rolledBack is what `runs rollback` printed, and how it ended.
type rolledBack struct {
	out string
	err error
}

func tryRollback(g *rig.Gateway, args ...string) rolledBack {
	out, err := g.Try(append([]string{"runs", "rollback", "--json"}, args...)...)
	return rolledBack{out, err}
}

func beginRollback(g *rig.Gateway, args ...string) <-chan rolledBack {
	ended, operator := make(chan rolledBack, 1), *g
	go func() { ended <- tryRollback(&operator, args...) }()
	return ended
}

// want checks the states of the steps. The command must have succeeded if failure is empty,
// and otherwise have failed with that message.
func (r rolledBack) want(t *testing.T, states, failure string) (steps []recovery.Progress) {
	t.Helper()
	var got []string
	for line := range strings.Lines(r.out) {
		var step recovery.Progress
		if err := json.Unmarshal([]byte(line), &step); err != nil {
			t.Fatalf("%v in %s", err, line)
		}
		steps, got = append(steps, step), append(got, string(step.State))
	}
	if strings.Join(got, " ") != states || (r.err == nil) != (failure == "") || !strings.Contains(fmt.Sprint(r.err), failure) {
		t.Fatalf("want the states %q and the failure %q; got the error %v and\n%s", states, failure, r.err, r.out)
	}
	return steps
}

func (s runScenario) rollBack(states, failure string, flags ...string) []recovery.Progress {
	s.T.Helper()
	return tryRollback(s.other, append(flags, s.name)...).want(s.T, states, failure)
}

func TestRollback(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		fixture := newRunFixture(t, store, "")
		defer fixture.scenarios.Wait()

		fixture.begin("a dry run changes nothing, and a real one goes newest first, once", func(s runScenario) {
			s.Answer(echoThing, echoThing, rig.JSON(400, `{}`), echoThing)
			s.make("a", "b")
			s.step("", "refused").WantFresh(400)
			s.Get(s.headers()...).WantFresh(200)
			rig.Equal(s.T, "replayed", s.step("", "a").Replayed(), true)
			s.step("", "bystander", "Toolgw-Run: other-"+s.name).WantFresh(200)
			rig.Equal(s.T, "the undo", s.rollBack("would_undo would_undo", "", "--dry-run")[0].Undo, "DELETE "+s.Path+"/b")
			s.wantDeleted("")
			s.make("c")

			s.rollBack("undone undone undone", "")
			s.step("", "d").WantProblem(403, "revoked")
			s.rollBack("undone undone undone", "")
			s.wantDeleted("c b a")
		})
		fixture.begin("two operators at once", func(s runScenario) {
			s.make("a", "b")
			held, release := rig.Held(s.T)
			s.Answer(held)
			first, second := beginRollback(s.Gateway, s.name), beginRollback(s.other, s.name)
			s.AwaitSent(3)
			s.other.Run("revoke", "run", s.name) // This takes long enough for the slower rollback to reach the held undo.
			release()
			for _, ended := range []<-chan rolledBack{first, second} {
				rig.Receive(s.T, "a rollback", ended).want(s.T, "undone undone", "")
			}
			s.wantDeleted("b a")
		})
		fixture.begin("it stops at an undo that fails, and goes on from there", func(s runScenario) {
			s.make("a", "b", "c")
			s.Answer(echoThing, rig.JSON(400, `{}`), echoThing)
			s.rollBack("undone undo_failed not_reached", "1 step undone, and 2 left")
			s.wantDeleted("c b")
			s.rollBack("undone undone undone", "")
			s.wantDeleted("c b b a")
		})
		for flag, deleted := range map[string]string{"--done": "b a", "--not-run": "b b a"} {
			fixture.begin("an undo whose answer is lost waits for resolve "+flag, func(s runScenario) {
				s.make("a", "b")
				s.Answer(rig.Drop, echoThing)
				s.rollBack("undo_unknown not_reached", "2 left")
				undo := s.rollBack("undo_unknown not_reached", "2 left")[0].UndoCall
				s.wantDeleted("b")
				s.Run("calls", "resolve", undo, flag, "--force")
				s.rollBack("undone undone", "")
				s.wantDeleted(deleted)
			})
		}
		fixture.begin("what cannot be undone is listed until it is skipped", func(s runScenario) {
			s.make("a")
			mail := s.step("/mail", "m").WantFresh(200).CallID()
			noID := s.Post(`{}`, s.headers()...).WantFresh(200).CallID()
			s.rollBack("", "no such write to skip", "--skip", "call_misspelt")
			s.make("b")

			steps := s.rollBack("undone irreversible irreversible undone", "2 left")
			wantText(s.T, "the reasons", steps[1].Detail+steps[2].Detail, "could not be filled in", "had no undo")
			s.rollBack("undone irreversible undone undone", "1 left", "--skip", mail)
			s.rollBack("undone undone undone undone", "", "--skip", noID)
			s.wantDeleted("b a")
		})
		fixture.begin("an unknown step is left until it is resolved", func(s runScenario) {
			s.Answer(rig.Drop, rig.Drop, echoThing)
			ran, lost := s.step("/named", "ran").CallID(), s.step("/named", "lost").CallID()
			s.rollBack("irreversible irreversible", "2 left")
			s.Run("calls", "resolve", ran, "--done")
			s.Run("calls", "resolve", lost, "--not-run", "--force")
			s.rollBack("undone", "")
			s.wantDeleted("ran")
		})
		fixture.begin("it waits for a running write", func(s runScenario) {
			s.make("a")
			held, release := rig.Held(s.T)
			s.Answer(held, echoThing)
			reply, _ := s.Begin(http.MethodPost, s.Path+"/named", `{"id":"slow"}`, s.headers()...)
			s.AwaitSent(2)
			ended := beginRollback(s.other, s.name)
			rig.Until(s.T, "the run is revoked", func() bool { return s.step("", "a").Problem.Code == "revoked" })
			s.other.Run("revoke", "run", s.name) // Like the rollback, this waits until all replicas know of the revocation.
			s.wantDeleted("")
			release()
			rig.Receive(s.T, "the write", reply).WantFresh(201)
			rig.Receive(s.T, "the rollback", ended).want(s.T, "undone undone", "")
			s.wantDeleted("slow a")
		})
		fixture.begin("by agent and time", func(s runScenario) {
			s.step("", "a", "Toolgw-Run:").WantFresh(200)
			s.step("", "bystander", rig.As("other-"+s.name)).WantFresh(200)
			s.make("b")
			tryRollback(s.other, "--agent", s.name, "--since", "1ms").want(s.T, "", "there is no write of agent")
			s.Answer(echoThing, rig.JSON(400, `{}`), echoThing)
			stopped := tryRollback(s.other, "--agent", s.name, "--since", "1h")
			stopped.want(s.T, "undone undo_failed", "use --since ")
			s.step("", "c", "Toolgw-Run:").WantProblem(403, "revoked")
			since := regexp.MustCompile(`--since (\S+)`).FindStringSubmatch(stopped.err.Error())[1]
			tryRollback(s.other, "--agent", s.name, "--since", since).want(s.T, "undone undone", "")
			s.wantDeleted("b a a")
		})
		fixture.begin("bad input changes nothing", func(s runScenario) {
			s.rollBack("", "there is no run "+s.name)
			s.rollBack("", "name a run, or else", "--agent", s.name)
			tryRollback(s.other, "--agent", s.name).want(s.T, "", "name a run, or else")
			tryRollback(s.other, "--agent", s.name, "--since", "lately").want(s.T, "", "since:")
			s.Get(s.headers()...).WantFresh(200)
			s.rollBack("", "") // A run that has only made reads is revoked too.
			s.Get(s.headers()...).WantProblem(403, "revoked")
		})
		fixture.begin("create, undo, create makes a second one", func(s runScenario) {
			keyed := s.step("", "keyed", s.Key).WantFresh(200)
			s.make("a")
			s.rollBack("undone undone", "")
			s.Run("restore", "run", s.name)
			s.make("a")
			s.step("", "keyed", s.Key).WantReplayOf(keyed)
			s.rollBack("undone undone undone", "")
			s.wantDeleted("a keyed a")
		})
	})
}

// crash kills the gateway that agents call, and starts it again.
func (s *runFixture) crash(scenario runScenario) {
	s.Crash()
	scenario.URL, scenario.AdminURL = s.URL, s.AdminURL
}

func TestRollbackThroughCrashes(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		fixture := newRunFixture(t, store, "")
		defer fixture.scenarios.Wait()
		fixture.begin("in mid-step and in mid-undo", func(s runScenario) {
			s.make("a", "b")
			never, _ := rig.Held(s.T)
			s.Answer(never)
			s.Begin(http.MethodPost, s.Path+"/named", `{"id":"cut"}`, s.headers()...)
			s.AwaitSent(3)
			fixture.crash(s)
			rig.Until(s.T, "the step turns unknown", func() bool { return outcomesOf(s.journal(s.headers()...)) == "done done unknown" })
			cut := s.rollBack("irreversible would_undo would_undo", "", "--dry-run")[0].ID
			s.other.Run("calls", "resolve", cut, "--done")

			s.Answer(echoThing, never, echoThing)
			ended := beginRollback(s.Gateway, s.name)
			s.AwaitSent(5)
			fixture.crash(s)
			rig.Receive(s.T, "the rollback", ended).want(s.T, "undone", "cut short")
			undo := s.rollBack("undone undo_unknown not_reached", "2 left")[1].UndoCall
			s.wantDeleted("cut b")
			s.other.Run("calls", "resolve", undo, "--done")
			s.rollBack("undone undone undone", "")
			s.wantDeleted("cut b a")
			s.WantSent(6)
			s.other.Run("audit", "verify")
		})
	})
}

func TestRunsOverMCP(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		runMCPScenarios(t, store, "", mcpScenario{
			name:     "journal and rollback",
			upstream: `unlisted: allow, tools: {refund: {undo: {tool: wipe, args: {id: "{{ result.content[0].text }}"}}}}`,
			run: func(p *mcpPeers) {
				token := rig.As(p.name, jwt.MapClaims{"run_id": p.name})
				agent := p.connect(nil, token)
				agent.Call("refund", rig.Args{"n": 1}).WantFresh("obj_1")
				agent.Call("status", nil).WantFresh("obj_1")
				agent.Call("refund", rig.Args{"n": 2}).WantFresh("obj_2")
				agent.Call("refund", rig.Args{"n": 1}).WantProblem("duplicate", "done")

				journal := decodeJournal(p.T, askJournal(p.T, p.other, "", token))
				if got := outcomesOf(journal); got != "done done done" {
					p.Fatalf("the journal has the outcomes %q", got)
				}
				rig.Equal(p, "duplicates", journal.Steps[0].Duplicates, 1)
				p.wantIn(string(journal.Steps[2].Result), "obj_2")

				for range 2 {
					tryRollback(p.other, p.name).want(p.T, "undone undone", "")
				}
				undos := p.wantCalls("wipe", 2)
				rig.Equal(p, "the undos", undos[0].Arguments+undos[1].Arguments, `{"id":"obj_2"}{"id":"obj_1"}`)
				// Not through the SDK, which gives up its session once its own stream is refused.
				p.initialize()
				p.call(9, `{"name":"refund","arguments":{"n":3}}`, token).WantProblem("revoked", "not_run")
			},
		})
	})
}
