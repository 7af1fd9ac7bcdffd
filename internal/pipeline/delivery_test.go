package pipeline_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/recovery/delivery"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

// queueing gives the tool pay a queue, and more keys.
func queueing(keys string) pt.Config {
	return pt.Config{Upstream: `retries: 0, tools: {pay: {match: POST /pay, queue: {for: 1h}, ` + keys + `}}`}
}

// outage is a tool that is away until it is given a handler. Its ledger has only the requests that reached it.
type outage struct {
	mu      sync.Mutex
	handler pt.Handler
	ledger  []string
}

func away(g *pt.Gateway) *outage {
	o := &outage{}
	g.Tool.Answer(func(ctx context.Context, sent pt.Sent) call.Result {
		o.mu.Lock()
		handler := o.handler
		if handler != nil {
			o.ledger = append(o.ledger, sent.Body)
			sent.Number = len(o.ledger)
		}
		o.mu.Unlock()
		if handler == nil {
			handler = pt.Unreachable
		}
		return handler(ctx, sent)
	})
	return o
}

func (o *outage) answer(handler pt.Handler) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.handler = handler
}

// end brings the tool back, and lets a minute pass.
func (o *outage) end(handler pt.Handler) {
	o.answer(handler)
	time.Sleep(time.Minute)
}

func (o *outage) want(t *testing.T, bodies ...string) {
	t.Helper()
	synctest.Wait()
	o.mu.Lock()
	defer o.mu.Unlock()
	pt.Equal(t, "the tool's ledger", strings.Join(o.ledger, " "), strings.Join(bodies, " "))
}

func nthOfRun(n int) pt.Request {
	return pt.Request{Target: "POST /pay", Body: fmt.Sprint(n), Run: "r"}
}

func wantDelivery(t *testing.T, g *pt.Gateway, r pt.Reply, state delivery.State) *delivery.Delivery {
	t.Helper()
	d := g.Delivery(r)
	pt.Equal(t, "the delivery's state ("+d.Detail+")", d.State, state)
	return d
}

func sendingCall(d *delivery.Delivery) pt.Reply { return pt.Reply{CallID: d.SentBy} }

func TestQueuedWriteIsSentOnce(t *testing.T) {
	stripeKey := func(n int) pt.Request { return keyed(pay, fmt.Sprint("stripe-node-retry-", n)) }
	same := func(int) pt.Request { return pay }
	for name, c := range map[string]struct {
		keys    string
		request func(n int) pt.Request
	}{
		"by content":          {"", same},
		"by key":              {"", func(int) pt.Request { return keyed(pay, "k") }},
		"by made-up keys":     {"", stripeKey},
		"by retry":            {"dedupe: {by: retry}", same},
		"not deduplicated":    {"dedupe: {by: key}", same},
		"idempotent":          {"effect: idempotent", same},
		"answered by notices": {"dedupe: {answer: notice}", same},
	} {
		for status, state := range map[int]delivery.State{200: delivery.Done, 402: delivery.Failed} {
			pt.Run(t, fmt.Sprint(name, " ", status), queueing(c.keys), func(t *testing.T, g *pt.Gateway) {
				tool := away(g)
				first := g.Do(c.request(1)).WantQueued()
				time.Sleep(20 * time.Minute)
				pt.Equal(t, "the id that a retry is told", g.Do(c.request(2)).WantQueued().Problem.DeliveryID, first.CallID)
				tool.end(pt.JSON(status, `{"id":7}`))
				sent := g.Record(sendingCall(wantDelivery(t, g, first, state)))
				pt.Equal(t, "the record", fmt.Sprint(sent.Agent, sent.Action, sent.Delivery, sent.Status), fmt.Sprint("bot", first.CallID, first.CallID, status))

				time.Sleep(time.Hour)
				back := g.Do(c.request(3))
				pt.Equal(t, "what the agent gets", fmt.Sprint(back.Problem, back.Replayed, back.Body()), fmt.Sprint(nil, true, `{"id":7}`))
				tool.want(t, pay.Body)
			})
		}
	}
	pt.Run(t, "its window begins when the agent has its result", queueing(""), func(t *testing.T, g *pt.Gateway) {
		tool := away(g)
		g.Do(pay).WantQueued()
		tool.end(pt.OK)
		time.Sleep(time.Hour)
		result := g.Do(pay)
		time.Sleep(9 * time.Minute)
		g.Do(pay).WantReplayOf(result)
		time.Sleep(2 * time.Minute)
		g.Do(pay).WantFresh(200)
	})
	pt.Run(t, "a refusal is shown once", queueing(""), func(t *testing.T, g *pt.Gateway) {
		tool := away(g)
		g.Do(pay).WantQueued()
		tool.end(pt.Status(402))
		pt.Equal(t, "replayed", g.Do(pay).Replayed, true)
		g.Do(pay).WantFresh(402)
	})
	pt.Run(t, "a refusal stops no corrected call", queueing(`dedupe: {identity: "{{ agent }}"}`), func(t *testing.T, g *pt.Gateway) {
		tool := away(g)
		g.Do(pay).WantQueued()
		g.Do(saying(pay, "1")).WantRefused(call.Duplicate)
		tool.end(pt.Status(400))
		tool.answer(pt.OK)
		g.Do(saying(pay, "1")).WantFresh(200)
	})
	pt.Run(t, "its token may expire, and its upstream come to be observed", queueing(""), func(t *testing.T, g *pt.Gateway) {
		tool, brief := away(g), pay
		brief.TokenTTL = time.Minute
		g.Do(brief).WantQueued()
		g.Reload(pt.Config{Upstream: "mode: observe"})
		time.Sleep(30 * time.Minute)
		tool.end(pt.OK)
		tool.want(t, pay.Body)
	})
}

