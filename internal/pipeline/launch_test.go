package pipeline_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/recovery/resume"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

var noRetries = pt.Config{Upstream: "retries: 0"}

// inLaunch returns a request of the nth launch of the run r.
func inLaunch(n int, r pt.Request) pt.Request { r.Run, r.Launch = "r", fmt.Sprint(n); return r }

// playLaunch makes the calls of a launch, one after another.
func playLaunch(g *pt.Gateway, n int, requests ...pt.Request) (replies []pt.Reply) {
	for _, r := range requests {
		time.Sleep(time.Millisecond)
		replies = append(replies, g.Do(inLaunch(n, r)))
	}
	return replies
}

// wantResumed fails the test unless the nth launch gets the same answers, and the tool gets nothing.
func wantResumed(g *pt.Gateway, n int, earlier []pt.Reply, requests ...pt.Request) {
	sent := len(g.Tool.Ledger())
	for i, reply := range playLaunch(g, n, requests...) {
		reply.WantReplayOf(earlier[i])
	}
	g.Tool.WantSent(sent)
}

func prompt(text string) pt.Request {
	return pt.Request{Target: "POST /v1/chat/completions", Body: fmt.Sprintf(`{"model":"m","messages":[{"role":"user","content":%q}]}`, text)}
}

func TestALaunchGetsAnswersByPosition(t *testing.T) {
	pt.Run(t, "reads, model calls and writes, in any later launch", noRetries, func(t *testing.T, g *pt.Gateway) {
		steps := []pt.Request{lookUp, prompt("go"), lookUp, pay, prompt("go"), {Target: "PUT /flag", Body: "{}"}, lookUp}
		first := playLaunch(g, 1, steps...)
		wantResumed(g, 2, first, steps...)
		wantResumed(g, 3, first, steps[:2]...)
		wantResumed(g, 4, first, steps...)
		record := g.Record(playLaunch(g, 5, lookUp)[0])
		pt.Equal(t, "the call that is resumed", record.Resumed, first[0].CallID)
		pt.Equal(t, "why a new call is live", g.Record(playLaunch(g, 5, prompt("more"))[0].WantFresh(200)).Live, resume.LiveNew)
	})
	pt.Run(t, "parallel equal calls each get another answer", noRetries, func(t *testing.T, g *pt.Gateway) {
		bodies := func(n int) (all []string) {
			for _, reply := range g.Together(40, func(int) pt.Request { return inLaunch(n, lookUp) }) {
				all = append(all, reply.Body())
			}
			slices.Sort(all)
			return all
		}
		first := bodies(1)
		pt.Equal(t, "the answers", strings.Join(bodies(2), " "), strings.Join(first, " "))
		g.Tool.WantSent(40)
	})
	pt.Run(t, "a call costs no more after many equal ones", noRetries, func(t *testing.T, g *pt.Gateway) {
		polls := slices.Repeat([]pt.Request{lookUp}, 400)
		first := playLaunch(g, 1, polls...)
		trips := func(n int) int64 {
			wantResumed(g, n, first, polls[:50]...)
			early := g.CostOf(func() { g.Do(inLaunch(n, lookUp)).WantReplayOf(first[50]) })
			wantResumed(g, n, first[51:], polls[51:370]...)
			late := g.CostOf(func() { g.Do(inLaunch(n, lookUp)).WantReplayOf(first[370]) })
			pt.Equal(t, "the round trips", late.Trips, early.Trips)
			return late.Trips
		}
		pt.Equal(t, "the round trips with entries that were read ahead", trips(2), 3)
		for n := 3; n < 50; n++ { // too many launches to read ahead
			wantResumed(g, n, first, lookUp)
		}
		pt.Equal(t, "the round trips without", trips(50), 6)
	})
	pt.Run(t, "create, delete, create again, and a repeat token", noRetries, func(t *testing.T, g *pt.Gateway) {
		create := pt.Request{Target: "POST /things", Body: `{"name":"foo"}`}
		steps := []pt.Request{create, create, {Target: "DELETE /things/foo"}, create, create}
		first := playLaunch(g, 1, steps...)
		steps = append(steps, repeating(create, first[4]))
		first = append(first, playLaunch(g, 1, steps[5])[0].WantFresh(200))
		g.Tool.WantSent(4)
		wantResumed(g, 2, first, steps...)
		pt.Equal(t, "the repeat token", playLaunch(g, 3, steps...)[4].Repeat, first[4].Repeat)
	})
	pt.Run(t, "a retry whose first answer was lost takes no second position", pt.Config{Upstream: "dedupe: {by: retry}"}, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.After(time.Second, pt.OK))
		answer, hangUp := g.Begin(inLaunch(1, pay))
		hangUp()
		answer()
		first := playLaunch(g, 1, pay, pay)
		g.Tool.WantSent(2)
		wantResumed(g, 2, first, pay, pay)
	})
	pt.Run(t, "times and ids in a prompt are no content, but equal ids are preferred", noRetries, func(t *testing.T, g *pt.Gateway) {
		const a, b = "claim 0b0e7a52-3c1d-4f6a-9b1e-111111111111", "claim 0b0e7a52-3c1d-4f6a-9b1e-222222222222"
		first := playLaunch(g, 1, prompt(a+" at 2027-01-01T10:00:00Z"), prompt(b+" at 2027-01-01T10:00:00Z"), prompt("refused: "+call.NewID("call")))
		wantResumed(g, 2, []pt.Reply{first[1], first[0], first[2]},
			prompt(b+" at 2027-01-02T11:00:00Z"), prompt(a+" at 2027-01-02T11:00:00Z"), prompt("refused: "+call.NewID("call")))
	})
	pt.Run(t, "a made-up key is no content, and its retry takes no second position", noRetries, func(t *testing.T, g *pt.Gateway) {
		for agent, prefix := range map[string]string{"stripe": "stripe-node-retry-", "random": ""} {
			key := func(n int) pt.Request {
				return from(keyed(pay, fmt.Sprintf("%s0b0e7a52-3c1d-4f6a-9b1e-%012d", prefix, n)), agent)
			}
			first := playLaunch(g, 1, key(1), key(1), key(2))
			wantResumed(g, 2, []pt.Reply{first[0], first[0], first[2], first[2]}, key(3), key(3), key(4), key(4))
		}
	})
	pt.Run(t, "a key that the agent chose is content", noRetries, func(t *testing.T, g *pt.Gateway) {
		first := playLaunch(g, 1, keyed(pay, "invoice-1"))
		playLaunch(g, 2, keyed(pay, "invoice-2"))[0].WantFresh(200)
		wantResumed(g, 2, first, keyed(pay, "invoice-1"))
	})
	for _, fault := range []pt.Fault{pt.Refused, pt.LostReply, pt.Frozen, pt.Straggler} {
		pt.Run(t, "a position is not used up if its commit is "+string(fault), noRetries, func(t *testing.T, g *pt.Gateway) {
			first := playLaunch(g, 1, lookUp, lookUp)
			g.FailAt(1, "resume/at/", fault)
			playLaunch(g, 2, lookUp)[0].WantRefused(call.Unavailable)
			time.Sleep(pt.Outage + time.Minute)
			wantResumed(g, 2, first, lookUp, lookUp)
		})
	}
}

