package console

import (
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

// openMailRoom returns a gateway whose tool always says to wait, and a function that has a mail queued there.
func openMailRoom(t *testing.T) (_ *rig.Gateway, queue func(to string) (callID string)) {
	tool := rig.NewTool(t, rig.JSON(429, `{}`))
	g := rig.Start(t, rig.Config{URL: tool.URL, Top: operators, Upstream: `retries: 0, tools: {mail: {match: POST /mail, queue: {for: 24h}}}`})
	return g, func(to string) string {
		return g.Call("POST", "/mail", `{"to":"`+to+`"}`, "Toolgw-Run: r").WantProblem(409, "queued").CallID()
	}
}

func TestCancellingQueuedCalls(t *testing.T) {
	t.Parallel()
	g, queue := openMailRoom(t)
	queue("ann")
	second, third := queue(hostile), queue("cy")

	viewer := signIn(t, g, viewerToken)
	viewer.get("/queued").want(200, "api.mail", "says to wait").lacks("/cancel", "<script>document.title")
	viewer.post("/calls/"+second+"/cancel", "reason=no").want(403)

	b := signedInAt(t, g, rig.OperatorToken)
	b.press(b.open("/calls/"+second).want(200, "Queued for the gateway to send"), "Cancel", "reason=the wrong address").
		want(200, "Cancelled.", third).lacks(second)
	b.open("/calls/"+second).want(200, "<b>oncall</b> cancelled it", "The wrong address.").lacks("/cancel")

	plan := b.open("/rollback?run=r").want(200, "2 queued calls would be cancelled")
	b.press(plan, "Roll back", "reason=the wrong task").want(200, "2 queued calls cancelled", "none left")
	b.open("/queued").want(200, "Nothing is waiting to be sent")
}
