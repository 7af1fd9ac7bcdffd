package pipeline_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

func spending(order int, amount string) pt.Request {
	return saying(pay, fmt.Sprintf(`{"order":%d,"amount":%s}`, order, amount))
}

func TestLimits(t *testing.T) {
	budget := pt.Config{Upstream: "retries: 0, tools: {pay: {match: /pay, limits: [{per: agent, window: 10m, max: 100, cost: args.amount}]}}"}
	pt.Run(t, "replays, failures and what did not run are free", budget, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Status(400), pt.Status(503), pt.OK)
		g.Do(spending(1, "60")).WantFresh(400)
		g.Do(spending(1, "60")).WantFresh(503)
		first := g.Do(spending(1, "60")).WantFresh(200)
		g.Do(spending(2, "-60")).WantRefused(call.Denied)
		pt.Equal(t, "the wait for what can never fit", g.Do(spending(2, "101")).WantRefused(call.LimitExceeded).Problem.RetryAfter, 0)
		g.Do(spending(2, "40.01")).WantRefused(call.LimitExceeded)
		g.Do(spending(1, "60")).WantReplayOf(first)
		g.Do(spending(2, "40")).WantFresh(200)
		g.Do(spending(1, "60")).WantReplayOf(first)
		g.Tool.WantSent(4)
	})
	pt.Run(t, "there is room when the refusal said there would be", budget, func(t *testing.T, g *pt.Gateway) {
		g.Do(spending(1, "100")).WantFresh(200)
		wait := g.Do(spending(2, "1")).WantRefused(call.LimitExceeded).Problem.RetryAfter
		pt.Equal(t, fmt.Sprint(wait, " is the window and at most one slot"), wait >= 10*time.Minute && wait <= 10*time.Minute+10*time.Second, true)
		time.Sleep(wait - time.Second)
		g.Do(spending(2, "1")).WantRefused(call.LimitExceeded)
		time.Sleep(2 * time.Second)
		g.Do(spending(2, "100")).WantFresh(200)
	})
	pt.Run(t, "an unknown action counts until it is resolved as not run", budget, func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop, pt.Drop, pt.OK)
		done, notRun := g.Do(spending(1, "50")).WantUnknown(), g.Do(spending(2, "50")).WantUnknown()
		g.Resolve(done, call.Done)
		g.Do(spending(3, "50")).WantRefused(call.LimitExceeded)
		g.Resolve(notRun, call.NotRun)
		g.Do(spending(3, "50")).WantFresh(200)
		g.Do(spending(4, "1")).WantRefused(call.LimitExceeded)
	})
	pt.Run(t, "a resend reuses the first attempt's charge", pt.Config{Upstream: "retries: 0, tools: {pay: {match: /pay, key_header: X-Key, limits: [{per: agent, window: 1h, max: 2}]}}"}, func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop, pt.Status(400), pt.OK)
		g.Do(spending(1, "1")).WantUnknown()
		g.Do(spending(1, "1")).WantUnknown()
		g.Do(spending(1, "1")).WantFresh(200)
		g.Do(spending(2, "1")).WantFresh(200)
		g.Do(spending(3, "1")).WantRefused(call.LimitExceeded)
		g.Tool.WantSent(4)
	})
	pt.Run(t, "a read counts, also one that is cut off", pt.Config{Upstream: "retries: 0, tools: {look: {match: /orders, limits: [{per: all, window: 1m, max: 2}]}}"}, func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Unreachable, pt.Drop, pt.OK)
		g.Do(lookUp).WantRefused(call.UpstreamUnreachable)
		g.Do(lookUp).WantProblem(call.UpstreamUnreachable, call.Failed)
		g.Do(lookUp).WantFresh(200)
		g.Do(from(lookUp, "other")).WantRefused(call.LimitExceeded)
	})
	pt.Run(t, "calls that come together do not pass it", budget, func(_ *testing.T, g *pt.Gateway) {
		g.Together(30, func(i int) pt.Request { return spending(i, "10") })
		g.Tool.WantSent(10)
	})
}

