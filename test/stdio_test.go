package test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

const stdioKey = "shop-key-0123456789abcdef"

var stdioOrder = rig.Args{"order": "ord_17"}

// startCommand starts a gateway whose upstream is a stdio server that keeps a ledger. keys are
// more settings for the upstream.
func startCommand(t *testing.T, keys string, env ...string) (*rig.Gateway, stdioLedger) {
	t.Helper()
	l := newStdioLedger(t)
	c := l.command("stdio-server")
	g := rig.New(t, "--config", "toolgw.yaml")
	g.Env = env
	g.Configure(rig.Config{Upstream: fmt.Sprintf("command: [%q, %q, %q], %s", c[0], c[1], c[2], keys)})
	g.Start()
	return g, l
}

func TestCommandGetsAMinimalEnvironment(t *testing.T) {
	t.Parallel()
	g, l := startCommand(t, `env: {SHOP_KEY: "${FROM_OUTSIDE}"}`, "FROM_OUTSIDE="+stdioKey, "OTHER=1", "TOOLGW_SECRET="+rig.Secret)
	rig.Connect(t, g.URL+"/api", rig.Sessions, nil).Call("env", nil).WantFresh("obj_1")
	l.wantEnvironment(t, map[string]bool{"PATH=": true, "SHOP_KEY=" + stdioKey: true, "FROM_OUTSIDE": false, "OTHER": false, "TOOLGW_": false})
	rig.Until(t, "the server's stderr is logged", func() bool { return strings.Contains(g.Log(), "my key is") })
	rig.Equal(t, "the log shows the key", strings.Contains(g.Log(), stdioKey), false)
}

func TestCommandThatCrashesInMidWrite(t *testing.T) {
	t.Parallel()
	rig.InBothEras(t, func(t *testing.T, era rig.Era) {
		g, l := startCommand(t, "")
		agent := rig.Connect(t, g.URL+"/api", era, nil)
		agent.Call("refund", stdioOrder).WantFresh("obj_1")
		agent.Call("crash", stdioOrder).WantProblem("outcome_unknown", "unknown")

		// The same session continues with a new process, and neither retry is sent to it.
		agent.Call("refund", rig.Args{"order": "ord_18"}).WantFresh("obj_2")
		agent.Call("crash", stdioOrder).WantProblem("outcome_unknown", "unknown")
		agent.Call("refund", stdioOrder).WantProblem("duplicate", "done")
		l.want(t, "crash", 1)
		l.want(t, "refund", 2)
		l.want(t, "start", 2)
		rig.Equal(t, "unknown actions", len(openCalls(g, "unknown")), 1)
	})
}

func TestCommandThatDiesBetweenCalls(t *testing.T) {
	t.Parallel()
	g, l := startCommand(t, "")
	agent := rig.Connect(t, g.URL+"/api", rig.Sessions, nil)
	agent.Call("refund", nil).WantFresh("obj_1")
	pid, err := strconv.Atoi(l.pids("refund")[0])
	if err != nil {
		t.Fatal(err)
	}
	rig.Equal(t, "killing the server", syscall.Kill(pid, syscall.SIGKILL), nil)
	rig.Until(t, "the gateway has noticed", func() bool { return strings.Contains(g.Log(), "process ended") })
	agent.Call("refund", stdioOrder).WantFresh("obj_2")
}

func TestCommandRunsOncePerCaller(t *testing.T) {
	t.Parallel()
	rig.InBothEras(t, func(t *testing.T, era rig.Era) {
		g, l := startCommand(t, "processes: {per: caller}")
		for i, name := range []string{"ann", "bob", "ann"} {
			rig.Connect(t, g.URL+"/api", era, nil, rig.As(name)).Call("refund", rig.Args{"n": i}).WantFresh(fmt.Sprintf("obj_%d", i+1))
		}
		pids := l.pids("refund")
		rig.Equal(t, "two callers share a process", pids[0] == pids[1], false)
		rig.Equal(t, "the process of a caller's second session", pids[2], pids[0])
		l.want(t, "start", 2)
	})
}

func TestCommandProcessesAreCapped(t *testing.T) {
	t.Parallel()
	rig.InBothEras(t, func(t *testing.T, era rig.Era) {
		g, l := startCommand(t, "processes: {max: 1}")
		bob := rig.Connect(t, g.URL+"/api", era, nil, rig.As("bob"))
		ann := rig.Connect(t, g.URL+"/api", era, nil, rig.As("ann"))
		slow := make(chan rig.MCPResult, 1)
		go func() { slow <- ann.Call("slow", nil) }()
		l.await(t, "slow")

		// Refusing a caller for lack of a process must not open the breaker for the others.
		for range 6 {
			bob.Call("refund", stdioOrder).WantProblem("upstream_unreachable", "not_run")
		}
		ann.Call("refund", stdioOrder).WantFresh("obj_1")
		rig.Equal(t, "processes", l.running(), 1)

		l.release(t)
		rig.Receive(t, "the slow call", slow).WantFresh("obj_1")
		bob.Call("refund", stdioOrder).WantFresh("obj_2")
		rig.Equal(t, "processes after the idle one made room", l.running(), 1)
	})
}

func TestStatelessCommandStopsWhenIdle(t *testing.T) {
	t.Parallel()
	g, l := startCommand(t, "processes: {idle: 200ms}")
	ann := rig.Connect(t, g.URL+"/api", rig.Stateless, nil, rig.As("ann"))
	slow := make(chan rig.MCPResult, 1)
	go func() { slow <- ann.Call("slow", nil) }()
	l.await(t, "slow")

	// Wait for bob's process to stop for being idle. Ann's call began earlier, so it has then
	// run for longer than the idle limit.
	rig.Connect(t, g.URL+"/api", rig.Stateless, nil, rig.As("bob")).Call("refund", nil).WantFresh("obj_1")
	rig.Until(t, "only the busy process is left", func() bool { return l.running() == 1 })
	l.release(t)
	rig.Receive(t, "the slow call", slow).WantFresh("obj_1")
	l.awaitNoProcess(t)
	ann.Call("refund", stdioOrder).WantFresh("obj_2")
}

func TestCommandLeavesNoOrphan(t *testing.T) {
	t.Parallel()
	for signal, code := range map[os.Signal]int{syscall.SIGKILL: -1, syscall.SIGTERM: 0} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			g, l := startCommand(t, "")
			rig.Connect(t, g.URL+"/api", rig.Stateless, nil).Call("dig_in", nil).WantFresh("obj_1")
			l.await(t, "worker")
			rig.Equal(t, "the server and its worker", l.running(), 2)
			rig.Equal(t, "exit code", g.Stop(signal), code)
			l.awaitNoProcess(t)
		})
	}
}

func TestCommandThatIsMissing(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, rig.Config{Upstream: "command: [./no-such-server]"})
	reply := g.Call("POST", "", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"refund"}}`,
		"Accept: application/json, text/event-stream")
	for _, want := range []string{"upstream_unreachable", "not_run"} {
		rig.Equal(t, fmt.Sprintf("%s in %s", want, reply.Body), strings.Contains(reply.Body, want), true)
	}
	rig.Equal(t, "the log names the program", strings.Contains(g.Log(), "no-such-server: no such file"), true)
}
