package pipeline_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

// wantOneKey fails the test unless all attempts carried the same idempotency key to the tool.
func wantOneKey(t *testing.T, ledger []pt.Sent) {
	t.Helper()
	for _, sent := range ledger {
		if key := sent.Attempt.Key; key == "" || key != ledger[0].Attempt.Key {
			t.Errorf("request %d has the key %q, and the first has %q", sent.Number, key, ledger[0].Attempt.Key)
		}
	}
}

func busyFor(wait time.Duration) pt.Handler {
	return func(ctx context.Context, sent pt.Sent) call.Result {
		result := pt.Status(503)(ctx, sent)
		result.RetryAfter = wait
		return result
	}
}

func TestRetries(t *testing.T) {
	retrying, deduplicating := pt.Config{Upstream: "retries: 2"}, pt.Config{Upstream: "retries: 2, key_header: Idempotency-Key"}
	pt.Run(t, "a read is retried after any failure, with growing pauses", retrying, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop, pt.Status(500), pt.OK)
		pt.Equal(t, "attempts on record", g.Record(g.Do(lookUp).WantFresh(200)).Attempts, 3)
		ledger := g.Tool.WantSent(3)
		for i, most := range []time.Duration{100 * time.Millisecond, 200 * time.Millisecond} {
			pause := ledger[i+1].Time.Sub(ledger[i].Time)
			pt.Equal(t, fmt.Sprint("a pause of ", pause, " is from half of ", most, " to all of it"), most/2 <= pause && pause <= most, true)
		}
	})
	pt.Run(t, "retries run out", retrying, func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Hang)
		g.Do(lookUp).WantProblem(call.UpstreamTimeout, call.Failed)
		g.Tool.WantSent(3)
	})
	pt.Run(t, "a refusal is not retried", retrying, func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Status(404))
		g.Do(lookUp).WantFresh(404)
		g.Tool.WantSent(1)
	})
	pt.Run(t, "a write is retried while it has certainly not run", retrying, func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Unreachable, pt.Status(503), pt.OK)
		first := g.Do(pay).WantFresh(200)
		g.Do(pay).WantReplayOf(first)
		g.Tool.WantSent(3)
	})
	pt.Run(t, "a write that may have run is never retried", retrying, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Unreachable, pt.Drop, pt.OK)
		g.Do(pay).WantUnknown()
		g.Do(pay).WantUnknown()
		g.Tool.WantSent(2)
		pt.Equal(t, "notices", g.Notices(), 1)
	})
	pt.Run(t, "unless the tool deduplicates by key", deduplicating, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop, pt.Status(500), pt.OK)
		g.Do(pay).WantFresh(200)
		wantOneKey(t, g.Tool.WantSent(3))
	})
	pt.Run(t, "no later failure makes it not run", deduplicating, func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop, pt.Unreachable)
		g.Do(pay).WantUnknown()
		g.Do(pay).WantUnknown()
	})
	pt.Run(t, "a refused resend leaves it unknown", deduplicating, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop, pt.Status(404))
		pt.Equal(t, "the action", g.Action(g.Do(pay).WantUnknown()).Outcome, call.Unknown)
		g.Tool.WantSent(2)
	})
	pt.Run(t, "a resend that is stopped is not told that it did not run", pt.Config{Upstream: "retries: 0, key_header: X-Key, breaker: {failures: 1, cooldown: 1h}"}, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Hang)
		g.Do(pay).WantUnknown()
		pt.Equal(t, "the outcome", g.Do(pay).Outcome, call.Unknown)
		g.Tool.WantSent(1)
	})
	pt.Run(t, "an answer that broke off while it was relayed is not replaced", pt.Config{Upstream: "retries: 2, fallback: [{url: 'https://spare.example'}]"}, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Relay(pt.Drop), pt.OK)
		reply := g.Do(lookUp).WantProblem(call.UpstreamUnreachable, call.Failed)
		pt.Equal(t, "the adapter can break the stream off", reply.Reply != nil, true)
		g.Tool.WantSent(1)
	})
	pt.Run(t, "a short Retry-After is waited out, and a long one is passed on", retrying, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(busyFor(3*time.Second), busyFor(6*time.Second))
		g.Do(lookUp).WantFresh(503)
		ledger := g.Tool.WantSent(2)
		pt.Equal(t, "the pause", ledger[1].Time.Sub(ledger[0].Time), 3*time.Second)
	})
	pt.Run(t, "an agent that has left gets no retry", retrying, func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Unreachable, pt.OK)
		answer, hangUp := g.Begin(pay)
		hangUp()
		answer().WantRefused(call.UpstreamUnreachable)
		g.Tool.WantSent(1)
	})
	pt.Run(t, "an action in doubt is resent without its agent", deduplicating, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop, pt.OK)
		answer, hangUp := g.Begin(pay)
		hangUp()
		pt.Equal(t, "the action", g.Action(answer()).Outcome, call.Done)
	})
	pt.Run(t, "an agent that is revoked meanwhile gets no retry", deduplicating, func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop, pt.OK)
		answer, _ := g.Begin(pay)
		g.Revoke("agent", "bot")
		answer().WantUnknown()
		g.Tool.WantSent(1)
	})
}

