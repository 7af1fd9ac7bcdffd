package test

import (
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgw/toolgw/test/rig"
)

const (
	heldKey       = "headers: {Authorization: Bearer held-by-the-gateway}"
	sessionID     = "5F3A9C01D2E47B68A1C0"
	sessionCookie = "JSESSIONID=" + sessionID
)

// setting returns a handler that sets cookies, and then answers like next.
func setting(next rig.Handler, cookies ...string) rig.Handler {
	return func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
		w.Header()["Set-Cookie"] = cookies
		next(w, r, entry)
	}
}

// cookiesOf returns the Cookie header of a client that has kept an answer's cookies.
func cookiesOf(reply rig.Reply) string {
	var pairs []string
	for _, line := range reply.Header["Set-Cookie"] {
		pair, _, _ := strings.Cut(line, ";")
		pairs = append(pairs, pair)
	}
	return "Cookie: " + strings.Join(pairs, "; ")
}

func lastHeader(tool *rig.Tool, name string) string {
	requests := tool.Requests()
	return requests[len(requests)-1].Header.Get(name)
}

func wantNoSession(t *testing.T, reply rig.Reply) {
	t.Helper()
	if all := fmt.Sprint(reply.Header, reply.Body); strings.Contains(all, sessionID) {
		t.Errorf("the agent got the session: %s", all)
	}
}

func TestCookiesWorkOnlyThroughTheGateway(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, setting(rig.Created, sessionCookie+"; Path=/; HttpOnly", `node="n 1"`, "XSRF-TOKEN=a%3D", "ct0=double"))
	const issued = sessionCookie + `; node="n 1"; XSRF-TOKEN=a%3D; ct0=double`
	c := rig.Config{Store: rig.Redis(t), Top: fmt.Sprintf(`upstreams: {
  api: {url: %q, %s, pass_cookies: [lang]}, other: {url: %[1]q, path: /api/other, %s},
  query: {url: "%[1]s?api_key=k7Qw2Zp9Lm4Xv8Rt1Bn6", path: /api/query}, proxied: {url: %[1]q, path: /api/proxied, headers: {X-Webauth-User: admin}},
  open: {url: %[1]q, path: /api/open, headers: {X-Tenant-Id: acme}}}`, tool.URL, heldKey)}
	g, replica := rig.Start(t, c), rig.Start(t, c)

	first := g.Call("POST", "/refunds", refund).WantFresh(201)
	jar := cookiesOf(first)
	wantText(t, "the cookie", first.Header.Get("Set-Cookie"), "; Path=/api; HttpOnly")
	for _, reply := range []rig.Reply{first, g.Call("GET", "/query", ""), g.Call("GET", "/proxied", "")} {
		wantNoSession(t, reply)
	}

	wantNoSession(t, replica.Call("POST", "/refunds", refund, jar).WantReplayOf(first))
	tool.WantEffects(1)

	// Two users, who have signed in through the gateway or bring their own sessions.
	otherJar := cookiesOf(g.Call("GET", "/login", ""))
	g.Call("POST", "/orders", refund, jar).WantFresh(201)
	rig.Equal(t, "the other session's result", strings.Contains(g.Call("POST", "/orders", refund, otherJar).WantProblem(409, "duplicate").Body, "obj_"), false)
	g.Call("POST", "/orders", refund, "Cookie: session=ann").WantFresh(201)
	g.Call("POST", "/orders", refund, "Cookie: session=bob").WantFresh(201)

	for what, call := range map[string]struct {
		path, want string
		headers    []string
	}{
		"its caller, with a new token": {"/x", "XSRF-TOKEN=a%3D; " + sessionCookie + `; node="n 1"; ct0=double`, []string{jar}},
		"another agent":                {"/x", "XSRF-TOKEN=a%3D", []string{jar, rig.As("intern")}},
		"another user":                 {"/x", "XSRF-TOKEN=a%3D", []string{jar, rig.As("ann", jwt.MapClaims{"act": jwt.MapClaims{"sub": "bot"}})}},
		"another upstream":             {"/other", "XSRF-TOKEN=a%3D", []string{jar}},
		"under another name":           {"/x", "", []string{strings.Replace(strings.Split(jar, ";")[0], "JSESSIONID", "theme", 1)}},
		"not sealed":                   {"/x", "own=1; lang=en", []string{"Cookie: own=1; lang=en; node=tgwc1_AAAA"}},
		"no credential at the gateway": {"/open", sessionCookie, []string{"Cookie: " + sessionCookie}},
	} {
		replica.Call("GET", call.path, "", call.headers...).WantFresh(200)
		rig.Equal(t, what, lastHeader(tool, "Cookie"), call.want)
	}
	wantText(t, "the log", replica.Log(), "pass_cookies")
	rig.Equal(t, "cookies where the gateway holds no credential", cookiesOf(g.Call("GET", "/open", "")), "Cookie: "+issued)

	sealed := map[string]string{}
	for pair := range strings.SplitSeq(strings.TrimPrefix(jar, "Cookie: "), "; ") {
		name, value, _ := strings.Cut(pair, "=")
		sealed[name] = value
	}
	g.Call("GET", "/x", "", jar, "X-Csrf-Token: "+sealed["ct0"], "X-Xsrf-Token: "+sealed["JSESSIONID"], "X-Note: "+sealed["ct0"])
	rig.Equal(t, "a cookie in a CSRF header", lastHeader(tool, "X-Csrf-Token"), "double")
	rig.Equal(t, "an HttpOnly cookie in a CSRF header", lastHeader(tool, "X-Xsrf-Token"), sealed["JSESSIONID"])
	rig.Equal(t, "a cookie in another header", lastHeader(tool, "X-Note"), sealed["ct0"])

	tool.Answer(func(w http.ResponseWriter, r *http.Request, _ rig.Request) {
		w.Header().Set("Location", "/home;jsessionid="+sessionID)
		_, _ = fmt.Fprint(w, r.Header.Get("Cookie"))
	})
	echo := g.Call("GET", "/debug", "", jar).WantFresh(200)
	wantNoSession(t, echo)
	wantText(t, "the echo", echo.Body, "ct0=double")
	rig.Equal(t, "the audit log has the session", strings.Contains(g.Run("audit", "export"), sessionID), false)
}

