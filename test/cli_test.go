package test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/test/rig"
)

func wantCommandFails(t *testing.T, g *rig.Gateway, message string, args ...string) {
	t.Helper()
	if out, err := g.Try(args...); err == nil || !strings.Contains(err.Error(), message) {
		t.Errorf("toolgw %s: want a failure that says %q; got %v, %.200s", strings.Join(args, " "), message, err, out)
	}
}

func adminStatus(t *testing.T, g *rig.Gateway, path, token string) int {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, g.AdminURL+path, nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+token)
	return rig.Send(t, request).Status
}

func TestServeByEnvironmentAlone(t *testing.T) {
	t.Parallel()
	tool, g := rig.NewTool(t, nil), rig.New(t)
	g.Env = []string{"TOOLGW_UPSTREAM=" + tool.URL, "TOOLGW_LISTEN=127.0.0.1:0", "TOOLGW_ADMIN_LISTEN=127.0.0.1:0", "TOOLGW_ADMIN_TOKEN="}
	g.Start()
	const own = "Authorization: Bearer the-agents-own"
	first := g.Call("POST", "/refunds", refund, own).WantFresh(201)
	g.Call("POST", "/refunds", refund, own).WantReplayOf(first)
	got := latestRequest(tool)
	rig.Equal(t, "what the tool got", got.URI+" Authorization: "+got.Header.Get("Authorization"), "/api/refunds "+own)

	t.Run("commands beside it need no token", func(t *testing.T) {
		wantText(t, "the list", g.Run("calls", "list"), first.CallID(), "anonymous", "replayed")
		wantText(t, "the call", g.Run("calls", "show", first.CallID()), "ord_17", "obj_1")
		wantText(t, "the verdict", g.Run("audit", "verify"), "verifies: 2 records")
		wantText(t, "the version", g.Run("--version"), "toolgw version")
		g.Call("GET", "/x", "", "Toolgw-Token: "+strings.TrimSpace(g.Run("token", "--agent", "bot"))).WantFresh(200)
	})

	t.Run("a command sent to the agents' listener reaches no tool", func(t *testing.T) {
		before := len(tool.Requests())
		wantCommandFails(t, g, "agents' listener", "revoke", "all", "--admin", g.URL)
		wantCommandFails(t, g, "agents' listener", "revoke", "all", "--admin", g.URL, "--dir", "nowhere")
		rig.Equal(t, "requests", len(tool.Requests()), before)
	})

	t.Run("mistakes are named", func(t *testing.T) {
		for command, message := range map[string]string{
			"serve":                                  "in use by another gateway",
			"serve --upstream localhost":             "needs a scheme",
			"serve " + tool.URL:                      "usage: toolgw serve (--config FILE | --upstream URL)",
			"check --config absent.yaml":             "absent.yaml",
			"calls lst":                              `unknown command "lst"`,
			"calls show":                             "usage: toolgw calls show ID",
			"calls show call_x":                      "there is no call",
			"calls list --since 5":                   "needs a unit",
			"calls list --outcome ok":                "is not an outcome",
			"calls list --dir nowhere":               "--token",
			"revoke bob":                             "the kind must be",
			"revoke upstream bilLing":                "no upstream",
			"revoke token " + rig.Token("bot"):       "not the token",
			"restore agent bob":                      "is not revoked",
			"token --agent a --ttl 0":                "1s or more",
			"calls resolve --done " + first.CallID(): "done",
		} {
			wantCommandFails(t, g, message, strings.Fields(command)...)
		}
	})
}

