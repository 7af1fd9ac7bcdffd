package test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgw/toolgw/test/rig"
)

const (
	reloadTaken    = "the config was reloaded"
	reloadRefused  = "the config was not reloaded"
	denyEverything = "rules: [{name: frozen, when: 'true', then: deny}]"
)

// awaitLogged makes a change, and waits until the gateway logs a text once more.
func awaitLogged(t *testing.T, g *rig.Gateway, text string, change func()) {
	t.Helper()
	before := strings.Count(g.Log(), text)
	change()
	rig.Until(t, "the gateway logs "+text, func() bool { return strings.Count(g.Log(), text) > before })
}

func reloadWith(t *testing.T, g *rig.Gateway, c rig.Config, outcome string) {
	t.Helper()
	awaitLogged(t, g, outcome, func() { g.Configure(c); g.Signal(syscall.SIGHUP) })
}

func TestReloadsUnderLoadDropAndRepeatNothing(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		tools := []*rig.Tool{rig.NewTool(t, nil), rig.NewTool(t, nil)}
		g := rig.Start(t, rig.Config{Store: store, URL: tools[0].URL})
		var orders atomic.Int64
		var stop atomic.Bool
		var agents sync.WaitGroup
		halt := func() { stop.Store(true); agents.Wait() }
		defer halt()
		for range 3 {
			agents.Go(func() {
				for !stop.Load() {
					body := fmt.Sprintf(`{"order":%d}`, orders.Add(1))
					first, retry := g.Call("POST", "/refunds", body), g.Call("POST", "/refunds", body)
					if first.Status != 201 || !retry.Replayed() || retry.Body != first.Body {
						t.Errorf("%s: got %d %s %v, then %d %s %v", body, first.Status, first.Body, first.Err, retry.Status, retry.Body, retry.Err)
						return
					}
				}
			})
		}
		for i := 1; i <= 10; i++ {
			tool := tools[i%2]
			before := len(tool.Requests())
			reloadWith(t, g, rig.Config{Store: store, URL: tool.URL, Upstream: fmt.Sprintf("allow: args.order > -%d", i)}, reloadTaken)
			tool.AwaitRequests(before + 5)
		}
		halt()
		seen := map[string]bool{}
		for _, entry := range append(tools[0].Effects(), tools[1].Effects()...) {
			rig.Equal(t, entry.Body+" came before", seen[entry.Body], false)
			seen[entry.Body] = true
		}
		rig.Equal(t, "orders refunded", int64(len(seen)), orders.Load())
	})
}

func TestBadConfigKeepsTheOldOne(t *testing.T) {
	t.Parallel()
	const misplaced = "hunter2-in-the-wrong-place"
	tool := rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL})
	reloadWith(t, g, rig.Config{URL: tool.URL, Top: denyEverything, Upstream: "timeout: " + misplaced}, reloadRefused)
	awaitLogged(t, g, reloadRefused, func() { g.WriteFile("toolgw.yaml", `secret: "`+misplaced); g.Signal(syscall.SIGHUP) })
	awaitLogged(t, g, reloadRefused, func() { g.WriteFile("toolgw.yaml", ""); g.Signal(syscall.SIGHUP) })
	reloadWith(t, g, rig.Config{URL: tool.URL, Top: "listen: localhost:0\nauth: {anonymous: true}"}, "auth.anonymous is turned on")
	g.Call("POST", "/refunds", refund, "Authorization:").WantProblem(401, "unauthenticated")
	g.Call("POST", "/refunds", refund).WantFresh(201)
	for what, text := range map[string]string{"the log": g.Log(), "the audit log": g.Run("audit", "export")} {
		wantText(t, what, text, "toolgw.yaml:", "upstreams.api.timeout")
		rig.Equal(t, what+" shows the value", strings.Contains(text, misplaced), false)
	}
}

func TestReloadFollowsAConfigMap(t *testing.T) {
	t.Parallel()
	tool, g := rig.NewTool(t, nil), rig.New(t, "--config", "toolgw.yaml")
	at := func(name string) string { return filepath.Join(g.Dir, name) }
	publish := func(version string, c rig.Config) { // as the kubelet does
		draft := rig.New(t)
		draft.Configure(c)
		if err := errors.Join(os.CopyFS(at(version), os.DirFS(draft.Dir)), os.Symlink(version, at("..data_tmp")), os.Rename(at("..data_tmp"), at("..data"))); err != nil {
			t.Fatal(err)
		}
	}
	publish("..1", rig.Config{URL: tool.URL, Top: denyEverything})
	rig.Equal(t, "linking", os.Symlink("..data/toolgw.yaml", at("toolgw.yaml")), nil)
	g.Start()
	g.Call("POST", "/refunds", refund).WantProblem(403, "denied")
	awaitLogged(t, g, reloadTaken, func() { publish("..2", rig.Config{URL: tool.URL}) })
	g.Call("POST", "/refunds", refund).WantFresh(201)
	tool.WantEffects(1)
}