func TestALaunchGoesLive(t *testing.T) {
	note := pt.Request{Target: "POST /notes", Body: "{}"}
	pt.Run(t, "a third launch follows what the second got", noRetries, func(t *testing.T, g *pt.Gateway) {
		first := playLaunch(g, 1, lookUp, lookUp, pt.Request{Target: "GET /other"})
		second := playLaunch(g, 2, lookUp, note, lookUp)
		second[0].WantReplayOf(first[0])
		pt.Equal(t, "why it is live", g.Record(second[2].WantFresh(200)).Live, resume.LiveAfterWrite)
		wantResumed(g, 3, second, lookUp, note, lookUp)
		playLaunch(g, 3, pt.Request{Target: "GET /other"})[0].WantFresh(200)
	})
	pt.Run(t, "but not by a search, a model call, a sign-in or a duplicate", noRetries, func(t *testing.T, g *pt.Gateway) {
		first := playLaunch(g, 1, pay, lookUp)
		playLaunch(g, 2, pt.Request{Target: "POST /search", Body: "{}"}, prompt("new"), pt.Request{Target: "POST /login", Body: "{}"}, pay, pay)
		g.Tool.WantSent(5)
		wantResumed(g, 2, first[1:], lookUp)
	})
	pt.Run(t, "resume: live", pt.Config{Upstream: "tools: {clock: {match: GET /orders, resume: live}, pay: {match: POST /pay, resume: live}}"}, func(t *testing.T, g *pt.Gateway) {
		playLaunch(g, 1, lookUp, pay)
		second := playLaunch(g, 2, lookUp, pay, note)
		pt.Equal(t, "why it is live", g.Record(second[0].WantFresh(200)).Live, resume.LiveByConfig)
		second[2].WantFresh(200)
		g.Tool.WantSent(4) // the payment is still a duplicate
	})
	pt.Run(t, "5xx, 408 and 429 take no position", noRetries, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Status(500), pt.Status(408), pt.Status(429), pt.Drop, pt.OK)
		first := playLaunch(g, 1, lookUp, lookUp, lookUp, lookUp, lookUp)
		wantResumed(g, 2, first[4:], lookUp)
	})
	pt.Run(t, "a failure is replayed only if its launch went on", noRetries, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.JSON(404, `"none"`), pt.Status(307), pt.JSON(402, `"declined"`), pt.OK)
		first := playLaunch(g, 1, lookUp, note, pay)
		wantResumed(g, 2, first, lookUp, note)
		paid := playLaunch(g, 2, pay)[0].WantFresh(200)
		pt.Equal(t, "why it is live", g.Record(paid).Live, resume.LiveAfterFailure)
		wantResumed(g, 3, []pt.Reply{first[0], first[1], paid}, lookUp, note, pay)
	})
	pt.Run(t, "a late answer does not replace the one that the next launch saw", noRetries, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.After(time.Second, pt.OK), pt.OK)
		late, _ := g.Begin(inLaunch(1, lookUp))
		second := playLaunch(g, 2, lookUp)
		late()
		wantResumed(g, 3, second, lookUp)
		playLaunch(g, 3, lookUp)[0].WantFresh(200)
	})
	pt.Run(t, "observe mode replays and refuses nothing", pt.Config{Top: "mode: observe"}, func(t *testing.T, g *pt.Gateway) {
		for _, n := range []int{1, 2, 1} {
			playLaunch(g, n, lookUp, saying(pay, fmt.Sprint(n)))[1].WantFresh(200)
		}
		g.Tool.WantSent(6)
	})
}

