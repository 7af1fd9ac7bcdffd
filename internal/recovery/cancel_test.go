package recovery_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/recovery"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

var queueing = pt.Config{Upstream: `retries: 0, breaker: {failures: 0}, tools: {
	book: {match: POST /bookings, queue: {for: 24h}, undo: {request: "DELETE /bookings/{{ args.night }}"}},
	suite: {match: POST /suites, approval: {send: true}, undo: {request: "DELETE /suites/1"}}}`}

// hotel is a tool that can be away. It counts the bookings that it has made and not deleted.
type hotel struct {
	away           atomic.Bool
	made, standing atomic.Int64
}

func awayHotel(g *pt.Gateway, work time.Duration) *hotel {
	h := &hotel{}
	h.away.Store(true)
	g.Tool.Answer(pt.After(work, func(ctx context.Context, sent pt.Sent) call.Result {
		switch {
		case h.away.Load():
			return pt.Unreachable(ctx, sent)
		case strings.HasPrefix(sent.Target, "POST"):
			h.made.Add(1)
			h.standing.Add(1)
		default:
			h.standing.Add(-1)
		}
		return pt.OK(ctx, sent)
	}))
	return h
}

// madeAfterRestoring lets the tool come back and the run call again, and returns how many bookings were ever made.
func (h *hotel) madeAfterRestoring(t *testing.T, g *pt.Gateway) int64 {
	t.Helper()
	_, err := g.Pipeline().Revocations.Restore(t.Context(), "run", "trip", time.Time{})
	pt.Equal(t, "restoring", err, nil)
	h.away.Store(false)
	time.Sleep(10 * time.Minute)
	return h.made.Load()
}

func queue(g *pt.Gateway, r pt.Request) { g.Do(r).WantProblem(call.Queued, call.Pending) }

