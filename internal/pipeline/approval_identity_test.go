package pipeline_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

// identified returns a config in which payments for one order are one action. approval has the keys of that tool's approval.
func identified(approval string) pt.Config {
	return pt.Config{Upstream: `retries: 0, hold: 1ms, tools: {pay: {match: /pay, dedupe: {identity: "{{ args.order }}"}, redact: [args.address], approval: {` + approval + `}}}`}
}

func worded(memo string) pt.Request {
	return saying(pay, `{"order":17,"amount":500,"memo":"`+memo+`"}`)
}

func TestARewordedCallIsShownTheRequestThatStands(t *testing.T) {
	pt.Run(t, "pending, approved and used", identified(""), func(t *testing.T, g *pt.Gateway) {
		id := askedFor(g.Do(worded("first")))
		for _, state := range []string{"waits for", "has been approved"} {
			reply := g.Do(worded("second"))
			pt.Equal(t, "the request", askedFor(reply), id)
			pt.Equal(t, "next", reply.Problem.Next, call.Fix)
			wantText(t, "the detail", reply.Problem.Detail, state, "POST /pay", worded("first").Body)
			_ = g.Decide(id, approval.Approved, "")
		}
		g.Tool.WantSent(0)
		g.Do(worded("first")).WantFresh(200)
		g.Do(worded("second")).WantRefused(call.Duplicate)
		pt.Equal(t, "the body sent", g.Tool.WantSent(1)[0].Body, worded("first").Body)
		pt.Equal(t, "requests", len(g.Approvals("")), 1)
		wantAskedAnew(t, g.Do(saying(pay, `{"order":18}`)), id)
	})
	pt.Run(t, "its content only to its own caller", identified(""), func(t *testing.T, g *pt.Gateway) {
		first := saying(pay, `{"order":17,"memo":"private","address":"1 Elm Street","account_number":"99887766554"}`)
		id := askedFor(g.Do(first))
		own := g.Do(worded("second"))
		wantText(t, "the detail", own.Problem.Detail, "private", "Where a value is masked")
		wantNoSecret(t, "the detail", own.Problem.Detail, "Elm")
		wantNoSecret(t, "the record", g.Record(own).Detail, "private", "99887766554")
		otherUser := worded("second")
		otherUser.User = "ann"
		for _, other := range []pt.Request{from(worded("second"), "other"), from(first, "other"), otherUser, withHeader(worded("second"), "Authorization", "Bearer theirs")} {
			reply := g.Do(other)
			pt.Equal(t, "the request", askedFor(reply), id)
			wantNoSecret(t, "the detail", reply.Problem.Detail, "private")
			pt.Equal(t, "the approval on its record, which would bring the request into its case file", g.Record(reply).Approval, "")
		}
	})
	pt.Run(t, "a difference that cannot be seen", identified(""), func(t *testing.T, g *pt.Gateway) {
		id := g.Approve(g.Do(worded("first")))
		reply := g.Do(withHeader(worded("first"), "X-Tenant", "other"))
		pt.Equal(t, "the request", askedFor(reply), id)
		wantText(t, "the detail", reply.Problem.Detail, "in a header")
	})
	pt.Run(t, "wordings that arrive at once", identified(""), func(t *testing.T, g *pt.Gateway) {
		for order := range 30 {
			wording := func(i int) pt.Request { return saying(pay, fmt.Sprintf(`{"order":%d,"memo":%d}`, order, i%4)) }
			replies := g.Together(8, wording)
			id := g.Approve(replies[0])
			for _, reply := range replies {
				pt.Equal(t, "the request", askedFor(reply), id)
			}
			g.Together(8, wording)
			_, shown := g.Approval(id)
			pt.Equal(t, "the body sent", g.Tool.WantSent(order + 1)[order].Body, string(shown.Args))
		}
		pt.Equal(t, "requests", len(g.Approvals("")), 30)
		pt.Equal(t, "the notices of the requests and of their approvals", g.Notices(), 60)
	})
	pt.Run(t, "a wording that needs no approval", identified("when: args.amount > 100"), func(t *testing.T, g *pt.Gateway) {
		id, small := askedFor(g.Do(worded("first"))), saying(pay, `{"order":17,"amount":99}`)
		pt.Equal(t, "the request", askedFor(g.Do(small)), id)
		pt.Equal(t, "denying", g.Decide(id, approval.Denied, ""), nil)
		g.Do(small).WantRefused(call.ApprovalDenied)
		g.Do(saying(pay, `{"order":18,"amount":99}`)).WantFresh(200)
		g.Tool.WantSent(1)
	})
	pt.Run(t, "the successor of an outdated request", identified(`watch: {request: "GET /orders/17"}`), func(t *testing.T, g *pt.Gateway) {
		id := askedFor(g.Do(worded("first")))
		if g.Decide(id, approval.Approved, "") == nil { // the tool answers each read differently
			t.Fatal("an outdated request was approved")
		}
		outdated, _ := g.Approval(id)
		pt.Equal(t, "the request", askedFor(g.Do(worded("second"))), outdated.Successor)
	})
	pt.Run(t, "a request from before the identity", approving(""), func(t *testing.T, g *pt.Gateway) {
		first, second := askedFor(g.Do(worded("first"))), askedFor(g.Do(worded("second")))
		g.Reload(identified(""))
		pt.Equal(t, "its own request", askedFor(g.Do(worded("first"))), first)
		pt.Equal(t, "the request of a third wording", askedFor(g.Do(worded("third"))), first)
		pt.Equal(t, "denying", g.Decide(first, approval.Denied, ""), nil)
		pt.Equal(t, "approving", g.Decide(second, approval.Approved, ""), nil)
		g.Do(worded("second")).WantFresh(200)
		g.Tool.WantSent(1)
	})
}