func TestOperators(t *testing.T) {
	t.Parallel()
	const viewer, apiKey = "viewer-token-0123456789", "agent-api-key-0123456789"
	tool := rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL, Top: fmt.Sprintf(`admin:
  listen: 127.0.0.1:0
  operators: {oncall: {token: %s}, auditor: {token: %s, can: view}}
auth: {api_keys: {bot: {key: %s}}}`, rig.OperatorToken, viewer, apiKey)})
	asBot := "Authorization: Bearer " + apiKey
	minted := strings.TrimSpace(g.Run("token", "--agent", "bot", "--reason", "new agent"))

	t.Run("agents and operators are kept apart", func(t *testing.T) {
		for _, token := range []string{"", apiKey, minted} {
			for _, path := range []string{"/", "/v1/calls", "/v1/audit/export", "/v1/revocations"} {
				rig.Equal(t, path, adminStatus(t, g, path, token), 401)
			}
		}
		rig.Equal(t, "/healthz", adminStatus(t, g, "/healthz", ""), 200)
		rig.Equal(t, "/readyz", adminStatus(t, g, "/readyz", ""), 200)
		g.Call("GET", "/x", "", "Authorization: Bearer "+rig.OperatorToken).WantProblem(401, "unauthenticated")
	})

	t.Run("a viewer changes nothing", func(t *testing.T) {
		for _, command := range []string{"revoke all", "restore all", "token --agent x", "calls resolve call_x --done"} {
			wantCommandFails(t, g, "auditor lacks the permission operate", append(strings.Fields(command), "--token", viewer)...)
		}
		g.Call("GET", "/x", "", asBot).WantFresh(200)
		rig.Equal(t, "a list", adminStatus(t, g, "/v1/calls", viewer), 200)
		for _, query := range []string{"cursor=x", "cursor=x&outcome=unknown", "limit=0"} {
			rig.Equal(t, query, adminStatus(t, g, "/v1/calls?"+query, viewer), 400)
		}
	})

	t.Run("their actions are audited", func(t *testing.T) {
		tool.Answer(rig.Drop)
		lost := g.Call("POST", "/refunds", refund, asBot).WantProblem(502, "outcome_unknown").CallID()
		tool.Answer(nil)
		g.Run("calls", "resolve", lost, "--done", "--reason", "seen in the ledger")
		g.Run("revoke", "agent", "bot", "--reason", "looping")
		g.Run("restore", "agent", "bot", "--reason", "mended")

		var got strings.Builder
		for _, r := range exportedRecords(t, g.Run("audit", "export"), audit.TypeOperator) {
			fmt.Fprintf(&got, "%s|%s|%s|%s|%s\n", r.Operator, r.Command, r.Target, r.Reason, r.Refused)
		}
		wantText(t, "the operations", got.String(), "oncall|resolve done|"+lost+"|seen in the ledger|\n",
			"oncall|revoke|agent bot|looping|\n", "oncall|restore|agent bot|mended|\n", "for agent bot|new agent|\n",
			"auditor|POST /v1/revoke|||operator auditor lacks", "|GET /v1/audit/export|||an operator's token is needed")
	})

	t.Run("text from agents cannot steer a terminal", func(t *testing.T) {
		const steering = "\x1b\a\r\u009b\u202e"
		id := g.Call("POST", "/x", "mark"+steering, asBot, "Content-Type: text/plain", "Toolgw-Run: mark\u009b2J\u202e").WantFresh(201).CallID()
		g.Run("revoke", "agent", "other", "--reason", "mark"+steering)
		for _, command := range [][]string{{"calls", "list"}, {"calls", "show", id}, {"revocations"}} {
			for _, out := range []string{g.Run(command...), g.Run(slices.Concat(command, []string{"--json"})...)} {
				if strings.ContainsAny(out, steering) || !strings.Contains(out, `mark\u00`) {
					t.Errorf("%v printed %q", command, out)
				}
			}
		}
	})
}

func TestAWrongSecretStopsTheStartAndARotatedOneDoesNot(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		const newer = "a-newer-gateway-secret-0123456789abc"
		tool := rig.NewTool(t, nil)
		config := rig.Config{Store: store, URL: tool.URL}
		g := rig.Start(t, config)
		first := g.Call("POST", "/refunds", refund, key).WantFresh(201)
		stopAndSet := func(secret string) {
			g.Stop(syscall.SIGTERM)
			config.Top = "secret: " + secret
			g.Configure(config)
		}

		stopAndSet(newer)
		wantCommandFails(t, g, "secret", "serve", "--config", "toolgw.yaml")
		for _, secret := range []string{"[" + newer + ", " + rig.Secret + "]", newer} {
			stopAndSet(secret)
			g.Start()
			g.Call("POST", "/refunds", refund, key).WantReplayOf(first)
		}
		wantText(t, "the verdict", g.Run("audit", "verify"), "verifies: 3 records")
		tool.WantEffects(1)
	})
}

func TestSIGTERMLetsAWriteFinish(t *testing.T) {
	t.Parallel()
	held, release := rig.Held(t)
	tool := rig.NewTool(t, held)
	g := rig.Start(t, rig.Config{URL: tool.URL})
	pending, _ := g.Begin("POST", "/refunds", refund, key)
	tool.AwaitRequests(1)

	g.Signal(syscall.SIGTERM)
	rig.Until(t, "the gateway is not ready", func() bool { return adminStatus(t, g, "/readyz", "") == 503 })
	rig.Until(t, "it takes no more calls", func() bool { return g.Call("GET", "/x", "", "Authorization:").Err != nil })
	release()
	first := rig.Receive(t, "the answer", pending).WantFresh(201)
	rig.Equal(t, "the exit code", g.Stop(syscall.Signal(0)), 0)

	g.Start()
	g.Call("POST", "/refunds", refund, key).WantReplayOf(first)
	tool.WantEffects(1)
}
