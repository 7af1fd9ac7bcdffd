package test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

func init() {
	// A Go program that knows nothing of toolgw. Its host is known only to the company's proxy.
	stdioRoles["go-agent"] = func(stdioLedger) error {
		response, err := http.Post("http://shop.test/refunds", "application/json", strings.NewReader(refund)) //nolint:noctx // as programs do
		if err == nil {
			defer response.Body.Close()
			_, err = io.Copy(os.Stdout, response.Body)
		}
		return err
	}
}

// configure writes a config, and returns the flags of `toolgw run` for it.
func (w *workstation) configure(more string) []string {
	path := filepath.Join(w.t.TempDir(), "toolgw.yaml")
	text := `{auth: {}, proxy: {}, listen: "127.0.0.1:0", admin: {listen: "127.0.0.1:0"}, ` + more + "}"
	rig.Equal(w.t, "writing the config", os.WriteFile(path, []byte(text), 0o600), nil)
	return []string{"--config", path}
}

var firstID = regexp.MustCompile(`"id":"([^"]+)"`)

func TestRunWithNoConfigResumesFromAnotherFolder(t *testing.T) {
	t.Parallel()
	tool, provider, w := rig.NewTool(t, nil), rig.NewTool(t, nil), newWorkstation(t)
	var answers [2]string
	for i := range answers {
		a := w.hold("--run", "r1")
		wantWithin(t, "a sign-in", a.call("POST", provider.URL+"/token", `{"grant_type":"client_credentials"}`), "201")
		answers[i] = a.call("GET", tool.URL+"/fraud", "") + a.call("POST", tool.URL+"/payouts", refund)
		wantWithin(t, "the run while it runs", w.do("runs", "show", "r1", "--dir", w.store()), "/payouts")
		a.exit(i).wantSaid("toolgw: to see this run: toolgw runs show r1 --dir " + w.store() + "\n")
		wantWithin(t, "a call after the end", a.call("GET", tool.URL+"/fraud", ""), "proxyconnect")
	}
	rig.Equal(t, "the answers of the second launch", answers[1], answers[0])
	rig.Equal(t, "requests", len(tool.Requests()), 2)
	wantWithin(t, "the run, with no flag", w.do("runs", "show", "r1"), "/payouts")
	wantWithin(t, "the case file", w.do("runs", "export", "r1", "--dir", w.store()), `"launch end"`)
	plan := w.do("runs", "rollback", "r1", "--dry-run", "--dir", w.store())
	wantWithin(t, "the plan", plan, "/payouts")
	rig.Equal(t, "the plan lists the sign-in", strings.Contains(plan, "/token"), false)
	w.do("runs", "report", "--dir", w.store())
}

func TestRunsAtOnceShareTheirGateway(t *testing.T) {
	t.Parallel()
	tool, w := rig.NewTool(t, nil), newWorkstation(t)
	jobs := []*job{w.beginHold("--run", "r0"), w.beginHold("--run", "r1"), w.beginHold("--run", "r2")}
	var agents []heldAgent
	for i, j := range jobs {
		agents = append(agents, awaitHeld(j))
		wantWithin(t, "a payout", agents[i].call("POST", tool.URL+"/payouts", refund), fmt.Sprint("obj_", i+1))
	}
	later := w.hold("--run", "r0")
	wantWithin(t, "the payout of a later launch", later.call("POST", tool.URL+"/payouts", refund), "obj_1")
	wantWithin(t, "a call of the launch before it", agents[0].call("POST", tool.URL+"/letters", refund), "403", "revoked")
	w.start(append(append([]string{"run", "--dir", w.store()}, w.configure(`upstreams: {api: {url: "http://127.0.0.1:1"}}`)...), "true")...).
		wantEnd("exit status 125").wantSaid("another config")

	for _, a := range agents { // one of these has started the gateway
		a.exit(0)
	}
	wantWithin(t, "a call of the last launch", later.call("POST", tool.URL+"/letters", refund), "201")
	later.exit(0)
	tool.WantEffects(4)
}

