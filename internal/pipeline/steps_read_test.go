package pipeline_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

const (
	afterCleanCheck = `allow: 'steps.exists(s, s.tool == "check" && s.agent == "fraud-bot" && s.result.score < 0.5)'`
	noPayoutYet     = `allow: '!steps.exists(s, s.tool == "pay")'`
	afterPayout     = `allow: 'steps.exists(s, s.tool == "pay" && s.args.amount == 500 && s.result.id != "")'`
)

var (
	check  = pt.Request{Target: "GET /checks/c1", Agent: "fraud-bot", Run: "r"}
	payout = pt.Request{Target: "POST /pay", Body: `{"amount":500}`, Run: "r"}
	letter = pt.Request{Target: "POST /letters", Body: `{}`, Run: "r"}
)

// claimTools returns a config with the tools check, pay and letter, each with some settings.
func claimTools(check, pay, letter string) pt.Config {
	return pt.Config{Upstream: fmt.Sprintf(`retries: 0, tools: {
		check: {match: "GET /checks/{claim}", %s}, pay: {match: POST /pay, %s}, letter: {match: POST /letters, %s}}`, check, pay, letter)}
}

func wantDenied(t *testing.T, r pt.Reply, parts ...string) {
	t.Helper()
	wantText(t, "the refusal", r.WantRefused(call.Denied).Problem.Detail, parts...)
}

func TestConditionsReadTheStepsOfTheirRun(t *testing.T) {
	t.Parallel()
	pt.Run(t, "only a clean check by the right agent counts", claimTools("", afterCleanCheck, ""), func(t *testing.T, g *pt.Gateway) {
		clean := pt.JSON(200, `{"score":0.1}`)
		g.Tool.Answer(pt.JSON(200, `{"score":0.9}`), pt.JSON(400, `{"score":0.1}`), clean)
		for _, r := range []pt.Request{check, check, from(check, "bot"), inRun(check, "other")} {
			g.Do(r)
			wantDenied(t, g.Do(payout), "does not allow")
		}
		g.Do(check)
		g.Do(payout).WantFresh(200)
		g.Tool.WantSent(6)
	})
	fields := `allow: 'steps.exists(s, s.user == "ann" && s.upstream == "api" && s.params.claim == args.claim && s.query.deep == "1" && s.result == "")'`
	pt.Run(t, "a read has its path, its query and an empty result", claimTools("", fields, ""), func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.JSON(200, ""))
		g.Do(pt.Request{Target: "GET /checks/C1?deep=1", User: "ann", Run: "r"})
		wantDenied(t, g.Do(saying(payout, `{"claim":"C2"}`)), "does not allow")
		g.Do(saying(payout, `{"claim":"C1"}`)).WantFresh(200)
	})
	secret := `allow: 'steps.exists(s, s.args.password == "hunter2hunter2" && s.result.token == "tok_0123456789abcdef")'`
	pt.Run(t, "they are not redacted", claimTools("", "", secret), func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.JSON(200, `{"token":"tok_0123456789abcdef"}`))
		g.Do(saying(payout, `{"password":"hunter2hunter2"}`))
		g.Do(letter).WantFresh(200)
	})
	pt.Run(t, "each counts once", claimTools("", "", `allow: 'steps.map(s, s.tool) == ["check", "pay", "pay"]'`), func(t *testing.T, g *pt.Gateway) {
		g.Do(check)
		lostReply := g.FailAt(2, "", pt.LostReply) // the audit log then stores its batch again
		first := g.Do(payout).WantFresh(200)
		time.Sleep(time.Second)
		pt.Equal(t, "the fault", lostReply(), true)
		g.Do(repeating(payout, g.Do(payout).WantReplayOf(first))).WantFresh(200)
		g.Do(letter).WantFresh(200)
	})
	for kind, fallback := range map[call.FallbackKind]string{call.FallbackStatic: `{static: {body: {score: 0}}}`, call.FallbackStale: `{stale: 1h}`} {
		pt.Run(t, "a "+string(kind)+" answer is no step", claimTools("fallback: ["+fallback+"]", afterCleanCheck, ""), func(t *testing.T, g *pt.Gateway) {
			g.Tool.Answer(pt.JSON(200, `{"score":0}`), pt.Unreachable)
			g.Do(inRun(check, "other"))
			g.Do(check).WantFallback(kind)
			wantDenied(t, g.Do(payout), "does not allow")
		})
	}
	pt.Run(t, "a call in no run passes no condition on them", claimTools("", noPayoutYet, ""), func(t *testing.T, g *pt.Gateway) {
		wantDenied(t, g.Do(inRun(payout, "")), "in no run")
	})
	rules := claimTools("", `approval: {when: '!steps.exists(s, s.tool == "check")'}`, "")
	rules.Top = `rules: [{name: no-letter, when: 'steps.exists(s, s.tool == "check") && tool == "letter"', then: deny},
  {name: once, stage: result, when: 'tool == "check" && steps.exists(s, s.tool == "pay")', then: deny}]`
	pt.Run(t, "in rules and approval.when", rules, func(t *testing.T, g *pt.Gateway) {
		g.Do(payout).WantRefused(call.ApprovalPending)
		g.Do(letter).WantFresh(200)
		g.Do(check).WantFresh(200)
		g.Do(payout).WantFresh(200)
		wantDenied(t, g.Do(saying(letter, `{"n":2}`)), "no-letter")
		g.Do(check).WantProblem(call.ResultWithheld, call.Done)
	})
	pt.Run(t, "a refusal quotes no step", claimTools("", `allow: 'steps.exists(s, args[s.result.pin] == 1 || timestamp(s.result.pin) > timestamp(0))'`, ""), func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.JSON(200, `{"pin":"very-private"}`))
		g.Do(check)
		refused := g.Do(payout).WantRefused(call.Denied)
		wantNoSecret(t, "the refusal", refused.Problem.Detail+g.Record(refused).Error, "very-private")
	})
}

