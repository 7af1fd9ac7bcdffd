package test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgw/toolgw/test/rig"
)

// wantNone fails the test if text has one of secrets.
func wantNone(t *testing.T, what, text string, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		if strings.Contains(text, secret) {
			t.Errorf("%s has the secret %s:\n%.2000s", what, secret, text)
		}
	}
}

// wantAll fails the test unless text has all of facts.
func wantAll(t *testing.T, what, text string, facts ...string) {
	t.Helper()
	for _, fact := range facts {
		if !strings.Contains(text, fact) {
			t.Errorf("%s lacks %s:\n%.2000s", what, fact, text)
		}
	}
}

func TestSecretsFilledIntoURLs(t *testing.T) {
	t.Parallel()
	inPath, inFallback, inHook := "a1"+rand.Text(), "b2"+rand.Text(), "c3"+rand.Text()
	tool := rig.NewTool(t, func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
		base := strings.TrimSuffix(entry.URI, "/things")
		w.Header().Set("Location", "http://"+r.Host+entry.URI+"/7")
		w.Header().Set("Set-Cookie", "lane=4; Path="+base+"/things")
		_, _ = fmt.Fprint(w, "served ", entry.URI)
	})
	g := rig.New(t, "--config", "toolgw.yaml")
	g.Env = []string{"BOT_TOKEN=" + inPath, "SPARE_URL=" + tool.URL + "/hooks/" + inFallback, "HOOK=" + inHook, "REGION=ap-southeast-2"}
	g.Configure(rig.Config{
		URL: tool.URL + "/${REGION}/bot${BOT_TOKEN}", Upstream: `fallback: [{url: "${SPARE_URL}"}]`,
		Top: fmt.Sprintf(`notify: [{url: "%s/in/${HOOK}"}]`, tool.URL),
	})
	g.Start()

	reply := g.Call("POST", "/things", fmt.Sprintf(`{"a":%q,"b":%q,"c":%q}`, inPath, inFallback, inHook)).WantFresh(200)
	rig.Equal(t, "what the tool got", tool.Requests()[0].URI, "/ap-southeast-2/bot"+inPath+"/things")
	rig.Equal(t, "the answer", reply.Body, "served /ap-southeast-2/bot"+maskOf(inPath)+"/things")
	reply.WantHeader("Location", g.URL+"/api/things/7")
	wantAll(t, "the cookie", reply.Header.Get("Set-Cookie"), "lane=", "; Path=/api/things")

	export := g.Run("audit", "export")
	wantAll(t, "the export", export, "ap-southeast-2")
	wantNone(t, "the output", export+g.Log()+g.Run("check", "--config", "toolgw.yaml")+g.Run("policy", "show"), inPath, inFallback, inHook)
}

func TestAnMCPServerWithASecretInItsPath(t *testing.T) {
	t.Parallel()
	secret := "a1" + rand.Text()
	start := func(t *testing.T, url string) *rig.Gateway {
		g := rig.New(t, "--config", "toolgw.yaml")
		g.Env = []string{"MCP_SECRET=" + secret}
		g.Configure(rig.Config{URL: url, Upstream: "protocol: mcp"})
		g.Start()
		return g
	}
	t.Run("that redirects to a slash", func(t *testing.T) {
		t.Parallel()
		server := rig.NewMCPServer(t, rig.Sessions, nil)
		server.HTTP.Answer(func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
			if r.URL.Path != "/s/"+secret+"/mcp/" {
				http.Redirect(w, r, r.URL.Path+"/", http.StatusTemporaryRedirect)
				return
			}
			server.Handler(w, r, entry)
		})
		g := start(t, server.HTTP.URL+"/s/${MCP_SECRET}/mcp")
		rig.Connect(t, g.URL+"/api", rig.Sessions, nil).Call("refund", nil).WantFresh("obj_1")
	})
	t.Run("that names it in its endpoint event", func(t *testing.T) {
		t.Parallel()
		server, _ := legacyServer(t)
		g := start(t, server.HTTP.URL+"/s/${MCP_SECRET}/sse")
		transport := &mcp.SSEClientTransport{Endpoint: g.URL + "/api", HTTPClient: &http.Client{Transport: legacyBalancer{g}}}
		session, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(t.Context(), transport, nil)
		if err != nil {
			t.Fatal(err)
		}
		defer session.Close()
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "refund"})
		rig.NewMCPResult(t, result, err).WantFresh("obj_1")
		for _, request := range server.HTTP.Requests() {
			wantAll(t, "a request's path", request.URI, secret)
		}
	})
}

