package test

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/test/rig"
)

// journalsInRedis counts the keys that Redis has for journals and for pointers into the audit log.
func journalsInRedis(t testing.TB, store rig.Store) (n int) {
	t.Helper()
	keys, err := store.Redis.Client.Keys(t.Context(), "toolgw:*").Result()
	if err != nil {
		t.Fatal(err)
	}
	moves := regexp.MustCompile(`}:[rix]:(step/|run/|runs$|marker/|undo/|undo-try/|undone-copy/|recovered/|audit:(call|intent|operator|about):)`)
	for _, key := range keys {
		if moves.MatchString(key) {
			n++
		}
	}
	return n
}

func awaitMovedJournals(t testing.TB, store rig.Store) {
	t.Helper()
	rig.Until(t, "the journals have left Redis", func() bool { return journalsInRedis(t, store) == 0 })
}

// makeThing makes a call to undoableTools in a run.
func makeThing(g *rig.Gateway, run, id string) rig.Reply {
	return g.Call(http.MethodPost, "/make/1", fmt.Sprintf(`{"id":%q}`, id), rig.As("bot"), "Toolgw-Run: "+run)
}

// viewsOfRun returns every way of looking at a run, without the times at which they were made.
func viewsOfRun(t *testing.T, g *rig.Gateway, run string) map[string]string {
	t.Helper()
	plan, _ := g.Try("runs", "rollback", "--json", "--dry-run", run) // it fails if a step would be left
	file, _, _ := strings.Cut(g.Run("runs", "export", run), "\n")
	views := map[string]string{
		"list": g.Run("runs", "list", "--json"), "show": g.Run("runs", "show", "--json", run), "plan": plan, "case file": file,
		"report":  g.Run("runs", "report", "--json"),
		"journal": askJournal(t, g, "/"+run, rig.As("bot")).WantFresh(http.StatusOK).Body,
	}
	madeAt := regexp.MustCompile(`^(\{"id":"` + run + `"),"time":"[^"]*"`)
	for name, view := range views {
		views[name] = madeAt.ReplaceAllString(view, "$1")
	}
	return views
}

func wantHistoryAway(t *testing.T, what string, err error) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), "PostgreSQL") {
		t.Fatalf("%s: want an error that names PostgreSQL, got %v", what, err)
	}
}

func TestRunsReadTheSameWhereverTheyAre(t *testing.T) {
	t.Parallel()
	store, tool := rig.History(t), rig.NewTool(t, echoThing)
	config := rig.Config{Store: rig.Store{Redis: store.Redis}, URL: tool.URL, Upstream: "unlisted: allow, " + undoableTools}
	g := rig.Start(t, config)
	first := makeThing(g, "task", "a").WantFresh(http.StatusOK)
	makeThing(g, "task", "a").WantReplayOf(first)
	makeThing(g, "other", "x").WantFresh(http.StatusOK)
	g.Call(http.MethodGet, "/look", "", rig.As("bot"), "Toolgw-Run: task").WantFresh(http.StatusOK)
	tool.Answer(rig.Drop)
	g.Run("calls", "resolve", makeThing(g, "task", "b").CallID(), "--done", "--result", `{"id":"b"}`)
	tool.Answer(echoThing)
	before := viewsOfRun(t, g, "task")
	rig.Equal(t, "the steps to undo", strings.Count(before["plan"], "would_undo"), 2)
	wantSame := func(when string) {
		t.Helper()
		if diff := cmp.Diff(before, viewsOfRun(t, g, "task")); diff != "" {
			t.Fatalf("%s the move (-before +now):\n%s", when, diff)
		}
	}

	g.Stop(os.Interrupt)
	config.Store = store
	g = rig.Start(t, config)
	wantSame("during")
	awaitMovedJournals(t, store)
	wantSame("after")

	store.Postgres.Kill()
	for _, command := range []string{"list", "show task", "export task", "report", "rollback --dry-run task"} {
		_, err := g.Try(strings.Fields("runs " + command)...)
		wantHistoryAway(t, command, err)
	}
	refusal := askJournal(t, g, "/task", rig.As("bot")).WantProblem(http.StatusServiceUnavailable, "unavailable")
	rig.Equal(t, "the refusal names PostgreSQL", strings.Contains(refusal.Body, "PostgreSQL"), true)
	makeThing(g, "task", "c").WantFresh(http.StatusOK)
	tryRollback(g, "task").want(t, "", "PostgreSQL")
	makeThing(g, "task", "d").WantProblem(http.StatusForbidden, "revoked") // the run is stopped all the same
	rig.Equal(t, "the undos", countSent(tool, http.MethodDelete, "/"), 0)

	store.Postgres.Restart()
	awaitMovedJournals(t, store)
	for range 2 {
		tryRollback(g, "task").want(t, "undone undone undone", "")
		awaitMovedJournals(t, store)
	}
	rig.Equal(t, "the undos", countSent(tool, http.MethodDelete, "/"), 3)
}

