//go:build browser

package console

import (
	"strings"
	"syscall"
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

const silentWarning = "The gateway has stopped answering"

func TestInChromiumARollbackSaysThatItsGatewayHasDied(t *testing.T) {
	s, b := signedInTab(t)
	s.refunds("a", 2)
	held, release := rig.Held(t)
	s.tool.Answer(held)
	b.open(s.AdminURL + "/rollback?run=a")
	b.MustElement("#confirm").MustClick()
	b.MustElement("[name=reason]").MustInput("the wrong customer")
	b.MustEval(`() => { setTimeout(() => document.getElementById("rollback").click()) }`) // the next page does not finish loading
	s.tool.AwaitRequests(3)
	b.MustElement("#silent")

	// An undo that only takes long, here longer than the warning's delay, is no cause for it.
	b.MustElement("tbody > template:nth-child(7)")
	rig.Until(t, "the page does not warn", func() bool {
		return !strings.Contains(b.MustEval(`() => document.body.innerText`).Str(), silentWarning)
	})

	s.Stop(syscall.SIGKILL)
	release()
	b.await(silentWarning)
	rig.Equal(t, "the way on", *b.MustElement("#silent a").MustAttribute("href"), "/rollback?run=a")
	_, violations := b.noted()
	rig.Equal(t, "violations", strings.Join(violations, "\n"), "")
}
