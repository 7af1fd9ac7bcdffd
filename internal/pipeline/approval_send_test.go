package pipeline_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

// sending returns a config in which the gateway sends approved calls to /pay. approval and tool have more keys of each.
func sending(approval, tool string) pt.Config {
	return pt.Config{Upstream: "retries: 0, hold: 1ms, tools: {pay: {match: /pay, approval: {send: true, " + approval + "}, " + tool + "}}"}
}

// wantPaid lets a minute pass, and fails the test unless the tool has had n calls to /pay by then.
func wantPaid(t *testing.T, g *pt.Gateway, n int) {
	t.Helper()
	time.Sleep(time.Minute)
	paid := 0
	for _, sent := range g.Tool.Ledger() {
		if sent.Target == pay.Target {
			paid++
		}
	}
	if paid != n {
		t.Fatalf("the tool has had %d payments, want %d", paid, n)
	}
}

func wantLeftToAgent(t *testing.T, g *pt.Gateway, id, why string) {
	t.Helper()
	request, _ := g.Approval(id)
	pt.Equal(t, "send", request.Send, false)
	wantText(t, "why it is not sent", request.NotSent, why)
}

func TestTheGatewaySendsAnApprovedCall(t *testing.T) {
	for name, request := range map[string]pt.Request{"with no key": pay, "with a key": keyed(pay, "k"), "in a run": {Target: pay.Target, Body: pay.Body, Run: "r"}} {
		pt.Run(t, name, sending("", "dedupe: {window: 10m}"), func(t *testing.T, g *pt.Gateway) {
			short := request
			short.TokenTTL = time.Second
			asked := g.Do(short)
			wantText(t, "the detail", asked.Problem.Detail, "the gateway sends it")
			time.Sleep(10 * time.Minute)
			id := g.Approve(asked)
			pt.Equal(t, "the body sent", g.Tool.WantSent(1)[0].Body, pay.Body)
			wantState(t, g, id, approval.Used)
			time.Sleep(2 * time.Hour)
			later := g.Do(request)
			pt.Equal(t, "a later call's answer", fmt.Sprint(later.Replayed, later.Body()), `true{"id":"obj_1"}`)
			g.Do(request).WantReplayOf(later)
			pt.Equal(t, "requests", len(g.Approvals("")), 1)
			g.Tool.WantSent(1)
		})
	}
	pt.Run(t, "by a rule", pt.Config{Top: `rules: [{name: buyer, when: 'path == "/pay"', then: require_approval, send: true}]`}, func(t *testing.T, g *pt.Gateway) {
		g.Approve(g.Do(pay))
		wantPaid(t, g, 1)
	})
	pt.Run(t, "for all the keys that asked", sending("", ""), func(t *testing.T, g *pt.Gateway) {
		askedFor(g.Do(keyed(pay, "a")))
		g.Approve(g.Do(keyed(pay, "b")))
		time.Sleep(time.Hour)
		first := g.Do(keyed(pay, "b"))
		pt.Equal(t, "the answer", first.Body(), `{"id":"obj_1"}`)
		g.Do(keyed(pay, "a")).WantReplayOf(first)
		wantPaid(t, g, 1)
	})
	twoPeople := sending("count: 2", "")
	twoPeople.Top = "admin: {operators: {a: {token: a-token-of-enough-characters-0123456789, can: [approve]}, b: {token: b-token-of-enough-characters-0123456789, can: [approve]}}}"
	pt.Run(t, "once it has enough approvals", twoPeople, func(t *testing.T, g *pt.Gateway) {
		id := g.Approve(g.Do(pay))
		wantPaid(t, g, 0)
		pt.Equal(t, "approving", g.DecideAs(config.Operator{Name: "b"}, id, approval.Approval, ""), nil)
		wantPaid(t, g, 1)
	})
	pt.Run(t, "once a reload has made them enough", twoPeople, func(t *testing.T, g *pt.Gateway) {
		id := g.Approve(g.Do(pay))
		g.Reload(sending("", ""))
		_, _, _, err := g.Pipeline().Reviews().Show(t.Context(), id, config.Operator{})
		pt.Equal(t, "opening", err, nil)
		wantPaid(t, g, 1)
	})
	pt.Run(t, "and again after a reload has asked for more", sending("", ""), func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Unreachable, pt.OK)
		id := g.Approve(g.Do(pay))
		g.Tool.WantSent(1)
		g.Reload(twoPeople)
		wantPaid(t, g, 1)
		wantState(t, g, id, approval.Pending)
		pt.Equal(t, "approving", g.DecideAs(config.Operator{Name: "b"}, id, approval.Approval, ""), nil)
		wantPaid(t, g, 2)
		wantState(t, g, id, approval.Used)
	})
	pt.Run(t, "when a limit lets it", sending("", "limits: [{per: agent, window: 30s, max: 1}]"), func(t *testing.T, g *pt.Gateway) {
		g.Approve(g.Do(pay))
		g.Approve(g.Do(saying(pay, `{"amount":1}`)))
		time.Sleep(29 * time.Second)
		g.Tool.WantSent(1)
		wantPaid(t, g, 2)
	})
	pt.Run(t, "but not again after its answer was lost", sending("", ""), func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop, pt.OK)
		g.Approve(g.Do(pay))
		time.Sleep(time.Hour)
		g.Do(pay).WantUnknown()
		wantPaid(t, g, 1)
	})
	pt.Run(t, "but not again after the tool refused it", sending("", `dedupe: {identity: "{{ args.order }}"}`), func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Status(422), pt.OK)
		id := g.Approve(g.Do(worded("wrong")))
		wantPaid(t, g, 1)
		wantLeftToAgent(t, g, id, "refused")
		g.Approve(g.Do(worded("corrected")))
		wantPaid(t, g, 2)
	})
}