func TestRollbackThatLosesPostgreSQLNotesWhatItUndoes(t *testing.T) {
	t.Parallel()
	store, tool := rig.History(t), rig.NewTool(t, echoThing)
	g := rig.Start(t, rig.Config{Store: store, URL: tool.URL, Upstream: undoableTools})
	makeThing(g, "task", "a").WantFresh(http.StatusOK)
	makeThing(g, "task", "b").WantFresh(http.StatusOK)
	awaitMovedJournals(t, store)

	held, release := rig.Held(t)
	tool.Answer(held)
	ended := beginRollback(g, "task")
	tool.AwaitRequests(3)
	store.Postgres.Kill()
	tool.Answer(echoThing)
	release()
	rig.Receive(t, "the end of the rollback", ended).want(t, "undone undone", "")

	g.Run("restore", "run", "task")
	makeThing(g, "task", "b").WantFresh(http.StatusOK) // a replay would claim a thing that is gone
	rig.Equal(t, "the undos", countSent(tool, http.MethodDelete, "/"), 2)
}

func TestConditionsOnStepsWithMovedJournals(t *testing.T) {
	t.Parallel()
	store, tool := rig.History(t), rig.NewTool(t, rig.JSON(http.StatusOK, `{"id":"x"}`))
	config := rig.Config{Store: store, URL: tool.URL, Upstream: `run: "{{ args.claim }}", tools: {pay: {match: POST /pay}}`}
	g := rig.Start(t, config)
	g.Call("POST", "/pay", claimOf(1, 0)).WantFresh(http.StatusOK)
	awaitMovedJournals(t, store)

	config.Upstream = paidOnceAfterCheck
	g = successor(t, g, config)
	for claim := 1; claim <= 2; claim++ {
		g.Call("POST", "/checks", claimOf(claim, 0)).WantFresh(http.StatusOK)
	}
	awaitMovedJournals(t, store)
	refusal := g.Call("POST", "/pay", claimOf(1, 1)).WantProblem(http.StatusForbidden, "denied")
	rig.Equal(t, "the refusal names the calls from before the condition", strings.Contains(refusal.Body, "were not kept"), true)

	store.Postgres.Kill()
	g.Call("POST", "/pay", claimOf(1, 1)).WantProblem(http.StatusServiceUnavailable, "unavailable")
	g.Call("POST", "/checks", claimOf(3, 0)).WantFresh(http.StatusOK)
	for claim := 2; claim <= 3; claim++ {
		g.Call("POST", "/pay", claimOf(claim, 0)).WantFresh(http.StatusOK)
		g.Call("POST", "/pay", claimOf(claim, 1)).WantProblem(http.StatusForbidden, "denied")
	}
	rig.Equal(t, "the payouts", countSent(tool, "POST", "/pay"), 3)
}

func TestActionsAreSettledWhilePostgreSQLIsAway(t *testing.T) {
	t.Parallel()
	store, tool := rig.History(t), rig.NewTool(t, rig.Drop)
	g := rig.Start(t, rig.Config{Store: store, URL: tool.URL, Upstream: queuesAll + `tools: {
		make: {match: "POST /make/{n}", undo: {request: "DELETE /make/{{ result.id }}"}},
		pay: {match: POST /pay, verify: {request: GET /pay, done: "true"}}}`})
	pay := func() rig.Reply { return g.Call(http.MethodPost, "/pay", "{}", rig.As("bot"), "Toolgw-Run: payment") }
	awaitDone := func(what string, retry func() rig.Reply) {
		t.Helper()
		rig.Until(t, what, func() bool { return retry().Header.Get(httpio.OutcomeHeader) == "done" })
	}
	lost := makeThing(g, "task", "lost").WantOutcome("unknown").CallID()
	awaitMovedJournals(t, store)
	store.Postgres.Kill()

	g.Run("calls", "resolve", lost, "--done", "--result", `{"id":"lost"}`)
	tool.Answer(func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
		if r.Method == http.MethodPost {
			rig.Drop(w, r, entry)
		}
		rig.JSON(http.StatusOK, "{}")(w, r, entry)
	})
	awaitDone("verify has settled the payment", pay)
	tool.Answer(rig.JSON(http.StatusServiceUnavailable, "{}"))
	makeThing(g, "task", "queued").WantProblem(http.StatusConflict, "queued")
	tool.Answer(echoThing)
	awaitDone("the queued call is delivered", func() rig.Reply { return makeThing(g, "task", "queued") })

	store.Postgres.Restart()
	awaitMovedJournals(t, store)
	tryRollback(g, "task").want(t, "undone undone", "")
	rig.Equal(t, "the payouts", countSent(tool, http.MethodPost, "/pay"), 1)
	rig.Equal(t, "the undos", countSent(tool, http.MethodDelete, "/make/lost")+countSent(tool, http.MethodDelete, "/make/queued"), 2)
}

func TestMovedRunThatOutlivesItsFirstCallsSaysSo(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, echoThing)
	g := rig.Start(t, rig.Config{Store: rig.History(t), URL: tool.URL, Upstream: undoableTools, Top: "audit: {retention: 5s}"})
	made := 0
	rig.Until(t, "the run's first call has expired", func() bool {
		made++
		makeThing(g, "task", fmt.Sprint(made)).WantFresh(http.StatusOK)
		plan := tryRollback(g, "--dry-run", "task")
		whole, saysSo := strings.Count(plan.out, `"tool":"make"`) == made, strings.Contains(plan.out, "unrecorded")
		if !whole && !saysSo {
			t.Fatalf("a part of %d steps passes for the whole (%v):\n%s", made, plan.err, plan.out)
		}
		return !whole
	})
}