func TestADenialHoldsForAllWordings(t *testing.T) {
	pt.Run(t, "until it expires", identified("expires: 10m"), func(t *testing.T, g *pt.Gateway) {
		id := askedFor(g.Do(worded("first")))
		pt.Equal(t, "denying", g.Decide(id, approval.Denied, "the customer is a fraud"), nil)
		wantText(t, "the detail", g.Do(worded("second")).WantRefused(call.ApprovalDenied).Problem.Detail, "fraud")
		wantNoSecret(t, "another agent's detail", g.Do(from(worded("second"), "other")).WantRefused(call.ApprovalDenied).Problem.Detail, "fraud")
		time.Sleep(10 * time.Minute)
		wantAskedAnew(t, g.Do(worded("second")), id)
	})
	pt.Run(t, "until the object of the denied call changes", identified(`watch: {request: "GET /drafts/{{ args.memo }}"}`), func(t *testing.T, g *pt.Gateway) {
		draft := pt.JSON(200, `{"text":"rude"}`)
		g.Tool.Answer(draft, pt.JSON(200, `{"text":"another draft"}`), draft, pt.OK)
		id := askedFor(g.Do(worded("first")))
		pt.Equal(t, "denying", g.Decide(id, approval.Denied, ""), nil)
		g.Do(worded("second")).WantRefused(call.ApprovalDenied)
		wantAskedAnew(t, g.Do(worded("second")), id)
	})
}

func TestWhenAnotherWordingMayAsk(t *testing.T) {
	pt.Run(t, "the tool has refused the approved call", identified(""), func(t *testing.T, g *pt.Gateway) {
		id := g.Approve(g.Do(worded("first")))
		g.Tool.Answer(pt.Status(429), pt.Status(422), pt.OK)
		g.Do(worded("first")).WantFresh(429)
		pt.Equal(t, "the request after a passing refusal", askedFor(g.Do(worded("second"))), id)
		g.Do(worded("first")).WantFresh(422)
		corrected := g.Do(worded("second"))
		wantAskedAnew(t, corrected, id)
		g.Approve(corrected)
		g.Do(worded("second")).WantFresh(200)
		g.Do(worded("first")).WantRefused(call.Duplicate)
		g.Tool.WantSent(3)
	})
	pt.Run(t, "a reload has renamed the call's content", identified(""), func(t *testing.T, g *pt.Gateway) {
		id := g.Approve(g.Do(worded("first")))
		renaming := identified("")
		renaming.Upstream = strings.Replace(renaming.Upstream, "identity:", "headers: [X-Tenant], ignore: [args.memo], identity:", 1)
		g.Reload(renaming)
		pt.Equal(t, "the request for another wording", askedFor(g.Do(worded("second"))), id)
		again := g.Do(worded("first"))
		wantAskedAnew(t, again, id)
		g.Approve(again)
		g.Do(worded("first")).WantFresh(200)
		g.Tool.WantSent(1)
	})
	pt.Run(t, "the first caller is revoked", identified(""), func(t *testing.T, g *pt.Gateway) {
		id := askedFor(g.Do(from(worded("first"), "rogue")))
		g.Revoke("agent", "rogue")
		wantAskedAnew(t, g.Do(worded("second")), id)
	})
	for _, fault := range pt.Faults {
		for n := 1; n <= 3; n++ {
			pt.Run(t, fmt.Sprint("write ", n, " of the first is ", fault), identified(""), func(t *testing.T, g *pt.Gateway) {
				happened := g.FailAt(n, "approval/", fault)
				g.Do(worded("first")).WantRefused(call.Unavailable)
				pt.Equal(t, "the fault", happened(), true)
				time.Sleep(pt.Outage + 2*time.Second) // the audit log has to recover too
				id := askedFor(g.Do(worded("second")))
				time.Sleep(time.Minute)
				pt.Equal(t, "the request", askedFor(g.Do(worded("third"))), id)
				pt.Equal(t, "approving", g.Decide(id, approval.Approved, ""), nil)
				g.Do(worded("second"))
				g.Do(worded("first"))
				_, shown := g.Approval(id)
				pt.Equal(t, "the body sent", g.Tool.WantSent(1)[0].Body, string(shown.Args))
			})
		}
	}
}
