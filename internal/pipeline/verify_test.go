package pipeline_test

import (
	"context"
	"fmt"
	"net/url"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

func verifying(conditions string) pt.Config {
	return pt.Config{Upstream: `retries: 0, breaker: {failures: 0}, tools: {pay: {match: POST /pay, dedupe: {headers: [X-Tenant]},
		verify: {request: "GET /payments", ` + conditions + `}}}`}
}

var (
	payment   = saying(pay, `{"ref":"r1"}`)
	listsIt   = pt.JSON(200, `[{"ref":"r1"}]`)
	listsNone = pt.JSON(200, `[]`)
	byRef     = verifying(`done: "result.exists(r, r.ref == args.ref)", tries: 3`)
	// careless has conditions that almost any answer would meet.
	careless = verifying(`after: 1ms, tries: 1, done: "status == 200 && size(result) > 0", not_run: "status != 200 || size(result) == 0"`)
)

func TestVerify(t *testing.T) {
	pt.Run(t, "it finds the action done, unasked", byRef, func(t *testing.T, g *pt.Gateway) {
		ofTenant := withHeader(payment, "X-Tenant", "acme")
		g.Tool.Answer(pt.Drop, listsIt)
		pt.Equal(t, "the action", g.Action(g.Do(ofTenant).WantUnknown()).Outcome, call.Done)
		g.Do(ofTenant).WantProblem(call.Duplicate, call.Done)
		asked := g.Tool.WantSent(2)[1]
		pt.Equal(t, "the tenant", asked.Header.Get("X-Tenant"), "acme")
		pt.Equal(t, "caching", asked.Header.Get("Cache-Control"), "no-cache")
		pt.Equal(t, "notices", g.Notices(), 0)
	})
	pt.Run(t, "it backs off, tells a person, and asks again on a retry", byRef, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop, pt.JSON(200, `[{"ref":"another"}]`))
		g.Do(payment).WantUnknown()
		pt.Equal(t, "notices while it tries", g.Notices(), 0)
		time.Sleep(time.Minute)
		ledger := g.Tool.WantSent(4)
		pt.Equal(t, "it waited 500 ms", ledger[2].Time.Sub(ledger[1].Time) >= 500*time.Millisecond, true)
		pt.Equal(t, "it then waited a second", ledger[3].Time.Sub(ledger[2].Time) >= time.Second, true)
		pt.Equal(t, "notices", g.Notices(), 1)
		g.Do(payment).WantUnknown()
		g.Tool.Answer(listsIt)
		g.Do(payment).WantProblem(call.Duplicate, call.Done)
		pt.Equal(t, "the last request", g.Tool.WantSent(6)[5].Target, "GET /payments")
	})
	pt.Run(t, "not_run counts only once the tool cannot still be working", verifying(`done: "size(result) > 0", not_run: "size(result) == 0", after: 2m, tries: 1`), func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop, listsNone)
		g.Do(payment).WantUnknown()
		time.Sleep(2*time.Minute - time.Second)
		g.Do(payment).WantUnknown()
		time.Sleep(2 * time.Second)
		g.Tool.Answer(pt.OK)
		again := g.Do(payment).WantFresh(200)
		g.Do(payment).WantReplayOf(again)
		pt.Equal(t, "notices", g.Notices(), 0)
	})
	pt.Run(t, "a 404 frees it, and the retry that asked is sent", careless, func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop)
		g.Do(payment).WantUnknown()
		time.Sleep(time.Minute)
		g.Tool.Answer(pt.Status(404), pt.OK)
		g.Do(payment).WantFresh(200)
	})
	pt.Run(t, "some answers prove nothing, whatever the conditions say", careless, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop)
		g.Do(payment).WantUnknown()
		time.Sleep(time.Minute)
		partial := func(ctx context.Context, sent pt.Sent) call.Result {
			result := listsNone(ctx, sent)
			result.Response.Partial = true
			return result
		}
		answers := []pt.Handler{pt.JSON(200, ""), pt.JSON(200, `[{"ref":`), partial, pt.WithHeader(pt.JSON(200, "<html>Sign in</html>"), "Content-Type", "text/html")}
		for _, status := range []int{202, 206, 302, 400, 401, 403, 429, 500} {
			answers = append(answers, pt.JSON(status, "[]"))
		}
		for _, answer := range answers {
			before := len(g.Tool.Ledger())
			g.Tool.Answer(answer)
			g.Do(payment).WantUnknown()
			pt.Equal(t, "the request", g.Tool.WantSent(before + 1)[before].Target, "GET /payments")
		}
	})
	pt.Run(t, "a revoked upstream is not asked", byRef, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.After(time.Second, pt.Drop), listsIt)
		answer, _ := g.Begin(payment)
		g.Revoke("upstream", "api")
		lost := answer().WantUnknown()
		time.Sleep(time.Minute)
		pt.Equal(t, "the action", g.Action(lost).Outcome, call.Unknown)
		g.Tool.WantSent(1)
	})
}

func TestVerifyIsFilledIn(t *testing.T) {
	filling := pt.Config{Upstream: `retries: 0, breaker: {failures: 0}, tools: {pay: {match: POST /pay, verify: {request: "POST /find/{{ args.p }}?q={{ args.q }}",
		args: {whole: "{{ args.q }}", part: "x{{ args.q }}"}, done: "true", tries: 1}}}`}
	pt.Run(t, "a value stays one value", filling, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop, listsIt)
		g.Do(saying(pay, `{"p":"a/b?c#d","q":"1&all=\",\"all\":\""}`)).WantUnknown()
		asked := g.Tool.WantSent(2)[1]
		pt.Equal(t, "the target", asked.Target, "POST /find/a%2Fb%3Fc%23d?q="+url.QueryEscape(`1&all=","all":"`))
		wantText(t, "the body", asked.Body, `"whole":"1&all=\",\"all\":\""`, `"part":"x1&all=\",\"all\":\""`)
	})
	pt.Run(t, "a value that would name something else is not sent", filling, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.Drop)
		for _, p := range []string{"..", "a/../b", "", "/", ";x"} {
			g.Do(saying(pay, fmt.Sprintf(`{"p":%q,"q":"1"}`, p))).WantUnknown()
		}
		g.Do(saying(pay, `{"p":"a","q":""}`)).WantUnknown()
		time.Sleep(time.Minute)
		pt.Equal(t, "notices", g.Notices(), 6)
		g.Tool.WantSent(6)
	})
}
