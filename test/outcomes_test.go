package test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/test/rig"
)

// openCalls lists the actions that are pending, or unknown, now.
func openCalls(g *rig.Gateway, outcome string) []audit.Record {
	return rig.Rows[audit.Record](g, "calls", "list", "--outcome", outcome)
}

func neverAnswer(_ http.ResponseWriter, r *http.Request, _ rig.Request) { <-r.Context().Done() }

// answerInPart starts an answer and breaks the connection.
func answerInPart(contentType string) rig.Handler {
	return func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("Content-Length", "100")
		_, _ = io.WriteString(w, "data: 1\n\n")
		_ = http.NewResponseController(w).Flush()
		rig.Drop(w, r, entry)
	}
}

func TestOutcomeOfEachStatus(t *testing.T) {
	t.Parallel()
	fixture := rig.NewFixture(t, rig.Config{Upstream: "not_run_on: [503], retries: 0"})
	for _, row := range []struct {
		statuses       []int
		outcome        string
		keyless, keyed string // what the retry gets
	}{
		{[]int{200, 201, 202, 302, 303}, "done", "replayed", "replayed"},
		{[]int{400, 404, 412, 422}, "failed", "sent", "replayed"},
		{[]int{401, 402, 403, 408, 409, 425, 429}, "failed", "sent", "sent"},
		{[]int{301, 307, 308, 503}, "not_run", "sent", "sent"},
		{[]int{500, 502, 504}, "unknown", "blocked", "blocked"},
	} {
		for _, status := range row.statuses {
			check := func(s *rig.Scenario, retry string, headers ...string) {
				s.Answer(answerWithHeader(rig.JSON(status, `{"first":true}`), "Location", s.Path+"/next"), rig.Created)
				first := s.Post(refund, headers...).WantFresh(status).WantOutcome(row.outcome)
				sent := 1
				switch second := s.Post(refund, headers...); retry {
				case "replayed":
					second.WantReplayOf(first).WantOutcome(row.outcome)
				case "blocked":
					second.WantProblem(409, "outcome_unknown").WantOutcome("unknown").WantHeader("X-Should-Retry", "false")
				default:
					second.WantFresh(201)
					sent++
				}
				s.WantSent(sent)
			}
			fixture.Scenario("plain", fmt.Sprint(status, " keyless"), func(s *rig.Scenario) { check(s, row.keyless) })
			fixture.Scenario("plain", fmt.Sprint(status, " keyed"), func(s *rig.Scenario) { check(s, row.keyed, s.Key) })
		}
	}
}

func TestWriteThatMayHaveRunIsNotResent(t *testing.T) {
	t.Parallel()
	fixture := rig.NewFixture(t, rig.Config{Upstream: `tools: {
		hasty: {match: /hasty/*, timeout: 500ms}, write: {match: /write/*, effect: write}}`})
	blocked := func(s *rig.Scenario) {
		s.Post(refund).WantProblem(409, "outcome_unknown")
		s.WantSent(1)
	}
	fixture.Scenario("plain", "5xx", func(s *rig.Scenario) {
		s.Answer(rig.JSON(503, "{}"), rig.Created)
		s.Post(refund).WantFresh(503).WantOutcome("unknown")
		blocked(s)
	})
	fixture.Scenario("hasty", "time-out", func(s *rig.Scenario) {
		s.Answer(neverAnswer, rig.Created)
		s.Post(refund).WantProblem(504, "outcome_unknown").WantOutcome("unknown")
		blocked(s)
	})
	fixture.Scenario("plain", "broken body", func(s *rig.Scenario) {
		s.Answer(answerInPart("application/json"), rig.Created)
		s.Post(refund).WantProblem(502, "outcome_unknown")
		blocked(s)
	})
	fixture.Scenario("plain", "broken stream", func(s *rig.Scenario) {
		s.Answer(answerInPart("text/event-stream"), rig.Created)
		if reply := s.Post(refund); reply.Err == nil {
			s.T.Errorf("a broken stream ended as if whole: %q", reply.Body)
		}
		blocked(s)
	})

	// Go's transport would resend each of these by itself.
	for name, c := range map[string]struct{ method, body, key string }{
		"POST with a key":          {"POST", refund, "Idempotency-Key: a"},
		"bodyless POST":            {"POST", "", "Idempotency-Key: b"},
		"bodyless POST with X-key": {"POST", "", "X-Idempotency-Key: c"},
		"GET that is a write":      {"GET", "", "Idempotency-Key:"},
	} {
		fixture.Scenario("write", name+" on a reused connection", func(s *rig.Scenario) {
			peers := make(chan string, 2)
			noting := func(handler rig.Handler) rig.Handler {
				return func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
					peers <- r.RemoteAddr
					handler(w, r, entry)
				}
			}
			s.Answer(noting(rig.Created), noting(rig.Drop), rig.Created)
			s.Post(`{"warm":true}`).WantFresh(201)
			s.Call(c.method, s.Path, c.body, c.key).WantProblem(502, "outcome_unknown")
			rig.Equal(s.T, "the connection", <-peers, <-peers)
			s.Call(c.method, s.Path, c.body, c.key).WantProblem(409, "outcome_unknown")
			name, value, _ := strings.Cut(c.key, ":")
			rig.Equal(s.T, "the key passed on", s.WantSent(2)[1].Header.Get(name), strings.TrimSpace(value))
		})
	}
}

