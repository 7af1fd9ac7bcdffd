package test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

// echoHeader answers with the header that the request names in X-Give. In that header's value
// it replaces HOST with the request's Host, and URI with its path and query.
func echoHeader(w http.ResponseWriter, r *http.Request, _ rig.Request) {
	name, value, _ := strings.Cut(r.Header.Get("X-Give"), ": ")
	w.Header().Set(name, strings.NewReplacer("HOST", r.Host, "URI", r.RequestURI).Replace(value))
	if r.Header.Get("X-Redirect") != "" {
		w.WriteHeader(http.StatusTemporaryRedirect)
	}
}

// rewritten makes echoHeader send a header, and returns the value that reaches the agent.
func rewritten(g *rig.Gateway, path, header string, more ...string) string {
	name, _, _ := strings.Cut(header, ":")
	return g.Call("GET", path, "", append(more, "X-Give: "+header)...).Header.Get(name)
}

func TestLinksLeadBackThroughTheGateway(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, echoHeader)
	g := rig.Start(t, rig.Config{URL: tool.URL + "/v1", Top: `hosts: [gw.example]`})
	api := g.URL + "/api"

	for header, want := range map[string]string{
		"Location: http://HOST/v1/orders/7":                                             api + "/orders/7",
		"Operation-Location: https://HOST/v1/jobs/7?v=1":                                api + "/jobs/7?v=1",
		"Azure-AsyncOperation: http://HOST/v1/jobs/7":                                   api + "/jobs/7",
		"Content-Location: /v1/orders/7":                                                "/api/orders/7",
		"Content-Location: /v2/orders/7":                                                "/v2/orders/7",
		"Link: <?page=2>; rel=next":                                                     "</api/orders?page=2>; rel=next",
		"Link: <http://HOST/v1/a{?b,c}>, <https://o.test/>":                             "<" + api + "/a{?b,c}>, <https://o.test/>",
		`Link: </v1/a,b>; title="</v1/c>", <#top>`:                                      `</api/a,b>; title="</v1/c>", <#top>`,
		"Location: " + strings.Replace(tool.URL, "127.0.0.1", "localhost", 1) + "/v1/x": api + "/x",

		"Set-Cookie: s=1; Path=/v1; HttpOnly":        "s=1; Path=/api; HttpOnly",
		"Set-Cookie: s=1; path=/":                    "s=1; path=/api",
		"Set-Cookie: s=1; Path=/v1/admin/":           "s=1; Path=/api/admin/",
		"Set-Cookie: s=1; Path=/v10":                 "s=1; Path=/v10",
		"Set-Cookie: path=/v1; Domain=.tool.example": "path=/v1",
		"Set-Cookie: __Host-s=1; Path=/; Secure":     "__Host-s=1; Path=/; Secure",
	} {
		rig.Equal(t, header, rewritten(g, "/orders", header), want)
	}

	t.Run("behind a proxy", func(t *testing.T) {
		const prefix, link = "X-Forwarded-Prefix: /edge/", "Operation-Location: http://HOST/v1/jobs/7"
		rig.Equal(t, "a listed host", rewritten(g, "/x", link, prefix, "X-Forwarded-Host: gw.example", "X-Forwarded-Proto: https"), "https://gw.example/edge/api/jobs/7")
		rig.Equal(t, "another host", rewritten(g, "/x", link, prefix, "X-Forwarded-Host: other.example"), "/edge/api/jobs/7")
		rig.Equal(t, "no host", rewritten(g, "/x", link, prefix), "/edge/api/jobs/7")
		rig.Equal(t, "a tool that knows the prefix", rewritten(g, "/x", "Location: /edge/v1/y", prefix), "/edge/api/y")
		rig.Equal(t, "a cookie that has the prefix", rewritten(g, "/x", "Set-Cookie: s=1; Path=/edge/v1/admin", prefix), "s=1; Path=/edge/api/admin")
		rig.Equal(t, "a cookie", rewritten(g, "/x", "Set-Cookie: s=1; Path=/; Domain=example", prefix, "X-Forwarded-Host: gw.example"), "s=1; Path=/edge/api; Domain=example")
		for _, bad := range []string{"//other.example", `/\other.example`, "https://other.example", "@other.example", "/a/../b", "/a>", "/a;Domain=x"} {
			rig.Equal(t, bad, rewritten(g, "/x", "Location: /v1/y", "X-Forwarded-Prefix: "+bad), "/api/y")
		}
	})

	t.Run("the operator is told once of a detour", func(t *testing.T) {
		secure := strings.Replace(tool.URL, "http:", "https:", 1)
		for range 2 {
			rig.Equal(t, "a redirect to HTTPS", rewritten(g, "/x", "Location: https://HOSTURI", "X-Redirect: yes"), secure+"/v1/x")
			rewritten(g, "/x", "Link: <https://public.example/v1/x?page=2>; rel=next")
		}
		rig.Equal(t, "advice on the url", strings.Count(g.Log(), secure+"/v1"), 1)
		rig.Equal(t, "advice on the host", strings.Count(g.Log(), "public.example"), 1)
	})

	t.Run("the endpoint of an event stream", func(t *testing.T) {
		tool.Answer(func(w http.ResponseWriter, r *http.Request, _ rig.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, "event: endpoint\ndata: http://"+r.Host+"/v1/messages?s=1\n\n")
		})
		reply := g.Call("GET", "/sse", "", "X-Forwarded-Prefix: /edge").WantFresh(200)
		rig.Equal(t, "the event", reply.Body, "event: endpoint\ndata: /edge/api/messages?s=1\n\n")
	})
}