func TestReloadFollowsTheFilesThatAConfigNames(t *testing.T) {
	t.Parallel()
	tool, g := rig.NewTool(t, nil), rig.New(t, "--config", "toolgw.yaml")
	c := rig.Config{URL: tool.URL, Upstream: `headers: {X-Api-Key: "${file:key}"}`}
	g.WriteFile("key", "first-key-0123456789\n")
	g.Configure(c)
	g.Start()
	awaitLogged(t, g, reloadTaken, func() { g.WriteFile("key", "second-key-0123456789\n") })
	g.Call("POST", "/refunds", refund).WantFresh(201)
	rig.Equal(t, "the key", tool.Effects()[0].Header.Get("X-Api-Key"), "second-key-0123456789")

	c.Top = "policies: [later.yaml]"
	reloadWith(t, g, c, reloadRefused)
	awaitLogged(t, g, reloadTaken, func() { g.WriteFile("later.yaml", denyEverything) })
	g.Call("POST", "/other", refund).WantProblem(403, "denied")
	awaitLogged(t, g, reloadTaken, func() { g.WriteFile("later.yaml", strings.Replace(denyEverything, "true", "false", 1)) })
	g.Call("POST", "/other", refund).WantFresh(201)
	tool.WantEffects(2)
}

func TestReloadRenewsACertificate(t *testing.T) {
	t.Parallel()
	first, second := newTestAuthority(t), newTestAuthority(t)
	tool, g := rig.NewTool(t, nil), rig.New(t, "--config", "toolgw.yaml")
	first.writeTo(g)
	g.Configure(rig.Config{URL: tool.URL, Top: "tls: {cert_file: leaf.crt, key_file: leaf.key}"})
	g.Start()
	served := func(a testAuthority) string {
		answer := openAnswer(t, a.client(t, false), g.Request(t.Context(), "GET", "/status", ""))
		return answer.Proto + " " + answer.Status
	}
	awaitLogged(t, g, reloadRefused, func() { g.WriteFile("leaf.crt", second.files["leaf.crt"]) })
	rig.Equal(t, "while the key is missing", served(first), "HTTP/2.0 200 OK")
	awaitLogged(t, g, reloadTaken, func() { g.WriteFile("leaf.key", second.files["leaf.key"]) })
	rig.Equal(t, "with both", served(second), "HTTP/2.0 200 OK")
}

func TestReloadNamesWhatNeedsARestart(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL})
	first := g.Call("POST", "/refunds", refund).WantFresh(201)
	reloadWith(t, g, rig.Config{URL: tool.URL, Upstream: `allow: path == "/refunds"`,
		Top: "listen: localhost:0\nstore: {dir: elsewhere}\nsecret: another-secret-0123456789abcdef0123"}, reloadTaken)
	wantText(t, "the log", g.Log(), "only after a restart", "store, secret, listen")
	g.Call("POST", "/refunds", refund).WantReplayOf(first)
	g.Call("POST", "/other", refund).WantProblem(403, "denied")
	tool.WantEffects(1)
}

func TestCallThatWaitsMeetsTheNewConfig(t *testing.T) {
	t.Parallel()
	for name, next := range map[string]struct {
		top    string
		status int
	}{
		"a rule against it":       {denyEverything, 503},
		"its issuer removed":      {"auth: {}", 401},
		"a rule about some other": {`rules: [{name: other, when: 'method == "DELETE"', then: deny}]`, 201},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tool := rig.NewTool(t, nil)
			c := rig.Config{URL: tool.URL, Upstream: "hold: 30s, tools: {refund: {match: POST /refunds, approval: {}}}"}
			g := rig.Start(t, c)
			reply, _ := g.Begin("POST", "/refunds", refund)
			type request struct {
				ID string `json:"id"`
			}
			var pending []request
			rig.Until(t, "the call waits", func() bool { pending = rig.Rows[request](g, "approvals", "list"); return pending != nil })
			c.Top = next.top
			reloadWith(t, g, c, reloadTaken)
			g.Run("approvals", "approve", pending[0].ID)
			rig.Equal(t, "the status", rig.Receive(t, "the answer", reply).Status, next.status)
			rig.Equal(t, "it was sent", len(tool.Effects()) == 1, next.status == 201)
		})
	}
}