func TestTheGatewayAndTheAgentMakeOneEffect(t *testing.T) {
	pt.Run(t, "agents that retry at that instant", sending("", "hold: 5s"), func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.After(time.Second, pt.OK))
		for round := range 10 {
			request := saying(pay, fmt.Sprintf(`{"amount":%d}`, round))
			g.Approve(g.Do(request))
			for _, reply := range g.Together(4, func(int) pt.Request { return request }) {
				pt.Equal(t, "the answer", reply.Body(), fmt.Sprintf(`{"id":"obj_%d"}`, round+1))
			}
			wantPaid(t, g, round+1)
		}
	})
	pt.Run(t, "an agent that still waits", sending("", "hold: 30s"), func(t *testing.T, g *pt.Gateway) {
		answer, _ := g.Begin(pay)
		pt.Equal(t, "approving", g.Decide(g.Approvals(approval.Pending)[0], approval.Approved, ""), nil)
		pt.Equal(t, "the answer", answer().Body(), `{"id":"obj_1"}`)
		wantPaid(t, g, 1)
	})
	pt.Run(t, "whichever of them finds the tool away", sending("", "breaker: {failures: 0}"), func(t *testing.T, g *pt.Gateway) {
		for round := range 10 {
			g.Tool.Answer(pt.After(5*time.Second, pt.Unreachable), pt.OK)
			request := saying(pay, fmt.Sprintf(`{"amount":%d}`, round))
			id := g.Approve(g.Do(request))
			g.Do(request)
			wantPaid(t, g, 2*round+2)
			wantState(t, g, id, approval.Used)
		}
	})
}

// switchable makes the tool unreachable until back is set. effects counts the calls that it has carried out.
func switchable(g *pt.Gateway) (back *atomic.Bool, effects *atomic.Int32) {
	back, effects = &atomic.Bool{}, &atomic.Int32{}
	g.Tool.Answer(func(ctx context.Context, sent pt.Sent) call.Result {
		if !back.Load() {
			return pt.Unreachable(ctx, sent)
		}
		effects.Add(1)
		return pt.OK(ctx, sent)
	})
	return back, effects
}

func TestAnApprovedCallWaitsForItsTool(t *testing.T) {
	for _, test := range []struct {
		name      string
		meanwhile func(t *testing.T, g *pt.Gateway, asked pt.Reply)
		state     approval.State
		// next is the problem of the agent's next call, if it has one.
		next call.Code
	}{
		{"and is sent", func(_ *testing.T, g *pt.Gateway, _ pt.Reply) { g.Do(pay).WantProblem(call.Queued, call.Pending) }, approval.Used, ""},
		{"until it expires", func(*testing.T, *pt.Gateway, pt.Reply) { time.Sleep(time.Hour) }, approval.Unclaimed, call.ApprovalPending},
		{"unless it is denied", func(t *testing.T, g *pt.Gateway, asked pt.Reply) {
			pt.Equal(t, "denying", g.Decide(askedFor(asked), approval.Denied, ""), nil)
			g.Do(pay).WantRefused(call.ApprovalDenied)
		}, approval.Denied, call.ApprovalDenied},
		{"unless it is cancelled", func(t *testing.T, g *pt.Gateway, asked pt.Reply) {
			_, err := g.Pipeline().Deliveries.Cancel(t.Context(), asked.CallID, "oncall", "a mistake")
			pt.Equal(t, "cancelling", err, nil)
		}, approval.Denied, call.ApprovalDenied},
		{"unless its agent is revoked", func(_ *testing.T, g *pt.Gateway, _ pt.Reply) { g.Revoke("agent", "bot") }, approval.Approved, call.Revoked},
		{"unless a rule denies it", func(_ *testing.T, g *pt.Gateway, _ pt.Reply) {
			g.Reload(sending("expires: 1h", "allow: args.amount < 100"))
		}, approval.Approved, call.Denied},
	} {
		pt.Run(t, test.name, sending("expires: 1h", ""), func(t *testing.T, g *pt.Gateway) {
			back, effects := switchable(g)
			asked := g.Do(pay)
			id := g.Approve(asked)
			time.Sleep(10*time.Minute + time.Millisecond)
			test.meanwhile(t, g, asked)
			back.Store(true)
			time.Sleep(10 * time.Minute)
			wantState(t, g, id, test.state)
			pt.Equal(t, "it had an effect", effects.Load() == 1, test.state == approval.Used)
			if reply := g.Do(pay); test.next != "" {
				reply.WantRefused(test.next)
			}
			pt.Equal(t, "open deliveries", g.Pipeline().Deliveries.Lengths(t.Context())["api"], 0)
			pt.Equal(t, "a second effect", effects.Load() > 1, false)
		})
	}
}

func TestAChangedObjectIsNotSent(t *testing.T) {
	old, changed := pt.JSON(200, `{"text":"old"}`), pt.JSON(200, `{"text":"new"}`)
	for name, reads := range map[string][]pt.Handler{"before the decision": {old, changed}, "after the decision": {old, old, changed}} {
		pt.Run(t, name, sending(`watch: {request: "GET /draft"}`, ""), func(t *testing.T, g *pt.Gateway) {
			g.Tool.Answer(reads...)
			id := askedFor(g.Do(pay))
			if err := g.Decide(id, approval.Approved, ""); err != nil && !strings.Contains(err.Error(), "outdated") {
				t.Fatal(err)
			}
			wantPaid(t, g, 0)
			outdated, _ := g.Approval(id)
			pt.Equal(t, "approving the successor", g.Decide(outdated.Successor, approval.Approved, ""), nil)
			wantPaid(t, g, 1)
			pt.Equal(t, "a later call is replayed", g.Do(pay).Replayed, true)
		})
	}
}