func TestResultsOfSteps(t *testing.T) {
	t.Parallel()
	padded := func(size int) pt.Handler { return pt.JSON(200, `{"score":0,"pad":"`+strings.Repeat("x", size)+`"}`) }
	cfg := claimTools("", afterCleanCheck, "")
	cfg.Top = "requests: {max_stored: 64KiB}"
	pt.Run(t, "a large one is read", cfg, func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(padded(60_000))
		g.Do(check)
		g.Do(payout).WantFresh(200)
	})
	for name, answer := range map[string]pt.Handler{"too large": padded(70_000), "a range": pt.JSON(http.StatusPartialContent, `{"score":0}`)} {
		pt.Run(t, name+" is not kept", cfg, func(t *testing.T, g *pt.Gateway) {
			g.Tool.Answer(answer, padded(1))
			g.Do(check)
			wantDenied(t, g.Do(payout), "result", "not kept")
			g.Do(check) // another step can still decide
			g.Do(payout).WantFresh(200)
		})
	}
	cfg = claimTools("", `allow: '!steps.exists(s, has(s.result.flag) || s.?result.?flag.hasValue())'`, "")
	cfg.Top = "requests: {max_stored: 1KiB}"
	pt.Run(t, "one that was not kept does not pass for one without the field", cfg, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(padded(2000))
		g.Do(check)
		wantDenied(t, g.Do(payout), "not kept")
	})
}

func TestStepsAreNeverPartialInSilence(t *testing.T) {
	t.Parallel()
	other := saying(payout, `{"amount":501}`)
	for _, condition := range []string{noPayoutYet, `allow: 'steps.all(s, s.tool != "pay")'`, `allow: 'size(steps) == 0'`, `allow: 'steps.map(s, 1).size() < 2'`} {
		cfg := claimTools("", condition, "")
		pt.Run(t, "a reload adds "+condition, claimTools("", "", ""), func(t *testing.T, g *pt.Gateway) {
			g.Do(payout).WantFresh(200)
			g.Reload(cfg)
			wantDenied(t, g.Do(other), "were not kept")
			g.Do(inRun(other, "new")).WantFresh(200)
		})
	}
	pt.Run(t, "the condition was gone for a while", claimTools("", noPayoutYet, afterCleanCheck), func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.JSON(200, `{"score":0}`))
		wantDenied(t, g.Do(letter), "does not allow")
		g.Reload(claimTools("", "", ""))
		g.Do(payout).WantFresh(200)
		g.Reload(claimTools("", noPayoutYet, afterCleanCheck))
		wantDenied(t, g.Do(other), "were not kept")
		g.Do(check) // a step that is known still proves that there is one
		g.Do(letter).WantFresh(200)
	})
	cfg := claimTools("", noPayoutYet, "")
	cfg.Top = "runs: {keep: 10m}"
	pt.Run(t, "they expire", cfg, func(t *testing.T, g *pt.Gateway) {
		g.Do(payout).WantFresh(200)
		for range 3 { // each step keeps them all
			time.Sleep(9 * time.Minute)
			g.Do(check)
			wantDenied(t, g.Do(other), "does not allow")
		}
		time.Sleep(15 * time.Minute)
		wantDenied(t, g.Do(other), "runs.keep")
	})
	pt.Run(t, "the store does not answer", cfg, func(t *testing.T, g *pt.Gateway) {
		g.FailAt(1, "", pt.Refused)
		_ = g.Pipeline().Journal.Commit(t.Context(), g.Pipeline().Journal.NoteUndone("x", "y")) // it begins the outage
		g.Do(payout).WantRefused(call.Unavailable)
		g.Tool.WantSent(0)
	})
}

