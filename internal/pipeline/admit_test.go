package pipeline_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

func TestRefusals(t *testing.T) {
	pt.Run(t, "a halt rule revokes the run", pt.Config{Top: `rules: [{name: trap, when: 'path == "/pay"', then: halt}]`}, func(t *testing.T, g *pt.Gateway) {
		g.Do(pt.Request{Target: "POST /pay", Run: "bad"}).WantRefused(call.Denied)
		g.Do(pt.Request{Target: "GET /orders", Run: "bad"}).WantRefused(call.Revoked)
		g.Do(pt.Request{Target: "GET /orders", Run: "good"}).WantFresh(200)
		pt.Equal(t, "notices", g.Notices(), 1)
	})
	pt.Run(t, "a write that holds a masked value", pt.Config{}, func(_ *testing.T, g *pt.Gateway) {
		g.Do(saying(pay, `{"token":"tgwxx****"}`)).WantRefused(call.InvalidArguments)
		g.Tool.WantSent(0)
	})
}

func TestObserveMode(t *testing.T) {
	const oneAnHour = "tools: {pay: {match: /pay, limits: [{per: all, window: 1h, max: 1}]}}"
	observing := pt.Config{Top: "mode: observe\nrules: [{name: large, when: 'args.amount > 100', then: deny}]", Upstream: oneAnHour}
	pt.Run(t, "a duplicate is noted and sent", observing, func(t *testing.T, g *pt.Gateway) {
		pt.Equal(t, "the first", g.Record(g.Do(spending(1, "1")).WantFresh(200)).Would, "")
		pt.Equal(t, "the second", g.Record(g.Do(spending(1, "1")).WantFresh(200)).Would, "replayed")
	})
	pt.Run(t, "a call that would be refused leaves no action and no charge", observing, func(t *testing.T, g *pt.Gateway) {
		for range 2 {
			pt.Equal(t, "the large call", g.Record(g.Do(pay).WantFresh(200)).Would, string(call.Denied))
		}
		pt.Equal(t, "a small call", g.Record(g.Do(spending(1, "1")).WantFresh(200)).Would, "")
	})
}

// slowResolver stands for an upstream that never says what its tools are.
type slowResolver struct {
	asked atomic.Int32
	// pinned makes the call fail if the upstream does not answer.
	pinned bool
}

func (r *slowResolver) Resolve(_ context.Context, _ *call.Call, breaker *call.Problem) (call.Result, *call.Problem) {
	if breaker != nil {
		return call.Result{}, nil
	}
	r.asked.Add(1)
	time.Sleep(slowToolTime)
	asked := call.Result{Outcome: call.Unknown, Err: errors.New("no answer"), TimedOut: true, Faulty: true}
	if r.pinned {
		return asked, call.CannotAsk("the tool", asked.Err)
	}
	return asked, nil
}

func (r *slowResolver) of(request pt.Request) pt.Request {
	request.Parsed.Resolver = r
	return request
}

func TestAskingTheUpstreamAboutACall(t *testing.T) {
	fragile := pt.Config{Upstream: "retries: 0, breaker: {failures: 2, cooldown: 1m}"}
	pt.Run(t, "comes after the call has its place", pt.Config{Top: "requests: {max_calls: 3}"}, func(t *testing.T, g *pt.Gateway) {
		r, refused := &slowResolver{}, 0
		for _, reply := range g.Together(20, func(int) pt.Request { return r.of(lookUp) }) {
			if reply.Problem != nil && reply.Problem.Rule == "requests.max_calls" {
				refused++
			}
		}
		pt.Equal(t, "calls that asked", r.asked.Load(), 3)
		pt.Equal(t, "calls that were refused", refused, 17)
	})
	pt.Run(t, "is not done for a caller who is revoked", pt.Config{}, func(t *testing.T, g *pt.Gateway) {
		r := &slowResolver{}
		g.Revoke("agent", "bot")
		g.Do(r.of(lookUp)).WantRefused(call.Revoked)
		pt.Equal(t, "calls that asked", r.asked.Load(), 0)
	})
	pt.Run(t, "is not done while the breaker is open, and replays still work", fragile, func(t *testing.T, g *pt.Gateway) {
		r := &slowResolver{}
		first := g.Do(pay).WantFresh(200)
		g.Tool.Answer(pt.Hang)
		for range 2 { // each counts once, although both its question and its attempt fail
			g.Do(r.of(lookUp)).WantProblem(call.UpstreamTimeout, call.Failed)
		}
		g.Do(r.of(lookUp)).WantRefused(call.CircuitOpen)
		g.Do(r.of(pay)).WantReplayOf(first)
		pt.Equal(t, "calls that asked", r.asked.Load(), 2)
	})
	pt.Run(t, "opens the breaker if its failure ends the call", fragile, func(t *testing.T, g *pt.Gateway) {
		r := &slowResolver{pinned: true}
		g.Do(r.of(lookUp)).WantRefused(call.Unavailable)
		g.Do(r.of(lookUp)).WantRefused(call.Unavailable)
		g.Do(r.of(lookUp)).WantRefused(call.CircuitOpen)
		pt.Equal(t, "calls that asked", r.asked.Load(), 2)
		g.Tool.WantSent(0)
	})
	pt.Run(t, "cannot be skipped by waiting until the breaker lets calls through", pt.Config{Upstream: fragile.Upstream + ", hold: 5m, tools: {pay: {match: /pay, approval: {}}}"}, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Unreachable, pt.Unreachable, pt.OK)
		g.Do(lookUp)
		g.Do(lookUp)
		answer, _ := g.Begin((&slowResolver{}).of(pay))
		time.Sleep(2 * time.Minute)
		pt.Equal(t, "approving", g.Decide(g.Approvals(approval.Pending)[0], approval.Approved, ""), nil)
		answer().WantRefused(call.CircuitOpen)
		g.Do(pay).WantFresh(200)
	})
	pt.Run(t, "counts as a wait", pt.Config{}, func(_ *testing.T, g *pt.Gateway) {
		answer, _ := g.Begin((&slowResolver{}).of(pay))
		g.Reload(pt.Config{Top: denyAll})
		answer().WantRefused(call.Unavailable)
		g.Tool.WantSent(0)
	})
}
