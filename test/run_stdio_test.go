package test

import (
	"os"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

// wrapWithin starts a wrapper as an MCP client within a launch does: with a few of the agent's variables.
func (d desktop) wrapWithin(a heldAgent, variables ...string) *wrapper {
	d.env = nil
	for _, name := range append(variables, "PATH") {
		d.env = append(d.env, name+"="+a.env[name])
	}
	return d.launch().connect(rig.Sessions)
}

func TestWrapperJoinsTheLaunchAroundIt(t *testing.T) {
	t.Parallel()
	w, d := newWorkstation(t, "HTTPS_PROXY=http://127.0.0.1:1"), newDesktop(t)
	// The wrapper of another run is there first, and must not decide which store this run gets.
	neighbour := w.hold("--run", "r0")
	other := d.wrapWithin(neighbour)
	other.call("refund").WantFresh("obj_1")

	earlier := w.hold("--run", "r1")
	first := d.wrapWithin(earlier)
	first.call("refund").WantFresh("obj_2")
	other.quit()

	later := w.hold("--run", "r1")
	second := d.wrapWithin(later, "HTTPS_PROXY", "SSL_CERT_FILE")
	rig.Equal(t, "the exit of the earlier launch's wrapper", first.cmd.Wait(), nil)
	second.call("refund").WantReplay("obj_2")
	d.want(t, "refund", 2)

	second.call("env").WantFresh("obj_1")
	env, _ := os.ReadFile(d.path("environment"))
	wantWithin(t, "the server's environment", string(env), "HTTPS_PROXY=http://127.0.0.1:1")
	rig.Equal(t, "the server has the launch's token", strings.Contains(string(env), later.env["TOOLGW_TOKEN"]), false)

	d.env = []string{"PATH=" + earlier.env["PATH"]}
	out, _ := d.wrap().CombinedOutput()
	wantWithin(t, "a new wrapper of the earlier launch", string(out), "a later launch")
}

func TestWrapperOfAGatewaysUpstreamGetsTheLaunchsToken(t *testing.T) {
	t.Parallel()
	g, ledger := startCommand(t, "")
	w := workstationOf(t, g)
	for i := range 2 {
		a := w.hold("--run", "r1")
		d := newDesktop(t)
		d.remote = a.env["TOOLGW_URL"] + "/api"
		if result := d.wrapWithin(a).call("refund"); i == 0 {
			result.WantFresh("obj_1")
		} else {
			result.WantReplay("obj_1")
		}
		a.exit(0)
	}
	ledger.want(t, "refund", 1)
}

func TestWrappersOfOneLaunchShareTheirCalls(t *testing.T) {
	t.Parallel()
	w, d := newWorkstation(t), newDesktop(t)
	earlier := w.hold("--run", "r1")
	first, second := d.wrapWithin(earlier), d.wrapWithin(earlier)
	earlier.env["ACCOUNT"] = "other"
	otherAccount := d.wrapWithin(earlier, "ACCOUNT")
	first.call("refund").WantFresh("obj_1")
	second.call("refund").WantProblem("duplicate", "done")
	otherAccount.call("refund").WantFresh("obj_2")
	first.kill() // it had the store open
	second.call("refund").WantProblem("duplicate", "done")

	later := w.hold("--run", "r1")
	later.env["ACCOUNT"] = "other"
	otherAccount = d.wrapWithin(later, "ACCOUNT")
	_, second = d.wrapWithin(later), d.wrapWithin(later)
	second.call("refund").WantReplay("obj_1")
	otherAccount.call("refund").WantReplay("obj_2")
	d.want(t, "refund", 2)
}
