package console

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

// refunds makes n refunds in a run, and returns their ids.
func (s *shop) refunds(run string, n int) (ids []string) {
	for i := range n {
		body := fmt.Sprintf(`{"order":"ord_%s_%d"}`, run[:1], i)
		ids = append(ids, s.Call("POST", "/refunds", body, "Toolgw-Run: "+run).WantFresh(201).CallID())
	}
	return ids
}

func TestEveryPageShowsARollback(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		s := openShop(t, store)
		v := signIn(t, s.Gateway, rig.OperatorToken)
		ids := s.refunds("a", 3)
		v.get("/rollback?run=a").want(200, "3 steps would be undone")
		v.post("/rollback?run=a", "reason=the+wrong+customer").want(200, "3 steps undone, and none left")

		call := v.get("/calls/"+ids[0]).want(200, "since undone", ">undone<").lacks("It succeeded.", ">done<")
		undo := call.find(`id="undo" href="([^"]+)"`)
		v.get(undo).want(200, "DELETE /refunds/", `href="/calls/`+ids[0])
		v.search("ord_a_0").part(ids[0]).want(200, ">undone<", undo)
		v.search("outcome:undone").lists(ids...)
		v.search("outcome:done ord_a_0").lists()

		v.get("/rollback?run=a").want(200, "Nothing is left to undo", undo).lacks("would be undone")
		run := v.get("/run?id=a").want(200, "3 already undone", "rolled back", "oncall", "the wrong customer").lacks("can be undone")
		run.part(ids[0]).want(200, ">undone<", undo).lacks(">done<")
	})
}

func TestEveryPageShowsASettledAnswer(t *testing.T) {
	t.Parallel()
	s := openShop(t, rig.Store{})
	v := signIn(t, s.Gateway, rig.OperatorToken)
	done, notRun := s.lose(`1`, "Toolgw-Run: a"), s.lose(`2`, "Toolgw-Run: a")
	v.search("outcome:unknown").lists(done, notRun)
	v.post("/resolve", "outcome=done&reason=in+the+books&id="+done).want(303)
	v.post("/resolve", "outcome=not_run&force=on&reason=not+there&id="+notRun).want(303)

	v.search("outcome:unknown").lists()
	v.search("outcome:done").lists(done).part(done).want(200, "done").lacks("badge bad")
	v.search("outcome:not run").lists(notRun)
	v.get("/calls/"+done).want(200, "settled as done", "<b>oncall</b>: <q>in the books").lacks("could not tell", ">unknown<")
	v.get("/calls/"+notRun).want(200, "settled as not run", "It did not run.").lacks("could not tell", ">unknown<")
	v.get("/run?id=a").lacks(">unknown<").part(done).want(200, ">done<")
}

func TestEveryPageShowsAnUndoThatDidNotSucceed(t *testing.T) {
	for mark, answer := range map[string]rig.Handler{"undo failed": rig.JSON(http.StatusBadRequest, `{}`), "undo in doubt": rig.Drop} {
		t.Run(mark, func(t *testing.T) {
			t.Parallel()
			s := openShop(t, rig.Store{})
			v := signIn(t, s.Gateway, rig.OperatorToken)
			ids := s.refunds("a", 2)
			s.tool.Answer(answer)
			v.post("/rollback?run=a", "reason=x").want(200, "0 steps undone, and 2 left")

			run := v.get("/run?id=a").want(200, "rollback stopped", "1 can be undone")
			step := run.part(ids[1]).want(200, mark, "will stop here").lacks("can be undone")
			v.get(step.find(`href="([^"]+)">Its undo`)).want(200, "DELETE /refunds/")
			v.get("/calls/"+ids[1]).want(200, mark, "will stop here")
			v.get("/calls").part(ids[1]).want(200, mark)
			v.get("/rollback?run=a").part(ids[1]).want(200, "will stop here", `name="skip"`)

			v.post("/rollback?run=a", "reason=x&skip="+ids[0]+"&skip="+ids[1]).want(200, "2 steps undone, and none left")
			v.get("/run?id=a").lacks(mark).part(ids[1]).want(200, ">undone<", "by hand")
			v.get("/calls/"+ids[1]).want(200, "<b>oncall</b> has undone it by hand").lacks(mark)
		})
	}
}