func TestResendsThatAreSafe(t *testing.T) {
	t.Parallel()
	fixture := rig.NewFixture(t, rig.Config{Upstream: `not_run_on: [503], tools: {
		keyed: {match: /keyed/*, key_header: X-Request-Key},
		once: {match: /once/*, key_header: X-Request-Key, retries: 0},
		brief: {match: /brief/*, key_header: X-Request-Key, retries: 0, dedupe: {window: 1s}}}`})

	fixture.Scenario("keyed", "one key for each action", func(s *rig.Scenario) {
		s.Answer(rig.Drop, rig.JSON(500, "{}"), rig.Created)
		s.Post(refund).WantFresh(201).WantOutcome("done")
		s.Post(refund, repeatAfter(s.Post(refund))).WantFresh(201)
		s.Post(`{"other":1}`).WantFresh(201)
		ledger := s.WantSent(5)
		wantUpstreamKeys(s.T, 1, ledger[:3])
		wantUpstreamKeys(s.T, 3, ledger)
	})
	fixture.Scenario("once", "only a success ends the doubt", func(s *rig.Scenario) {
		s.Answer(rig.Drop, rig.JSON(400, "{}"), rig.JSON(503, "{}"), rig.Created)
		s.Post(refund, s.Key).WantProblem(502, "outcome_unknown").WantHeader("X-Should-Retry", "true")
		rig.Equal(s.T, "the tool's status", s.Post(refund, s.Key).WantProblem(409, "outcome_unknown").Problem.Result.Status, 400)
		s.Post(refund, s.Key).WantFresh(503).WantOutcome("unknown")
		rig.Equal(s.T, "unknown actions", len(openCalls(s.Gateway, "unknown")), 1)
		done := s.Post(refund, s.Key).WantFresh(201)
		s.Post(refund, s.Key).WantReplayOf(done)
		rig.Equal(s.T, "unknown actions", len(openCalls(s.Gateway, "unknown")), 0)
		wantUpstreamKeys(s.T, 1, s.WantSent(4))
	})
	fixture.Scenario("brief", "only within the window", func(s *rig.Scenario) {
		s.Answer(rig.Drop)
		rig.Until(s.T, "resending ends", func() bool { return s.Post(refund).Status == 409 })
		sent := s.Ledger()
		s.Post(refund).WantProblem(409, "outcome_unknown")
		wantUpstreamKeys(s.T, 1, s.WantSent(len(sent)))
	})
	fixture.Scenario("plain", "idempotent", func(s *rig.Scenario) {
		s.Answer(rig.Drop, rig.Created)
		s.Call("PUT", s.Path, refund).WantFresh(201)
		s.WantSent(2)
	})
	fixture.Scenario("plain", "not run, after Retry-After", func(s *rig.Scenario) {
		s.Answer(answerWithHeader(rig.JSON(503, "{}"), "Retry-After", "1"), rig.Created)
		began := time.Now()
		s.Post(refund).WantFresh(201)
		rig.Equal(s.T, "the gateway waited", time.Since(began) >= time.Second, true)
		s.WantSent(2)
	})
	fixture.Scenario("plain", "a long Retry-After is the agent's", func(s *rig.Scenario) {
		s.Answer(answerWithHeader(rig.JSON(503, "{}"), "Retry-After", "60"))
		s.Post(refund).WantFresh(503).WantHeader("Retry-After", "60")
		s.WantSent(1)
	})
	fixture.Scenario("plain", "a read, as often as retries says", func(s *rig.Scenario) {
		s.Answer(rig.JSON(500, "{}"))
		s.Get().WantFresh(500)
		s.WantSent(3)
	})
}