func TestWritesThatAreSettledLaterBecomeSteps(t *testing.T) {
	t.Parallel()
	cfg, other := claimTools("", noPayoutYet, afterPayout), saying(payout, `{"amount":501}`)
	lose := func(t *testing.T, g *pt.Gateway) pt.Reply {
		g.Tool.Answer(pt.Drop, pt.OK)
		lost := g.Do(payout).WantUnknown()
		wantDenied(t, g.Do(other), "may or may not", lost.CallID)
		g.Do(letter).WantRefused(call.Denied)
		g.Do(payout).WantUnknown()
		return lost
	}
	pt.Run(t, "by an operator, whose result comes later", cfg, func(t *testing.T, g *pt.Gateway) {
		lost := lose(t, g)
		g.Resolve(lost, call.Done)
		wantDenied(t, g.Do(other), "does not allow")
		wantDenied(t, g.Do(letter), "not kept")
		pt.Equal(t, "the error", g.TryResolve(lost, pipeline.Resolution{Outcome: call.Done, Result: []byte(`{"id":"p1"}`)}), nil)
		g.Do(letter).WantFresh(200)
	})
	pt.Run(t, "by a late answer", cfg, func(t *testing.T, g *pt.Gateway) {
		lose(t, g)
		sent := g.Tool.Ledger()[0]
		sent.Attempt.Late.Settle(t.Context(), pt.OK(t.Context(), sent))
		g.Do(letter).WantFresh(200)
	})
	pt.Run(t, "one that did not run is none", cfg, func(t *testing.T, g *pt.Gateway) {
		g.Resolve(lose(t, g), call.NotRun)
		wantDenied(t, g.Do(letter), "does not allow")
		g.Do(other).WantFresh(200)
	})
	pt.Run(t, "nor is one whose resolution came second", cfg, func(t *testing.T, g *pt.Gateway) {
		lost := lose(t, g)
		seen := g.Action(lost)
		g.Resolve(lost, call.NotRun)
		if g.Pipeline().Resolve(t.Context(), seen, pipeline.Resolution{Call: g.Record(lost).Call, Outcome: call.Done, Result: []byte(`{"id":"p1"}`)}) == nil {
			t.Fatal("both resolutions succeeded")
		}
		wantDenied(t, g.Do(letter), "does not allow")
	})
	verified := claimTools("", noPayoutYet+`, verify: {request: GET /payouts, done: "true", after: 1ms, result: {id: "{{ result.id }}"}}`, afterPayout)
	pt.Run(t, "by verify", verified, func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop, pt.OK)
		g.Do(payout).WantRecovered(`{"id":"obj_2"}`)
		g.Do(letter).WantFresh(200)
	})
	pt.Run(t, "by a resend", claimTools("", noPayoutYet+", key_header: Idempotency-Key", afterPayout), func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop, pt.OK)
		g.Do(payout).WantUnknown()
		g.Do(payout).WantFresh(200)
		g.Do(letter).WantFresh(200)
	})
	pt.Run(t, "a gateway that gave up on it leaves it in doubt", cfg, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(func(context.Context, pt.Sent) call.Result { panic("in the adapter") }, pt.OK)
		func() {
			defer func() { _ = recover() }()
			g.Do(payout)
		}()
		time.Sleep(time.Minute)
		wantDenied(t, g.Do(other), "may or may not")
	})
}

func TestRetryIsJudgedByTheStepsOfItsFirstCall(t *testing.T) {
	t.Parallel()
	halting := claimTools("", "", "")
	halting.Top = `rules: [{name: twice, when: 'tool == "pay" && steps.exists(s, s.tool in ["pay", "letter"])', then: halt}]`
	for name, cfg := range map[string]pt.Config{"allow": claimTools("", `allow: 'size(steps) == 0'`, ""), "halt": halting} {
		pt.Run(t, name, cfg, func(_ *testing.T, g *pt.Gateway) {
			first := g.Do(payout).WantFresh(200)
			g.Do(letter).WantFresh(200)
			replay := g.Do(payout).WantReplayOf(first)
			g.Do(repeating(payout, replay)).WantRefused(call.Denied)
			g.Tool.WantSent(2)
		})
	}
	pt.Run(t, "while the first is running", claimTools("", noPayoutYet, ""), func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.After(time.Second, pt.OK))
		first, _ := g.Begin(payout)
		retry := g.Do(payout)
		retry.WantReplayOf(first().WantFresh(200))
	})
	pt.Run(t, "the one replay that by: retry owes", claimTools("", noPayoutYet+", dedupe: {by: retry}", ""), func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.After(time.Second, pt.OK))
		answer, hangUp := g.Begin(payout)
		hangUp()
		first := answer()
		g.Do(payout).WantReplayOf(first)
		wantDenied(t, g.Do(payout), "does not allow")
		g.Tool.WantSent(1)
	})
	pt.Run(t, "the rest of the policy still holds", claimTools("", noPayoutYet, ""), func(_ *testing.T, g *pt.Gateway) {
		g.Do(payout).WantFresh(200)
		g.Reload(claimTools("", `allow: '!steps.exists(s, s.tool == "pay") && args.amount < 100'`, ""))
		g.Do(payout).WantRefused(call.Denied)
	})
}