func TestOwnGatewayFinishesAWriteWhoseLaunchWasKilled(t *testing.T) {
	t.Parallel()
	held, release := rig.Held(t)
	tool, w := rig.NewTool(t, held), newWorkstation(t)
	first := w.hold("--run", "r1")
	conn, err := net.Dial("tcp", strings.TrimPrefix(first.env["TOOLGW_URL"], "http://"))
	if err != nil {
		t.Fatal(err)
	}
	fmt.Fprintf(conn, "POST %s/payouts HTTP/1.1\r\nHost: x\r\nProxy-Authorization: Bearer %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
		tool.URL, first.env["TOOLGW_TOKEN"], len(refund), refund)
	tool.AwaitRequests(1)
	first.signalGroup(syscall.SIGKILL)
	_ = conn.Close()
	rig.Until(t, "the gateway is stopping", func() bool { return strings.Contains(first.call("GET", "http://127.0.0.1:1", ""), "proxyconnect") })

	second := w.beginHold("--run", "r1").await("stderr", "waiting for the last gateway")
	release()
	a := awaitHeld(second)
	wantWithin(t, "the payout of the next launch", a.call("POST", tool.URL+"/payouts", refund), "201", "obj_1")
	a.exit(0)
	tool.WantEffects(1)
}

func TestOwnGatewayIsStartedAgainIfItDies(t *testing.T) {
	t.Parallel()
	tool, w := rig.NewTool(t, nil), newWorkstation(t)
	a := w.hold()
	rig.Equal(t, "killing the gateway", syscall.Kill(w.gatewayProcess(), syscall.SIGKILL), nil)
	a.await("stderr", "started again")
	rig.Until(t, "calls work again", func() bool { return strings.HasPrefix(a.call("GET", tool.URL+"/job", ""), "200") })
	a.exit(0)
}

func TestOperatorsWorkOnARunAfterItsEnd(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		tool, w := rig.NewTool(t, rig.Drop), newWorkstation(t)
		more := fmt.Sprintf(`upstreams: {api: {url: %q, hold: 10ms, tools: {pay: {match: POST /payouts}, send: {match: POST /letters, approval: {}}}}}`, tool.URL)
		if store.Redis != nil {
			more += fmt.Sprintf(", store: {redis: %q}, secret: %s", store.Redis.URL, rig.Secret)
		}
		flags := append(w.configure(more), "--run", "r1")
		a := w.hold(flags...)
		wantWithin(t, "a lost payout", a.call("POST", tool.URL+"/payouts", refund), "outcome_unknown")
		wantWithin(t, "a letter", a.call("POST", tool.URL+"/letters", refund), "approval_pending")
		said := strings.Fields(a.exit(1).wantSaid("left waiting for approval: 1 call").read("stderr"))
		dir := said[len(said)-1]

		tool.Answer(nil)
		w.do("approvals", "approve", firstID.FindStringSubmatch(w.do("approvals", "list", "--json", "--dir", dir))[1], "--dir", dir)
		unknown := firstID.FindStringSubmatch(w.do("calls", "list", "--outcome", "unknown", "--json", "--dir", dir))[1]
		w.do("calls", "resolve", unknown, "--done", "--result", `{"id":"found"}`, "--dir", dir)
		a = w.hold(flags...)
		wantWithin(t, "the payout", a.call("POST", tool.URL+"/payouts", refund), "found")
		wantWithin(t, "the letter", a.call("POST", tool.URL+"/letters", refund), "201")
		a.exit(0)
		tool.WantEffects(2)
	})
}

