package pipeline_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

func randomKey(n int) string { return fmt.Sprintf("7f9c2d0e-5b1a-4c3d-9e8f-%012d", n) }

// madeUpKeys each return the same payment under the nth key.
var madeUpKeys = map[string]func(n int) pt.Request{
	"stripe-node": func(n int) pt.Request {
		return withHeader(keyed(pay, "stripe-node-retry-"+randomKey(n)), "Authorization", "Bearer sk_test")
	},
	"stripe-python": func(n int) pt.Request {
		return withHeader(keyed(pay, randomKey(n)), "X-Stripe-Client-User-Agent", `{"lang": "python"}`)
	},
	"an argument": func(n int) pt.Request { return saying(pay, fmt.Sprintf(`{"amount":500,"idempotency_key":"k%d"}`, n)) },
	"a nested argument": func(n int) pt.Request {
		return saying(pay, fmt.Sprintf(`{"input":{"amount":500,"ClientToken":"k%d"}}`, n))
	},
	"a JSON-RPC id": func(n int) pt.Request {
		return saying(pay, fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"pay","params":[500]}`, n))
	},
	"a signed query": func(n int) pt.Request {
		return pt.Request{Target: fmt.Sprintf("POST /orders?quantity=5&timestamp=%d&signature=s%d", n, n)}
	},
}

// loseAnswer makes a call whose agent hangs up while the tool is working.
func loseAnswer(g *pt.Gateway, r pt.Request) pt.Reply {
	g.Tool.Answer(pt.After(time.Second, pt.OK), pt.OK)
	answer, hangUp := g.Begin(r)
	hangUp()
	return answer()
}

func TestMadeUpKeys(t *testing.T) {
	for name, under := range madeUpKeys {
		pt.Run(t, name+", after a lost answer", pt.Config{}, func(_ *testing.T, g *pt.Gateway) {
			first := loseAnswer(g, under(1))
			g.Do(under(2)).WantReplayOf(first)
			third := g.Do(under(3)).WantFresh(200)
			g.Do(under(2)).WantReplayOf(first)
			g.Do(under(3)).WantReplayOf(third)
			g.Tool.WantSent(2)
		})
		pt.Run(t, name+", after the SDK's own retry got the answer", pt.Config{}, func(_ *testing.T, g *pt.Gateway) {
			first := loseAnswer(g, under(1))
			g.Do(under(1)).WantReplayOf(first)
			g.Do(under(2)).WantFresh(200)
		})
		pt.Run(t, name+", while it runs", pt.Config{}, func(t *testing.T, g *pt.Gateway) {
			g.Do(under(100)).WantFresh(200)
			g.Tool.Answer(pt.After(10*time.Second, pt.OK))
			for _, reply := range g.Together(8, under) {
				pt.Equal(t, "the answer", reply.Body(), `{"id":"obj_2"}`)
			}
			g.Tool.WantSent(2)
		})
		pt.Run(t, name+", after no answer or a 500", pt.Config{}, func(_ *testing.T, g *pt.Gateway) {
			g.Tool.Answer(pt.Status(500), pt.Drop, pt.OK)
			g.Resolve(g.Do(under(1)), call.NotRun)
			lost := g.Do(under(2)).WantUnknown()
			g.Do(under(3)).WantUnknown()
			g.Reload(edits["ignore"])
			g.Do(under(4)).WantUnknown()
			g.Resolve(lost, call.Done)
			g.Do(under(5)).WantProblem(call.Duplicate, call.Done)
			g.Do(under(6)).WantProblem(call.Duplicate, call.Done)
			g.Tool.WantSent(2)
		})
		pt.Run(t, name+", after an unknown action that blocks no more", pt.Config{Upstream: "dedupe: {by: retry}"}, func(_ *testing.T, g *pt.Gateway) {
			g.Tool.Answer(pt.Status(500))
			g.Do(under(1))
			second := loseAnswer(g, under(2))
			g.Do(under(3)).WantReplayOf(second)
		})
		pt.Run(t, name+", under a known user's refreshed token", pt.Config{}, func(_ *testing.T, g *pt.Gateway) {
			forAnn := func(n int) pt.Request {
				return withHeader(withHeader(under(n), "Remote-User", "ann"), "X-Auth-Token", fmt.Sprint("t", n))
			}
			loseAnswer(g, forAnn(1))
			g.Do(forAnn(2)).WantProblem(call.Duplicate, call.Done)
		})
		pt.Run(t, name+", after an undo", pt.Config{}, func(t *testing.T, g *pt.Gateway) {
			undone := g.Action(loseAnswer(g, under(1)))
			pt.Equal(t, "the error", g.Pipeline().Actions.Forget(t.Context(), undone.Key, undone.ID), nil)
			g.Do(under(2)).WantFresh(200)
		})
		pt.Run(t, name+", with keys ignored", pt.Config{Upstream: "dedupe: {keys: ignore}"}, func(_ *testing.T, g *pt.Gateway) {
			first := g.Do(under(1))
			g.Do(under(2)).WantReplayOf(first)
		})
	}
	pt.Run(t, "a key that is added for the retry, or left out", pt.Config{}, func(_ *testing.T, g *pt.Gateway) {
		first := loseAnswer(g, pay)
		g.Do(madeUpKeys["an argument"](1)).WantReplayOf(first)
		second := loseAnswer(g, madeUpKeys["an argument"](2))
		g.Do(madeUpKeys["an argument"](3)).WantReplayOf(second)
	})
	pt.Run(t, "chosen keys are not made up", pt.Config{Upstream: "breaker: {failures: 0}"}, func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop)
		for n := range 2 {
			g.Do(keyed(pay, randomKey(n)))
			g.Do(withHeader(keyed(pay, fmt.Sprint("order-", n)), "X-Stripe-Client-User-Agent", `{"lang": "python"}`))
			g.Do(withHeader(keyed(pay, randomKey(10+n)), "X-Stripe-Client-User-Agent", `{"lang":"node"}`))
		}
		g.Tool.WantSent(6)
	})
}

func TestWhatOnlyLooksLikeAMadeUpKey(t *testing.T) {
	for name, request := range map[string]func(n int) pt.Request{
		"a key that is looked up": func(n int) pt.Request {
			return pt.Request{Target: "POST /payments/search", Body: fmt.Sprintf(`{"idempotency_key":"k%d"}`, n)}
		},
		"the ids of a batch that only looks": func(n int) pt.Request {
			return pt.Request{Target: "POST /rpc", Body: fmt.Sprintf(`[{"jsonrpc":"2.0","id":%d,"method":"eth_getBalance"}]`, n)}
		},
		"a signature that no retry would change": func(n int) pt.Request {
			return pt.Request{Target: fmt.Sprint("POST /claims?signature=s", n)}
		},
	} {
		pt.Run(t, name, pt.Config{}, func(_ *testing.T, g *pt.Gateway) {
			g.Tool.Answer(pt.After(time.Second, pt.OK))
			for _, reply := range g.Together(3, request) {
				reply.WantFresh(200)
			}
		})
	}
}

func TestForwardedCredentials(t *testing.T) {
	as := func(r pt.Request, token string) pt.Request { return withHeader(r, "Authorization", "Bearer "+token) }
	forAnn := func(r pt.Request, run string) pt.Request { r.User, r.Run = "ann", run; return r }
	for name, c := range map[string]struct {
		request     pt.Request
		lost, retry bool
	}{
		"no key":                                    {pay, true, false},
		"a simple key":                              {keyed(pay, "1"), false, false},
		"a simple key, after a lost answer":         {keyed(pay, "1"), true, true},
		"a random key":                              {keyed(pay, randomKey(1)), false, true},
		"a known user":                              {forAnn(pay, ""), false, false},
		"a known user, after a lost answer":         {forAnn(pay, ""), true, true},
		"a known user, with a key":                  {forAnn(keyed(pay, "1"), ""), false, true},
		"a known user, who starts a run over again": {forAnn(pay, "task"), false, true},
	} {
		pt.Run(t, name, pt.Config{}, func(t *testing.T, g *pt.Gateway) {
			send := g.Do
			if c.lost {
				send = func(r pt.Request) pt.Reply { return loseAnswer(g, r) }
			}
			first := send(as(c.request, "first"))
			if second := g.Do(as(c.request, "second")); c.retry {
				pt.Equal(t, "the result", second.WantProblem(call.Duplicate, call.Done).Body(), "")
			} else {
				second.WantFresh(200)
			}
			g.Do(as(c.request, "first")).WantReplayOf(first)
		})
	}
	pt.Run(t, "two users with one key", pt.Config{}, func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop)
		g.Do(as(keyed(pay, "1"), "ann"))
		g.Do(as(keyed(saying(pay, `{"amount":7}`), "1"), "bob"))
		g.Do(withHeader(keyed(pay, "1"), "X-Forwarded-User", "cy"))
		g.Do(as(keyed(pay, "1"), "ann's refreshed")).WantUnknown()
		g.Tool.WantSent(3)
	})
}

func TestTheUpstreamsKey(t *testing.T) {
	keeps := pt.Config{Upstream: "key_header: Pay-Key, retries: 0"}
	keys := func(g *pt.Gateway) (distinct int) {
		seen := map[string]bool{}
		for _, sent := range g.Tool.Ledger() {
			seen[sent.Attempt.Key] = true
		}
		return len(seen)
	}
	pt.Run(t, "follows from the agent's", keeps, func(t *testing.T, g *pt.Gateway) {
		first := g.Do(withHeader(pay, "Pay-Key", "a"))
		g.Do(withHeader(pay, "Pay-Key", "b")).WantFresh(200)
		g.Do(withHeader(pay, "Pay-Key", "a")).WantReplayOf(first)
		time.Sleep(25 * time.Hour)
		g.Do(keyed(pay, "a")).WantFresh(200)
		pt.Equal(t, "keys after the gateway forgot one", keys(g), 2)
		g.Do(from(keyed(pay, "a"), "other")).WantFresh(200)
		pt.Equal(t, "keys of two agents", keys(g), 3)
	})
	pt.Run(t, "is not taken from a request id that a retry renews", pt.Config{Upstream: "key_header: X-Request-Id"}, func(_ *testing.T, g *pt.Gateway) {
		first := loseAnswer(g, withHeader(pay, "X-Request-Id", "a"))
		g.Do(withHeader(pay, "X-Request-Id", "b")).WantReplayOf(first)
		g.Do(withHeader(pay, "X-Request-Id", "c")).WantFresh(200)
	})
	for status, want := range map[int]int{http.StatusBadRequest: 2, http.StatusPaymentRequired: 2, http.StatusConflict: 1, http.StatusTooManyRequests: 1} {
		pt.Run(t, fmt.Sprint("after a ", status), keeps, func(t *testing.T, g *pt.Gateway) {
			g.Tool.Answer(pt.Status(status), pt.OK)
			g.Do(pay)
			g.Do(pay).WantFresh(200)
			pt.Equal(t, "keys", keys(g), want)
		})
	}
	pt.Run(t, "stays when a retry has a new made-up key", keeps, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop, pt.OK)
		g.Do(madeUpKeys["stripe-node"](1))
		resent := g.Do(madeUpKeys["stripe-node"](2)).WantFresh(200)
		g.Do(madeUpKeys["stripe-node"](1)).WantReplayOf(resent)
		pt.Equal(t, "keys", keys(g), 1)
	})
	pt.Run(t, "lasts for key_lifetime", keeps, func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop)
		g.Do(keyed(pay, "k"))
		time.Sleep(59 * time.Minute)
		g.Do(keyed(pay, "k"))
		time.Sleep(2 * time.Minute)
		g.Do(keyed(pay, "k")).WantUnknown()
		g.Tool.WantSent(2)
	})
	for name, moved := range map[string]pt.Config{"url": {Upstream: keeps.Upstream, URL: "https://new.example"}, "header": {Upstream: "key_header: X-Key"}} {
		pt.Run(t, "is not sent to another "+name, keeps, func(_ *testing.T, g *pt.Gateway) {
			g.Tool.Answer(pt.Drop, pt.OK)
			g.Do(pay)
			g.Reload(moved)
			g.Do(pay).WantUnknown()
			g.Reload(keeps)
			g.Do(pay).WantFresh(200)
			g.Tool.WantSent(2)
		})
	}
}