func TestMCPRecordsKeepNoMadeOrMistypedSecret(t *testing.T) {
	rig.InBothEras(t, func(t *testing.T, era rig.Era) {
		const made, born = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b", "1990-04-01"
		const text = "Made the token with id 4711: " + made
		server := rig.NewMCPServer(t, era, nil)
		server.Add(&mcp.Tool{Name: "create_token"}, func(context.Context, *mcp.CallToolRequest, rig.MCPCall) (*mcp.CallToolResult, error) {
			return rig.TextResult(text), nil
		})
		g := rig.Start(t, rig.Config{Top: fmt.Sprintf(`upstreams: {all: {merge: [{upstream: api}]},
  api: {url: %q, protocol: mcp, tools: {create_token: {}, refund: {redact: [args.dob, query.dob]}}}}`, server.URL)})
		for _, mount := range []string{"/api", "/all"} {
			agent := rig.Connect(t, g.URL+mount, era, nil)
			for range 2 {
				wantAll(t, "the answer", agent.Call("create_token", nil).Text, made)
			}
			// Whether these are refused does not matter here.
			_, _ = agent.CallTool(t.Context(), &mcp.CallToolParams{Name: "refnud", Arguments: rig.Args{"dob": born, "of": "typo" + mount}})
			_, _ = agent.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: "refund", Arguments: map[string]string{"dob": born}})
		}
		g.Call("GET", "x/refund?dob="+born, "").WantProblem(404, "not_found")
		export := g.Run("audit", "export")
		wantAll(t, "the export", export, "id 4711", "typo/api", "typo/all", "prompts/get")
		wantNone(t, "the export and the log", export+g.Log(), made, born)
	})
}

func TestWhatApproversAndWebhooksAreShown(t *testing.T) {
	t.Parallel()
	tool, hook := rig.NewTool(t, rig.Created), rig.NewTool(t, rig.JSON(200, "{}"))
	g := rig.Start(t, rig.Config{
		URL: tool.URL, Upstream: "hold: 1ms, tools: {pay: {match: POST /pay, approval: {}, redact: [args.iban]}}",
		Top: fmt.Sprintf("notify: [{url: %q}]\naudit: {mask: [emails]}", hook.URL),
	})
	const iban, account, card = "GB33BUKB20201555555555", "4532015112830366", "4012888888881881"
	id := g.Call("POST", "/pay", fmt.Sprintf(`{"iban":%q,"account":%q,"card":%q,"to":"ann@example.com",
		"authorization":{"amount":90000,"password":"hunter2"}}`, iban, account, card)).WantProblem(428, "approval_pending").Problem.ApprovalID

	shown := g.Run("approvals", "show", id)
	wantAll(t, "the approval", shown, iban, account, "401288[redacted]1881", "ann@example.com", "90000")
	wantNone(t, "the approval", shown, card, "hunter2")
	hook.AwaitRequests(1)
	wantAll(t, "the webhook", hook.Requests()[0].Body, account, "401288[redacted]1881", "90000")
	wantNone(t, "the webhook", hook.Requests()[0].Body, iban, card, "ann@example.com", "hunter2")
	wantNone(t, "the export", g.Run("audit", "export"), iban, account, card, "ann@example.com", "hunter2")
}

func TestAnUncheckedTokenHidesNoPayee(t *testing.T) {
	t.Parallel()
	const payee = "acct_1Nv0FGQ9RKHgCVdK"
	g := rig.Start(t, rig.Config{
		URL: rig.NewTool(t, rig.Created).URL, Upstream: "hold: 1ms, tools: {pay: {match: POST /pay, approval: {}}}", Top: "auth: {anonymous: true}",
	})
	for contentType, body := range map[string]string{"application/json": `{"to":"` + payee + `"}`, "text/xml": "<To>" + payee + "</To>"} {
		reply := g.Call("POST", "/pay", body, "Authorization: Bearer "+payee, "Content-Type: "+contentType).WantProblem(428, "approval_pending")
		wantAll(t, "the approval", g.Run("approvals", "show", reply.Problem.ApprovalID), payee)
	}
}
