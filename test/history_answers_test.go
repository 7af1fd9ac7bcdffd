package test

import (
	"fmt"
	"net/http"
	"os"
	"testing"

	"github.com/toolgw/toolgw/internal/testutil/pgtest"
	"github.com/toolgw/toolgw/test/rig"
)

// awaitAnswersMoved waits until Redis has n records of kept answers, and each is too short to hold a sealed one.
func awaitAnswersMoved(t testing.TB, store rig.Store, n int) {
	t.Helper()
	const longestStub = 50
	rig.Until(t, "the kept answers have left Redis", func() bool {
		keys := store.Redis.Client.Keys(t.Context(), "toolgw:*:r:resume/answer/*").Val()
		for _, key := range keys {
			if store.Redis.Client.StrLen(t.Context(), key).Val() > longestStub {
				return false
			}
		}
		return len(keys) == n
	})
}

func TestResumeFromPostgreSQL(t *testing.T) {
	t.Parallel()
	store, tool := rig.History(t), rig.NewTool(t, rig.Created)
	config := rig.Config{Store: rig.Store{Redis: store.Redis}, URL: tool.URL}
	g := rig.Start(t, config)
	poll := func(launch int) rig.Reply { return g.Call("GET", "/job", "", ofLaunch(launch)...) }
	pay := func(launch int) rig.Reply {
		return g.Call("POST", "/payouts", `{"memo":"Claim 1"}`, ofLaunch(launch)...)
	}
	running := poll(1)

	g.Stop(os.Kill)
	config.Store = store
	g.Configure(config)
	g.Start()
	tool.Answer(rig.JSON(200, `{"state":"done"}`))
	done := poll(1)
	tool.Answer(rig.Created)
	paid := pay(1)
	awaitAnswersMoved(t, store, 3)

	// A launch gets its answers from PostgreSQL, and is refused without losing its place while that is away.
	store.Postgres.Kill()
	poll(2).WantProblem(503, "unavailable")
	pay(2).WantProblem(503, "unavailable")
	g.Call("GET", "/other", "", ofLaunch(2)...).WantFresh(http.StatusOK)
	g.Call("POST", "/payouts", `{"memo":"Claim 2"}`, "Toolgw-Run: claim-2", "Toolgw-Launch: 1").WantFresh(http.StatusCreated)
	store.Postgres.Restart()
	var first rig.Reply
	rig.Until(t, "the gateway reads PostgreSQL again", func() bool { first = poll(2); return first.Status != 503 })
	first.WantReplayOf(running)
	poll(2).WantReplayOf(done)
	pay(2).WantReplayOf(paid)

	// Once it has had them, its live calls need no PostgreSQL.
	store.Postgres.Kill()
	g.Call("POST", "/payouts", `{"memo":"The rest"}`, ofLaunch(2)...).WantFresh(http.StatusCreated)
	rig.Equal(t, "the requests that reached the tool", len(tool.Requests()), 6)
}

func TestExpiredRunLeavesNoAnswerInPostgreSQL(t *testing.T) {
	t.Parallel()
	store, tool := rig.History(t), rig.NewTool(t, rig.Created)
	g := rig.Start(t, rig.Config{Store: store, URL: tool.URL, Top: "runs: {keep: 1s}"})
	db := pgtest.Connect(t, store.Postgres.URL)
	hasRows := func(want bool) bool {
		var has bool
		err := db.QueryRow(t.Context(), `select exists (select from toolgw_answer_scopes) or exists (select from toolgw_answers)`).Scan(&has)
		return err == nil && has == want
	}
	runs := 0
	rig.Until(t, "an answer has moved", func() bool {
		runs++ // an answer may expire before it moves
		g.Call("GET", "/job", "", fmt.Sprint("Toolgw-Run: claim-", runs), "Toolgw-Launch: 1")
		return hasRows(true)
	})
	rig.Until(t, "the answers are deleted", func() bool { return hasRows(false) })
}

func TestConditionsOnStepsNeedNoPostgreSQL(t *testing.T) {
	t.Parallel()
	store, tool := rig.History(t), rig.NewTool(t, rig.JSON(200, `{"id":"x"}`))
	g := rig.Start(t, rig.Config{Store: store, URL: tool.URL, Upstream: paidOnceAfterCheck})
	g.Call("POST", "/checks", claimOf(17, 0), "Toolgw-Launch: 1").WantFresh(200)
	awaitAnswersMoved(t, store, 1)
	store.Postgres.Kill()
	g.Crash()
	g.Call("POST", "/pay", claimOf(18, 1)).WantProblem(403, "denied")
	g.Call("POST", "/pay", claimOf(17, 1)).WantFresh(200)
	g.Call("POST", "/pay", claimOf(17, 2)).WantProblem(403, "denied")
	rig.Equal(t, "the payouts", countSent(tool, "POST", "/pay"), 1)
}