func TestOnlyAWriteThatDidNotRunIsQueued(t *testing.T) {
	for name, c := range map[string]struct {
		answer pt.Handler
		queued bool
	}{
		"unreachable": {pt.Unreachable, true}, "not_run_on": {pt.Status(503), true}, "429": {pt.Status(429), true},
		"400": {pt.Status(400), false}, "500": {pt.Status(500), false}, "a lost answer": {pt.Drop, false},
	} {
		pt.Run(t, name, queueing(""), func(t *testing.T, g *pt.Gateway) {
			g.Tool.Answer(c.answer, pt.OK)
			reply := g.Do(pay)
			time.Sleep(time.Minute)
			pt.Equal(t, "queued", reply.Problem != nil && reply.Problem.Code == call.Queued, c.queued)
			pt.Equal(t, "sent again", len(g.Tool.Ledger()) == 2, c.queued)
		})
	}
	pt.Run(t, "an open breaker", queueing("breaker: {failures: 1, cooldown: 1m}"), func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Unreachable, pt.OK)
		g.Do(pay).WantQueued()
		g.Do(saying(pay, "2")).WantQueued()
		time.Sleep(50 * time.Second)
		g.Tool.WantSent(1)
		time.Sleep(time.Minute)
		g.Tool.WantSent(3)
	})
	pt.Run(t, "a read, and observe mode", pt.Config{Upstream: "queue: {for: 1h}"}, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Unreachable)
		g.Do(lookUp).WantRefused(call.UpstreamUnreachable)
		g.Reload(pt.Config{Upstream: "queue: {for: 1h}, mode: observe"})
		g.Do(pay).WantRefused(call.UpstreamUnreachable)
	})
}

func TestCallWithACredentialIsNotQueued(t *testing.T) {
	to := func(target string) pt.Request { return pt.Request{Target: target} }
	pt.Run(t, "credentials", queueing("breaker: {failures: 0}"), func(t *testing.T, g *pt.Gateway) {
		tool := away(g)
		for _, r := range []pt.Request{
			withHeader(pay, "Authorization", "Bearer sk-1"), withHeader(pay, "X-Api-Key", "1"), withHeader(pay, "Cookie", "session=1"),
			withHeader(pay, "Signature", `keyId="k",signature="s"`), to("POST /pay?api_key=1"), to("POST /pay?access_token=1"),
			withHeader(pay, "X-Upstream", "Bearer 5d672d79c15b13162d9279b0855cfba6"),
			to("POST /pay?X-Amz-Date=20270101T000000Z&X-Amz-Signature=5d672d79c15b13162d9279b0855cfba6"),
		} {
			wantText(t, "the detail", g.Do(r).WantRefused(call.UpstreamUnreachable).Problem.Detail, "not queued, because it has a credential")
		}
		tool.end(pt.Status(429))
		tool.want(t)
		wantText(t, "the header", g.Do(withHeader(pay, "X-Api-Key", "1")).WantFresh(429).Response.Header.Get("Toolgw-Not-Queued"), "credential")
	})
	pt.Run(t, "what only looks like one", queueing(""), func(t *testing.T, g *pt.Gateway) {
		away(g)
		for _, r := range []pt.Request{
			keyed(pay, "3f1c2a9e-8b47-4c1d-9e2f-5a6b7c8d9e0f"), withHeader(pay, "Cookie", "AWSALB=1"),
			withHeader(pay, "Baggage", "sentry-trace_id=771a43a4192642f0b136d5159a501700,sentry-public_key=49d0f7386ad645858ae85020e393bef3"),
			to("POST /pay?to=kim@example.com&idempotency_key=3f1c2a9e-8b47-4c1d-9e2f-5a6b7c8d9e0f"), saying(pay, `{"password":"swordfish-1234"}`),
		} {
			g.Do(r).WantQueued()
		}
	})
}

