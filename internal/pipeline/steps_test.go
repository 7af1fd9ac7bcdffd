package pipeline_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

func inRun(r pt.Request, run string) pt.Request { r.Run = run; return r }

func credit(n int) pt.Request {
	return pt.Request{Target: "POST /credits", Body: fmt.Sprintf(`{"n":%d}`, n), Run: "r"}
}

func TestARunThatWaitsKeepsItsSteps(t *testing.T) {
	// Requests expire after four hours, which keeps the tests quick. The window is far shorter.
	config := pt.Config{Top: "approvals: {expires: 4h}", Upstream: "retries: 0, hold: 1ms, dedupe: {window: 1m}, tools: {pay: {match: /pay, approval: {}}}"}
	payment := inRun(pay, "r")
	wantDone := func(t *testing.T, g *pt.Gateway, steps ...pt.Request) {
		t.Helper()
		sent := len(g.Tool.Ledger())
		for _, step := range steps {
			pt.Equal(t, "the outcome", g.Do(step).Outcome, call.Done)
		}
		g.Tool.WantSent(sent)
	}

	pt.Run(t, "before and after the request, keyed and keyless, by any agent", config, func(t *testing.T, g *pt.Gateway) {
		var steps []pt.Request
		work := func(n int) {
			for _, step := range []pt.Request{credit(n), keyed(credit(n), fmt.Sprint(n)), from(credit(n), "helper")} {
				g.Do(step).WantFresh(200)
				steps = append(steps, step)
			}
		}
		for n := range 30 { // more than a page
			work(n)
		}
		asked := g.Do(payment)
		time.Sleep(10 * time.Minute)
		work(100)
		time.Sleep(90 * time.Minute)
		g.Approve(asked)
		time.Sleep(90 * time.Minute)
		wantDone(t, g, steps...)
		g.Do(payment).WantFresh(200)

		time.Sleep(time.Hour)
		wantDone(t, g, steps...)
		time.Sleep(2 * time.Minute)
		g.Do(credit(0)).WantFresh(200)
	})
	pt.Run(t, "windows are as usual for other runs, and for steps after the approval is used", config, func(_ *testing.T, g *pt.Gateway) {
		g.Do(keyed(credit(1), "k")).WantFresh(200)
		g.Approve(g.Do(payment))
		time.Sleep(2 * time.Minute)
		g.Do(inRun(keyed(credit(1), "k"), "other")).WantFresh(200)
		g.Do(payment).WantFresh(200)
		time.Sleep(time.Second)
		g.Do(credit(2)).WantFresh(200)
		time.Sleep(2 * time.Minute)
		g.Do(credit(2)).WantFresh(200)
	})
	pt.Run(t, "a denial ends the wait", config, func(t *testing.T, g *pt.Gateway) {
		g.Do(credit(1)).WantFresh(200)
		pt.Equal(t, "denying", g.Decide(askedFor(g.Do(payment)), approval.Denied, ""), nil)
		time.Sleep(62 * time.Minute)
		g.Do(credit(1)).WantFresh(200)
	})
	pt.Run(t, "a request that expires and is made again", config, func(t *testing.T, g *pt.Gateway) {
		g.Do(credit(1)).WantFresh(200)
		first := askedFor(g.Do(payment))
		time.Sleep(4*time.Hour + time.Minute)
		wantAskedAnew(t, g.Do(payment), first)
		time.Sleep(3 * time.Hour)
		wantDone(t, g, credit(1))
	})
	pt.Run(t, "a run that shares another run's request", config, func(t *testing.T, g *pt.Gateway) {
		first := askedFor(g.Do(inRun(pay, "other")))
		g.Do(credit(1)).WantFresh(200)
		pt.Equal(t, "the request", askedFor(g.Do(payment)), first)
		time.Sleep(10 * time.Minute)
		wantDone(t, g, credit(1))
	})
	pt.Run(t, "a step that is resolved as done, or stored after an outage", config, func(t *testing.T, g *pt.Gateway) {
		askedFor(g.Do(payment))
		g.Tool.Answer(pt.Drop, pt.OK)
		g.Resolve(g.Do(credit(1)).WantUnknown(), call.Done)
		g.FailAt(2, "action/", pt.Refused)
		g.Do(credit(2)).WantFresh(200)
		time.Sleep(10 * time.Minute)
		wantDone(t, g, credit(1), credit(2))
	})
	pt.Run(t, "keeping a step does not hide that it was taken back", config, func(_ *testing.T, g *pt.Gateway) {
		g.Do(credit(1)).WantFresh(200)
		time.Sleep(time.Second)
		g.Do(pt.Request{Target: "DELETE /credits/obj_1"}).WantFresh(200)
		time.Sleep(time.Second)
		askedFor(g.Do(payment))
		g.Do(credit(1)).WantFresh(200)
	})
}

func TestNoCallCostsMoreWithMorePendingApprovals(t *testing.T) {
	const many = 1000
	config := pt.Config{Top: fmt.Sprintf("approvals: {max_pending: %d}", many+2), Upstream: "hold: 0s, tools: {pay: {match: /pay, approval: {}}}"}
	pt.Run(t, "of one agent in one run", config, func(t *testing.T, g *pt.Gateway) {
		next := 10_000
		payment := func() pt.Request { next++; return inRun(spending(next, "1"), "r") }
		measure := func() map[string]pt.Cost {
			r := payment()
			var asked pt.Reply
			costs := map[string]pt.Cost{}
			costs["asking"] = g.CostOf(func() { asked = g.Do(r) })
			costs["asking again"] = g.CostOf(func() { askedFor(g.Do(r)) })
			costs["approving"] = g.CostOf(func() { g.Approve(asked) })
			costs["using"] = g.CostOf(func() { g.Do(r).WantFresh(200) })
			costs["another write"] = g.CostOf(func() { g.Do(credit(next)).WantFresh(200) })
			return costs
		}
		measure() // the first calls also set up the run and the audit log
		askedFor(g.Do(payment()))
		few := measure()
		for range many {
			askedFor(g.Do(payment()))
		}
		for what, cost := range measure() {
			t.Logf("%s: %+v with 1 pending, %+v with %d", what, few[what], cost, many+1)
			if cost.Trips > few[what].Trips || cost.Bytes > few[what].Bytes*5/4 {
				t.Errorf("%s costs more", what)
			}
		}
		askedFor(g.Do(payment()))
		refusal := g.CostOf(func() { g.Do(payment()).WantRefused(call.LimitExceeded) })
		pt.Equal(t, "a refusal at the cap costs less than asking", refusal.Trips < few["asking"].Trips && refusal.Bytes < few["asking"].Bytes, true)
	})
}

func TestTheCapOnPendingApprovals(t *testing.T) {
	config := pt.Config{Top: "approvals: {max_pending: 5, expires: 10m}", Upstream: "hold: 0s, tools: {pay: {match: /pay, approval: {}}}"}
	pt.Run(t, "holds in a burst, and expiry makes room", config, func(t *testing.T, g *pt.Gateway) {
		for round := range 2 {
			g.Together(40, func(i int) pt.Request { return spending(100*round+i/2, "1") })
			pt.Equal(t, "pending requests", len(g.Approvals(approval.Pending)), 5)
			time.Sleep(11 * time.Minute)
		}
	})
}
