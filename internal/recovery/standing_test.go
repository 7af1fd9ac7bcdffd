package recovery_test

import (
	"bytes"
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/recovery"
	"github.com/toolgw/toolgw/internal/store"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

// forget deletes the record of a call's action, as the end of its window would a day later.
func forget(t *testing.T, g *pt.Gateway, r pt.Reply) {
	t.Helper()
	_, err := store.Swap(t.Context(), g.Memory(), store.Write{Key: g.Record(r).ActionKey, Blind: true})
	pt.Equal(t, "the error", err, nil)
	pt.Equal(t, "the action", g.Action(r).Outcome, "")
}

var settling = pt.Config{Upstream: `retries: 0, hold: 1s, breaker: {failures: 0}, tools: {
	book: {match: POST /bookings, undo: {request: "DELETE /bookings/{{ args.night }}"}},
	once: {match: POST /once, dedupe: {identity: "{{ args.night }}"}, undo: {request: "DELETE /once/1"}},
	keyed: {match: POST /keyed, key_header: Idempotency-Key},
	later: {match: POST /later, queue: {for: 2m}},
	ask: {match: POST /ask, approval: {}},
	suite: {match: POST /suites, approval: {send: true}},
	found: {match: POST /found, verify: {request: GET /found, done: result.found}}}`}

func oneNight(path string) pt.Request { return pt.Request{Target: "POST " + path, Body: `{"night":1}`} }

func standingOf(t *testing.T, g *pt.Gateway, r pt.Reply) recovery.Standing {
	t.Helper()
	record := g.Record(r)
	standings, err := recovery.Standings(t.Context(), recovery.New(g.Pipeline()), []audit.Record{record})
	pt.Equal(t, "the error", err, nil)
	pt.Equal(t, "a filter may find it", recovery.MayStandAs(record.Call, standings[0].Outcome), true)
	return standings[0]
}

func journalOf(t *testing.T, g *pt.Gateway, run string) (journal recovery.Journal) {
	t.Helper()
	var out bytes.Buffer
	pt.Equal(t, "the error", recovery.New(g.Pipeline()).WriteJournal(t.Context(), &out, run, run), nil)
	pt.Equal(t, "decoding", json.Unmarshal(out.Bytes(), &journal), nil)
	return journal
}

// marksOf returns the undo marks of a run's steps, with - for none.
func marksOf(t *testing.T, g *pt.Gateway, run string) string {
	t.Helper()
	var marks []string
	for _, s := range journalOf(t, g, run).Steps {
		marks = append(marks, map[bool]string{true: "-", false: s.Undo}[s.Undo == ""])
	}
	return strings.Join(marks, " ")
}

func TestACallStandsAsItsActionWasSettled(t *testing.T) {
	lose := func(g *pt.Gateway, path string, then ...pt.Handler) pt.Reply {
		g.Tool.Answer(append([]pt.Handler{pt.Drop}, then...)...)
		return g.Do(oneNight(path)).WantUnknown()
	}
	resolve := func(outcome call.Outcome) func(*pt.Gateway) []pt.Reply {
		return func(g *pt.Gateway) []pt.Reply {
			lost, retry := lose(g, "/bookings"), g.Do(oneNight("/bookings")).WantUnknown()
			g.Resolve(lost, outcome)
			return []pt.Reply{lost, retry}
		}
	}
	queue := func(g *pt.Gateway) pt.Reply {
		g.Tool.Answer(pt.Unreachable)
		return g.Do(oneNight("/later")).WantQueued()
	}
	toldToWait := func(answer pt.Handler) func(*pt.Gateway) []pt.Reply {
		return func(g *pt.Gateway) []pt.Reply {
			g.Tool.Answer(pt.After(5*time.Second, answer))
			first, _ := g.Begin(oneNight("/bookings"))
			retry := g.Do(oneNight("/bookings")).WantProblem(call.InProgress, call.Pending)
			first()
			return []pt.Reply{retry}
		}
	}
	for name, c := range map[string]struct {
		want   call.Outcome
		settle func(*pt.Gateway) []pt.Reply
	}{
		"by nobody":                       {call.Unknown, func(g *pt.Gateway) []pt.Reply { return []pt.Reply{lose(g, "/bookings")} }},
		"by an operator as done":          {call.Done, resolve(call.Done)},
		"by an operator as not run":       {call.NotRun, resolve(call.NotRun)},
		"by its first call":               {call.Done, toldToWait(pt.OK)},
		"by its first call, which failed": {call.Failed, toldToWait(pt.Status(http.StatusBadRequest))},
		"by verify": {call.Done, func(g *pt.Gateway) []pt.Reply {
			return []pt.Reply{lose(g, "/found", pt.JSON(200, `{"found":true}`))}
		}},
		"by a resend": {call.Done, func(g *pt.Gateway) []pt.Reply {
			lost := lose(g, "/keyed", pt.OK)
			g.Do(oneNight("/keyed")).WantFresh(200)
			return []pt.Reply{lost}
		}},
		"by an operator whose gateway died before it had stored the note": {call.Done, func(g *pt.Gateway) []pt.Reply {
			replies := resolve(call.Done)(g)
			_, _ = store.Swap(context.Background(), g.Memory(), store.Write{Key: "resolved/" + replies[0].CallID, Blind: true})
			return replies
		}},
		"by its delivery": {call.Done, func(g *pt.Gateway) []pt.Reply {
			queued := queue(g)
			g.Tool.Answer(pt.OK)
			return []pt.Reply{queued}
		}},
		"by a cancel": {call.NotRun, func(g *pt.Gateway) []pt.Reply {
			queued := queue(g)
			_ = g.Cancel(queued)
			return []pt.Reply{queued}
		}},
		"by its expiry": {call.NotRun, func(g *pt.Gateway) []pt.Reply {
			defer time.Sleep(2 * time.Minute)
			return []pt.Reply{queue(g)}
		}},
		"by an operator, after its delivery had lost the answer and expired": {call.Done, func(g *pt.Gateway) []pt.Reply {
			queued := queue(g)
			g.Tool.Answer(pt.Drop)
			time.Sleep(4 * time.Minute)
			sent := queued
			sent.CallID = g.Delivery(queued).SentBy
			g.Resolve(sent, call.Done)
			return []pt.Reply{queued, sent}
		}},
		"by an approval that the gateway sends": {call.Done, func(g *pt.Gateway) []pt.Reply {
			held := g.Do(oneNight("/suites"))
			g.Approve(held)
			return []pt.Reply{held}
		}},
	} {
		pt.Run(t, name, settling, func(t *testing.T, g *pt.Gateway) {
			replies := c.settle(g)
			time.Sleep(time.Minute)
			for _, r := range replies {
				pt.Equal(t, "the outcome", standingOf(t, g, r).Outcome, c.want)
			}
			forget(t, g, replies[len(replies)-1])
			for _, r := range replies {
				pt.Equal(t, "the outcome once the action is forgotten", standingOf(t, g, r).Outcome, c.want)
			}
		})
	}
}

func TestUndoMarks(t *testing.T) {
	bookTwo := func(g *pt.Gateway, undo pt.Handler) (last pt.Reply) {
		g.Tool.Answer(pt.After(time.Second, pt.OK), pt.After(time.Second, pt.OK), undo, pt.OK)
		g.Do(book(1)).WantFresh(200)
		return g.Do(book(2)).WantFresh(200)
	}
	undoOf := func(t *testing.T, g *pt.Gateway, r pt.Reply) pt.Reply {
		r.CallID = standingOf(t, g, r).UndoCall
		pt.Equal(t, "what the undo call is about", g.Record(r).Side, call.Undo)
		return r
	}
	pt.Run(t, "an undone write and its replay name the undo, for good", settling, func(t *testing.T, g *pt.Gateway) {
		last := bookTwo(g, pt.OK)
		replay := g.Do(book(2)).WantReplayOf(last)
		pt.Equal(t, "the marks before", marksOf(t, g, "trip"), "possible possible")
		rollBack(t, g, false, "undone undone")
		forget(t, g, last)
		for _, r := range []pt.Reply{last, replay} {
			pt.Equal(t, "the outcome", standingOf(t, g, r).Outcome, recovery.OutcomeUndone)
			pt.Equal(t, "what the undo is about", g.Record(undoOf(t, g, r)).About, last.CallID)
		}
		rollBack(t, g, true, "undone undone")
	})
	pt.Run(t, "a write that was undone by hand names the operator", settling, func(t *testing.T, g *pt.Gateway) {
		last := bookTwo(g, pt.OK)
		rollBackScope(t, g, recovery.Rollback{Scope: recovery.Scope{Run: "trip"}, Skip: []string{last.CallID}, Operator: "ann"}, "undone undone")
		pt.Equal(t, "the undo", standingOf(t, g, last).UndoStatus, recovery.UndoStatus{Undo: recovery.MarkDone, UndoneBy: "ann"})
	})
	pt.Run(t, "a failed undo shows until it succeeds", settling, func(t *testing.T, g *pt.Gateway) {
		last := bookTwo(g, pt.Status(http.StatusConflict))
		rollBack(t, g, false, "undo_failed not_reached")
		forget(t, g, undoOf(t, g, last))
		pt.Equal(t, "the marks", marksOf(t, g, "trip"), "possible failed")
		pt.Equal(t, "the undo's status", g.Record(undoOf(t, g, last)).Status, http.StatusConflict)
		rollBack(t, g, true, "would_undo would_undo")
		rollBack(t, g, false, "undone undone")
		pt.Equal(t, "the marks", marksOf(t, g, "trip"), "done done")
	})
	for outcome, mark := range map[call.Outcome]string{call.Done: "done", call.NotRun: "failed"} {
		pt.Run(t, "an undo in doubt stops a dry run until it is resolved as "+string(outcome), settling, func(t *testing.T, g *pt.Gateway) {
			last := bookTwo(g, pt.Drop)
			rollBack(t, g, false, "undo_unknown not_reached")
			rollBack(t, g, false, "undo_unknown not_reached")
			pt.Equal(t, "the marks", marksOf(t, g, "trip"), "possible unknown")
			rollBack(t, g, true, "undo_unknown not_reached")
			undo := undoOf(t, g, last)
			pt.Equal(t, "the attempts of the call to look at", g.Record(undo).Attempts, 1)

			g.Resolve(undo, outcome)
			forget(t, g, undo) // nothing but the notes now keeps the undo from being sent twice
			pt.Equal(t, "the marks", marksOf(t, g, "trip"), "possible "+mark)
			rollBack(t, g, false, "undone undone")
			g.Tool.WantSent(map[call.Outcome]int{call.Done: 4, call.NotRun: 5}[outcome])
		})
	}
	pt.Run(t, "another run's duplicate has no mark", settling, func(t *testing.T, g *pt.Gateway) {
		g.Do(pt.Request{Target: "POST /once", Body: `{"night":1}`, Run: "trip"}).WantFresh(200)
		g.Do(pt.Request{Target: "POST /once", Body: `{"night":1}`, Run: "other", Agent: "rival"}).WantProblem(call.Duplicate, call.Done)
		pt.Equal(t, "the marks of the first", marksOf(t, g, "trip"), "possible")
		pt.Equal(t, "the marks of the second", marksOf(t, g, "other"), "-")
	})
	pt.Run(t, "a call that reuses a key is a step of its own", settling, func(t *testing.T, g *pt.Gateway) {
		first, second := book(1), book(2)
		first.Key, second.Key = "k", "k"
		g.Do(first).WantFresh(200)
		time.Sleep(time.Second)
		refused := g.Do(second).WantRefused(call.KeyReused)
		rollBack(t, g, false, "undone")
		pt.Equal(t, "the marks", marksOf(t, g, "trip"), "done -")
		pt.Equal(t, "the refusal's step", journalOf(t, g, "trip").Steps[1].ID, refused.CallID)
		pt.Equal(t, "the refusal's outcome", standingOf(t, g, refused).Outcome, call.NotRun)
	})
}

func TestStandingsAreReadInBatches(t *testing.T) {
	pt.Run(t, "of 100 writes", settling, func(t *testing.T, g *pt.Gateway) {
		var records []audit.Record
		for n := range 100 {
			records = append(records, g.Record(g.Do(book(n)).WantFresh(200)))
		}
		cost := g.CostOf(func() { _, _ = recovery.Standings(t.Context(), recovery.New(g.Pipeline()), records) })
		pt.Equal(t, "the round trips", cost.Trips, 1)
	})
}