func TestOneWrite(t *testing.T) {
	pt.Run(t, "equal calls that come together act once", pt.Config{}, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.After(time.Second, pt.OK))
		for _, reply := range g.Together(20, func(int) pt.Request { return pay }) {
			pt.Equal(t, "the answer", reply.Body(), `{"id":"obj_1"}`)
		}
		g.Tool.WantSent(1)
	})
	pt.Run(t, "it outlives its agent, and the retry gets its answer", pt.Config{}, func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.After(time.Second, pt.OK))
		answer, hangUp := g.Begin(pay)
		hangUp()
		first := answer().WantFresh(200)
		g.Do(pay).WantReplayOf(first)
		g.Tool.WantSent(1)
	})
	pt.Run(t, "it is not sent unless its claim is stored", pt.Config{}, func(_ *testing.T, g *pt.Gateway) {
		g.SetStoreDown(true)
		g.Do(pay).WantRefused(call.Unavailable)
		g.SetStoreDown(false)
		g.Tool.WantSent(0)
	})
	pt.Run(t, "its result is stored once the store is back", pt.Config{}, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.After(time.Second, pt.OK))
		answer, _ := g.Begin(pay)
		g.SetStoreDown(true)
		first := answer().WantFresh(200)
		g.SetStoreDown(false)
		time.Sleep(10 * time.Second)
		g.Do(pay).WantReplayOf(first)
		pt.Equal(t, "the outcome on record", g.Record(first).Outcome, call.Done)
		g.Tool.WantSent(1)
	})
	pt.Run(t, "a late answer settles it", pt.Config{}, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Hang)
		g.Do(pay).WantUnknown()
		sent := g.Tool.WantSent(1)[0]
		sent.Attempt.Late.Settle(t.Context(), pt.OK(t.Context(), sent))
		pt.Equal(t, "the retry's answer", g.Do(pay).Body(), `{"id":"obj_1"}`)
		g.Tool.WantSent(1)
	})
	for name, late := range map[string]struct {
		upstream string
		want     call.Outcome
	}{
		"a late refusal of its only attempt frees it":    {"retries: 0", call.NotRun},
		"a late refusal of its resend leaves it unknown": {"retries: 1, key_header: X-Key", call.Unknown},
	} {
		pt.Run(t, name, pt.Config{Upstream: late.upstream}, func(t *testing.T, g *pt.Gateway) {
			g.Tool.Answer(pt.Hang)
			lost := g.Do(pay).WantUnknown()
			ledger := g.Tool.Ledger()
			last := ledger[len(ledger)-1]
			last.Attempt.Late.Settle(t.Context(), pt.Status(400)(t.Context(), last))
			pt.Equal(t, "the action", g.Action(lost).Outcome, late.want)
		})
	}
	pt.Run(t, "the tool's conditions overrule its status", pt.Config{Upstream: `failed_when: 'result.state == "declined"', unknown_when: 'result.state == "queued"'`}, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.JSON(200, `{"state":"declined"}`), pt.JSON(200, `{"state":"queued"}`))
		pt.Equal(t, "declined", g.Do(pay).WantFresh(200).Outcome, call.Failed)
		pt.Equal(t, "queued", g.Do(pay).WantFresh(200).Outcome, call.Unknown)
		g.Do(pay).WantUnknown()
		g.Tool.WantSent(2)
	})
}

func TestBreaker(t *testing.T) {
	pt.Run(t, "it opens after failures in a row, and closes after a trial", pt.Config{Upstream: "retries: 0, breaker: {failures: 3, cooldown: 1m}"}, func(t *testing.T, g *pt.Gateway) {
		done := g.Do(pay).WantFresh(200)
		// Any other answer shows that the upstream is alive, and starts the count again.
		for _, status := range []int{503, 502, 404, 404, 404, 429, 504, 503, 200, 503, 503, 500, 502, 503} {
			g.Tool.Answer(pt.Status(status))
			g.Do(lookUp).WantFresh(status)
		}
		g.Tool.Answer(pt.Hang, pt.OK)
		g.Do(lookUp).WantProblem(call.UpstreamTimeout, call.Failed)

		time.Sleep(50 * time.Second)
		pt.Equal(t, "the wait", g.Do(lookUp).WantRefused(call.CircuitOpen).Problem.RetryAfter, 10*time.Second)
		g.Do(keyed(pay, "k")).WantRefused(call.CircuitOpen)
		g.Do(pay).WantReplayOf(done)
		g.Tool.WantSent(16)

		time.Sleep(11 * time.Second)
		g.Do(lookUp).WantFresh(200)
		g.Do(keyed(pay, "k")).WantFresh(200)
	})
	pt.Run(t, "a tool with its own is apart", pt.Config{Upstream: "retries: 0, breaker: {failures: 1}, tools: {apart: {match: /apart, breaker: {failures: 9}}}"}, func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Unreachable, pt.OK)
		g.Do(lookUp).WantRefused(call.UpstreamUnreachable)
		g.Do(lookUp).WantRefused(call.CircuitOpen)
		g.Do(pt.Request{Target: "GET /apart"}).WantFresh(200)
	})
	pt.Run(t, "one agent's bad input shuts nothing for others", pt.Config{Upstream: "retries: 0, breaker: {failures: 2, cooldown: 1h}"}, func(_ *testing.T, g *pt.Gateway) {
		tag := func(n int) pt.Request { return pt.Request{Target: fmt.Sprint("GET /tags/", n), Agent: "clumsy"} }
		g.Tool.Answer(pt.Drop, pt.Drop, pt.OK)
		g.Do(tag(1)).WantProblem(call.UpstreamUnreachable, call.Failed)
		g.Do(tag(2)).WantProblem(call.UpstreamUnreachable, call.Failed)
		g.Do(tag(9)).WantRefused(call.CircuitOpen)
		g.Do(from(lookUp, "clumsy")).WantFresh(200)
		g.Do(from(tag(9), "other")).WantFresh(200)
	})
}
