package test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/toolgw/toolgw/internal/testutil/redistest"
	"github.com/toolgw/toolgw/test/rig"
)

// callWhenHealed repeats a refund until the gateway can reach its store again and gives a
// final answer.
func callWhenHealed(t *testing.T, g *rig.Gateway, path string) (reply rig.Reply) {
	t.Helper()
	rig.Until(t, "the gateway heals", func() bool {
		reply = g.Call("POST", path, refund)
		return reply.Problem.Next != "wait"
	})
	return reply
}

func TestRedisOutage(t *testing.T) {
	t.Parallel()
	for name, outage := range map[string]struct{ begin, end func(*redistest.Server) }{
		"killed": {(*redistest.Server).Kill, (*redistest.Server).Restart},
		"frozen": {(*redistest.Server).Pause, (*redistest.Server).Resume},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store, tool := rig.Redis(t), rig.NewTool(t, nil)
			g := rig.Start(t, rig.Config{Store: store, URL: tool.URL})
			before := g.Call("POST", "/before", refund).WantFresh(201)
			held, release := rig.Held(t)
			tool.Answer(held)
			running, _ := g.Begin("POST", "/during", refund)
			tool.AwaitRequests(2)

			outage.begin(store.Redis)
			g.Call("POST", "/refused", refund).WantProblem(503, "unavailable").WantOutcome("not_run")
			release()
			during := rig.Receive(t, "the answer", running).WantFresh(201)
			for _, reply := range rig.Together(3, func(i int) rig.Reply {
				return g.Call([]string{"POST", "PUT", "GET"}[i], "/during", refund)
			}) {
				reply.WantProblem(503, "unavailable")
			}
			rig.Equal(t, "requests", len(tool.Requests()), 2)

			outage.end(store.Redis)
			callWhenHealed(t, g, "/before").WantReplayOf(before)
			callWhenHealed(t, g, "/during").WantReplayOf(during)
			callWhenHealed(t, g, "/refused").WantFresh(201)
			tool.WantEffects(3)
			rig.Equal(t, "unknown actions", len(openCalls(g, "unknown")), 0)
			rig.Equal(t, "the result is on record", strings.Contains(g.Run("calls", "show", during.CallID()), "obj_2"), true)
			g.Run("audit", "verify")
		})
	}
}

// A gateway that has lost its store would miss a revocation, so it must end its open streams.
func TestStreamsEndWithoutTheStore(t *testing.T) {
	t.Parallel()
	events, _ := twoEvents()
	store, tool := rig.Redis(t), rig.NewTool(t, events)
	g := rig.Start(t, rig.Config{Store: store, URL: tool.URL})
	early := openEvents(t, g, "GET", "/early")

	start := make(chan struct{})
	tool.Answer(func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
		select {
		case <-start:
			events(w, r, entry)
		case <-r.Context().Done():
		}
	})
	late, _ := g.Begin("GET", "/late", "")
	tool.AwaitRequests(2)

	store.Redis.Kill()
	wantCut(t, early)
	close(start)
	wantCut(t, late)
}

func TestLostClaimReplyLeavesNoClaim(t *testing.T) {
	t.Parallel()
	store, tool := rig.Redis(t), rig.NewTool(t, nil)
	addr, lost := loseFirstReply(t, store.Redis.Addr, "action/")
	g := rig.Start(t, rig.Config{URL: tool.URL, Top: fmt.Sprintf(`store: {redis: "redis://%s/0"}`, addr)})
	g.Call("GET", "/orders", "").WantFresh(200)

	g.Call("POST", "/refunds", refund).WantProblem(503, "unavailable")
	rig.Equal(t, "Redis's reply holds no error", strings.HasPrefix(rig.Receive(t, "the lost reply", lost), "*"), true)
	tool.WantEffects(0)

	callWhenHealed(t, g, "/refunds").WantFresh(201)
	tool.WantEffects(1)
	rig.Equal(t, "open actions", len(openCalls(g, "pending"))+len(openCalls(g, "unknown")), 0)
}

// loseFirstReply proxies a Redis. The first command that names a kind of key gets
// through, but its reply goes to lost instead of the gateway.
func loseFirstReply(t *testing.T, redis, kind string) (addr string, lost <-chan string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	replies := make(chan string, 1)
	var spent atomic.Bool
	relay := func(client net.Conn) {
		defer func() { _ = client.Close() }()
		server, err := net.Dial("tcp", redis)
		if err != nil {
			return
		}
		defer func() { _ = server.Close() }()
		var mute atomic.Bool
		go func() {
			_, _ = io.Copy(tapWriter(func(reply []byte) (int, error) {
				if !mute.Load() {
					return client.Write(reply)
				}
				replies <- string(reply)
				return 0, io.ErrClosedPipe
			}), server)
		}()
		_, _ = io.Copy(tapWriter(func(command []byte) (int, error) {
			if bytes.Contains(command, []byte(kind)) && spent.CompareAndSwap(false, true) {
				mute.Store(true)
			}
			return server.Write(command)
		}), client)
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(client)
		}
	}()
	return listener.Addr().String(), replies
}

type tapWriter func([]byte) (int, error)

func (w tapWriter) Write(b []byte) (int, error) { return w(b) }