func TestCallThatWaitsMeetsTheNewDecisionPoint(t *testing.T) {
	t.Parallel()
	permitting, refusing := rig.NewTool(t, rig.JSON(200, `{"decision":true}`)), rig.NewTool(t, rig.JSON(200, `{"decision":false}`))
	for name, before := range map[string]*rig.Tool{"replaced": permitting, "added": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tool := rig.NewTool(t, nil)
			with := func(decisionPoint *rig.Tool) rig.Config {
				c := rig.Config{URL: tool.URL, Upstream: "hold: 30s, tools: {refund: {match: POST /refunds, approval: {}}}"}
				if decisionPoint != nil {
					c.Top = fmt.Sprintf("auth: {jwt: [{issuer: %q, audience: toolgw, hmac_secret: %s}], authzen: {url: %q, timeout: 20s}}", rig.Issuer, rig.JWTSecret, decisionPoint.URL)
				}
				return c
			}
			g := rig.Start(t, with(before))
			reply, _ := g.Begin("POST", "/refunds", refund)
			var pending []string
			rig.Until(t, "the call waits", func() bool { pending = approvalsOf(g, "bot", "pending"); return pending != nil })
			reloadWith(t, g, with(refusing), reloadTaken)
			g.Run("approvals", "approve", pending[0])
			rig.Receive(t, "the answer", reply).WantProblem(403, "denied")
			tool.WantEffects(0)
		})
	}
}

func TestReloadForgetsTheServerBefore(t *testing.T) {
	t.Parallel()
	before, after := rig.NewMCPServer(t, rig.Stateless, nil), rig.NewMCPServer(t, rig.Stateless, nil)
	after.Add(&mcp.Tool{Name: "status"}, nil) // a write here
	g := rig.Start(t, rig.Config{URL: before.URL, Upstream: "protocol: mcp, dedupe: {by: content}"})
	agent := rig.Connect(t, g.URL+"/api", rig.Stateless, nil)
	agent.Call("status", nil).WantFresh("obj_1")
	reloadWith(t, g, rig.Config{URL: after.URL, Upstream: "protocol: mcp, dedupe: {by: content}"}, reloadTaken)
	agent.Call("status", nil).WantFresh("obj_1")
	agent.Call("status", nil).WantProblem("duplicate", "done")
	rig.Equal(t, "calls of the new server", len(after.Calls("status")), 1)
}

func TestReloadReplacesOnlyACommandThatChanged(t *testing.T) {
	t.Parallel()
	g, l := startCommand(t, "")
	c := l.command("stdio-server")
	with := func(keys string) rig.Config {
		return rig.Config{Upstream: fmt.Sprintf("command: [%q, %q, %q], %s", c[0], c[1], c[2], keys)}
	}
	agent := rig.Connect(t, g.URL+"/api", rig.Sessions, nil) // it holds a stream open
	agent.Call("refund", stdioOrder).WantFresh("obj_1")
	reloadWith(t, g, with("retries: 1"), reloadTaken)
	agent.Call("refund", rig.Args{"order": "ord_18"}).WantFresh("obj_2")
	l.want(t, "start", 1)

	reloadWith(t, g, with("env: {REGION: eu}"), reloadTaken)
	var pid int
	_, _ = fmt.Sscan(l.pids("start")[0], &pid)
	rig.Until(t, "the first process has gone", func() bool { return syscall.Kill(pid, 0) != nil })
	agent = rig.Connect(t, g.URL+"/api", rig.Sessions, nil)
	agent.Call("refund", stdioOrder).WantProblem("duplicate", "done")
	l.want(t, "refund", 2)
	l.want(t, "start", 2)
}

func TestDrainFinishesAWriteAndFailsReadiness(t *testing.T) {
	t.Parallel()
	held, release := rig.Held(t)
	tool := rig.NewTool(t, held)
	g := rig.Start(t, rig.Config{URL: tool.URL})
	reply, _ := g.Begin("POST", "/refunds", refund)
	tool.AwaitRequests(1)
	reloadWith(t, g, rig.Config{URL: tool.URL, Upstream: "retries: 1"}, reloadTaken) // the write is the old config's

	g.Signal(syscall.SIGTERM)
	rig.Until(t, "it is not ready", func() bool { return adminStatus(t, g, "/readyz", "") == http.StatusServiceUnavailable })
	g.Signal(syscall.SIGHUP)
	rig.Equal(t, "/healthz", adminStatus(t, g, "/healthz", ""), http.StatusOK)
	release()
	first := rig.Receive(t, "the answer", reply).WantFresh(201)
	rig.Equal(t, "the exit code", g.Stop(syscall.Signal(0)), 0)
	g.Start()
	g.Call("POST", "/refunds", refund).WantReplayOf(first)
	tool.WantEffects(1)
}