func TestTheDuplicateOfAnotherRunHasNoUndoMark(t *testing.T) {
	t.Parallel()
	s := openShop(t, rig.Store{})
	v := signIn(t, s.Gateway, viewerToken)
	first := s.Call("POST", "/refunds", `1`, "Toolgw-Run: a", "Idempotency-Key: k").WantFresh(201)
	second := s.Call("POST", "/refunds", `1`, "Toolgw-Run: b", "Idempotency-Key: k").WantReplayOf(first).CallID()
	v.get("/run?id=a").part(first.CallID()).want(200, "can be undone")
	v.get("/run?id=b").want(200, second).lacks("can be undone")
}

func TestEveryLinkToARedactedRunOpensIt(t *testing.T) {
	t.Parallel()
	const secret = "sk_live_" + "4eC39HqLyjWDarjtT1zdp7dc"
	s := openShop(t, rig.Store{})
	v := signIn(t, s.Gateway, rig.OperatorToken)
	const run = "job " + secret
	refund, other := s.refunds(run, 1)[0], s.Call("POST", "/refunds", `2`, "Toolgw-Run: "+run+"x").WantFresh(201).CallID()
	lost, approval := s.lose(`1`, "Toolgw-Run: "+run), s.askToSend(`1`, "Toolgw-Run: "+run)

	var timeline page
	for _, path := range []string{"/runs", "/calls", "/calls/" + refund, "/unknown", "/approvals", "/approvals/" + approval} {
		timeline = v.get(v.get(path).want(200).lacks(secret).find(`href="([^"]+)">job `))
		if timeline.Status == http.StatusSeeOther {
			timeline = v.get(timeline.Header.Get("Location"))
		}
		timeline.want(200, refund, lost).lacks(secret, other)
	}
	printed := v.get("/run?id=" + url.QueryEscape("job [redacted]"))
	v.get(printed.find(`href="(/calls\?q=[^"]+)"`)).want(200, refund, other)
	v.get(timeline.find(`href="(/case-file[^"]+)"`)).want(200, refund).lacks(secret)
	plan := v.get(timeline.find(`href="(/rollback[^"]+)"`)).want(200, ">job ", "1 step would be undone").lacks(secret)
	v.post(plan.find(`action="(/rollback[^"]+)"`), "reason=x").want(200, "1 step undone").lacks(secret)
	revocations := v.get("/revocations").want(200, "<bdi>job ").lacks(secret)
	v.post(revocations.find(`action="(/restore[^"]+)"`), "reason=x").want(303)
	s.Call("POST", "/refunds", `3`, "Toolgw-Run: "+run).WantFresh(201)
}

func TestTheListOfRunsTellsThemApart(t *testing.T) {
	t.Parallel()
	s := openShop(t, rig.Store{})
	v := signIn(t, s.Gateway, rig.OperatorToken)
	s.refunds("fine", 2)
	s.refunds("back", 3)
	s.refunds("halted", 1)
	s.Call("POST", "/wipe", `1`, "Toolgw-Run: halted").WantProblem(403, "denied")
	s.lose(`1`, "Toolgw-Run: lost")
	s.askToSend(`1`, "Toolgw-Run: asks")
	v.post("/rollback?run=back", "reason=the+wrong+customer").want(200)

	runs := v.get("/runs").want(200)
	for run, texts := range map[string][]string{
		"fine": {"2 steps"}, "back": {">rolled back<", "3 steps", "oncall", "the wrong customer"},
		"halted": {">stopped<", "2 steps", "denied"}, "lost": {">unknown<", "1 step"}, "asks": {">waiting<"},
	} {
		row := runs
		row.Body, _, _ = strings.Cut(runs.find(`(href="/run\?id=`+run+`".*)`), "<tr>")
		row.want(200, texts...)
	}
}
