package console

import (
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

func TestAnApproverIsToldWhoSendsTheCall(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: `hold: 1ms, tools: {pay: {match: POST /pay, approval: {send: true}}}`})
	b := signedInAt(t, g, rig.OperatorToken)
	ask := func(body string, headers ...string) string {
		return "/approvals/" + g.Call("POST", "/pay", body, headers...).WantProblem(428, "approval_pending").Problem.ApprovalID
	}
	forwarding := b.open(ask(`{"amount":1}`, "X-Api-Key: the-agents-own-key")).want(200, "has to send this call again", "credential").lacks("Approve and send")
	b.press(forwarding, "Approve", "reason=fine").want(200, "The agent can have this call sent")

	kept := b.open(ask(`{"amount":2}`)).want(200, "sends this call as soon as it is approved")
	b.open("/approvals").want(200, "the gateway sends it")
	b.press(kept, "Approve and send", "reason=fine").want(200, "The gateway sends the call now.")
	tool.AwaitRequests(1)
	rig.Equal(t, "the body sent", tool.Requests()[0].Body, `{"amount":2}`)
}
