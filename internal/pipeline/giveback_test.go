package pipeline_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

// everyGate has a tool that takes a lock, two charges and an approval, and one that shares its lock
// and its limits, and needs no approval.
var everyGate = pt.Config{Upstream: `retries: 0, hold: 1ms, timeout: 5m, loop: {repeats: 5},
	limits: [{per: agent, window: 24h, max: 100, cost: args.amount}, {per: all, window: 24h, max: 100, cost: args.amount}],
	tools: {pay: {match: /pay, lock: orders, approval: {}}, probe: {match: /probe, lock: orders}}`}

func probe(order, amount int) pt.Request {
	return pt.Request{Target: "POST /probe", Body: fmt.Sprintf(`{"order":%d,"amount":%d}`, order, amount)}
}

// wantLeft checks that the lock is free, and that exactly this much of the budget is left.
func wantLeft(g *pt.Gateway, amount int) {
	g.Tool.Answer(pt.OK)
	g.Do(probe(-1, amount+1)).WantRefused(call.LimitExceeded)
	g.Do(probe(-2, amount)).WantFresh(200)
}

func TestHoldsSurviveAFaultAtEveryWrite(t *testing.T) {
	// A call writes its claim, its lock, two charges, its approval and its confirmation. If the tool
	// refuses it, it gives back the four in the middle. The last write is its result. Taking
	// the lock and changing a counter are two commits each, since the first finds a record there.
	for status, writes := range map[int]int{200: 10, 400: 16} {
		for _, fault := range pt.Faults {
			for n := 1; n <= writes+1; n++ {
				pt.Run(t, fmt.Sprintf("%d/%s/write %d", status, fault, n), everyGate, func(t *testing.T, g *pt.Gateway) {
					g.Do(probe(0, 30)).WantFresh(200) // a refund that is made twice would take this off
					payment := spending(1, "20")
					id := g.Approve(g.Do(payment))
					g.Tool.Answer(pt.Status(status))

					happened := g.FailAt(n, "", fault)
					reply := g.Do(payment)
					pt.Equal(t, "the fault happened", happened(), n <= writes)
					ran := len(g.Tool.Ledger()) == 2 && status == 200
					pt.Equal(t, "the agent was told that it ran", reply.Outcome == call.Done, ran)
					time.Sleep(pt.Outage + time.Second)
					if fault == pt.Straggler {
						time.Sleep(10 * time.Second)
					}

					request, _ := g.Approval(id)
					pt.Equal(t, "the call's record", g.Record(reply).Outcome, reply.Outcome)
					pt.Equal(t, "the action is open", g.Action(reply).Outcome == call.Pending || g.Action(reply).Outcome == call.Unknown, false)
					if ran {
						pt.Equal(t, "the approval", request.State, approval.Used)
						wantLeft(g, 50)
						return
					}
					pt.Equal(t, "the approval", request.State, approval.Approved)
					g.Tool.Answer(pt.OK)
					g.Do(probe(2, 10)).WantFresh(200)
					g.Do(payment).WantFresh(200)
					wantLeft(g, 40)
				})
			}
		}
	}
}

func TestAReadGivesBackItsHolds(t *testing.T) {
	config := pt.Config{Upstream: "hold: 1ms, tools: {look: {match: /orders, approval: {}, limits: [{per: all, window: 1h, max: 1}]}}"}
	for _, fault := range pt.Faults {
		for _, key := range []string{"limit/", "approval/"} {
			pt.Run(t, string(fault)+" at "+key, config, func(_ *testing.T, g *pt.Gateway) {
				g.Approve(g.Do(lookUp))
				g.FailAt(1, key, fault)
				g.Do(lookUp).WantRefused(call.Unavailable)
				time.Sleep(time.Minute)
				g.Do(lookUp).WantFresh(200)
				g.Tool.WantSent(1)
			})
		}
	}
}

func TestAReadThatWasCutOffStaysChargedThoughItsRetryFails(t *testing.T) {
	config := pt.Config{Upstream: "retries: 1, tools: {look: {match: /orders, limits: [{per: all, window: 1h, max: 1}]}}"}
	pt.Run(t, "", config, func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop, pt.Unreachable, pt.OK)
		g.Do(lookUp)
		g.Do(lookUp).WantRefused(call.LimitExceeded)
		g.Tool.WantSent(2)
	})
}

