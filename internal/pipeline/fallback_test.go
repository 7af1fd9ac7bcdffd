package pipeline_test

import (
	"strings"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

func TestStaleAndStaticFallbacks(t *testing.T) {
	both := pt.Config{Upstream: "retries: 0, breaker: {failures: 0}, fallback: [{stale: 5m}, {static: {status: 200, body: {items: []}}}]"}
	pt.Run(t, "stale goes only to the same read by the same caller", both, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.OK, pt.WithHeader(pt.OK, "Set-Cookie", "s=1"), pt.Status(404), pt.Status(500))
		g.Do(lookUp)
		last := g.Do(lookUp).WantFresh(200)
		g.Do(lookUp).WantFresh(404)
		stale := g.Do(lookUp).WantFallback(call.FallbackStale)
		pt.Equal(t, "the stale body", stale.Body(), last.Body())
		pt.Equal(t, "the stale cookie", stale.Response.Header.Get("Set-Cookie"), "")
		for _, other := range []pt.Request{
			from(lookUp, "other"), withHeader(lookUp, "X-Api-Key", "other"), withHeader(lookUp, "Cookie", "s=other"),
			withHeader(lookUp, "X-Tenant", "other"), withHeader(lookUp, "Accept", "text/csv"), {Target: "GET /orders?page=2"},
		} {
			pt.Equal(t, "the static body", g.Do(other).WantFallback(call.FallbackStatic).Body(), `{"items":[]}`)
		}
	})
	pt.Run(t, "stale grows too old", pt.Config{Upstream: "retries: 0, fallback: [{stale: 5m}]"}, func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.OK, pt.Status(500))
		g.Do(lookUp).WantFresh(200)
		time.Sleep(5*time.Minute - time.Second)
		g.Do(lookUp).WantFallback(call.FallbackStale)
		time.Sleep(2 * time.Second)
		g.Do(lookUp).WantFresh(500)
	})
	pt.Run(t, "a write gets neither", both, func(_ *testing.T, g *pt.Gateway) {
		put := pt.Request{Target: "PUT /orders", Body: "{}"}
		g.Tool.Answer(pt.OK, pt.Status(503))
		g.Do(put).WantFresh(200)
		g.Do(put).WantFresh(503)
		g.Do(pay).WantFresh(503)
	})
}

// wantRoute fails the test unless the attempts went to these hosts, in this order.
func wantRoute(t *testing.T, g *pt.Gateway, route string) {
	t.Helper()
	var hosts []string
	for _, sent := range g.Tool.Ledger() {
		hosts = append(hosts, strings.TrimSuffix(sent.Attempt.Endpoint.URL.Host, ".example"))
	}
	pt.Equal(t, "where the attempts went", strings.Join(hosts, " "), route)
}

func TestURLFallback(t *testing.T) {
	const spare = "retries: 0, fallback: [{url: 'https://spare.example'}], "
	plain, deduplicating := pt.Config{Upstream: spare}, pt.Config{Upstream: spare + "key_header: X-Request-Key"}
	pt.Run(t, "a read after any failure, and not after a refusal", plain, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Status(404), pt.Status(500), pt.OK, pt.Drop, pt.OK)
		g.Do(lookUp).WantFresh(404)
		g.Do(lookUp).WantFallback(call.FallbackURL)
		g.Do(lookUp).WantFallback(call.FallbackURL)
		wantRoute(t, g, "tool tool spare tool spare")
	})
	pt.Run(t, "a write that did not run, with its key", deduplicating, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Status(503), pt.OK)
		first := g.Do(pay).WantFallback(call.FallbackURL)
		g.Do(pay).WantReplayOf(first)
		wantRoute(t, g, "tool spare")
		wantOneKey(t, g.Tool.Ledger())
	})
	pt.Run(t, "never a write that may have run", plain, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop, pt.Status(503))
		g.Do(pay).WantUnknown()
		g.Do(pay).WantUnknown()
		wantRoute(t, g, "tool")
	})
	pt.Run(t, "nor its resend", deduplicating, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop, pt.Unreachable)
		g.Do(pay).WantUnknown()
		g.Do(pay).WantUnknown()
		wantRoute(t, g, "tool tool")
	})
	pt.Run(t, "a write that may have run at the fallback is not resent to the tool", deduplicating, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Status(503), pt.Drop, pt.OK)
		pt.Equal(t, "the advice", g.Do(pay).WantUnknown().Problem.Next, call.AskHuman)
		g.Do(pay).WantUnknown()
		wantRoute(t, g, "tool spare")
	})
	pt.Run(t, "with the breaker open", pt.Config{Upstream: spare + "breaker: {failures: 1, cooldown: 1h}"}, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.JSON(503, `{"from":"tool"}`), pt.Status(503), pt.Status(503), pt.Status(503), pt.OK)
		pt.Equal(t, "the answer when both fail", g.Do(lookUp).WantFresh(503).Body(), `{"from":"tool"}`)
		g.Do(lookUp).WantRefused(call.CircuitOpen)
		g.Do(pay).WantRefused(call.CircuitOpen)
		g.Do(pay).WantFallback(call.FallbackURL)
		wantRoute(t, g, "tool spare spare spare spare")
	})
}
