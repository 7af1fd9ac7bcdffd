package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/internal/testutil/redistest"
	"github.com/toolgw/toolgw/test/rig"
)

func TestBreakerOpensAndRecovers(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: `retries: 0, breaker: {failures: 3, cooldown: 2s}, unlisted: allow,
		tools: {hasty: {match: /hasty, timeout: 200ms}, apart: {match: /apart, breaker: {failures: 9}}}`})
	done := g.Call("POST", "/refunds", refund).WantFresh(201)

	// Only failures in a row count, and any other answer shows that the upstream is alive.
	for _, status := range []int{503, 502, 404, 404, 404, 429, 504, 503, 200, 503, 503, 500, 502, 503} {
		tool.Answer(rig.JSON(status, "{}"))
		g.Call("GET", "/orders", "").WantFresh(status)
	}
	tool.Answer(neverAnswer)
	g.Call("GET", "/hasty", "").WantProblem(504, "upstream_timeout")

	tool.Answer(nil)
	sent := len(tool.Requests())
	refused := g.Call("GET", "/orders", "").WantProblem(503, "circuit_open")
	rig.Equal(t, "Retry-After is set", refused.Header.Get("Retry-After") != "", true)
	g.Call("POST", "/payouts", refund).WantProblem(503, "circuit_open").WantOutcome("not_run")
	g.Call("POST", "/refunds", refund).WantReplayOf(done)
	rig.Equal(t, "requests while open", len(tool.Requests()), sent)
	g.Call("GET", "/apart", "").WantFresh(200)

	rig.Until(t, "the breaker closes", func() bool { return g.Call("GET", "/orders", "").Status == 200 })
	g.Call("POST", "/payouts", refund).WantFresh(201)
	tool.WantEffects(2)
}

func TestStaleAndStaticFallbacks(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		const fixed = `{"items":[]}`
		fixture := rig.NewFixture(t, rig.Config{Store: store, Upstream: `retries: 0, not_run_on: [503],
			fallback: [{stale: 5m}, {static: {status: 200, body: {items: []}}}]`})

		fixture.Scenario("plain", "stale goes to the same read of the same caller", func(s *rig.Scenario) {
			s.Answer(rig.Created, answerWithHeader(rig.Created, "Set-Cookie", "s=1"), rig.JSON(404, "{}"), rig.JSON(500, "{}"))
			s.Get()
			last := s.Get().WantFresh(200).WantHeader("Toolgw-Fallback", "")
			s.Get().WantFresh(404)
			rig.Equal(s.T, "the stale body", s.Get().WantHeader("Toolgw-Fallback", "stale").WantHeader("Set-Cookie", "").Body, last.Body)
			for _, other := range []rig.Reply{
				s.Get(rig.As("other")), s.Get("X-Api-Key: other"), s.Get("Cookie: s=other"), s.Get("X-Tenant: other"),
				s.Get("Accept: text/csv"), s.Call("GET", s.Path+"?page=2", ""),
			} {
				rig.Equal(s.T, "the static body", other.WantHeader("Toolgw-Fallback", "static").Body, fixed)
			}
		})
	})
}

func TestURLFallback(t *testing.T) {
	t.Parallel()
	spare := rig.NewTool(t, func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
		switch entry.Header.Get("X-Spare") {
		case "drop":
			rig.Drop(w, r, entry)
		default:
			rig.JSON(200, `{"from":"spare"}`)(w, r, entry)
		}
	})
	fixture := rig.NewFixture(t, rig.Config{Upstream: fmt.Sprintf(`retries: 0, not_run_on: [503], fallback: [{url: %q}], tools: {
		keyed: {match: /keyed/*, key_header: X-Request-Key}}`, spare.URL)})
	diverted := func(s *rig.Scenario, n int) (ledger []rig.Request) {
		s.T.Helper()
		for _, r := range spare.Requests() {
			if r.URI == s.Path {
				ledger = append(ledger, r)
			}
		}
		rig.Equal(s.T, "requests to the fallback", len(ledger), n)
		return ledger
	}
	busy := rig.JSON(503, `{"from":"tool"}`)

	fixture.Scenario("plain", "a read after any failure, and not after a 4xx", func(s *rig.Scenario) {
		s.Answer(rig.JSON(404, "{}"), rig.JSON(500, "{}"), rig.Drop)
		s.Get().WantFresh(404)
		s.Get().WantFresh(200).WantHeader("Toolgw-Fallback", "url")
		s.Get().WantFresh(200).WantHeader("Toolgw-Fallback", "url")
		diverted(s, 2)
	})
	fixture.Scenario("keyed", "a write that did not run, with its key", func(s *rig.Scenario) {
		s.Answer(busy, rig.Created)
		first := s.Post(refund).WantFresh(200).WantHeader("Toolgw-Fallback", "url").WantOutcome("done")
		s.Post(refund).WantReplayOf(first)
		wantUpstreamKeys(s.T, 1, append(s.WantSent(1), diverted(s, 1)...))
	})
	fixture.Scenario("keyed", "doubt at the fallback is not resent to the tool", func(s *rig.Scenario) {
		s.Answer(busy, rig.Created)
		s.Post(refund, "X-Spare: drop").WantProblem(502, "outcome_unknown").WantHeader("X-Should-Retry", "false")
		s.Post(refund, "X-Spare: drop").WantProblem(409, "outcome_unknown")
		s.WantSent(1)
		diverted(s, 1)
	})
}

func TestUnreachableToolFreesTheAction(t *testing.T) {
	t.Parallel()
	gone, spare := redistest.Start(t), rig.NewTool(t, nil)
	gone.Kill() // its port stays reserved, and refuses connections
	g := rig.Start(t, rig.Config{URL: "http://" + gone.Addr,
		Upstream: fmt.Sprintf("retries: 1, unlisted: allow, tools: {spared: {match: /spared, fallback: [{url: %q}]}}", spare.URL)})

	for range 2 {
		reply := g.Call("POST", "/refunds", refund, key).WantProblem(502, "upstream_unreachable").WantOutcome("not_run")
		rig.Equal(t, "the upstream's address is shown", strings.Contains(reply.Body, gone.Addr), false)
	}
	g.Call("POST", "/spared", refund, key).WantFresh(201).WantHeader("Toolgw-Fallback", "url")
	spare.WantEffects(1)
}
