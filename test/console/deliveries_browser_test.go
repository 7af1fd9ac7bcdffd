//go:build browser

package console

import (
	"testing"

	"github.com/go-rod/rod/lib/input"

	"github.com/toolgw/toolgw/test/rig"
)

func TestInChromiumCancelling(t *testing.T) {
	g, queue := openMailRoom(t)
	b := openTab(t)
	b.open(g.AdminURL + "/queued")
	b.leave(func() { b.MustElement("[name=token]").MustInput(rig.OperatorToken).MustType(input.Enter) })
	b.await("Nothing is waiting")
	queue("ann@example.com")
	id := queue(hostile)
	b.await("<script>document.title") // with no reload
	rig.Equal(t, "an agent's element", b.MustHas(`body script, [onerror]`), false)
	b.MustSetViewport(360, 740, 1, false)
	rig.Equal(t, "it is wider than a phone", b.MustEval(`() => document.documentElement.scrollWidth > innerWidth`).Bool(), false)

	b.MustElement(`[action*="` + id + `"] [name=reason]`).MustInput("the wrong address")
	b.follow(`[action*="` + id + `"] button`)
	b.await("Cancelled.")
	rig.Equal(t, "the rows", len(b.MustElements("#queued tbody tr")), 1)
	_, violations := b.noted()
	rig.Equal(t, "the browser's complaints", len(violations), 0)
}
