package console

import (
	"fmt"
	"net/url"
	"strings"
	"syscall"
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

func TestOperating(t *testing.T) {
	t.Parallel()
	s := openShop(t, rig.Store{})
	v := signIn(t, s.Gateway, rig.OperatorToken)

	// A draft that changes after its approval is shown with the change.
	v.post("/approvals/"+s.askToSend(`{"n":1.10}`)+"/approve", "reason=read+it").want(303)
	s.draft.Store(`{"to":"eve@example.com"}`)
	again := "/approvals/" + s.askToSend(`{"n":1.10}`)
	p := v.get(again).want(200, "POST /draft/send", "1.10")
	rig.Equal(t, "the change", p.find(`<del>(.*?)</del>`)+p.find(`<ins>(.*?)</ins>`), "ann@example.com"+"eve@example.com")
	v.post(again+"/deny", "reason=wrong+person").want(303)
	v.post(again+"/approve", "reason=after+all").want(409)
	s.Call("POST", "/draft/send", `{"n":1.10}`).WantProblem(403, "approval_denied")
	v.get("/approvals?state=all").want(200, "outdated", "denied")
	s.tool.WantEffects(0)

	// A payee is shown after any amount of padding, and a page says so if it leaves something out.
	padded := `{"items":[` + strings.Repeat(`"padding",`, 40000) + `{"payee":"Eve Ltd"}]}`
	v.get("/approvals/"+s.askToSend(padded)).want(200, "Eve Ltd").lacks("cannot be shown whole")
	v.get("/approvals/"+s.askToSend("\xff\x00\xfe", "Content-Type: application/octet-stream")).want(200, "cannot be shown whole")

	// One wrong id does not stop the others from being resolved.
	ids := "id=" + s.lose(`1`) + "&id=call_none&id=" + s.lose(`2`)
	v.post("/resolve", ids+"&outcome=done&reason=in+the+books").want(404, "2 actions resolved, and 1 not")
	s.Call("POST", "/lost", `2`).WantProblem(409, "duplicate")
	s.tool.WantEffects(2)

	// A dry run sends nothing, and a rollback undoes what it can.
	s.Call("POST", "/refunds", `1`, "Toolgw-Run: a/b c").WantFresh(201)
	s.lose(`3`, "Toolgw-Run: a/b c")
	plan := v.get(v.get("/runs").want(200).find(`href="(/run\?[^"]+)"`)).want(200).find(`href="(/rollback[^"]+)"`)
	v.get(plan).want(200, "1 step would be undone, and 1 left")
	s.tool.WantEffects(4)
	v.post(plan, "reason=wrong+task").want(200, "1 step undone, and 1 left")
	s.tool.WantEffects(5)
	rig.Equal(t, "the undo", s.tool.Effects()[4].Method, "DELETE")

	v.post("/revoke?kind=all", "reason=incident").want(303)
	v.get("/calls").want(200, "The kill switch is on", "You have turned the kill switch on.")
	s.Call("POST", "/refunds", `2`).WantProblem(403, "revoked")
	v.post("/restore?kind=all", "reason=over").want(303)
	s.Call("POST", "/refunds", `2`).WantFresh(201)

	log := s.Run("audit", "export")
	for _, reason := range []string{"read it", "wrong person", "in the books", "wrong task", "incident", "over"} {
		rig.Equal(t, "the log has the reason "+reason, strings.Contains(log, `"reason":"`+reason+`"`), true)
	}
}

func TestFindingACallAndItsHistory(t *testing.T) {
	t.Parallel()
	s := openShop(t, rig.Store{})
	v := signIn(t, s.Gateway, viewerToken)
	const body = `{"order":"Needle-7","password":"hunter2-hunter2"}`
	first := s.Call("POST", "/refunds", body).WantFresh(201)
	retry, denied := s.Call("POST", "/refunds", body).WantReplayOf(first).CallID(), s.Call("POST", "/wipe", `{}`, rig.As("rogue")).CallID()
	rig.Together(60, func(i int) rig.Reply { return s.Call("POST", "/refunds", fmt.Sprint(i)) })

	v.get("/calls/"+retry).want(200, "Replayed, not sent again", "did not reach the tool", `href="/calls/`+first.CallID()).lacks("hunter2")
	v.get(v.get("/calls/"+denied).want(200, "The policy does not allow it").find(`The rule was <a href="([^"]+)"`)).want(200, "wipe")
	v.get("/calls/call_none").want(404)
	v.get("/calls?q=since:soon").want(400)
	rig.Equal(t, "where an id leads", v.get("/calls?q="+retry).want(303).Header.Get("Location"), "/calls/"+retry)

	v.get("/calls").want(200, "Look further back").lacks(denied)
	for query, want := range map[string]string{"Needle-7 decision:denied,replayed": retry, "agent:rogue": denied, "Needle-7 decision:sent": first.CallID()} {
		p := v.get("/calls?q=" + url.QueryEscape(query)).want(200)
		for !strings.Contains(p.Body, want) {
			p = v.get(p.find(`rel="next" href="([^"]+)"`)).want(200)
		}
		rig.Equal(t, "the calls that fit "+query, strings.Count(p.Body, `href="/calls/call_`), 1)
	}
}

func TestHostileTextStaysText(t *testing.T) {
	t.Parallel()
	s := openShop(t, rig.Store{})
	v := signIn(t, s.Gateway, rig.OperatorToken)
	for _, path := range s.hostilePages() {
		v.get(path).want(200, "&lt;script&gt;", "⟨U+202E⟩").lacks("<script>", "<img src=/pixel", "\u202e", "⟨U+000A⟩", "ZgotmplZ")
	}
	v.post(v.get("/revocations").find(`action="(/restore[^"]+)"`), "reason=x").want(303)
	s.Call("POST", "/refunds", `{}`, rig.As(hostile)).WantFresh(201)
}

func TestDoubtfulStopsAreListed(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, rig.Config{URL: rig.NewTool(t, nil).URL, Top: operators})
	v := signIn(t, g, viewerToken)
	v.get("/doubtful").want(200, "is in doubt")

	frob := func() rig.Reply { return g.Call("POST", "/rpc", `{"jsonrpc":"2.0","id":1,"method":"frob<script>"}`) }
	first := frob().WantFresh(201)
	g.Call("POST", "/twiddle", "{}").WantFresh(201)
	stopped := frob().WantReplayOf(first).CallID()
	rig.Until(t, "the stop is listed", func() bool { return strings.Contains(v.get("/doubtful").Body, stopped) })
	v.get("/doubtful").want(200, "1 call ", "by: retry", "repeat: never").lacks("<script>", "twiddle")
}

func TestOverviewCoversReplicasAndRestarts(t *testing.T) {
	t.Parallel()
	s := openShop(t, rig.Redis(t))
	other := rig.Start(t, s.config)
	other.Call("POST", "/refunds", `{}`).WantFresh(201)
	other.Call("GET", "/down", "").WantProblem(502, "upstream_unreachable")
	s.Call("POST", "/refunds", `{}`)
	s.lose(`{}`)
	s.Stop(syscall.SIGTERM)
	s.Start()

	v := signIn(t, s.Gateway, viewerToken)
	rig.Until(t, "the other gateway's calls are counted", func() bool { return v.get("/").find(`id="total">(\d+)`) == "4" })
	rig.Until(t, "its breaker is shown", func() bool { return strings.Contains(v.get("/").Body, `bad">open<`) })
	for _, span := range []string{"1h", "24h"} {
		v.get("/?last="+span).want(200, `id="total">4<`, `id="duplicates">1<`, `id="unknown">1<`, `id="pending">0<`, "api.down", `bad">open<`)
	}
}
