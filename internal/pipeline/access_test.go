package pipeline_test

import (
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

const (
	denyAll      = "rules: [{name: frozen, when: 'true', then: deny}]"
	withholdAll  = "rules: [{name: secret, stage: result, when: 'status == 200', then: deny}]"
	approveAll   = "rules: [{name: careful, when: 'true', then: require_approval}]"
	denyOthers   = `rules: [{name: other, when: 'method == "DELETE"', then: deny}]`
	slowToolTime = 5 * time.Second
)

// wait is one way in which a call can be kept waiting.
type wait struct {
	upstream string
	// begin returns once the call is waiting. end ends the wait, and returns the call's answer.
	begin func(g *pt.Gateway, r pt.Request) (end func() pt.Reply)
}

// behind has the call wait for an earlier call, which is slow.
func behind(earlier pt.Request) func(*pt.Gateway, pt.Request) func() pt.Reply {
	return func(g *pt.Gateway, r pt.Request) func() pt.Reply {
		g.Tool.Answer(pt.After(slowToolTime, pt.Status(503)), pt.OK)
		g.Begin(earlier)
		answer, _ := g.Begin(r)
		return answer
	}
}

var waits = map[string]wait{
	"an equal call": {"retries: 0", behind(pay)},
	"a lock":        {"retries: 0, tools: {pay: {match: /pay, lock: all}}", behind(from(pay, "other"))},
	"a queue":       {"retries: 0, concurrency: {max: 1, queue: 1}", behind(from(pay, "other"))},
	"a retry": {"retries: 1", func(g *pt.Gateway, r pt.Request) func() pt.Reply {
		g.Tool.Answer(pt.Unreachable, pt.OK)
		answer, _ := g.Begin(r)
		return answer
	}},
	"an approval": {"retries: 0, tools: {pay: {match: /pay, approval: {}}}", func(g *pt.Gateway, r pt.Request) func() pt.Reply {
		g.Tool.Answer(pt.Unreachable, pt.OK)
		g.Do(pt.Request{Target: "POST /other"}) // so that the ledger begins as for the other waits
		answer, _ := g.Begin(r)
		return func() pt.Reply {
			_ = g.Decide(g.Approvals(approval.Pending)[0], approval.Approved, "") // the answer shows whether it worked
			return answer()
		}
	}},
}

func TestACallThatWaitedMeetsTheNewConfig(t *testing.T) {
	for name, w := range waits {
		before := pt.Config{Upstream: "hold: 30s, " + w.upstream}
		reloaded := func(g *pt.Gateway, r pt.Request, top string) pt.Reply {
			end := w.begin(g, r)
			g.Reload(pt.Config{Top: top, Upstream: before.Upstream})
			return end()
		}
		pt.Run(t, name+"/a rule against it", before, func(t *testing.T, g *pt.Gateway) {
			pt.Equal(t, "the outcome", reloaded(g, pay, denyAll).Outcome, call.NotRun)
			g.Tool.WantSent(1)
		})
		pt.Run(t, name+"/a rule about other calls", before, func(t *testing.T, g *pt.Gateway) {
			reply := reloaded(g, pay, denyOthers).WantFresh(200)
			pt.Equal(t, "the policy on record", g.Record(reply).PolicyVersion, g.Pipeline().Config.Policy.Version)
		})
		pt.Run(t, name+"/a rule on its answer", before, func(t *testing.T, g *pt.Gateway) {
			pt.Equal(t, "what the agent got", reloaded(g, pay, withholdAll).WantProblem(call.ResultWithheld, call.Done).Body(), "")
			pt.Equal(t, "the answer could have been relayed", !g.Tool.WantSent(2)[1].Attempt.Whole, false)
		})
		pt.Run(t, name+"/a rule on an answer that may come later", before, func(t *testing.T, g *pt.Gateway) {
			task := pay
			task.Parsed.ResultMayComeLater = true
			pt.Equal(t, "the outcome", reloaded(g, task, withholdAll).Outcome, call.NotRun)
			g.Tool.WantSent(1)
		})
	}
	pt.Run(t, "a replay is judged by the new rules", pt.Config{Upstream: "hold: 30s"}, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.After(slowToolTime, pt.OK))
		first, _ := g.Begin(pay)
		retry, _ := g.Begin(pay)
		g.Reload(pt.Config{Top: withholdAll, Upstream: "hold: 30s"})
		first().WantFresh(200) // it was already on its way
		retry().WantProblem(call.ResultWithheld, call.Done)
	})
	retry := waits["a retry"]
	for name, change := range map[string]struct {
		before, after string
		want          call.Outcome
	}{
		"a rule on answers that is gone":   {withholdAll, "", call.Done},
		"a new need for approval":          {"", approveAll, call.NotRun},
		"the end of observe mode":          {"mode: observe", "", call.NotRun},
		"observe mode, with a rule to try": {"", "mode: observe\n" + denyAll, call.Done},
	} {
		pt.Run(t, name, pt.Config{Top: change.before, Upstream: retry.upstream}, func(t *testing.T, g *pt.Gateway) {
			end := retry.begin(g, pay)
			g.Reload(pt.Config{Top: change.after, Upstream: retry.upstream})
			reply := end()
			pt.Equal(t, "the outcome", reply.Outcome, change.want)
			pt.Equal(t, "the agent got the tool's answer", reply.Response != nil, change.want == call.Done)
		})
	}
}

func TestACallThatWaitedMeetsARevocation(t *testing.T) {
	for name, w := range waits {
		pt.Run(t, name, pt.Config{Upstream: "hold: 30s, " + w.upstream}, func(t *testing.T, g *pt.Gateway) {
			end := w.begin(g, pay)
			g.Revoke("agent", "bot")
			end().WantRefused(call.Revoked)
			time.Sleep(slowToolTime)
			pt.Equal(t, "requests", len(g.Tool.Ledger()), 1)
		})
	}
}

func TestACallThatWaitedNeedsAValidToken(t *testing.T) {
	pt.Run(t, "it expires while the call waits for a lock", pt.Config{Upstream: "hold: 20m, timeout: 20m, tools: {pay: {match: /pay, lock: all}}"}, func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.After(10*time.Minute, pt.OK))
		g.Begin(from(pay, "other"))
		shortLived := pay
		shortLived.TokenTTL = time.Minute
		g.Do(shortLived).WantRefused(call.Unauthenticated)
		g.Tool.WantSent(1)
	})
}

func TestACallThatLostItsAccessGetsNoFallback(t *testing.T) {
	const spare = "retries: 1, fallback: [{url: 'https://spare.example'}]"
	pt.Run(t, "a new rule refuses its retry", pt.Config{Upstream: spare}, func(t *testing.T, g *pt.Gateway) {
		end := waits["a retry"].begin(g, pay)
		g.Reload(pt.Config{Top: denyAll, Upstream: spare})
		pt.Equal(t, "the outcome", end().Outcome, call.NotRun)
		wantRoute(t, g, "tool")
	})
}