func TestOwnGatewaySendsForALaunchThatHasEnded(t *testing.T) {
	t.Parallel()
	tool, w := rig.NewTool(t, nil), newWorkstation(t)
	busy := rig.NewTool(t, rig.JSON(429, `{}`))
	flags := w.configure(fmt.Sprintf(`upstreams: {api: {url: %q, hold: 10ms, tools: {pay: {match: POST /payouts, approval: {send: true}}}},
		busy: {url: %q, retries: 0, tools: {handoff: {match: POST /handoffs, queue: {for: 1h}}}}}`, tool.URL, busy.URL))
	a := w.hold(flags...)
	wantWithin(t, "a payout", a.call("POST", tool.URL+"/payouts", refund), "approval_pending")
	wantWithin(t, "a handoff", a.call("POST", busy.URL+"/handoffs", refund), `"queued"`)
	a.exit(0).wantSaid("left waiting to be sent: 1 call")

	w.do(append([]string{"approvals", "approve", firstID.FindStringSubmatch(w.do(append([]string{"approvals", "list", "--json"}, flags...)...))[1]}, flags...)...)
	tool.WantEffects(1)

	sent := make(chan struct{})
	busy.Answer(func(w http.ResponseWriter, r *http.Request, entry rig.Request) { close(sent); rig.Created(w, r, entry) })
	console := w.start(append([]string{"console"}, flags...)...).await("stderr", "until you press Ctrl-C")
	rig.Receive(t, "the handoff", sent)
	console.signalGroup(syscall.SIGINT)
	console.wantEnd("exit status 0")
}

func TestOwnGatewayLeavesDecisionsToTheConfigsOperators(t *testing.T) {
	t.Parallel()
	w := newWorkstation(t, `TOOLGW_CONFIG_YAML={auth: {}, proxy: {others: guard}, listen: "127.0.0.1:0",
		admin: {listen: "127.0.0.1:0", operators: {kim: {token: `+rig.OperatorToken+`}}}}`)
	dir := t.TempDir()
	w.do("run", "--dir", dir, "true")
	w.start("revoke", "agent", "bot", "--dir", dir).wantEnd("exit status 1").wantSaid("lacks the permission")
	w.do("revoke", "agent", "bot", "--dir", dir, "--token", rig.OperatorToken)
	newWorkstation(t).start("revocations", "--dir", dir).wantEnd("exit status 1").wantSaid("set that again")
}

func TestOwnGatewayUsesTheCompanysProxy(t *testing.T) {
	t.Parallel()
	company := rig.NewTool(t, nil)
	w := newWorkstation(t, "HTTP_PROXY="+company.URL)
	args := append(append([]string{"run", "--run", "r1"}, w.configure(`upstreams: {shop: {url: "http://shop.test"}}`)...), newStdioLedger(t).command("go-agent")...)
	for range 2 {
		rig.Equal(t, "what the agent got", w.do(args...), `{"id":"obj_1"}`)
	}
	company.WantEffects(1)
	got := company.Requests()[0]
	rig.Equal(t, "the request, and its credential", got.URI+got.Header.Get("Proxy-Authorization"), "http://shop.test/refunds")
}

func TestWebSocketsPassOnlyWhereTheConfigSaysSo(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
		if r.Method != http.MethodGet {
			rig.Created(w, r, entry)
			return
		}
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.Copy(conn, buffered.Reader)
	})
	upgrade := func(a heldAgent, method string) *http.Response {
		request, _ := http.NewRequestWithContext(t.Context(), method, tool.URL+"/live", nil)
		request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}}
		response, err := a.client().Transport.RoundTrip(request)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = response.Body.Close() })
		return response
	}
	a := newWorkstation(t).hold()
	socket := upgrade(a, "GET").Body.(io.ReadWriteCloser) //nolint:bodyclose // upgrade does
	_, _ = io.WriteString(socket, "hello\n")
	echo, _ := bufio.NewReader(socket).ReadString('\n')
	rig.Equal(t, "the echo", echo, "hello\n")
	rig.Equal(t, "a write that asks for an upgrade", upgrade(a, "POST").StatusCode, 400) //nolint:bodyclose // upgrade does
	_ = socket.Close()
	a.exit(0)

	strict := workstationOf(t, rig.Start(t, rig.Config{URL: "http://127.0.0.1:1", Top: "proxy: {others: guard}"})).hold()
	rig.Equal(t, "a WebSocket under guard alone", upgrade(strict, "GET").StatusCode, 400) //nolint:bodyclose // upgrade does
	rig.Equal(t, "requests", len(tool.Requests()), 1)
}