func TestRollbackOfDeliveries(t *testing.T) {
	pt.Run(t, "it cancels those of its run, and no others", queueing, func(t *testing.T, g *pt.Gateway) {
		h := awayHotel(g, 0)
		queue(g, book(1))
		queue(g, book(2))
		queue(g, pt.Request{Target: "POST /bookings", Body: `{"night":3}`, Run: "other"})
		rollBack(t, g, true, "would_cancel would_cancel")
		rollBack(t, g, false, "cancelled cancelled")
		rollBack(t, g, false, "")
		pt.Equal(t, "the bookings", h.madeAfterRestoring(t, g), 1)
	})
	pt.Run(t, "a dry run cancels nothing, and what was delivered is undone", queueing, func(t *testing.T, g *pt.Gateway) {
		h := awayHotel(g, 0)
		queue(g, book(1))
		rollBack(t, g, true, "would_cancel")
		h.away.Store(false)
		time.Sleep(time.Minute)
		rollBack(t, g, false, "undone")
		pt.Equal(t, "made", h.made.Load(), 1)
		pt.Equal(t, "standing", h.standing.Load(), 0)
	})
	suite := pt.Request{Target: "POST /suites", Body: `{}`, Run: "trip"}
	pt.Run(t, "it cancels an approved call", queueing, func(t *testing.T, g *pt.Gateway) {
		h := awayHotel(g, 0)
		g.Approve(g.Do(suite))
		time.Sleep(time.Minute)
		rollBack(t, g, true, "would_withdraw would_cancel")
		rollBack(t, g, false, "withdrawn cancelled")
		pt.Equal(t, "the bookings", h.madeAfterRestoring(t, g), 0)
	})
	pt.Run(t, "it undoes an approved call that was sent", queueing, func(t *testing.T, g *pt.Gateway) {
		g.Approve(g.Do(suite))
		time.Sleep(time.Minute)
		rollBack(t, g, false, "undone")
		pt.Equal(t, "the undo", g.Tool.WantSent(2)[1].Target, "DELETE /suites/1")
	})
	pt.Run(t, "a delivery reads its undo.before when it is sent", editing("queue: {for: 1h}"), func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Unreachable)
		queued := g.Do(edit("closed")).WantProblem(call.Queued, call.Pending)
		time.Sleep(5 * time.Minute)
		k := openTicket(g)
		time.Sleep(5 * time.Minute)
		rollBack(t, g, false, "undone")
		k.wantOpen(t)
		reads := 0
		for record := range g.Pipeline().Audit.About(t.Context(), g.Record(queued).Action) {
			if record.Call != nil && record.Side == call.Before {
				reads++
			}
		}
		pt.Equal(t, "the reads on record, which are the agent's and that of the last try", reads, 2)
	})
	pt.Run(t, "by agent it goes back only so far", queueing, func(t *testing.T, g *pt.Gateway) {
		awayHotel(g, 0)
		queue(g, pt.Request{Target: "POST /bookings", Body: `{"night":1}`})
		time.Sleep(time.Hour)
		queue(g, book(2))
		rollBackScope(t, g, recovery.Rollback{Scope: recovery.Scope{Agent: "bot", Since: time.Now().Add(-time.Minute)}}, "cancelled")
	})
	pt.Run(t, "a write that is running when it starts is never sent later", queueing, func(t *testing.T, g *pt.Gateway) {
		h := awayHotel(g, 10*time.Second)
		g.Begin(book(1))
		pt.Equal(t, "the error", recovery.New(g.Pipeline()).Rollback(t.Context(), recovery.Rollback{Scope: recovery.Scope{Run: "trip"}}, func(recovery.Progress) {}), nil)
		pt.Equal(t, "the bookings", h.madeAfterRestoring(t, g), 0)
	})
	pt.Run(t, "one whose outcome is unknown is not reported as cancelled", queueing, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Unreachable, pt.Drop)
		queue(g, book(1))
		time.Sleep(time.Minute)
		rollBack(t, g, true, "irreversible")
		rollBack(t, g, false, "irreversible")
	})
	for delay := time.Duration(0); delay < 12*time.Second; delay += 500 * time.Millisecond {
		pt.Run(t, "each is cancelled or undone if it starts "+delay.String()+" after the tool is back", queueing, func(t *testing.T, g *pt.Gateway) {
			h := awayHotel(g, 3*time.Second)
			for night := range 3 {
				queue(g, book(night))
			}
			h.away.Store(false)
			time.Sleep(delay)
			states := map[recovery.UndoState]int64{}
			err := recovery.New(g.Pipeline()).Rollback(t.Context(), recovery.Rollback{Scope: recovery.Scope{Run: "trip"}}, func(p recovery.Progress) { states[p.State]++ })
			pt.Equal(t, "the error", err, nil)
			made := h.madeAfterRestoring(t, g)
			if h.standing.Load() != 0 || states[recovery.Undone] != made || states[recovery.Cancelled] != 3-made {
				t.Errorf("%d made and %d standing, after %v", made, h.standing.Load(), states)
			}
		})
	}
}

func TestRollbackListsOnlyWork(t *testing.T) {
	form := http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
	for want, requests := range map[string][]pt.Request{
		"": {
			{Target: "POST /v1/chat/completions", Body: `{"model":"m","messages":[{"role":"user","content":"hi"}]}`},
			{Target: "POST /oauth2/v2.0/token", Body: "grant_type=client_credentials", Header: form},
			{Target: "POST /login", Body: `{"user":"ann"}`},
		},
		"irreversible": {
			{Target: "POST /v1/tokens", Body: `{"card":"visa"}`},
			{Target: "POST /projects/1/access_tokens", Body: `{"name":"ci"}`},
			{Target: "POST /checkout/sessions", Body: `{"amount":5}`},
		},
	} {
		for _, request := range requests {
			pt.Run(t, request.Target, undoing, func(t *testing.T, g *pt.Gateway) {
				request.Run = "trip"
				g.Do(request).WantFresh(200)
				rollBack(t, g, false, want)
			})
		}
	}
	pt.Run(t, "a write that a later launch has replayed stands once", undoing, func(t *testing.T, g *pt.Gateway) {
		request := book(1)
		for _, launch := range []string{"first", "second", "third"} {
			request.Launch = launch
			if reply := g.Do(request); launch != "first" && g.Record(reply).Resumed == "" {
				t.Fatalf("the %s launch was not replayed", launch)
			}
			time.Sleep(time.Minute)
		}
		rollBack(t, g, false, "undone")
		g.Tool.WantSent(2)
	})
}