func TestQueuedWritesOfARunKeepTheirOrder(t *testing.T) {
	pt.Run(t, "a new write goes behind, although the tool is back", queueing(""), func(t *testing.T, g *pt.Gateway) {
		tool := away(g)
		for _, n := range []int{1, 2, 1, 3} {
			g.Do(nthOfRun(n)).WantQueued()
		}
		time.Sleep(time.Minute)
		tool.answer(pt.After(time.Second, pt.OK))
		g.Do(nthOfRun(4)).WantQueued()
		g.Do(withHeader(nthOfRun(9), "X-Api-Key", "1")).WantRefused(call.Unavailable)
		time.Sleep(time.Minute)
		g.Do(nthOfRun(5)).WantFresh(200)
		tool.want(t, "1", "2", "3", "4", "5")
	})
	pt.Run(t, "those that are cancelled hold up nothing", queueing(""), func(t *testing.T, g *pt.Gateway) {
		tool := away(g)
		var queued []pt.Reply
		for n := range 4 {
			queued = append(queued, g.Do(nthOfRun(n)))
		}
		pt.Equal(t, "cancelling", errors.Join(g.Cancel(queued[2]), g.Cancel(queued[0])), nil)
		tool.end(pt.OK)
		tool.want(t, "1", "3")
	})
	for name, c := range map[string]struct {
		settle func(*testing.T, *pt.Gateway, pt.Reply)
		ledger []string
	}{
		"is resolved as done":    {func(_ *testing.T, g *pt.Gateway, r pt.Reply) { g.Resolve(sendingCall(g.Delivery(r)), call.Done) }, []string{"1", "2"}},
		"is resolved as not run": {func(_ *testing.T, g *pt.Gateway, r pt.Reply) { g.Resolve(sendingCall(g.Delivery(r)), call.NotRun) }, []string{"1", "1", "2"}},
		"expires":                {func(*testing.T, *pt.Gateway, pt.Reply) { time.Sleep(30 * time.Minute) }, []string{"1", "2"}},
		"is cancelled": {func(t *testing.T, g *pt.Gateway, r pt.Reply) {
			pt.Equal(t, "cancelling", g.Cancel(r), nil)
			pt.Equal(t, "its outcome", g.Delivery(r).Outcome, call.Unknown)
			g.Resolve(sendingCall(g.Delivery(r)), call.NotRun)
		}, []string{"1", "2"}},
	} {
		pt.Run(t, "an unknown one holds up its run until it "+name, queueing("dedupe: {by: retry}"), func(t *testing.T, g *pt.Gateway) {
			tool := away(g)
			first := g.Do(nthOfRun(1))
			tool.end(pt.Drop)
			time.Sleep(20 * time.Minute)
			g.Do(nthOfRun(2)).WantQueued()
			tool.end(pt.OK)
			time.Sleep(10 * time.Minute)
			wantDelivery(t, g, first, delivery.Unknown)
			g.Do(nthOfRun(1)).WantUnknown()
			tool.want(t, "1")
			c.settle(t, g, first)
			time.Sleep(2 * time.Minute)
			tool.want(t, c.ledger...)
		})
	}
}

