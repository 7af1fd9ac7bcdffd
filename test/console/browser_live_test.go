//go:build browser

package console

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/proto"

	"github.com/toolgw/toolgw/test/rig"
)

// signedInTab opens a shop, and a tab in which its operator has signed in.
func signedInTab(t *testing.T) (*shop, *tab) {
	s, b := openShop(t, rig.Store{}), openTab(t)
	b.open(s.AdminURL + "/")
	b.leave(func() { b.MustElement("[name=token]").MustInput(rig.OperatorToken).MustType(input.Enter) })
	return s, b
}

// edge returns a side of the first element that fits a selector, such as its "top".
func (b *tab) edge(selector, side string) float64 {
	return b.MustEval(`(selector, side) => document.querySelector(selector).getBoundingClientRect()[side]`, selector, side).Num()
}

func (b *tab) count(selector string) int { return len(b.MustElements(selector)) }

func TestInChromiumARowStaysUnderThePointer(t *testing.T) {
	s, b := signedInTab(t)
	s.Call("POST", "/refunds", `1`).WantFresh(201)
	b.open(s.AdminURL + "/calls")
	b.await("Live")
	b.MustElement("td.lead a").MustHover()
	b.await("Paused")
	top := b.edge("td.lead a", "top")

	s.Call("POST", "/refunds", `2`).WantFresh(201)
	s.Run("revoke", "all")
	b.await("The kill switch is on.")
	rig.Equal(t, "the rows", b.count("td.lead"), 1)
	rig.Equal(t, "the row's place", b.edge("td.lead a", "top"), top)

	b.Mouse.MustMoveTo(1, 1)
	b.await("Live")
	rig.Until(t, "the list catches up", func() bool { return b.count("td.lead") == 2 })
}

func TestInChromiumATapOnARowThatHasJustMovedIsIgnored(t *testing.T) {
	s, b := signedInTab(t)
	s.Call("POST", "/refunds", `1`).WantFresh(201)
	b.open(s.AdminURL + "/calls")
	// The page taps its first row at the very moment when the list changes.
	b.MustEval(`() => new MutationObserver(() => {
		const link = document.querySelector("td.lead a");
		link.dispatchEvent(new PointerEvent("pointerdown", {pointerType: "touch", bubbles: true}));
		document.title = link.dispatchEvent(new MouseEvent("click", {bubbles: true, cancelable: true})) ? "followed" : "ignored";
	}).observe(document.getElementById("calls"), {childList: true, subtree: true})`)
	s.Call("POST", "/refunds", `2`).WantFresh(201)
	rig.Until(t, "the tap is ignored", func() bool { return b.MustEval(`() => document.title`).Str() == "ignored" })
}

func TestInChromiumEveryPageFollowsAnotherOperator(t *testing.T) {
	s, b := signedInTab(t)
	b.open(s.AdminURL + "/revocations")
	b.await("Nothing is revoked")
	b.MustElement("#revoke [name=reason]").MustInput("half a sen")
	s.Run("revoke", "agent", "rogue", "--reason", "seen elsewhere")
	b.await("seen elsewhere")
	rig.Equal(t, "what was typed", b.MustElement("#revoke [name=reason]").MustText(), "half a sen")
	b.MustElement("#kill [type=checkbox]").MustClick() // a form that is in use holds only itself still
	s.Run("revoke", "agent", "rogue", "--reason", "seen again")
	b.await("seen again")

	b.open(s.AdminURL + "/calls/call_none")
	b.await("1 revocation in force")
	s.Run("revoke", "all")
	b.await("The kill switch is on.")
	s.Stop(syscall.SIGTERM)
	b.await("Out of date")
}

func TestInChromiumADoubleTapSucceedsOnce(t *testing.T) {
	s, b := signedInTab(t)
	s.Call("POST", "/refunds", `1`, "Toolgw-Run: r").WantFresh(201)
	s.Call("POST", "/refunds", `2`, "Toolgw-Run: r").WantFresh(201)
	request := s.askToSend(`{}`)

	// A slow network keeps the page up after the first tap has reached the gateway.
	if err := (proto.NetworkEmulateNetworkConditions{Latency: 400, DownloadThroughput: -1, UploadThroughput: -1}).Call(b); err != nil {
		t.Fatal(err)
	}
	tapTwice := func(path, selector, says string) {
		b.open(s.AdminURL + path)
		b.leave(func() {
			b.MustEval(`(selector) => {
				const button = document.querySelector(selector);
				for (const input of button.form.querySelectorAll("[required]")) input.checked = input.value = "because";
				button.click();
				setTimeout(() => button.click(), 150);
			}`, selector)
		})
		b.await(says)
		rig.Equal(t, "an error after "+selector, b.MustHas(".narrow, [role=alert]:not([hidden])"), false)
	}
	tapTwice("/approvals/"+request, "#approve", "Approved.")
	tapTwice("/approvals/"+request, "#withdraw", "The approval is withdrawn.")
	tapTwice("/rollback?run=r", "#rollback", "2 steps undone, and none left.")
	tapTwice("/revocations", ".restore button", "Restored run r.")
	tapTwice("/", ".who button:last-child", "Sign in")
	rig.Equal(t, "the records of the approval", recorded(s.Gateway, "approve"), 1)
	s.tool.WantEffects(4)

	requests, _ := b.noted()
	posts := slices.DeleteFunc(slices.Clone(requests), func(url string) bool { return !strings.HasSuffix(url, "/approve") })
	rig.Equal(t, "the posts that Approve made", len(posts), 2)
}

func TestInChromiumTheMenuFitsAFinger(t *testing.T) {
	_, b := signedInTab(t)
	b.MustSetViewport(360, 740, 1, true)
	for _, target := range b.MustElements("header a, header button, .tabs a") {
		if box := target.MustShape().Box(); box.Width < 44 || box.Height < 44 {
			t.Errorf("%q is %v by %v px", target.MustText(), box.Width, box.Height)
		}
	}
}