// wantUpstreamKeys checks that requests carry n different keys of 36 characters.
func wantUpstreamKeys(t *testing.T, n int, ledger []rig.Request) {
	t.Helper()
	keys := map[string]bool{}
	for _, r := range ledger {
		keys[r.Header.Get("X-Request-Key")] = true
		rig.Equal(t, "the length of a key", len(r.Header.Get("X-Request-Key")), 36)
	}
	rig.Equal(t, "different keys", len(keys), n)
}

func TestOperatorResolvesAnUnknownAction(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		fixture := rig.NewFixture(t, rig.Config{Store: store, Upstream: "hold: 100ms"})

		fixture.Scenario("plain", "not run", func(s *rig.Scenario) {
			s.Answer(rig.Drop, rig.Created)
			first := s.Post(refund, s.Key).WantProblem(502, "outcome_unknown")
			retry := s.Post(refund, s.Key).WantProblem(409, "outcome_unknown")
			rig.Equal(s.T, "duplicate_of", retry.Problem.DuplicateOf, first.CallID())
			rig.Equal(s.T, "unknown actions", len(openCalls(s.Gateway, "unknown")), 1)
			s.WantSent(1)
			s.Run("calls", "resolve", retry.CallID(), "--not-run")
			s.Post(refund, s.Key).WantFresh(201)
			s.WantSent(2)
		})
		fixture.Scenario("plain", "done", func(s *rig.Scenario) {
			s.Answer(rig.Drop, rig.Created)
			first := s.Post(refund)
			s.Run("calls", "resolve", first.CallID(), "--done")
			wantResolveRefused(s.T, s.Gateway, "not unknown", first.CallID(), "--not-run", "--force")
			s.Post(refund).WantProblem(409, "duplicate").WantOutcome("done")
			rig.Equal(s.T, "unknown actions", len(openCalls(s.Gateway, "unknown")), 0)
			s.WantSent(1)
		})
		fixture.Scenario("plain", "a call that outlives the lease is still running", func(s *rig.Scenario) {
			held, release := rig.Held(s.T)
			s.Answer(held)
			first, _ := s.Begin("POST", s.Path, refund)
			s.AwaitSent(1)
			var twin rig.Reply
			for end := time.Now().Add(2200 * time.Millisecond); time.Now().Before(end); {
				twin = s.Post(refund).WantProblem(409, "in_progress").WantOutcome("pending").WantHeader("Retry-After", "1")
			}
			wantResolveRefused(s.T, s.Gateway, "pending", twin.CallID(), "--not-run", "--force")
			release()
			answer := rig.Receive(s.T, "the answer", first).WantFresh(201)
			s.Post(refund).WantReplayOf(answer)
			s.WantSent(1)
		})
	})
}

func wantResolveRefused(t *testing.T, g *rig.Gateway, why string, args ...string) {
	t.Helper()
	if _, err := g.Try(append([]string{"calls", "resolve"}, args...)...); err == nil || !strings.Contains(err.Error(), why) {
		t.Fatalf("resolve %v gave %v, want a refusal with %q", args, err, why)
	}
}

