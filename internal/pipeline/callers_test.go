package pipeline_test

import (
	"testing"

	"github.com/toolgw/toolgw/internal/call"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

func TestACookieFromTheAnswerMakesNoOtherCaller(t *testing.T) {
	withKey := withHeader(pay, "X-Api-Key", "k")
	for name, c := range map[string]struct{ first, retry pt.Request }{
		"the first session": {withKey, withHeader(withKey, "Cookie", "_shop_session=new")},
		"a renewed session": {withHeader(pay, "Cookie", "_shop_session=old; user=7"), withHeader(pay, "Cookie", "user=7; _shop_session=new")},
		"a key":             {keyed(withKey, "1"), withHeader(keyed(withKey, "1"), "Cookie", "_shop_session=new")},
	} {
		setting := func(h pt.Handler) pt.Handler {
			return pt.WithHeader(h, "Set-Cookie", "_shop_session=new; Path=/; HttpOnly")
		}
		pt.Run(t, name+", after a 500", pt.Config{}, func(_ *testing.T, g *pt.Gateway) {
			g.Tool.Answer(setting(pt.Status(500)), pt.OK)
			lost := g.Do(c.first)
			g.Do(c.retry).WantUnknown()
			g.Resolve(lost, call.NotRun)
			g.Do(c.retry).WantFresh(200)
		})
		pt.Run(t, name+", after a success", pt.Config{}, func(_ *testing.T, g *pt.Gateway) {
			g.Tool.Answer(setting(pt.OK))
			g.Do(c.first)
			g.Do(c.retry).WantProblem(call.Duplicate, call.Done)
			g.Do(withHeader(c.first, "Cookie", "_shop_session=bob")).WantFresh(200)
		})
	}
	pt.Run(t, "with a new made-up key", pt.Config{}, func(_ *testing.T, g *pt.Gateway) {
		under := madeUpKeys["an argument"]
		g.Tool.Answer(pt.WithHeader(pt.Status(500), "Set-Cookie", "sid=new"))
		g.Do(under(1))
		g.Do(withHeader(under(2), "Cookie", "sid=new")).WantUnknown()
	})
	pt.Run(t, "but one who is signed out is like anyone else", pt.Config{}, func(_ *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.WithHeader(pt.OK, "Set-Cookie", "sid=; Max-Age=0"))
		g.Do(withHeader(pay, "Cookie", "sid=ann"))
		g.Do(pay).WantFresh(200)
	})
}

func TestNobodyElsesAnswer(t *testing.T) {
	pt.Run(t, "a key id in the Signature header", pt.Config{}, func(_ *testing.T, g *pt.Gateway) {
		first := g.Do(withHeader(pay, "Signature", `keyId="ann",signature="1"`))
		g.Do(withHeader(pay, "Signature", `keyId="bob",signature="2"`)).WantFresh(200)
		g.Do(withHeader(pay, "Signature", `keyId="ann",signature="3"`)).WantReplayOf(first)
	})
	for _, header := range []string{"X-Forwarded-Client-Cert", "X-Consumer-Id"} {
		pt.Run(t, header+" names the program, and not its user", pt.Config{}, func(_ *testing.T, g *pt.Gateway) {
			program := withHeader(pay, header, "bot")
			g.Do(withHeader(program, "Cookie", "xyz=ann"))
			g.Do(withHeader(program, "Cookie", "xyz=bob")).WantFresh(200)
			g.Do(withHeader(keyed(program, "1"), "Authorization", "Bearer ann"))
			g.Do(withHeader(keyed(program, "1"), "Authorization", "Bearer bob")).WantFresh(200)
		})
	}
	sealed := pt.Config{Upstream: "key_header: Pay-Key, retries: 0, headers: {Authorization: Bearer sk_held_by_the_gateway}"}
	pt.Run(t, "a resend from another sealed session", sealed, func(t *testing.T, g *pt.Gateway) {
		ann, bob := withHeader(pay, "Cookie", "sid=tgwc1_ann"), withHeader(pay, "Cookie", "sid=tgwc1_bob")
		g.Tool.Answer(pt.Drop, pt.OK)
		g.Do(ann).WantUnknown()
		resent := g.Do(bob).WantFresh(200)
		pt.Equal(t, "the result", g.Do(ann).WantProblem(call.Duplicate, call.Done).Body(), "")
		g.Do(bob).WantReplayOf(resent)
	})
	pt.Run(t, "a resend under another JWT", pt.Config{Upstream: "key_header: Pay-Key, retries: 0"}, func(t *testing.T, g *pt.Gateway) {
		forged := withHeader(pay, "Authorization", "Bearer e30.eyJzdWIiOiJzIn0.forged")
		g.Tool.Answer(pt.Drop, pt.OK)
		g.Do(forged).WantUnknown()
		g.Do(withHeader(pay, "Authorization", "Bearer e30.eyJzdWIiOiJzIn0.real")).WantFresh(200)
		pt.Equal(t, "the result", g.Do(forged).WantProblem(call.Duplicate, call.Done).Body(), "")
	})
}
