//go:build browser

package console

import (
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

func TestInChromiumALaunchSaysWhereItWentLive(t *testing.T) {
	s, b := signedInTab(t)
	for _, launch := range []string{"a", "b", "c", "d"} {
		memo := "Claim 1"
		if launch == "d" {
			memo = hostile
		}
		s.Call("POST", "/refunds", `{"memo":"`+memo+`"}`, "Toolgw-Run: r", "Toolgw-Launch: "+launch)
	}
	s.tool.WantEffects(1)

	b.MustSetViewport(360, 740, 1, true)
	b.open(s.AdminURL + "/run?id=r")
	for _, text := range []string{"Earlier launches", "fenced by launch 4", "args.memo", `"Claim 1"`, "<script>", "replayed in launch 2, 3", "went live here"} {
		b.await(text)
	}
	rig.Equal(t, "elements that the agent has made", b.count("main script, main img"), 0)
	rig.Equal(t, "the page fits a phone", b.MustEval(`() => document.documentElement.scrollWidth <= 360`).Bool(), true)

	b.follow(".live a")
	b.await("Refused: its launch left the path")
	if _, violations := b.noted(); len(violations) > 0 {
		t.Errorf("the browser reports %q", violations)
	}
}
