package pipeline_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/recovery/resume"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

var rewordedPay = saying(pay, `{"amount":500,"memo":"again"}`)

func TestALaunchThatLeavesThePath(t *testing.T) {
	pt.Run(t, "is shown the earlier write, and can go on with the token", noRetries, func(t *testing.T, g *pt.Gateway) {
		playLaunch(g, 1, pay)
		began := time.Now()
		refused := g.Do(inLaunch(2, rewordedPay)).WantRefused(call.Diverged)
		pt.Equal(t, "the wait", time.Since(began), 3*time.Second)
		wantText(t, "the refusal", refused.Problem.Detail, "POST /pay", `"amount":500`, "obj_1")
		wantNoSecret(t, "the record", g.Record(refused).Detail, "obj_1")
		playLaunch(g, 2, repeating(saying(pay, "{}"), refused))[0].WantRefused(call.Diverged)
		meant := playLaunch(g, 2, repeating(rewordedPay, refused), repeating(rewordedPay, refused))
		meant[1].WantReplayOf(meant[0].WantFresh(200))
		wantResumed(g, 3, meant, repeating(rewordedPay, refused))
		g.Tool.WantSent(2)
	})
	pt.Run(t, "waits for a parallel call to ask", noRetries, func(t *testing.T, g *pt.Gateway) {
		first := playLaunch(g, 1, pay)
		answer, _ := g.Begin(inLaunch(2, rewordedPay))
		time.Sleep(time.Second)
		wantResumed(g, 2, first, pay)
		answer().WantFresh(200)
	})
	pt.Run(t, "still reads, sets and makes writes with a key", noRetries, func(t *testing.T, g *pt.Gateway) {
		playLaunch(g, 1, pay)
		for _, reply := range playLaunch(g, 2, lookUp, pt.Request{Target: "PATCH /claims/1", Body: "{}"}, keyed(rewordedPay, "invoice-2")) {
			reply.WantFresh(200)
		}
	})
	pt.Run(t, "is held although its SDK makes up keys", noRetries, func(t *testing.T, g *pt.Gateway) {
		playLaunch(g, 1, keyed(pay, "stripe-node-retry-1"))
		refused := playLaunch(g, 2, keyed(rewordedPay, "stripe-node-retry-2"))[0].WantRefused(call.Diverged)
		playLaunch(g, 2, repeating(keyed(rewordedPay, "stripe-node-retry-3"), refused))[0].WantFresh(200)
	})
	pt.Run(t, "asks no operator, while one on the path gets its old decisions", pt.Config{Upstream: "hold: 1ms, tools: {pay: {match: POST /pay, approval: {}}}"}, func(t *testing.T, g *pt.Gateway) {
		denied, waiting := saying(pay, "1"), saying(pay, "2")
		first := playLaunch(g, 1, denied, waiting, pt.Request{Target: "POST /letters", Body: "{}"})
		pt.Equal(t, "the error", g.Decide(first[0].Problem.ApprovalID, approval.Denied, ""), nil)
		second := playLaunch(g, 2, denied, waiting, rewordedPay)
		second[0].WantRefused(call.ApprovalDenied)
		second[2].WantRefused(call.Diverged)
		pt.Equal(t, "the open requests", len(g.Approvals(approval.Pending)), 1)
		g.Approve(second[1])
		playLaunch(g, 2, waiting)[0].WantRefused(call.Diverged) // the letter has still not been asked for
		g.Tool.WantSent(1)
	})
	pt.Run(t, "is held by a call that the gateway sends once it is approved", sending("", "dedupe: {window: 1m}"), func(t *testing.T, g *pt.Gateway) {
		asked := playLaunch(g, 1, pay)[0]
		playLaunch(g, 2, rewordedPay)[0].WantRefused(call.Diverged)
		g.Approve(asked)
		wantPaid(t, g, 1)
		playLaunch(g, 2, rewordedPay)[0].WantRefused(call.Diverged)
		paid := playLaunch(g, 2, pay, pay, rewordedPay)
		pt.Equal(t, "the result", paid[1].WantReplayOf(paid[0]).Body(), `{"id":"obj_1"}`)
		pt.Equal(t, "the error", g.Decide(paid[2].WantRefused(call.ApprovalPending).Problem.ApprovalID, approval.Denied, ""), nil)
		wantResumed(g, 3, paid, pay)
		playLaunch(g, 3, saying(pay, "3"))[0].WantRefused(call.ApprovalPending)
	})
	pt.Run(t, "is not held by the request of a call that its agent then sent", sending("", ""), func(t *testing.T, g *pt.Gateway) {
		g.Approve(playLaunch(g, 1, pay)[0])
		wantResumed(g, 2, playLaunch(g, 1, pay), pay)
		playLaunch(g, 2, rewordedPay)[0].WantRefused(call.ApprovalPending)
		wantPaid(t, g, 1)
	})
	pt.Run(t, "gets no token if the tool never repeats", pt.Config{Upstream: "dedupe: {repeat: never}"}, func(t *testing.T, g *pt.Gateway) {
		playLaunch(g, 1, pay)
		pt.Equal(t, "the token", playLaunch(g, 2, rewordedPay)[0].WantRefused(call.Diverged).Repeat, "")
	})
	pt.Run(t, "is not shown a result that a rule judges", pt.Config{Top: `rules: [{name: no-ids, stage: result, when: has(result.id), then: deny}]`}, func(t *testing.T, g *pt.Gateway) {
		playLaunch(g, 1, pay)[0].WantProblem(call.ResultWithheld, call.Done)
		wantNoSecret(t, "the refusal", playLaunch(g, 2, rewordedPay)[0].WantRefused(call.Diverged).Problem.Detail, "obj_1")
	})
	pt.Run(t, "is not held by a write that a new config knows in other words", noRetries, func(t *testing.T, g *pt.Gateway) {
		first := playLaunch(g, 1, rewordedPay)
		g.Reload(pt.Config{Upstream: "dedupe: {ignore: [args.memo], answer: notice}"})
		wantResumed(g, 2, first, rewordedPay)
		playLaunch(g, 2, saying(pay, "{}"))[0].WantFresh(200)
	})
}