func TestQueuedWriteEndsUnsent(t *testing.T) {
	const apiKey = "a-key-for-the-tests-0123456789"
	withKey := func(c pt.Config) pt.Config { c.Auth = "api_keys: {bot: {key: " + apiKey + "}}"; return c }
	for name, c := range map[string]struct {
		end   func(*pt.Gateway, pt.Reply)
		state delivery.State
	}{
		"cancelled":       {func(g *pt.Gateway, r pt.Reply) { _ = g.Cancel(r) }, delivery.Cancelled},
		"expired":         {func(*pt.Gateway, pt.Reply) { time.Sleep(time.Hour + time.Second) }, delivery.Expired},
		"its run revoked": {func(g *pt.Gateway, _ pt.Reply) { g.Revoke("run", "r") }, delivery.Refused},
		"denied by now":   {func(g *pt.Gateway, _ pt.Reply) { g.Reload(withKey(queueing(`allow: "false"`))) }, delivery.Refused},
		"a read by now":   {func(g *pt.Gateway, _ pt.Reply) { g.Reload(withKey(queueing(`effect: read`))) }, delivery.Refused},
		"its key removed": {func(g *pt.Gateway, _ pt.Reply) { g.Reload(queueing("")) }, delivery.Refused},
	} {
		pt.Run(t, name, withKey(queueing("breaker: {failures: 0}")), func(t *testing.T, g *pt.Gateway) {
			tool, request := away(g), withHeader(pay, "Toolgw-Run", "r")
			request.Token = apiKey
			queued := g.Do(request)
			time.Sleep(time.Minute)
			c.end(g, queued)
			tool.end(pt.OK)
			tool.want(t)
			pt.Equal(t, "the outcome", wantDelivery(t, g, queued, c.state).Outcome, call.NotRun)
			pt.Equal(t, "notices", g.Notices(), 1)
			pt.Equal(t, "its action", g.Action(queued).ID, "")
			pt.Equal(t, "cancelling it now", g.Cancel(queued), delivery.ErrEnded)
		})
	}
	pt.Run(t, "its token revoked", queueing(""), func(t *testing.T, g *pt.Gateway) {
		tool := away(g)
		queued := g.Do(pay)
		g.Revoke("token", g.Record(queued).TokenID)
		tool.end(pt.OK)
		wantDelivery(t, g, queued, delivery.Refused)
		g.Do(pay).WantFresh(200)
		tool.want(t, pay.Body)
	})
	pt.Run(t, "but not while it is with its tool", queueing("timeout: 2h"), func(t *testing.T, g *pt.Gateway) {
		tool := away(g)
		queued := g.Do(pay)
		tool.end(pt.After(90*time.Minute, pt.OK))
		pt.Equal(t, "cancelling", g.Cancel(queued), delivery.ErrSending)
		time.Sleep(2 * time.Hour)
		wantDelivery(t, g, queued, delivery.Done)
		tool.want(t, pay.Body)
	})
}

func TestQueuedWritePassesItsGatesWhenItIsSent(t *testing.T) {
	pt.Run(t, "a limit makes it wait", queueing("limits: [{per: all, max: 1, window: 10m}]"), func(t *testing.T, g *pt.Gateway) {
		tool := away(g)
		g.Do(nthOfRun(1)).WantQueued()
		g.Do(nthOfRun(2)).WantQueued()
		tool.end(pt.OK)
		tool.want(t, "1")
		time.Sleep(11 * time.Minute)
		tool.want(t, "1", "2")
	})
	pt.Run(t, "it spends its approval", queueing("hold: 1ms, approval: {}"), func(t *testing.T, g *pt.Gateway) {
		tool := away(g)
		approval := g.Approve(g.Do(pay))
		queued := g.Do(pay)
		g.Do(pay).WantQueued()
		tool.end(pt.OK)
		pt.Equal(t, "the approval", g.Record(sendingCall(wantDelivery(t, g, queued, delivery.Done))).Approval, approval)
		pt.Equal(t, "replayed", g.Do(pay).Replayed, true)
		tool.want(t, pay.Body)
	})
	pt.Run(t, "it asks for an approval that is needed by now", queueing(""), func(t *testing.T, g *pt.Gateway) {
		tool := away(g)
		g.Do(pay).WantQueued()
		g.Reload(queueing("approval: {}"))
		tool.end(pt.OK)
		tool.want(t)
		pt.Equal(t, "approving", g.Decide(g.Approvals("pending")[0], "approved", ""), nil)
		time.Sleep(time.Minute)
		tool.want(t, pay.Body)
	})
}

func TestLaterLaunchKnowsOfAQueuedWrite(t *testing.T) {
	launch := func(name string, n int) pt.Request { return withHeader(nthOfRun(n), "Toolgw-Launch", name) }
	pt.Run(t, "it is not sent again in other words", queueing("hold: 1ms"), func(t *testing.T, g *pt.Gateway) {
		tool := away(g)
		g.Do(launch("a", 1)).WantQueued()
		g.Do(launch("a", 2)).WantQueued()
		g.Do(launch("b", 1)).WantQueued()
		g.Do(launch("b", 20)).WantRefused(call.Diverged)
		tool.end(pt.OK)
		time.Sleep(30 * time.Minute)
		g.Do(launch("c", 10)).WantRefused(call.Diverged)
		pt.Equal(t, "the results", g.Do(launch("c", 1)).Body()+g.Do(launch("c", 2)).Body(), `{"id":"obj_1"}{"id":"obj_2"}`)
		g.Do(launch("c", 3)).WantFresh(200)
		tool.want(t, "1", "2", "3")
	})
	pt.Run(t, "unless it was cancelled", queueing("hold: 1ms"), func(t *testing.T, g *pt.Gateway) {
		tool := away(g)
		pt.Equal(t, "cancelling", g.Cancel(g.Do(launch("a", 1))), nil)
		tool.answer(pt.OK)
		g.Do(launch("b", 10)).WantFresh(200)
	})
}
