package overload

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/toolgw/toolgw/test/rig"
)

// heldUnlessOther holds every call but those to /other.
func heldUnlessOther(t *testing.T) (_ *rig.Tool, release func()) {
	held, release := rig.Held(t)
	return rig.NewTool(t, func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
		if r.URL.Path == "/other" {
			rig.Created(w, r, entry)
			return
		}
		held(w, r, entry)
	}), release
}

func TestOneAgentCannotUseUpAnUpstreamsShare(t *testing.T) {
	t.Parallel()
	for bounds, size := range map[string]int{
		"max_calls: 4":                      1,
		"max_connections: 5":                1,
		"max_buffered: 1MiB":                256 << 10,
		"max_body: 1KiB, max_spooled: 1MiB": 256 << 10,
	} {
		t.Run(bounds, func(t *testing.T) {
			t.Parallel()
			tool, release := heldUnlessOther(t)
			g := rig.Start(t, rig.Config{URL: tool.URL, Top: longLease + "requests: {" + bounds + "}"})
			var running []<-chan rig.Reply
			for i := range 4 { // An agent that is alone gets all.
				running = append(running, postAll(g, 1, fmt.Sprint("/orders/", i), func(int) string { return padded(0, size) }))
				tool.AwaitRequests(i + 1)
			}
			wantBusy(t, postAll(g, 1, "/more", func(int) string { return padded(0, size) }), 1)
			g.Call(http.MethodPost, "/other", padded(0, size), rig.As("other")).WantFresh(http.StatusCreated)
			release()
			for _, reply := range running {
				wantCreated(t, reply, 1)
			}
			tool.WantEffects(5)
		})
	}
}

// One token of an agent is revoked. The agent has no reserve, so it is served only if its share is free.
func TestARevocationFreesTheCallersShare(t *testing.T) {
	t.Parallel()
	const large = 16 << 20 // more than the kernel's socket buffers
	const post = "POST /api/orders HTTP/1.1\r\nHost: localhost\r\n%s\r\nContent-Length: %d\r\n%s\r\n"
	asHog := rig.As("bot", jwt.MapClaims{"jti": "hog"})
	for name, hog := range map[string]func(*testing.T, *rig.Gateway, *rig.Tool){
		"a body that trickles in": func(t *testing.T, g *rig.Gateway, _ *rig.Tool) {
			conn := dial(t, g)
			_, _ = fmt.Fprintf(conn, post, asHog, 100, "Expect: 100-continue\r\n")
			line, _ := bufio.NewReader(conn).ReadString('\n') // sent when the gateway begins to read
			rig.Equal(t, "the interim answer", strings.TrimSpace(line), "HTTP/1.1 100 Continue")
		},
		"a write that hangs": func(_ *testing.T, g *rig.Gateway, tool *rig.Tool) {
			g.Begin(http.MethodPost, "/orders", order(0), asHog)
			tool.AwaitRequests(1)
		},
		"an answer that is not read": func(t *testing.T, g *rig.Gateway, tool *rig.Tool) {
			tool.Answer(blob(large))
			conn := dial(t, g)
			_, _ = fmt.Fprintf(conn, post, asHog, 0, "")
			_, _ = io.CopyN(io.Discard, conn, 8<<10)
			tool.Answer(rig.Created)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tool, _ := heldUnlessOther(t)
			g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: "timeout: 10m", Top: longLease +
				"requests: {max_calls: 1, read_timeout: 10m, max_stored: 16MiB, max_buffered: 1MiB}"})
			hog(t, g, tool)
			again := func() rig.Reply { return g.Call(http.MethodPost, "/other", order(0)) }
			again().WantProblem(http.StatusServiceUnavailable, "unavailable")
			g.Run("revoke", "token", "hog")
			rig.Until(t, "the share is free", func() bool { return again().Status == http.StatusCreated })
		})
	}
}

func TestAnswersThatAreStillArrivingAreBounded(t *testing.T) {
	t.Parallel()
	const size = 512 << 10
	finish := make(chan struct{})
	tool := rig.NewTool(t, func(w http.ResponseWriter, r *http.Request, _ rig.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(size))
		w.WriteHeader(http.StatusCreated)
		_, _ = w.Write(make([]byte, size-1))
		if r.URL.Path == "/slow" {
			select {
			case <-finish:
			case <-r.Context().Done():
			}
		}
		_, _ = io.WriteString(w, "!")
	})
	g := rig.Start(t, rig.Config{URL: tool.URL, Top: longLease + "requests: {max_buffered: 256KiB}"})
	slow := postAll(g, 3, "/slow", order)
	tool.AwaitRequests(3)
	other := g.Call(http.MethodPost, "/other", order(0), rig.As("other")).WantFresh(http.StatusCreated)
	g.Call(http.MethodPost, "/other", order(0), rig.As("other")).WantReplayOf(other)

	// The answers that had to wait for room are whole too, and are stored.
	close(finish)
	wantCreated(t, slow, 3)
	for i := range 3 {
		again := untilServed(t, g, "/slow", order(i))
		rig.Equal(t, "a whole replay", again.Replayed() && len(again.Body) == size, true)
	}
	tool.WantEffects(4)
}

func TestABodyCountsAsWhatItTakesOnceParsed(t *testing.T) {
	t.Parallel()
	tool, release := heldUnlessOther(t)
	g := rig.Start(t, rig.Config{URL: tool.URL, Top: longLease + `requests: {max_buffered: 1MiB}
rules: [{name: few, when: "size(args.rows) > 100000", then: deny}]`})
	rows := func(int) string { return `{"rows":[` + strings.Repeat("{},", 5000) + "0]}" } // 15 kB
	first := postAll(g, 1, "/first", rows)
	tool.AwaitRequests(1)
	wantBusy(t, postAll(g, 1, "/second", rows), 1)
	g.Call(http.MethodPost, "/other", `{"rows":["`+strings.Repeat("x", 15000)+`"]}`).WantFresh(http.StatusCreated)
	release()
	wantCreated(t, first, 1)
}
