package test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/test/rig"
)

// awaitReadiness waits until /readyz gives a body.
func awaitReadiness(t *testing.T, g *rig.Gateway, body string) {
	t.Helper()
	rig.Until(t, "/readyz says "+body, func() bool {
		request, _ := http.NewRequest(http.MethodGet, g.AdminURL+"/readyz", nil)
		reply := rig.Send(t, request)
		return reply.Body == body+"\n" && (reply.Status == http.StatusOK) == (body == "ok")
	})
}

func TestLargeAnswersCostNoCallItsRecord(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		const writes, reads = 24, 24
		large, answer := rig.JSON(201, fmt.Sprintf(`{"pdf":%q}`, strings.Repeat("ab", 450_000))), make(chan struct{})
		tool := rig.NewTool(t, func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
			select {
			case <-answer:
			case <-t.Context().Done():
			}
			if r.Method == http.MethodPost {
				large(w, r, entry)
			}
		})
		g := rig.Start(t, rig.Config{Store: store, URL: tool.URL})
		var replies []<-chan rig.Reply
		for i := range writes + reads {
			reply, _ := g.Begin([]string{"POST", "GET"}[i%2], fmt.Sprint("/invoices/", i), "")
			replies = append(replies, reply)
		}
		tool.AwaitRequests(writes + reads)
		close(answer)
		var ids []string
		for _, reply := range replies {
			ids = append(ids, rig.Receive(t, "an answer", reply).CallID())
			ids = append(ids, g.Call("GET", "/new", "").WantFresh(200).CallID())
		}
		rig.Until(t, "every call has its record", func() bool { return len(rig.Rows[audit.Record](g, "calls", "list")) == len(ids) })
	})
}

func TestFloodsOfRefusalsAreCounted(t *testing.T) {
	t.Parallel()
	const flood = 150
	g := rig.Start(t, rig.Config{URL: rig.NewTool(t, nil).URL})
	g.Run("revoke", "agent", "bot")
	logged := g.Log()
	for i := range flood {
		g.Call("GET", fmt.Sprint("/", i), "", "Authorization:").WantProblem(401, "unauthenticated")
		g.Call("GET", fmt.Sprint("/", i), "", fmt.Sprint("Toolgw-Run: run-", i)).WantProblem(403, "revoked")
		g.Call("GET", "/x", "", rig.As("bot"), "Upgrade: websocket", "Connection: Upgrade") // refused before the revocation is seen
		rig.Equal(t, "a stranger at the admin API", adminStatus(t, g, "/v1/calls", ""), 401)
	}
	calls, singly := map[string]int64{}, map[string]int{}
	for _, r := range rig.Rows[audit.Record](g, "calls", "list") {
		calls[r.Agent+" "+r.Upstream] += max(r.Count, 1)
		if r.Type == audit.TypeCall {
			singly[r.Agent]++
		}
	}
	export := g.Run("audit", "export")
	calls[" (admin)"] += int64(strings.Count(export, `"command":"GET /v1/calls"`))
	rig.Equal(t, "calls", fmt.Sprint(calls), fmt.Sprint(map[string]int{" api": flood, "bot api": 2 * flood, " (admin)": flood}))
	for _, agent := range []string{"", "bot"} {
		if n := singly[agent]; n < 100 || n > 102 {
			t.Errorf("%q has %d records of its own", agent, n)
		}
	}
	rig.Equal(t, "the table shows counts", strings.Contains(g.Run("calls", "list"), " counted)"), true)
	page, _ := http.NewRequest(http.MethodGet, g.AdminURL+"/calls", nil)
	page.Header.Set("Authorization", "Bearer "+rig.OperatorToken)
	rig.Equal(t, "the console shows counts", strings.Contains(rig.Send(t, page).Body, " counted)"), true)
	rig.Equal(t, "the process log", g.Log(), logged)
	g.Run("audit", "verify")
}

func TestOperatorsWorkWhileRedisIsFull(t *testing.T) {
	t.Parallel()
	store, tool := rig.Redis(t), rig.NewTool(t, nil)
	limit := func(bytes string) {
		rig.Equal(t, "setting maxmemory", store.Redis.Client.ConfigSet(t.Context(), "maxmemory", bytes).Err(), nil)
	}
	g := rig.Start(t, rig.Config{Store: store, URL: tool.URL})
	held, release := rig.Held(t)
	tool.Answer(held)
	running, _ := g.Begin("POST", "/running", refund)
	tool.AwaitRequests(1)

	limit("1")
	g.Call("POST", "/new", refund).WantProblem(503, "unavailable").WantOutcome("not_run")
	g.Call("GET", "/new", "").WantProblem(503, "unavailable")
	awaitReadiness(t, g, "the store is full")
	release()
	sent := rig.Receive(t, "the answer", running).WantFresh(201)
	g.Stop(os.Kill)

	g.Start()
	g.Run("revoke", "agent", "rogue")
	g.Call("GET", "/new", "", rig.As("rogue")).WantProblem(403, "revoked")
	g.Run("token", "--agent", "other")
	g.Run("audit", "verify")

	limit("0")
	awaitReadiness(t, g, "ok")
	g.Call("POST", "/running", refund).WantReplayOf(sent)
	g.Call("POST", "/new", refund).WantFresh(201)
	tool.WantEffects(2)
}

