// Package console uses the web console as operators do, over plain HTTP and, with the
// build tag browser, in Chromium.
package console

import (
	"html"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

const (
	viewerToken   = "console-viewer-token-0123456789"
	approverToken = "console-approver-token-0123456789"

	operators = `admin: {listen: "127.0.0.1:0", operators: {oncall: {token: ` + rig.OperatorToken + `}, viewer: {token: ` +
		viewerToken + `, can: [view]}, approver: {token: ` + approverToken + `, can: [view, approve]}}}`

	tools = `retries: 0, hold: 1ms, breaker: {failures: 0}, tools: {
		refund: {match: POST /refunds, undo: {request: "DELETE /refunds/{{ result.id }}"}},
		send: {match: POST /draft/send, approval: {watch: {request: GET /draft}}},
		lose: {match: POST /lost},
		down: {match: GET /down, breaker: {failures: 1, cooldown: 1h}},
		wipe: {match: POST /wipe, allow: "false"}}`

	// hostile is text with which an agent or a tool might try to inject HTML. It is valid
	// inside a JSON string.
	hostile = `'><script>document.title='ran'</script><img src=/pixel onerror=document.title='ran'>` + "\u202egpj"
)

// shop is a gateway in front of a tool with a draft that can be edited.
type shop struct {
	*rig.Gateway
	config rig.Config
	tool   *rig.Tool
	draft  atomic.Value
}

func openShop(t testing.TB, s rig.Store) *shop {
	shop := &shop{}
	shop.draft.Store(`{"to":"ann@example.com"}`)
	shop.tool = rig.NewTool(t, func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
		switch r.URL.Path {
		case "/draft":
			rig.JSON(200, shop.draft.Load().(string))(w, r, entry)
		case "/lost", "/down":
			rig.Drop(w, r, entry)
		default:
			rig.Created(w, r, entry)
		}
	})
	shop.config = rig.Config{Store: s, URL: shop.tool.URL, Upstream: tools, Top: operators}
	shop.Gateway = rig.Start(t, shop.config)
	return shop
}

func (s *shop) askToSend(body string, headers ...string) string {
	return s.Call("POST", "/draft/send", body, headers...).WantProblem(428, "approval_pending").Problem.ApprovalID
}

func (s *shop) lose(body string, headers ...string) string {
	return s.Call("POST", "/lost", body, headers...).WantProblem(502, "outcome_unknown").CallID()
}

// visitor is an HTTP client that keeps cookies and the CSRF token, as a browser would.
type visitor struct {
	t       testing.TB
	g       *rig.Gateway
	cookies map[string]*http.Cookie
	csrf    string
}

func stranger(t testing.TB, g *rig.Gateway) *visitor {
	return &visitor{t: t, g: g, cookies: map[string]*http.Cookie{}}
}

func signIn(t testing.TB, g *rig.Gateway, token string) *visitor {
	t.Helper()
	v := stranger(t, g)
	v.post("/sign-in", "token="+token).want(303)
	v.csrf = v.get("/").want(200).find(`name="csrf" value="([^"]+)"`)
	return v
}

func (v *visitor) send(method, path, form string, headers ...string) page {
	request, err := http.NewRequestWithContext(v.t.Context(), method, v.g.AdminURL+path, strings.NewReader(form))
	if err != nil {
		v.t.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	for _, cookie := range v.cookies {
		request.AddCookie(cookie)
	}
	reply := rig.Send(v.t, request)
	for _, cookie := range (&http.Response{Header: reply.Header}).Cookies() {
		v.cookies[cookie.Name] = cookie
		if cookie.MaxAge < 0 {
			delete(v.cookies, cookie.Name)
		}
	}
	return page{reply, v.t, path}
}

func (v *visitor) get(path string) page { return v.send(http.MethodGet, path, "") }

func (v *visitor) post(path, form string, headers ...string) page {
	return v.send(http.MethodPost, path, form+"&csrf="+url.QueryEscape(v.csrf), headers...)
}

type page struct {
	rig.Reply
	t    testing.TB
	path string
}

func (p page) want(status int, texts ...string) page {
	p.t.Helper()
	if p.Status != status || p.Err != nil {
		p.t.Fatalf("%s: got %d and the error %v, want %d\n%s", p.path, p.Status, p.Err, status, p.Body)
	}
	for _, text := range texts {
		if !strings.Contains(p.Body, text) {
			p.t.Fatalf("%s lacks %q:\n%s", p.path, text, p.Body)
		}
	}
	return p
}

func (p page) lacks(texts ...string) page {
	p.t.Helper()
	for _, text := range texts {
		if strings.Contains(p.Body, text) {
			p.t.Errorf("%s has %q:\n%s", p.path, text, p.Body)
		}
	}
	return p
}

// find returns the first group of a pattern.
func (p page) find(pattern string) string {
	p.t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(p.Body)
	if match == nil {
		p.t.Fatalf("%s has nothing like %s:\n%s", p.path, pattern, p.Body)
	}
	return html.UnescapeString(match[1])
}

// hostilePages has an agent and a tool write hostile text wherever they can, and returns
// the pages that show it.
func (s *shop) hostilePages() []string {
	body, as := `{"`+hostile+`":"`+hostile+`"}`, []string{rig.As(hostile), "Toolgw-Run: " + hostile, "Toolgw-Model: " + hostile}
	s.draft.Store(body)
	refund, lost, approval := s.Call("POST", "/refunds", body, as...).WantFresh(201).CallID(), s.lose(body, as...), s.askToSend(body, as...)
	s.Run("revoke", "agent", hostile, "--reason", hostile)
	text := url.QueryEscape(hostile)
	return []string{
		"/", "/calls", "/calls?q=" + text, "/calls/" + refund, "/calls/" + lost, "/runs", "/run?id=" + text, "/rollback?run=" + text,
		"/approvals", "/approvals/" + approval, "/unknown", "/revocations?name=" + text,
	}
}