func TestAnEarlierLaunchsWriteIsNotSentAgain(t *testing.T) {
	const window = "retries: 0, dedupe: {window: 1m}, tools: {ship: {match: POST /ship, dedupe: {identity: '{{ args.order }}'}}}"
	ship := pt.Request{Target: "POST /ship", Body: `{"order":7}`}
	pt.Run(t, "after its window, by a launch that is live", pt.Config{Upstream: window}, func(t *testing.T, g *pt.Gateway) {
		steps := []pt.Request{pay, keyed(rewordedPay, "k"), ship}
		first := playLaunch(g, 1, steps...)
		time.Sleep(5 * time.Minute)
		playLaunch(g, 2, pt.Request{Target: "PUT /flag", Body: "{}"})[0].WantFresh(200)
		for _, reply := range playLaunch(g, 2, keyed(pay, "k"), saying(ship, `{"order":7,"fast":true}`)) {
			reply.WantRefused(call.Duplicate)
		}
		wantResumed(g, 2, first, steps...)
		playLaunch(g, 2, pay)[0].WantRefused(call.Duplicate)
		g.Tool.WantSent(4)
		time.Sleep(2 * time.Minute)
		playLaunch(g, 2, pay)[0].WantFresh(200) // the launch has had the answer for a whole window
	})
	pt.Run(t, "while it runs: the new launch gets its answer", pt.Config{Upstream: "dedupe: {by: retry}"}, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.After(10*time.Second, pt.OK))
		for i, r := range []pt.Request{pay, prompt("go")} {
			answer, kill := g.Begin(inLaunch(2*i+1, r))
			kill()
			second := playLaunch(g, 2*i+2, r, r)
			second[0].WantReplayOf(answer())
			second[1].WantFresh(200)
		}
	})
	pt.Run(t, "while it runs: new wording is held", noRetries, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.After(10*time.Second, pt.OK))
		g.Begin(inLaunch(1, pay))
		wantText(t, "the refusal", playLaunch(g, 2, rewordedPay)[0].WantRefused(call.Diverged).Problem.Detail, "(pending)")
	})
	for outcome, then := range map[call.Outcome]func(pt.Reply){
		call.Done:   func(r pt.Reply) { r.WantProblem(call.Duplicate, call.Done) },
		call.NotRun: func(r pt.Reply) { r.WantFresh(200) },
	} {
		pt.Run(t, "while it is unknown, until it is resolved as "+string(outcome), pt.Config{Upstream: window}, func(t *testing.T, g *pt.Gateway) {
			random := func(n string) pt.Request { return keyed(pay, "0b0e7a52-3c1d-4f6a-9b1e-11111111111"+n) }
			g.Tool.Answer(pt.Drop, pt.OK)
			lost := playLaunch(g, 1, random("1"))[0]
			playLaunch(g, 2, rewordedPay)[0].WantRefused(call.Diverged)
			for _, reply := range playLaunch(g, 2, random("2"), random("3")) {
				reply.WantUnknown()
			}
			g.Tool.WantSent(1)
			g.Resolve(lost, outcome)
			time.Sleep(5 * time.Minute)
			then(playLaunch(g, 3, random("4"))[0])
			playLaunch(g, 3, rewordedPay)[0].WantFresh(200)
		})
	}
	pt.Run(t, "unless it is unknown and safe to resend", pt.Config{Upstream: "retries: 0, key_header: Idempotency-Key"}, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop, pt.OK)
		playLaunch(g, 1, pay)
		second := playLaunch(g, 2, pay, rewordedPay)
		ledger := g.Tool.WantSent(3)
		pt.Equal(t, "the key of the resend", ledger[1].Attempt.Key, ledger[0].Attempt.Key)
		wantResumed(g, 3, second, pay, rewordedPay)
	})
	pt.Run(t, "but a model call whose answer was lost is", noRetries, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop, pt.OK)
		playLaunch(g, 1, prompt("go"))
		wantResumed(g, 3, []pt.Reply{playLaunch(g, 2, prompt("go"))[0].WantFresh(200)}, prompt("go"))
	})
	pt.Run(t, "if its answer was too large", pt.Config{Upstream: window, Top: "requests: {max_stored: 1KiB}"}, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.JSON(200, `"`+strings.Repeat("x", 2000)+`"`))
		put := pt.Request{Target: "PUT /flag", Body: "{}"}
		first := playLaunch(g, 1, pay, put, prompt("go"), lookUp)
		time.Sleep(5 * time.Minute)
		for _, reply := range playLaunch(g, 2, pay, put) {
			wantText(t, "the refusal", reply.WantProblem(call.Duplicate, call.Done).Problem.Detail, "too large")
		}
		wantResumed(g, 2, first[2:], prompt("go"))
		playLaunch(g, 2, lookUp)[0].WantFresh(200)
	})
}