func TestLoops(t *testing.T) {
	looping := pt.Config{Upstream: "retries: 0, loop: {repeats: 3}"}
	pt.Run(t, "fresh keys do not hide a loop", looping, func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Status(400))
		for i := range 3 {
			g.Do(keyed(pay, fmt.Sprint(i))).WantFresh(400)
		}
		g.Do(keyed(pay, "k")).WantRefused(call.LoopDetected)
		g.Do(pay).WantRefused(call.LoopDetected)
		g.Tool.WantSent(3)
		g.Do(from(pay, "other")).WantFresh(400)
		g.Do(keyed(spending(1, "1"), "k")).WantFresh(400)
	})
	pt.Run(t, "a success starts the count again", looping, func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Status(400), pt.Status(400), pt.OK, pt.Status(400))
		for i, status := range []int{400, 400, 200, 400, 400, 400} {
			g.Do(keyed(pay, fmt.Sprint(i))).WantFresh(status)
		}
		g.Do(keyed(pay, "k")).WantRefused(call.LoopDetected)
	})
}

func TestLocks(t *testing.T) {
	locking := func(more string) pt.Config {
		return pt.Config{Upstream: `retries: 0, timeout: 1m, tools: {pay: {match: /pay, lock: "{{ args.order }}", ` + more + `}}`}
	}
	order := saying(pay, `{"order":"a"}`)
	rival := from(saying(pay, `{"order":"A"}`), "rival")
	pt.Run(t, "writes run one at a time", locking("hold: 30s"), func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.After(time.Second, pt.OK))
		for _, reply := range g.Together(12, func(i int) pt.Request { return from(order, fmt.Sprint("agent", i)) }) {
			reply.WantFresh(200)
		}
		ledger := g.Tool.WantSent(12)
		for i := 1; i < len(ledger); i++ {
			pt.Equal(t, "a write began before the last had ended", ledger[i].Time.Sub(ledger[i-1].Time) < time.Second, false)
		}
	})
	pt.Run(t, "it is held for all of a long write, also once its agent has left", locking("hold: 1s"), func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.After(55*time.Second, pt.OK), pt.OK)
		answer, hangUp := g.Begin(order)
		hangUp()
		time.Sleep(50 * time.Second)
		g.Do(rival).WantRefused(call.Locked)
		g.Do(saying(pay, `{"order":"b"}`)).WantFresh(200)
		answer()
		g.Do(rival).WantFresh(200)
		g.Tool.WantSent(3)
	})
	pt.Run(t, "a refusal frees it", locking("hold: 1ms"), func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Status(400), pt.OK)
		g.Do(order).WantFresh(400)
		g.Do(rival).WantFresh(200)
	})
	pt.Run(t, "an unknown action keeps it from all but its own resend", locking("hold: 1s, key_header: X-Key"), func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop, pt.OK)
		g.Do(order).WantUnknown()
		g.Do(rival).WantRefused(call.Locked)
		g.Do(order).WantFresh(200)
		g.Do(rival).WantFresh(200)
	})
	pt.Run(t, "an action that was resolved as not run keeps it for its own retry", locking("hold: 1s"), func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop, pt.OK)
		g.Resolve(g.Do(order), call.NotRun)
		g.Do(rival).WantRefused(call.Locked)
		g.Do(order).WantFresh(200)
		g.Do(rival).WantFresh(200)
	})
	pt.Run(t, "an unknown action keeps it for one more time-out", locking("hold: 1ms"), func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop, pt.OK)
		g.Do(order).WantUnknown()
		time.Sleep(59 * time.Second)
		g.Do(rival).WantRefused(call.Locked)
		time.Sleep(2 * time.Second)
		g.Do(rival).WantFresh(200)
	})
}

func TestQueue(t *testing.T) {
	queueing := pt.Config{Upstream: "hold: 10s, concurrency: {max: 1, queue: 1}, tools: {pay: {match: /pay, limits: [{per: all, window: 1h, max: 3}]}}"}
	pt.Run(t, "one call runs, one waits, and the next is refused and charged nothing", queueing, func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.After(time.Second, pt.OK))
		running, _ := g.Begin(saying(pay, "1"))
		waiting, _ := g.Begin(saying(pay, "2"))
		g.Do(saying(pay, "3")).WantRefused(call.LimitExceeded)
		g.Tool.WantSent(1)
		running().WantFresh(200)
		waiting().WantFresh(200)
		g.Do(saying(pay, "3")).WantFresh(200)
	})
	pt.Run(t, "a call waits no longer than its hold", queueing, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.After(20*time.Second, pt.OK))
		running, _ := g.Begin(saying(pay, "1"))
		began := time.Now()
		g.Do(saying(pay, "2")).WantRefused(call.LimitExceeded)
		pt.Equal(t, "the wait", time.Since(began), 10*time.Second)
		running().WantFresh(200)
	})
}
