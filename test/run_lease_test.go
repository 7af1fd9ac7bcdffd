package test

import (
	"io"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

func TestRunsTokenLastsOnlyWhileItIsRenewed(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, nil)
	const launcher = "launcher-token-0123456789"
	g := rig.Start(t, rig.Config{URL: tool.URL, Top: withProxy + `
admin: {listen: "127.0.0.1:0", operators: {launcher: {token: ` + launcher + `, can: [{mint: {agents: [agent], ttl: 1s}}]}}}`})
	// The relays keep their addresses while the gateway is restarted.
	agents, operators := startMovableRelay(t, g.URL), startMovableRelay(t, g.AdminURL)
	w := newWorkstation(t, "TOOLGW_ADMIN="+operators.url, "TOOLGW_ADMIN_TOKEN="+launcher)
	w.start("run", "--agent", "other", "--", "true").wantEnd("exit status 125").wantSaid("only for the agents")
	alive, killed := w.hold("--url", agents.url), w.hold("--url", agents.url, "--no-replay")
	wantWithin(t, "a call before the kill", killed.call("GET", tool.URL+"/job", ""), "200")

	operators.target.Store(new(""))
	g.Stop(os.Kill)
	alive.await("stderr", "could not be renewed")
	rig.Equal(t, "killing", killed.cmd.Process.Kill(), nil)
	g.Start()
	agents.target.Store(new(g.URL))
	rig.Until(t, "the token of the killed launch is refused", func() bool { return strings.HasPrefix(killed.call("GET", tool.URL+"/job", ""), "407") })

	// The other lease has run out too by now. Its next renewal takes it up again.
	operators.target.Store(new(g.AdminURL))
	rig.Until(t, "the token works again", func() bool { return strings.HasPrefix(alive.call("GET", tool.URL+"/job", ""), "200") })
	wantWithin(t, "a call after the outage", alive.call("POST", tool.URL+"/refunds", refund), "201")
	alive.exit(0)
}

func TestALeaseIsNotRenewedForAnOperatorWhoIsGone(t *testing.T) {
	t.Parallel()
	config := rig.Config{URL: "http://127.0.0.1:1"}
	g := rig.Start(t, config)
	a := workstationOf(t, g).hold()
	config.Top = `admin: {listen: "127.0.0.1:0", operators: {oncall: {token: ` + rig.OperatorToken + `, can: [view]}}}`
	g.Configure(config)
	g.Signal(syscall.SIGHUP)
	a.await("stderr", "may no longer make tokens")
	a.exit(0)
}

// movableRelay passes TCP connections on to a URL that can be changed.
type movableRelay struct {
	url    string
	target atomic.Pointer[string]
}

func startMovableRelay(t *testing.T, target string) *movableRelay {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = socket.Close() })
	r := &movableRelay{url: "http://" + socket.Addr().String()}
	r.target.Store(&target)
	go func() {
		for from, err := socket.Accept(); err == nil; from, err = socket.Accept() {
			go r.pass(from)
		}
	}()
	return r
}

func (r *movableRelay) pass(from net.Conn) {
	defer from.Close()
	target := *r.target.Load()
	if target == "" {
		return
	}
	to, err := net.Dial("tcp", strings.TrimPrefix(target, "http://"))
	if err != nil {
		return
	}
	go func() { _, _ = io.Copy(to, from); _ = to.Close() }()
	_, _ = io.Copy(from, to)
}
