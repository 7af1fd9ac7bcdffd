package test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/test/rig"
)

// bareSession is a client that opens no stream, so the gateway cannot tell whether it is still
// there.
type bareSession struct {
	g       *rig.Gateway
	headers []string
}

func openBareSession(g *rig.Gateway, agent string) bareSession {
	s := bareSession{g, []string{rig.As(agent), "Accept: application/json, text/event-stream"}}
	hello := s.post(`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"a","version":"1"}}}`)
	s.headers = append(s.headers, "Mcp-Session-Id: "+hello.Header.Get(protocol.SessionHeader))
	return s
}

func (s bareSession) post(body string) rig.Reply {
	return s.g.Call(http.MethodPost, "", body, s.headers...)
}

func (s bareSession) call(tool string, n int) rig.Reply {
	return s.post(fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":{"n":%d}}}`, tool, n))
}

func (s bareSession) close() {
	s.g.Call(http.MethodDelete, "", "", s.headers...).WantFresh(http.StatusNoContent)
}

func wantSessionEnded(t *testing.T, result rig.MCPResult) {
	t.Helper()
	if result.Err == nil {
		t.Fatalf("the session went on: %q", result.Text)
	}
}

func TestCommandRunsOncePerOpenSession(t *testing.T) {
	t.Parallel()
	g, l := startCommand(t, "")
	first, second := openBareSession(g, "ann"), openBareSession(g, "ann")
	first.call("refund", 0)
	second.call("refund", 1)
	first.call("refund", 2)
	first.close()
	first.call("refund", 3).WantFresh(http.StatusNotFound)
	openBareSession(g, "bob").call("refund", 4)
	openBareSession(g, "ann").call("refund", 5)
	started := l.pids("start")
	rig.Equal(t, "the processes of the calls", strings.Join(l.pids("refund"), " "),
		strings.Join([]string{started[0], started[1], started[0], started[2], started[0]}, " "))
}

func TestCommandSessionsThatAreNeverClosed(t *testing.T) {
	t.Parallel()
	g, l := startCommand(t, "processes: {max: 3}")
	quiet := openBareSession(g, "ann")
	quiet.call("refund", 0)

	// Each of bob's sessions gets a process, and none takes the only process that ann has.
	var calls sync.WaitGroup
	for n := range 5 {
		calls.Go(func() { openBareSession(g, "bob").call("refund", n) })
	}
	calls.Wait()
	quiet.call("refund", 1).WantFresh(http.StatusOK)
	pids := l.pids("refund")
	rig.Equal(t, "calls", len(pids), 7)
	rig.Equal(t, "the process of the quiet session", pids[6], pids[0])
	rig.Equal(t, "processes", l.running(), 3)
}

func TestCommandSessionEndsWithItsProcess(t *testing.T) {
	t.Parallel()
	for _, per := range []string{"session", "caller"} {
		t.Run(per, func(t *testing.T) {
			t.Parallel()
			g, l := startCommand(t, "processes: {idle: 300ms, per: "+per+"}")
			listening := rig.Connect(t, g.URL+"/api", rig.Sessions, nil, rig.As("bob"))
			listening.Call("refund", nil).WantFresh("obj_1")
			idle := openBareSession(g, "ann")
			idle.call("refund", 0).WantFresh(http.StatusOK)
			rig.Until(t, "the idle process has stopped", func() bool { return l.running() == 1 })
			next := openBareSession(g, "ann")
			idle.call("refund", 1).WantFresh(http.StatusNotFound)
			next.call("refund", 1).WantFresh(http.StatusOK)
			listening.Call("refund", stdioOrder).WantFresh("obj_4")
			rig.Equal(t, "the process of the session with a stream", l.pids("refund")[3], l.pids("refund")[0])

			g.Stop(os.Kill)
			g.Start()
			next.call("refund", 2).WantFresh(http.StatusNotFound)
		})
	}
}

func TestCommandResultThatComesLate(t *testing.T) {
	t.Parallel()
	rig.InBothEras(t, func(t *testing.T, era rig.Era) {
		g, l := startCommand(t, "unlisted: allow, tools: {slow: {timeout: 1s}}")
		agent := rig.Connect(t, g.URL+"/api", era, nil)
		agent.Call("refund", nil).WantFresh("obj_1")
		agent.Call("slow", nil).WantProblem("outcome_unknown", "unknown")
		l.release(t)
		rig.Until(t, "the action is settled", func() bool { return len(openCalls(g, "unknown")) == 0 })
		agent.Call("slow", nil).WantReplay("obj_1")
		l.want(t, "slow", 1)
	})
}

func TestTaskIsLostWithItsProcess(t *testing.T) {
	t.Parallel()
	c := newStdioLedger(t).command("stdio-tasks")
	g := rig.Start(t, rig.Config{Upstream: fmt.Sprintf("command: [%q, %q, %q], effect: write", c[0], c[1], c[2])})
	openBareSession(g, "ann").call("job", 0).WantOutcome("pending")
	g.Crash()
	rig.Until(t, "the action is unknown", func() bool { return len(openCalls(g, "unknown")) == 1 })
	openBareSession(g, "ann").call("job", 0).WantOutcome("unknown")
}

func TestCommandIsKeptForItsTask(t *testing.T) {
	t.Parallel()
	l := newStdioLedger(t)
	c := l.command("stdio-tasks")
	g := rig.Start(t, rig.Config{Upstream: fmt.Sprintf("command: [%q, %q, %q], effect: write, processes: {idle: 100ms}", c[0], c[1], c[2])})
	busy := openBareSession(g, "ann")
	wantText(t, "a result that came in a batch", busy.call("job", 0).Body, `"working"`)

	// Wait for bob's process to stop for being idle. Ann's was last used earlier, so it has
	// then been idle for longer than the limit.
	openBareSession(g, "bob")
	rig.Until(t, "only the process with the task is left", func() bool { return l.running() == 1 })
	wantText(t, "the task", busy.post(`{"jsonrpc":"2.0","id":2,"method":"tasks/get","params":{"taskId":"t1"}}`).Body, `"completed"`)
	l.awaitNoProcess(t)
}