func TestLockLetsOneCallPassANotYetCondition(t *testing.T) {
	t.Parallel()
	for name, work := range map[string]time.Duration{"waiting": 100 * time.Millisecond, "at once": 0} {
		pt.Run(t, name, claimTools("", noPayoutYet+`, lock: "{{ run }}"`, ""), func(_ *testing.T, g *pt.Gateway) {
			g.Tool.Answer(pt.After(work, pt.OK))
			g.Together(20, func(i int) pt.Request { return saying(payout, fmt.Sprintf(`{"amount":%d}`, i)) })
			g.Tool.WantSent(1)
		})
	}
}

func TestLaterLaunchIsJudgedByTheStepsOfTheCallsThatItReplays(t *testing.T) {
	t.Parallel()
	notYet := `allow: '!steps.exists(s, s.tool == "pay")'`
	pt.Run(t, "until it goes live", claimTools(notYet, notYet, notYet), func(t *testing.T, g *pt.Gateway) {
		in := func(launch string, r pt.Request) pt.Reply {
			return g.Do(withHeader(from(r, "bot"), "Toolgw-Launch", launch))
		}
		g.Tool.Answer(pt.OK, pt.Status(404), pt.OK)
		var first []pt.Reply
		for _, r := range []pt.Request{check, letter, payout} {
			first = append(first, in("1", r))
			time.Sleep(time.Second)
		}
		for i, r := range []pt.Request{check, letter, payout} {
			in("2", r).WantReplayOf(first[i])
		}
		wantDenied(t, in("2", check), "does not allow")
		wantDenied(t, in("2", saying(payout, `{"amount":501}`)), "does not allow")
		g.Tool.WantSent(3)

		g.Reload(claimTools("", "", `allow: 'steps.map(s, s.tool) == ["check", "pay"]'`))
		g.Do(saying(letter, `{"n":2}`)).WantFresh(200)
	})
}

func TestWhatTheGatewaySendsIsAStep(t *testing.T) {
	t.Parallel()
	pt.Run(t, "from a queue, by the steps of that moment", claimTools("", noPayoutYet+", queue: {for: 1h}", afterPayout), func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Unreachable, pt.OK)
		g.Do(payout).WantProblem(call.Queued, call.Pending)
		g.Do(saying(payout, `{"amount":501}`)).WantProblem(call.Queued, call.Pending)
		time.Sleep(10 * time.Minute)
		pt.Equal(t, "what was delivered", g.Tool.WantSent(2)[1].Body, payout.Body)
		g.Do(letter).WantFresh(200)
	})
	pt.Run(t, "after an approval", claimTools("", noPayoutYet+", approval: {send: true}", afterPayout), func(t *testing.T, g *pt.Gateway) {
		first, second := g.Do(payout), g.Do(saying(payout, `{"amount":501}`))
		wantDenied(t, g.Do(letter), "does not allow")
		for _, asked := range []pt.Reply{first, second} {
			g.Approve(asked)
			time.Sleep(time.Minute)
		}
		g.Tool.WantSent(1)
		g.Do(letter).WantFresh(200)
	})
}

func TestObserveModeOnlyNotesWhatTheStepsWouldRefuse(t *testing.T) {
	t.Parallel()
	cfg := claimTools("", noPayoutYet, "")
	cfg.Top = "mode: observe"
	pt.Run(t, "and tells a retry from it", cfg, func(t *testing.T, g *pt.Gateway) {
		for i, r := range []pt.Request{payout, payout, saying(payout, `{"amount":501}`)} {
			pt.Equal(t, "the decision that enforce would make", g.Record(g.Do(r).WantFresh(200)).Would, []string{"", "replayed", "denied"}[i])
		}
	})
}
