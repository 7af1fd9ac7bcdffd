package recovery_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/recovery"
	"github.com/toolgw/toolgw/internal/store"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

func listRuns(t *testing.T, g *pt.Gateway) []recovery.Run {
	t.Helper()
	heads, _, err := g.Pipeline().Journal.Heads(t.Context(), store.Cursor{}, 100)
	pt.Equal(t, "the error", err, nil)
	runs, err := recovery.Describe(t.Context(), recovery.New(g.Pipeline()), heads)
	pt.Equal(t, "the error", err, nil)
	return runs
}

// wantState fails the test unless the list and the journal agree on the state of the run "trip".
func wantState(t *testing.T, g *pt.Gateway, want recovery.RunState) recovery.Run {
	t.Helper()
	run, journal := listRuns(t, g)[0], journalOf(t, g, "trip")
	pt.Equal(t, "the state in the list", run.State, want)
	pt.Equal(t, "the state in the journal", journal.State, want)
	pt.Equal(t, "the steps in the list", run.Steps, len(journal.Steps))
	return run
}

func inTrip(path string) pt.Request {
	r := oneNight(path)
	r.Run = "trip"
	return r
}

func TestRunStates(t *testing.T) {
	run := func(name string, test func(*testing.T, *pt.Gateway)) {
		pt.Run(t, name, settling, func(t *testing.T, g *pt.Gateway) {
			g.Do(book(0)).WantFresh(200)
			time.Sleep(time.Second)
			test(t, g)
		})
	}
	run("it runs until it has been quiet for a minute", func(t *testing.T, g *pt.Gateway) {
		g.Do(book(0))
		pt.Equal(t, "the steps", wantState(t, g, recovery.RunRunning).Steps, 1)
		time.Sleep(time.Minute)
		wantState(t, g, recovery.RunFinished)
		g.Tool.Answer(pt.After(time.Second, pt.OK))
		g.Begin(book(1))
		wantState(t, g, recovery.RunRunning)
	})
	run("it has stopped at a refusal", func(t *testing.T, g *pt.Gateway) {
		g.Revoke("agent", "bot")
		refused := g.Do(book(1)).WantRefused(call.Revoked)
		pt.Equal(t, "the call", wantState(t, g, recovery.RunStopped).StateCall, refused.CallID)
	})
	run("it is unknown until its write is resolved", func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop, pt.OK)
		lost := g.Do(book(1)).WantUnknown()
		time.Sleep(time.Second)
		g.Do(book(2)).WantFresh(200)
		time.Sleep(2 * time.Minute)
		pt.Equal(t, "the call", wantState(t, g, recovery.RunUnknown).StateCall, lost.CallID)
		g.Resolve(lost, call.Done)
		wantState(t, g, recovery.RunFinished)
	})
	run("it waits for an approval until that is denied", func(t *testing.T, g *pt.Gateway) {
		id := g.Do(inTrip("/ask")).WantRefused(call.ApprovalPending).Problem.ApprovalID
		wantState(t, g, recovery.RunWaiting)
		pt.Equal(t, "denying", g.Decide(id, approval.Denied, ""), nil)
		wantState(t, g, recovery.RunStopped)
	})
	run("it waits for a queued write until that is cancelled", func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Unreachable)
		queued := g.Do(inTrip("/later")).WantQueued()
		wantState(t, g, recovery.RunWaiting)
		pt.Equal(t, "cancelling", g.Cancel(queued), nil)
		wantState(t, g, recovery.RunStopped)
	})
	run("a rollback is under way, stops, ends, and is overtaken by new work", func(t *testing.T, g *pt.Gateway) {
		rollBack(t, g, true, "would_undo")
		pt.Equal(t, "the rollback after a dry run", wantState(t, g, recovery.RunRunning).Rollback, nil)

		g.Tool.Answer(pt.After(25*time.Second, pt.Status(http.StatusConflict)), pt.OK) // longer than a lease
		r := recovery.Rollback{Scope: recovery.Scope{Run: "trip"}, Operator: "ann", Reason: "forged"}
		go rollBackScope(t, g, r, "undo_failed")
		time.Sleep(24 * time.Second)
		wantState(t, g, recovery.RunRollingBack)
		time.Sleep(2 * time.Minute)
		synctest.Wait()
		wantState(t, g, recovery.RunRollbackStopped)

		rollBackScope(t, g, r, "undone")
		time.Sleep(time.Second)
		g.Do(book(1)).WantRefused(call.Revoked)
		by := wantState(t, g, recovery.RunRolledBack).Rollback
		pt.Equal(t, "who and why", by.Operator+": "+by.Reason, "ann: forged")

		_, err := g.Pipeline().Revocations.Restore(t.Context(), "run", "trip", time.Time{})
		pt.Equal(t, "restoring", err, nil)
		time.Sleep(time.Second)
		g.Do(book(1)).WantFresh(200)
		pt.Equal(t, "who rolled back", wantState(t, g, recovery.RunRunning).Rollback.Operator, "ann")
	})
	run("the undo that stopped a rollback is shown as it has been resolved", func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop)
		rollBack(t, g, false, "undo_unknown")
		stopped := wantState(t, g, recovery.RunRollbackStopped)
		pt.Equal(t, "it is in doubt", strings.HasSuffix(stopped.Detail, "may or may not have run"), true)
		g.Resolve(pt.Reply{CallID: stopped.StateCall}, call.NotRun)
		pt.Equal(t, "it has failed", strings.HasSuffix(wantState(t, g, recovery.RunRollbackStopped).Detail, "failed"), true)
	})
	run("a rollback whose gateway died is overtaken by new work", func(t *testing.T, g *pt.Gateway) {
		rollBack(t, g, false, "undone")
		j := g.Pipeline().Journal
		notes, err := j.Rollbacks(t.Context(), []string{j.Name("trip")})
		pt.Equal(t, "the error", err, nil)
		notes[0].Ended = 0
		pt.Equal(t, "losing its end", j.Commit(t.Context(), j.NoteRollback(j.Name("trip"), *notes[0])), nil)
		time.Sleep(time.Minute)
		wantState(t, g, recovery.RunRollbackInterrupted)

		_, err = g.Pipeline().Revocations.Restore(t.Context(), "run", "trip", time.Time{})
		pt.Equal(t, "restoring", err, nil)
		time.Sleep(time.Second)
		g.Do(book(1)).WantFresh(200)
		wantState(t, g, recovery.RunRunning)
	})
	run("a report counts it as failed if an early write is undone by hand", func(t *testing.T, g *pt.Gateway) {
		first := journalOf(t, g, "trip").Steps[0].ID
		g.Do(inTrip("/keyed")).WantFresh(200)
		rollBackScope(t, g, recovery.Rollback{Scope: recovery.Scope{Run: "trip"}, Skip: []string{first}}, "irreversible undone")
		figures, _, err := recovery.New(g.Pipeline()).Report(t.Context(), time.Time{})
		pt.Equal(t, "the error", err, nil)
		pt.Equal(t, "the share that failed", figures[0].Failed, 1)
	})
	run("a write with no undo is left", func(t *testing.T, g *pt.Gateway) {
		g.Do(inTrip("/keyed")).WantFresh(200)
		rollBack(t, g, false, "irreversible undone")
		wantState(t, g, recovery.RunPartlyRolledBack)
	})
	run("the rollback of its agent shows as far as it went", func(t *testing.T, g *pt.Gateway) {
		time.Sleep(2 * time.Minute)
		g.Do(book(1)).WantFresh(200)
		rollBackScope(t, g, recovery.Rollback{Scope: recovery.Scope{Agent: "bot", Since: time.Now().Add(-time.Minute)}}, "undone")
		pt.Equal(t, "the agent", wantState(t, g, recovery.RunPartlyRolledBack).Rollback.Agent, "bot")
		rollBackScope(t, g, recovery.Rollback{Scope: recovery.Scope{Agent: "bot", Since: time.Now().Add(-2 * time.Hour)}}, "undone undone")
		wantState(t, g, recovery.RunRolledBack)
	})
}

func TestAListOfRunsIsBounded(t *testing.T) {
	pt.Run(t, "it counts only the latest steps of a long run", settling, func(t *testing.T, g *pt.Gateway) {
		for n := range 510 {
			g.Do(pt.Request{Target: fmt.Sprint("GET /rooms/", n), Run: "trip"}).WantFresh(200)
		}
		run := listRuns(t, g)[0]
		pt.Equal(t, "the steps", run.Steps, 500)
		pt.Equal(t, "it has more", run.MoreSteps, true)

		heads := slices.Repeat([]journal.Head{run.Head}, 100)
		page, err := recovery.Describe(t.Context(), recovery.New(g.Pipeline()), heads)
		pt.Equal(t, "the error", err, nil)
		pt.Equal(t, "how many such runs a page has", len(page), 10)
	})
}

func TestAProvidersRunIDIsNoHandle(t *testing.T) {
	// With no journal to ask, this stands for a revocation while the history is away.
	id, err := recovery.RunOfHandle(t.Context(), nil, "run_qJL1kI9xxWlfE0z1yfL0fGg9")
	pt.Equal(t, "the error", err, nil)
	pt.Equal(t, "the id", id, journal.RunID{})
}