func TestCrashedGatewayNeitherForgetsNorResends(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		tool := rig.NewTool(t, nil)
		g := rig.Start(t, rig.Config{Store: store, URL: tool.URL,
			Upstream: "hold: 200ms, unlisted: allow, tools: {keyed: {match: /keyed, key_header: X-Request-Key}}"})
		quick := g.Call("POST", "/quick", refund)
		tool.Answer(neverAnswer)
		g.Begin("POST", "/slow", `{"order":"ord_cut"}`)
		tool.AwaitRequests(2)
		g.Begin("POST", "/keyed", refund)
		tool.AwaitRequests(3)
		g.Crash()
		tool.Answer(nil)

		rig.Equal(t, "the intent is exported", strings.Contains(g.Run("audit", "export"), "ord_cut"), true)
		g.Call("POST", "/quick", refund).WantReplayOf(quick)
		var retry rig.Reply
		rig.Until(t, "the action is unknown", func() bool {
			retry = g.Call("POST", "/slow", `{"order":"ord_cut"}`)
			return retry.Problem.Code != "in_progress"
		})
		retry.WantProblem(409, "outcome_unknown")
		tool.WantEffects(3)

		rig.Until(t, "the keyed action is resent", func() bool { return g.Call("POST", "/keyed", refund).Status == 201 })
		tool.WantEffects(4)
		wantUpstreamKeys(t, 1, tool.Effects()[2:])

		// The gateway is dead, but the tool is still working on what it sent.
		wantResolveRefused(t, g, "--force", retry.Problem.DuplicateOf, "--not-run")
		g.Run("calls", "resolve", retry.Problem.DuplicateOf, "--not-run", "--force")
		g.Call("POST", "/slow", `{"order":"ord_cut"}`).WantFresh(201)
		g.Run("audit", "verify")
	})
}

func TestLateAnswerOfAPausedGateway(t *testing.T) {
	t.Parallel()
	held, release := rig.Held(t)
	tool := rig.NewTool(t, held)
	config := rig.Config{Store: rig.Redis(t), URL: tool.URL}
	paused, other := rig.Start(t, config), rig.Start(t, config)

	replies := map[string]<-chan rig.Reply{}
	for _, path := range []string{"/left", "/freed", "/redone"} {
		replies[path], _ = paused.Begin("POST", path, refund)
	}
	tool.AwaitRequests(3)
	paused.Signal(syscall.SIGSTOP)
	rig.Until(t, "all are unknown", func() bool { return len(openCalls(other, "unknown")) == 3 })
	release()

	for _, path := range []string{"/freed", "/redone"} {
		id := other.Call("POST", path, refund).WantProblem(409, "outcome_unknown").CallID()
		wantResolveRefused(t, other, "--force", id, "--not-run")
		other.Run("calls", "resolve", id, "--not-run", "--force")
	}
	redone := other.Call("POST", "/redone", refund).WantFresh(201)
	paused.Signal(syscall.SIGCONT)

	for path, reply := range replies {
		want := rig.Receive(t, "the late answer", reply).WantFresh(201)
		if path == "/redone" {
			want = redone // The late answer does not replace the newer one.
		}
		other.Call("POST", path, refund).WantReplayOf(want)
	}
	rig.Equal(t, "unknown actions", len(openCalls(other, "unknown")), 0)
	tool.WantEffects(4)
}

// twoEvents returns a handler that streams one event at once. When finish is called, it sends
// a second event and ends.
func twoEvents() (handler rig.Handler, finish func()) {
	gate := make(chan struct{})
	return func(w http.ResponseWriter, r *http.Request, _ rig.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, "data: 1\n\n")
		_ = http.NewResponseController(w).Flush()
		select {
		case <-gate:
			_, _ = io.WriteString(w, "data: 2\n\n")
		case <-r.Context().Done():
		}
	}, sync.OnceFunc(func() { close(gate) })
}

func TestReadIsCancelledWhenTheAgentLeaves(t *testing.T) {
	t.Parallel()
	cancelled := make(chan struct{})
	tool := rig.NewTool(t, func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
		neverAnswer(w, r, entry)
		close(cancelled)
	})
	g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: "breaker: {failures: 1, cooldown: 1h}"})
	_, hangUp := g.Begin("GET", "/orders", "")
	tool.AwaitRequests(1)
	hangUp()
	rig.Receive(t, "the tool to see the read cancelled", cancelled)
	rig.Until(t, "the read is on record", func() bool {
		return slices.ContainsFunc(rig.Rows[audit.Record](g, "calls", "list"), func(r audit.Record) bool { return r.Path == "/orders" })
	})

	tool.Answer(nil)
	g.Call("GET", "/orders", "").WantFresh(200) // the breaker did not count it
	rig.Equal(t, "requests", len(tool.Requests()), 2)
}
