package test

import (
	"fmt"
	"net/http"
	"strconv"
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

func spending(order int, amount string) string {
	return fmt.Sprintf(`{"order":%d,"amount":%s}`, order, amount)
}

func TestLimitsHoldAcrossReplicas(t *testing.T) {
	t.Parallel()
	tool, tools := rig.NewTool(t, nil), ""
	for _, per := range []string{"agent", "user", "run", "all"} {
		tools += fmt.Sprintf("%s: {match: POST /%[1]s, limits: [{per: %[1]s, window: 24h, max: 0.3, cost: args.amount}]},", per)
	}
	c := rig.Config{Store: rig.Redis(t), URL: tool.URL, Upstream: "tools: {" + tools + "}"}
	replicas := []*rig.Gateway{rig.Start(t, c), rig.Start(t, c)}

	// The calls come from two agents, for three users, in four runs.
	sent := 0
	for per, parties := range map[string]int{"all": 1, "agent": 2, "user": 3, "run": 4} {
		for _, reply := range rig.Together(24, func(i int) rig.Reply {
			caller := actingFor(fmt.Sprint("user", i%3), fmt.Sprint("agent", i%2))
			return replicas[i/12].Call("POST", "/"+per, spending(i, "0.1"), caller, fmt.Sprint("Toolgw-Run: run", i%4))
		}) {
			if reply.Status != http.StatusCreated {
				reply.WantProblem(429, "limit_exceeded")
			}
		}
		sent += 3 * parties
		tool.WantEffects(sent)
	}
	for _, path := range []string{"/user", "/run"} { // with neither, the agent is counted
		replicas[0].Call("POST", path, spending(1, "0.3")).WantFresh(201)
		replicas[1].Call("POST", path, spending(2, "0.1")).WantProblem(429, "limit_exceeded")
		replicas[1].Call("POST", path, spending(2, "0.1"), rig.As("other")).WantFresh(201)
	}
}

// TestWhatALimitCounts covers the real stores and the headers of a refusal. The logic is tested in internal/pipeline.
func TestWhatALimitCounts(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		fixture := rig.NewFixture(t, rig.Config{Store: store, Upstream: `retries: 0, not_run_on: [503], tools: {
			pay: {match: "/pay/*", limits: [{per: run, window: 1h, max: 100, cost: args.amount}]},
			brief: {match: "/brief/*", limits: [{per: all, window: 1s, max: 1}]}}`})
		limitRefunds(fixture)
	})
}

func limitRefunds(fixture *rig.Fixture) {
	pay := func(s *rig.Scenario, order int, amount string) rig.Reply {
		return s.Post(spending(order, amount), "Toolgw-Run: "+s.Path)
	}
	fixture.Scenario("pay", "replays, failures and what did not run are free", func(s *rig.Scenario) {
		s.Answer(rig.JSON(400, "{}"), rig.JSON(503, "{}"), rig.Created)
		pay(s, 1, "60").WantFresh(400)
		pay(s, 1, "60").WantFresh(503)
		first := pay(s, 1, "60").WantFresh(201)
		pay(s, 2, "-60").WantProblem(403, "denied")
		pay(s, 2, "101").WantProblem(429, "limit_exceeded").WantHeader("Retry-After", "")
		refused := pay(s, 2, "40.01").WantProblem(429, "limit_exceeded").WantOutcome("not_run").WantHeader("X-Should-Retry", "false")
		seconds, _ := strconv.Atoi(refused.Header.Get("Retry-After"))
		rig.Equal(s.T, fmt.Sprint("Retry-After is about an hour: ", seconds), seconds > 3500 && seconds <= 3660, true)
		pay(s, 1, "60").WantReplayOf(first)
		pay(s, 2, "40").WantFresh(201)
		pay(s, 1, "60").WantReplayOf(first)
		s.WantSent(4)
	})
	fixture.Scenario("brief", "reads count, and a window passes", func(s *rig.Scenario) {
		var reply rig.Reply
		rig.Until(s.T, "a read is limited", func() bool { reply = s.Get(); return reply.Status != 200 })
		reply.WantProblem(429, "limit_exceeded").WantHeader("X-Should-Retry", "true")
		rig.Until(s.T, "there is room again", func() bool { return s.Get().Status == 200 })
	})
}

func TestQueue(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		tool := rig.NewTool(t, nil)
		g := rig.Start(t, rig.Config{Store: store, URL: tool.URL, Upstream: "hold: 1m, concurrency: {max: 1, queue: 1}"})
		// fill has one call run and two more come, of which one finds room to wait.
		fill := func(path string) (waiting <-chan rig.Reply, waitingBody, refusedBody string, release func()) {
			held, release := rig.Held(t)
			tool.Answer(held)
			before := len(tool.Requests())
			g.Begin("POST", path, refund)
			tool.AwaitRequests(before + 1)
			one, _ := g.Begin("POST", path, "1")
			two, _ := g.Begin("POST", path, "2")
			select {
			case reply := <-one:
				reply.WantProblem(429, "limit_exceeded")
				return two, "2", "1", release
			case reply := <-two:
				reply.WantProblem(429, "limit_exceeded")
				return one, "1", "2", release
			}
		}

		waiting, _, refused, release := fill("/turns")
		tool.WantEffects(1)
		release()
		rig.Receive(t, "the queued call", waiting).WantFresh(201)
		g.Call("POST", "/turns", refused).WantFresh(201)

		_, queued, _, release := fill("/crash")
		g.Crash()
		release()
		g.Call("POST", "/crash", queued).WantFresh(201)
		g.Call("POST", "/crash", refund).WantProblem(409, "outcome_unknown")
		tool.WantEffects(5)
		rig.Equal(t, "unknown actions", len(openCalls(g, "unknown")), 1)
	})
}
