package console

import (
	"fmt"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/test/rig"
)

func TestAFullLastPageLeadsNowhere(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		s := openShop(t, store)
		v := signIn(t, s.Gateway, viewerToken)
		ask := func(i int) rig.Reply {
			return s.Call("POST", "/draft/send", fmt.Sprint(i), fmt.Sprint("Toolgw-Run: r", i), rig.As(fmt.Sprint("bot", i))).WantProblem(428, "approval_pending")
		}
		rig.Together(100, ask)
		rig.Until(t, "all runs are listed", func() bool { return strings.Count(v.get("/runs").Body, `href="/run?`) == 100 })
		for _, path := range []string{"/approvals", "/approvals?state=all", "/runs"} {
			v.get(path).want(200, `held">100<`).lacks(`rel="next"`)
		}
		calls, err := admin.Get[admin.Page[struct{}]](t.Context(), s.Admin(), "/v1/calls?tool=send&outcome=not_run")
		if err != nil || len(calls.Items) != 100 || calls.Next != "" {
			t.Errorf("got %d calls, the cursor %q and the error %v", len(calls.Items), calls.Next, err)
		}

		ask(100)
		rig.Until(t, "the last run is listed", func() bool { return strings.Contains(v.get("/runs").Body, `rel="next"`) })
		for _, path := range []string{"/approvals", "/approvals?state=all", "/runs"} {
			rest := v.get(v.get(path).want(200, `held">100&#43;<`).find(`rel="next" href="([^"]+)"`)).want(200).lacks(`rel="next"`)
			rig.Equal(t, "the rows after "+path, strings.Count(rest.Body, `class="lead"`), 1)
		}

		// A later page that has become empty does not speak for the whole list.
		later := v.get("/approvals").find(`rel="next" href="([^"]+)"`)
		s.Run("approvals", "deny", v.get(later).find(`href="/approvals/([^"]+)"`))
		v.get(later).want(200, "There are no more").lacks("Nothing is waiting")
	})
}

func TestARunShowsItsReasonsAndGivesItsCaseFile(t *testing.T) {
	t.Parallel()
	s := openShop(t, rig.Store{})
	v := signIn(t, s.Gateway, viewerToken)
	id := s.Call("POST", "/refunds", `1`, `Toolgw-Run: a/"b"`, "Toolgw-Reason: the courier <b>lost</b> it").WantFresh(201).CallID()
	const reason = "the courier &lt;b&gt;lost&lt;/b&gt; it"
	run := v.get(v.get("/calls/"+id).want(200, reason, "nothing has verified").find(`href="(/run\?[^"]+)"`)).want(200, reason, "unverified")

	file := v.get(run.find(`href="(/case-file[^"]+)"`)).want(200, id)
	rig.Equal(t, "the file's name", file.Header.Get("Content-Disposition"), `attachment; filename="run-a_b_.jsonl"`)
	s.WriteFile("case.jsonl", file.Body)
	s.Run("runs", "verify", "case.jsonl")
	v.get("/case-file?id=none").want(404)
}

func TestALongRunIsShownInPages(t *testing.T) {
	t.Parallel()
	s := openShop(t, rig.Store{})
	v := signIn(t, s.Gateway, viewerToken)
	rig.Together(200, func(i int) rig.Reply {
		return s.Call("POST", "/refunds", fmt.Sprint(i), "Toolgw-Run: a").WantFresh(201)
	})
	v.get("/run?id=a").want(200, "200 steps").lacks(`rel="next"`)
	last := s.refunds("a", 1)[0]
	first := v.get("/run?id=a").want(200, "201 steps", "201 can be undone").lacks(last)
	rest := v.get(first.find(`rel="next" href="([^"]+)"`)).want(200, last, "order: ord_a_0").lacks(`rel="next"`)
	rig.Equal(t, "the steps on the second page", strings.Count(rest.Body, "<li "), 1)
}