func TestAReplayedLinkSuitsItsOwnRequest(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, echoHeader)
	config := rig.Config{URL: tool.URL, Store: rig.Redis(t)}
	a, b := rig.Start(t, config), rig.Start(t, config)
	const give = "X-Give: Operation-Location: http://HOST/jobs/7"

	first := a.Call("POST", "/jobs", refund, give, "X-Forwarded-Prefix: /edge").WantHeader("Operation-Location", "/edge/api/jobs/7")
	b.Call("POST", "/jobs", refund, give).WantReplayOf(first).WantHeader("Operation-Location", b.URL+"/api/jobs/7").WantHeader("Toolgw-Absolute", "")
	b.Call("POST", "/jobs", refund, give, "X-Forwarded-Prefix: /other").WantReplayOf(first).WantHeader("Operation-Location", "/other/api/jobs/7")
}

func TestPreserveHost(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, echoHeader)
	g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: "preserve_host: true"})

	// The service's own paths begin with /api, just like the path at which the gateway serves
	// it.
	for what, link := range map[string]string{"built from Host": "http://HOSTURI", "built from a public root": "http://HOST/apiURI"} {
		rig.Equal(t, what, rewritten(g, "/api/v1/repos", "Link: <"+link+">"), "<"+g.URL+"/api/api/v1/repos>")
	}
	rig.Equal(t, "a path below a public root", rewritten(g, "/user/settings", "Location: /api/user/login"), "/api/user/login")
	rig.Equal(t, "a cookie below a public root", rewritten(g, "/user/settings", "Set-Cookie: s=1; Path=/api/user"), "s=1; Path=/api/user")
	rig.Equal(t, "Host", "http://"+latestRequest(tool).Host, g.URL)
	rig.Equal(t, "a link that knows of TLS", rewritten(g, "/x", "Location: https://HOST/y"), "/api/y")
}

func TestLinksThatNameAPublicRoot(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, echoHeader)
	g := rig.Start(t, rig.Config{Top: fmt.Sprintf("upstreams: {api: {url: %q, headers: {Host: git.example}}, other: {url: %[1]q}}", tool.URL)})
	for link, want := range map[string]string{
		"https://git.example/repos?page=2": g.URL + "/api/repos?page=2",
		g.URL + "/api/repos?page=2":        g.URL + "/api/repos?page=2",
		g.URL + "/repos?page=2":            g.URL + "/api/repos?page=2",
		g.URL + "/other/files":             g.URL + "/other/files",
	} {
		rig.Equal(t, link, rewritten(g, "/repos", "Link: <"+link+">"), "<"+want+">")
	}
}

func TestAPreservedHostDoesNotSteerAForwardProxy(t *testing.T) {
	t.Parallel()
	proxy := rig.NewTool(t, nil)
	g := rig.New(t, "--config", "toolgw.yaml")
	g.Configure(rig.Config{URL: "http://tool.invalid/v1", Upstream: "preserve_host: true"})
	g.Env = []string{"HTTP_PROXY=" + proxy.URL, "NO_PROXY=", "no_proxy="}
	g.Start()

	g.Call("GET", "/a%2Fb?c=1", "").WantFresh(200)
	rig.Equal(t, "the request line", latestRequest(proxy).URI, "http://tool.invalid/v1/a%2Fb?c=1")
}