func TestGivingBack(t *testing.T) {
	for _, fault := range pt.Faults {
		pt.Run(t, "a claim that was not sent is never unknown, after "+string(fault), pt.Config{}, func(_ *testing.T, g *pt.Gateway) {
			g.FailAt(1, "action/", fault)
			g.Do(pay).WantRefused(call.Unavailable)
			time.Sleep(time.Minute)
			g.Do(pay).WantFresh(200)
		})
		pt.Run(t, "an action that is resolved as not run, after "+string(fault), everyGate, func(t *testing.T, g *pt.Gateway) {
			g.Do(probe(0, 30)).WantFresh(200)
			id := g.Approve(g.Do(spending(1, "20")))
			g.Tool.Answer(pt.Drop)
			unknown := g.Do(spending(1, "20")).WantUnknown()
			g.FailAt(2, "limit/", fault)
			g.Resolve(unknown, call.NotRun)
			time.Sleep(6 * time.Minute) // an unknown action keeps its lock for one more time-out
			request, _ := g.Approval(id)
			pt.Equal(t, "the approval", request.State, approval.Approved)
			wantLeft(g, 70)
		})
		pt.Run(t, "a lock whose renewal timed out, after "+string(fault), everyGate, func(_ *testing.T, g *pt.Gateway) {
			g.Tool.Answer(pt.After(4*time.Second, pt.OK))
			g.FailAt(2, "lock/", fault)
			g.Do(probe(0, 30)).WantFresh(200)
			time.Sleep(15 * time.Second)
			wantLeft(g, 70)
		})
	}
	pt.Run(t, "a shutdown waits for it", everyGate, func(t *testing.T, g *pt.Gateway) {
		g.FailAt(1, "limit/", pt.Frozen)
		g.Do(probe(0, 30)).WantRefused(call.Unavailable)
		began := time.Now()
		pt.Equal(t, "draining", g.Pipeline().Actions.Drain(t.Context()), nil)
		pt.Equal(t, "it outlasted the outage", time.Since(began) >= pt.Outage, true)
		time.Sleep(time.Second)
		wantLeft(g, 100)
	})
	pt.Run(t, "a full backlog refuses what would add to it", everyGate, func(t *testing.T, g *pt.Gateway) {
		actions := g.Pipeline().Actions
		for actions.Room() == nil {
			actions.Postpone(func(context.Context) error { return nil })
		}
		g.Do(probe(0, 30)).WantRefused(call.Unavailable)
		pt.Equal(t, "draining", actions.Drain(t.Context()), nil)
		wantLeft(g, 100)
	})

	resending := pt.Config{Upstream: everyGate.Upstream + ", key_header: X-Key"}
	pt.Run(t, "a resend that is not sent keeps what the first attempt took, until that is resolved", resending, func(t *testing.T, g *pt.Gateway) {
		id := g.Approve(g.Do(spending(1, "20")))
		g.Tool.Answer(pt.Drop)
		unknown := g.Do(spending(1, "20")).WantUnknown()
		time.Sleep(6 * time.Minute)
		g.FailAt(1, "approval/", pt.Frozen)
		pt.Equal(t, "the outcome", g.Do(spending(1, "20")).Outcome, call.Unknown)
		time.Sleep(time.Minute)
		g.Do(probe(0, 81)).WantRefused(call.LimitExceeded) // and not locked
		request, _ := g.Approval(id)
		pt.Equal(t, "the approval", request.State, approval.Used)

		g.Resolve(unknown, call.NotRun)
		request, _ = g.Approval(id)
		pt.Equal(t, "the approval", request.State, approval.Approved)
		wantLeft(g, 100)
	})
	pt.Run(t, "a call that was delayed cannot give back what its resend has used", resending, func(t *testing.T, g *pt.Gateway) {
		id := g.Approve(g.Do(spending(1, "20")))
		g.Tool.Answer(pt.Drop, pt.OK)
		first := g.Do(spending(1, "20")).WantUnknown()
		p, action := g.Pipeline(), g.Action(first)
		g.Do(spending(1, "20")).WantFresh(200)

		pt.Equal(t, "giving back", p.GiveBackAsFirstCall(t.Context(), action), nil)
		request, _ := g.Approval(id)
		pt.Equal(t, "the approval", request.State, approval.Used)
		wantLeft(g, 80)
	})
}
