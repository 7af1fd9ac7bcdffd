package upgrade

import (
	"net/http"

	"github.com/toolgw/toolgw/test/rig"
)

// The durable runs in a fixture call an upstream of their own, because a gateway sends what is
// queued for it as soon as it starts.
const claimsConfig = `
  claims:
    url: %q
    retries: 0
    hold: 1ms
    not_run_on: [503]
    tools:
      claim: {match: GET /claim}
      check: {match: POST /checks, effect: read}
      payout: {match: POST /payouts}
      close: {match: POST /close, allow: 'steps.exists(s, s.tool == "check" && s.result.score < 0.5)'}
      handoff: {match: POST /handoffs, queue: {for: 366d}}
      refund: {match: POST /refunds, approval: {send: true}}`

const lowScore = `{"score":0.1}`

// claim calls the upstream claims in a run.
func (w *workspace) claim(run, method, path, body string, headers ...string) rig.Reply {
	request := w.Request(w.t.Context(), method, "", body, append(headers, "Toolgw-Run: "+run)...)
	request.URL.Path = "/claims" + path
	return rig.Send(w.t, request)
}

// fillRuns stores a launch, a step, a call that is to be sent once it is approved, and two queued writes.
// It returns the id of the request for approval.
func (w *workspace) fillRuns() (toSend string) {
	w.claims.Answer(rig.JSON(200, lowScore))
	w.claim("resumed", "GET", "/claim", "", "Toolgw-Launch: first").WantFresh(200)
	w.claim("resumed", "POST", "/payouts", payment, "Toolgw-Launch: first").WantFresh(200)
	w.claim("checked", "POST", "/checks", payment).WantFresh(200)
	toSend = approvalOf(w.claim("approved", "POST", "/refunds", payment))
	w.claims.Answer(rig.JSON(http.StatusServiceUnavailable, `{}`))
	w.claim("queued", "POST", "/handoffs", `{"n":1}`).WantProblem(409, "queued")
	w.claim("queued", "POST", "/handoffs", `{"n":2}`).WantProblem(409, "queued")
	return toSend
}

func (w *workspace) checkRuns(f facts) {
	w.claims.AwaitRequests(2)
	w.wantSent("queued", "/handoffs", `{"n":1}`, "obj_1")
	w.wantSent("queued", "/handoffs", `{"n":2}`, "obj_2")

	w.Run("approvals", "approve", f.ToSend)
	w.claims.AwaitRequests(3)
	w.wantSent("approved", "/refunds", payment, "obj_3")

	kept := rig.Reply{Status: 200, Body: lowScore}
	w.claim("resumed", "GET", "/claim", "", "Toolgw-Launch: second").WantReplayOf(kept)
	w.claim("resumed", "GET", "/claim", "", "Toolgw-Launch: first").WantProblem(403, "revoked")
	w.claim("resumed", "POST", "/payouts", `{"reworded":true}`, "Toolgw-Launch: second").WantProblem(409, "diverged")
	w.claim("resumed", "POST", "/payouts", payment, "Toolgw-Launch: second").WantReplayOf(kept)

	w.claim("unchecked", "POST", "/close", payment).WantProblem(403, "denied")
	w.claim("checked", "POST", "/close", payment).WantFresh(201)
	rig.Equal(w.t, "the ledger of claims", effects(w.claims), "POST /handoffs, POST /handoffs, POST /refunds, POST /close")
}

// wantSent checks that a write which the gateway has sent is replayed to its agent.
func (w *workspace) wantSent(run, path, body, id string) {
	var reply rig.Reply
	rig.Until(w.t, "the result of "+path+" is stored", func() bool {
		reply = w.claim(run, "POST", path, body)
		return reply.Problem.Code != "in_progress"
	})
	reply.WantReplayOf(rig.Reply{Status: 201, Body: `{"id":"` + id + `"}`})
}