func TestAReplayIsJudged(t *testing.T) {
	pt.Run(t, "by the rules and the revocations of now", noRetries, func(t *testing.T, g *pt.Gateway) {
		playLaunch(g, 1, lookUp)
		g.Reload(pt.Config{Top: `rules: [{name: no-ids, stage: result, when: has(result.id), then: deny}]`})
		playLaunch(g, 2, lookUp)[0].WantProblem(call.ResultWithheld, call.Done)
		g.Revoke("upstream", "api")
		playLaunch(g, 3, lookUp)[0].WantRefused(call.Revoked)
	})
	const gated = "retries: 0, hold: 1ms, tools: {pay: {match: POST /pay, approval: {}, limits: [{max: 1, window: 1h, per: agent}], dedupe: {window: 1m}}}"
	pt.Run(t, "but needs no approval, no charge and no tool", pt.Config{Upstream: gated}, func(t *testing.T, g *pt.Gateway) {
		g.Approve(playLaunch(g, 1, pay)[0])
		first := playLaunch(g, 1, pay)
		time.Sleep(10 * time.Minute)
		g.Tool.Answer(pt.Unreachable)
		for range 20 {
			g.Do(lookUp)
		}
		g.Do(lookUp).WantRefused(call.CircuitOpen)
		wantResumed(g, 2, first, pay)
	})
	pt.Run(t, "and goes to nobody else", noRetries, func(t *testing.T, g *pt.Gateway) {
		kim := withHeader(lookUp, "X-Api-Key", "key-of-kim")
		first := playLaunch(g, 1, kim)
		other := kim
		other.User = "lee"
		for _, reply := range playLaunch(g, 2, withHeader(lookUp, "X-Api-Key", "key-of-lee"), lookUp, from(kim, "other"), other) {
			reply.WantFresh(200)
		}
		wantResumed(g, 2, first, kim)
	})
}

func TestALaunchSignsInAgain(t *testing.T) {
	signIn := func(body string) pt.Request { return pt.Request{Target: "POST /oauth/token", Body: body} }
	grant := func(n int) pt.Handler {
		return pt.JSON(http.StatusOK, fmt.Sprintf(`{"access_token":"access-%04d","refresh_token":"refresh-%04d"}`, n, n))
	}
	with := func(n int) pt.Request { return withHeader(pay, "Authorization", fmt.Sprintf("Bearer access-%04d", n)) }
	kim := signIn(`{"grant_type":"password","username":"kim"}`)
	pt.Run(t, "a token stands for its sign-in", noRetries, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(grant(1), pt.OK, grant(2), grant(3), grant(4))
		first := playLaunch(g, 1, kim, with(1))
		pt.Equal(t, "why it is live", g.Record(playLaunch(g, 2, kim)[0].WantFresh(200)).Live, resume.LiveSignIn)
		wantResumed(g, 2, first[1:], with(2))
		playLaunch(g, 3, signIn(`{"grant_type":"refresh_token","refresh_token":"refresh-0002"}`))
		wantResumed(g, 3, first[1:], with(3))

		playLaunch(g, 4, signIn(`{"grant_type":"password","username":"lee"}`))
		refused := playLaunch(g, 4, with(4))[0].WantRefused(call.Diverged)
		wantNoSecret(t, "the refusal", refused.Problem.Detail, "obj_2", "amount")
	})
	pt.Run(t, "and so does a cookie", noRetries, func(t *testing.T, g *pt.Gateway) {
		login := pt.Request{Target: "POST /login", Body: `{"user":"kim"}`}
		g.Tool.Answer(pt.WithHeader(pt.OK, "Set-Cookie", "session=first-session; Path=/"), pt.OK, pt.WithHeader(pt.OK, "Set-Cookie", "session=second-session"))
		first := playLaunch(g, 1, login, withHeader(pay, "Cookie", "session=first-session"))
		playLaunch(g, 2, login)[0].WantFresh(200)
		wantResumed(g, 2, first[1:], withHeader(pay, "Cookie", "session=second-session"))
	})
}