func TestAgentsShareRedisUntilItIsFullAndRetentionEmptiesIt(t *testing.T) {
	t.Parallel()
	store, tool := rig.Redis(t), rig.NewTool(t, randomWords)
	rig.Equal(t, "setting maxmemory", store.Redis.Client.ConfigSet(t.Context(), "maxmemory", "5mb").Err(), nil)
	g := rig.Start(t, rig.Config{Store: store, URL: tool.URL})
	for calls := 0; g.Call("GET", "/x", "").Status == 200; calls++ {
		rig.Equal(t, "the calls fit into Redis", calls < 1000, true)
	}
	g.Call("GET", "/x", "", rig.As("neighbour")).WantFresh(200)
	awaitReadiness(t, g, "ok")
	for agents := 0; g.Call("GET", "/x", "", rig.As(fmt.Sprint(agents))).Status == 200; agents++ {
		rig.Equal(t, "the agents fit into Redis", agents < 1000, true)
	}
	awaitReadiness(t, g, "the store is full")
	g.Stop(os.Kill)
	g.Configure(rig.Config{Store: store, URL: tool.URL, Top: "audit: {retention: 1s}"})
	g.Start()
	awaitReadiness(t, g, "ok")
	g.Call("GET", "/x", "").WantFresh(200)
}

// delayed is a writer that waits before each write.
type delayed struct {
	to    io.Writer
	delay *atomic.Int64
}

func (d delayed) Write(p []byte) (int, error) {
	time.Sleep(time.Duration(d.delay.Load()))
	return d.to.Write(p)
}

func TestASlowRedisMakesTheGatewayUnready(t *testing.T) {
	t.Parallel()
	var delay atomic.Int64
	store := rig.Redis(t)
	relay, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Equal(t, "listening", err, nil)
	t.Cleanup(func() { _ = relay.Close() })
	go func() {
		for near, err := relay.Accept(); err == nil; near, err = relay.Accept() {
			if far, err := net.Dial("tcp", store.Redis.Addr); err == nil {
				go func() { _, _ = io.Copy(near, far); _ = near.Close() }()
				go func() { _, _ = io.Copy(delayed{far, &delay}, near); _ = far.Close() }()
			}
		}
	}()
	g := rig.Start(t, rig.Config{URL: rig.NewTool(t, nil).URL, Top: fmt.Sprintf("store: {redis: 'redis://%s'}", relay.Addr())})
	awaitReadiness(t, g, "ok")
	delay.Store(int64(600 * time.Millisecond))
	awaitReadiness(t, g, "the store does not confirm the revocations in time")
	delay.Store(0)
	awaitReadiness(t, g, "ok")
}

func TestADeadDecisionPointMakesTheGatewayUnready(t *testing.T) {
	t.Parallel()
	point := rig.NewTool(t, rig.JSON(503, "{}"))
	g := rig.Start(t, rig.Config{URL: rig.NewTool(t, nil).URL, Top: fmt.Sprintf("auth: {anonymous: true, authzen: {url: %q}}", point.URL)})
	g.Call("GET", "/x", "", "Authorization:").WantProblem(503, "unavailable")
	awaitReadiness(t, g, "the decision point does not answer")
	point.Answer(rig.JSON(200, `{"decision":false}`))
	awaitReadiness(t, g, "ok")
}

func TestTheAuditFileIsOpenedAgainAfterARotation(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, rig.Config{URL: rig.NewTool(t, nil).URL, Top: "audit: {file: audit.jsonl}"})
	path := filepath.Join(g.Dir, "audit.jsonl")
	for i := range 2 {
		id := g.Call("GET", "/x", "").CallID()
		rig.Until(t, "the file has the call", func() bool {
			text, _ := os.ReadFile(path) // it is missing until it has been opened again
			return strings.Contains(string(text), id)
		})
		rig.Equal(t, "rotating", os.Rename(path, fmt.Sprint(path, ".", i)), nil)
	}
	g.Run("audit", "verify", "--partial", path+".1")
}