func TestCookiesOfFallbacks(t *testing.T) {
	t.Parallel()
	signIn := setting(rig.Created, sessionCookie)
	tool, spare := rig.NewTool(t, signIn), rig.NewTool(t, signIn)
	own := fmt.Sprintf("fallback: [{url: %q, headers: {Authorization: Bearer the-spares-own-key}}]", spare.URL)
	g := rig.Start(t, rig.Config{URL: tool.URL, Top: fmt.Sprintf(`upstreams: {
  api: {url: %q, %s, retries: 0, breaker: {failures: 0}, unlisted: allow, tools: {
    same: {match: /same, fallback: [{url: %q}]}, own: {match: /own, %s}, stale: {match: /stale, fallback: [{stale: 1h}]}}},
  open: {url: %[1]q, path: /api/open, retries: 0, %[4]s}}`, tool.URL, heldKey, spare.URL, own)})
	jar := cookiesOf(g.Call("GET", "/stale", "").WantFresh(200))
	rig.Equal(t, "a renewed cookie", cookiesOf(g.Call("GET", "/stale", "", jar).WantFresh(200)), jar)
	tool.Answer(rig.JSON(503, "{}"))

	wantNoSession(t, g.Call("GET", "/stale", "", jar).WantHeader("Toolgw-Fallback", "stale"))
	for path, want := range map[string]string{"/same": sessionCookie, "/own": ""} {
		reply := g.Call("GET", path, "", jar).WantHeader("Toolgw-Fallback", "url")
		wantNoSession(t, reply)
		rig.Equal(t, "the upstream's cookie at "+path, lastHeader(spare, "Cookie"), want)
		g.Call("GET", path, "", cookiesOf(reply))
		rig.Equal(t, "the fallback's cookie at "+path, lastHeader(spare, "Cookie"), sessionCookie)
	}
	wantNoSession(t, g.Call("GET", "/open", "").WantHeader("Toolgw-Fallback", "url"))
}

// bearing adds the agent's token to each request, and fails the test if an answer shows the session.
type bearing struct{ t *testing.T }

func (b bearing) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+rig.Token("bot"))
	response, err := rig.Client.Transport.RoundTrip(r)
	if err == nil {
		wantNoSession(b.t, rig.Reply{Header: response.Header})
	}
	return response, err
}

func TestMCPCookiesWorkOnlyThroughTheGateway(t *testing.T) {
	t.Parallel()
	server := rig.NewMCPServer(t, rig.Sessions, nil)
	server.HTTP.Answer(func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
		if r.Header.Get("Mcp-Session-Id") != "" && r.Header.Get("Cookie") != sessionCookie {
			w.WriteHeader(http.StatusBadGateway) // the request has reached the wrong machine
			return
		}
		setting(server.Handler, sessionCookie+"; Path=/mcp")(w, r, entry)
	})
	g := rig.Start(t, rig.Config{Top: fmt.Sprintf("upstreams: {api: {url: %q, protocol: mcp, %s}, all: {merge: [{upstream: api}]}}", server.URL, heldKey)})
	for i, mount := range []string{"/api", "/all"} {
		jar, _ := cookiejar.New(nil)
		session, err := mcp.NewClient(&mcp.Implementation{Name: "agent", Version: "1"}, nil).Connect(t.Context(),
			&mcp.StreamableClientTransport{Endpoint: g.URL + mount, HTTPClient: &http.Client{Jar: jar, Transport: bearing{t}}}, nil)
		if err != nil {
			t.Fatal(err)
		}
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "status"})
		rig.NewMCPResult(t, result, err).WantFresh(fmt.Sprint("obj_", i+1))
		_ = session.Close()
	}
}