func TestTheQueryOfAURLIsTheOperators(t *testing.T) {
	t.Parallel()
	const secret = "k7Qw2Zp9Lm4Xv8Rt"
	const fixed = "project=staging&key=" + secret
	tool := rig.NewTool(t, echoHeader)
	g := rig.Start(t, rig.Config{URL: tool.URL + "/v1/?" + fixed})

	for query, want := range map[string]string{"": "", "?a=1&Project=prod;b=2&%6Bey[]=x": "&a=1&b=2"} {
		g.Call("GET", "/rows"+query, "", "X-Give: X-Any: 1").WantFresh(200)
		rig.Equal(t, "the tool's URI", latestRequest(tool).URI, "/v1/rows?"+fixed+want)
	}
	rig.Equal(t, "a link", rewritten(g, "/rows?page=2", "Link: <URI>"), "</api/rows?page=2>")
	seen := rewritten(g, "/rows", "Location: https://HOSTURI", "X-Redirect: yes")
	if seen += g.Run("audit", "export") + g.Log(); strings.Contains(seen, secret) {
		t.Errorf("the key shows in %s", seen)
	}
}

func TestAnMCPServersURL(t *testing.T) {
	t.Parallel()
	const call = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"refund"}}`
	const hello = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18"}}`
	tool := rig.NewTool(t, func(w http.ResponseWriter, r *http.Request, _ rig.Request) {
		http.Redirect(w, r, "https://moved.example/mcp", http.StatusPermanentRedirect)
	})
	g := rig.Start(t, rig.Config{URL: tool.URL + "/mcp?project=staging", Upstream: "protocol: mcp, preserve_host: true, breaker: {failures: 1}"})

	for _, message := range []string{hello, call} {
		wantText(t, "the answer", g.Call("POST", "?project=prod", message).Body, "redirect to https://moved.example", `"outcome":"not_run"`)
		got := latestRequest(tool)
		rig.Equal(t, "the request", "http://"+got.Host+got.URI, g.URL+"/mcp?project=staging")
	}
	rig.Equal(t, "advice on the url", strings.Count(g.Log(), "https://moved.example/mcp"), 1)
}

func TestARequestForAnotherHostIsNotSent(t *testing.T) {
	t.Parallel()
	tool, other := rig.NewTool(t, nil), rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL, Top: `hosts: ["*", gw.example, 127.0.0.1]`})

	for _, origin := range []string{other.URL, "http://other.example"} {
		wantRefusal(t, sendRaw(t, g, rawHead("DELETE", origin+"/api/users/7")), 400, "bad_request", "another host")
	}
	tool.WantEffects(0)
	for _, origin := range []string{g.URL, "http://gw.example"} {
		rig.Equal(t, origin, sendRaw(t, g, rawHead("GET", origin+"/api/users/7")).Status, 200)
	}
	other.WantEffects(0)
}

func TestListedOriginsGetCORS(t *testing.T) {
	t.Parallel()
	const page = "https://app.example"
	tool := rig.NewTool(t, func(w http.ResponseWriter, _ *http.Request, _ rig.Request) {
		w.Header().Set("Access-Control-Allow-Origin", "*")
		w.Header().Set("Vary", "Accept")
	})
	for _, protocol := range []string{"http", "mcp"} {
		g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: "protocol: " + protocol, Top: "origins: [" + page + "]"})
		preflight := func(origin string) rig.Reply {
			return g.Call("OPTIONS", "", "", "Authorization:", "Origin: "+origin, "Access-Control-Request-Method: PATCH", "Access-Control-Request-Headers: authorization")
		}
		before := len(tool.Requests())
		preflight(page).WantFresh(204).WantHeader("Access-Control-Allow-Origin", page).
			WantHeader("Access-Control-Allow-Methods", "PATCH").WantHeader("Access-Control-Allow-Headers", "authorization")
		preflight("https://other.example").WantProblem(401, "unauthenticated").WantHeader("Access-Control-Allow-Origin", "")
		rig.Equal(t, "requests that reached the tool", len(tool.Requests()), before)

		refused := g.Call("POST", "", "{}", "Authorization:", "Origin: "+page).WantHeader("Access-Control-Allow-Origin", page)
		wantText(t, "the exposed headers", refused.Header.Get("Access-Control-Expose-Headers"), "Mcp-Session-Id", "WWW-Authenticate", "Toolgw-Outcome")
		if protocol == "http" {
			h := g.Call("GET", "/x", "", "Origin: "+page).WantFresh(200).Header
			rig.Equal(t, "the tool's answer", strings.Join(append(h["Access-Control-Allow-Origin"], h["Vary"]...), " "), page+" Origin Accept")
		}
	}
}