func TestFencing(t *testing.T) {
	pt.Run(t, "goes by when the store first saw a launch, for each agent", noRetries, func(t *testing.T, g *pt.Gateway) {
		for _, n := range []int{9, 5, 7} {
			playLaunch(g, n, lookUp)
		}
		playLaunch(g, 9, from(lookUp, "other"))[0].WantFresh(200)
		for _, n := range []int{9, 5} {
			pt.Equal(t, "the rule", playLaunch(g, n, withHeader(pay, "X-Api-Key", "another"))[0].WantRefused(call.Revoked).Problem.Rule, resume.RuleFenced)
		}
		playLaunch(g, 7, pay)[0].WantFresh(200)
	})
	for name, gate := range map[string]string{"lock": "tools: {pay: {match: POST /pay, lock: one}}", "queue": "concurrency: {max: 1}"} {
		pt.Run(t, "stops a write that waits for a "+name, pt.Config{Upstream: gate}, func(t *testing.T, g *pt.Gateway) {
			g.Tool.Answer(pt.After(time.Second, pt.OK))
			g.Begin(from(rewordedPay, "other"))
			waiting, _ := g.Begin(inLaunch(1, pay))
			next, _ := g.Begin(inLaunch(2, saying(pay, "{}")))
			waiting().WantRefused(call.Revoked)
			next().WantFresh(200)
			g.Tool.WantSent(2)
		})
	}
	pt.Run(t, "stops a write that waits for approval, and leaves that to the next launch", pt.Config{Upstream: "tools: {pay: {match: POST /pay, approval: {}}}"}, func(t *testing.T, g *pt.Gateway) {
		asked := playLaunch(g, 1, pay)[0]
		waiting, _ := g.Begin(inLaunch(1, pay))
		playLaunch(g, 2, lookUp)
		g.Approve(asked)
		waiting().WantRefused(call.Revoked)
		playLaunch(g, 2, pay)[0].WantFresh(200)
		g.Tool.WantSent(2)
	})
	pt.Run(t, "needs a run", noRetries, func(t *testing.T, g *pt.Gateway) {
		wantText(t, "the refusal", g.Do(pt.Request{Target: "GET /orders", Launch: "1"}).WantRefused(call.BadRequest).Problem.Detail, "no run")
	})
}

func TestKeptAnswersExpire(t *testing.T) {
	config := pt.Config{Top: "runs: {keep: 1m}"}
	deleteExpired := func(t *testing.T, g *pt.Gateway) {
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { g.Pipeline().Launches.Run(ctx, func() time.Duration { return time.Minute }) })
		t.Cleanup(func() { cancel(); running.Wait() })
	}
	pt.Run(t, "not while any agent keeps the run active", config, func(t *testing.T, g *pt.Gateway) {
		deleteExpired(t, g)
		first := playLaunch(g, 1, lookUp, pay)
		for range 10 {
			time.Sleep(50 * time.Second)
			playLaunch(g, 1, from(lookUp, "other"))
		}
		wantResumed(g, 2, first, lookUp, pay)
	})
	pt.Run(t, "a new launch is told so, even before they are deleted", config, func(t *testing.T, g *pt.Gateway) {
		playLaunch(g, 1, pay)
		time.Sleep(2 * time.Minute)
		for range 2 {
			refused := playLaunch(g, 2, rewordedPay)[0].WantRefused(call.Denied)
			wantText(t, "the refusal", refused.Problem.Detail, "expired", "--no-replay")
			deleteExpired(t, g)
			time.Sleep(time.Minute)
		}
		playLaunch(g, 1, lookUp)[0].WantFresh(200)
		playLaunch(g, 3, lookUp)[0].WantRefused(call.Denied)
	})
	pt.Run(t, "a launch that was still replaying is told so too", config, func(t *testing.T, g *pt.Gateway) {
		deleteExpired(t, g)
		playLaunch(g, 1, lookUp, pay)
		playLaunch(g, 2, lookUp)
		time.Sleep(2 * time.Minute)
		playLaunch(g, 2, rewordedPay)[0].WantRefused(call.Denied)
	})
}
