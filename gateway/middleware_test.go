package gateway_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgw/toolgw/gateway"
	"github.com/toolgw/toolgw/test/rig"
)

type tenantKey struct{}

// wrapped is a gateway in a server of the test's own, around a tool that listens nowhere.
type wrapped struct {
	*gateway.Gateway
	t    *testing.T
	url  string
	tool *rig.Tool
}

// wrap starts a gateway whose upstream is mounted at /api. It takes more settings for that upstream.
func wrap(t *testing.T, keys string, handler rig.Handler) wrapped {
	t.Helper()
	t.Parallel()
	tool, file := rig.NewUnstartedTool(t, handler), filepath.Join(t.TempDir(), "toolgw.yaml")
	text := fmt.Sprintf("{auth: {jwt: [{issuer: %q, audience: toolgw, hmac_secret: %s}]}, store: {dir: data},\n"+
		"admin: {operators: {oncall: {token: %s}}}, upstreams: {api: {handler: true, %s}}}", rig.Issuer, rig.JWTSecret, rig.OperatorToken, keys)
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	g, err := gateway.Open(t.Context(), gateway.Options{ConfigFile: file, Handler: tool.Config.Handler, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewUnstartedServer(g.Handler())
	server.Config.BaseContext = func(net.Listener) context.Context {
		return context.WithValue(context.Background(), tenantKey{}, "acme")
	}
	server.Start()
	t.Cleanup(func() {
		server.Close()
		rig.Equal(t, "the error of Close", g.Close(), nil)
	})
	return wrapped{g, t, server.URL, tool}
}

func (w wrapped) request(method, path string, headers ...string) *http.Request {
	return (&rig.Gateway{URL: w.url}).Request(w.t.Context(), method, path, `{"amount":40}`, headers...)
}

func (w wrapped) refund(headers ...string) rig.Reply {
	return rig.Send(w.t, w.request(http.MethodPost, "/refunds", headers...))
}

func (w wrapped) operate(method, path, body string) *httptest.ResponseRecorder {
	request, answer := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer "+rig.OperatorToken)
	w.AdminHandler().ServeHTTP(answer, request)
	return answer
}

func TestHandlerGetsOneOfManyTwins(t *testing.T) {
	w := wrap(t, "hold: 20s", nil)
	for _, reply := range rig.Together(8, func(int) rig.Reply { return w.refund() }) {
		rig.Equal(t, "the answer", fmt.Sprint(reply.Status, " ", reply.Body), `201 {"id":"obj_1"}`)
	}
	w.tool.WantEffects(1)
}

func TestHandlerThatBreaksLeavesTheOutcomeUnknown(t *testing.T) {
	write := func(w http.ResponseWriter) { _, _ = io.WriteString(w, "done") }
	for name, handler := range map[string]func(http.ResponseWriter){
		"a panic before writing": func(http.ResponseWriter) { panic("secret-of-the-handler") },
		"a panic after writing":  func(w http.ResponseWriter) { write(w); panic("secret-of-the-handler") },
		"a panic after flushing all that it declared": func(w http.ResponseWriter) {
			w.Header().Set("Content-Length", "4")
			write(w)
			w.(http.Flusher).Flush()
			panic("secret-of-the-handler")
		},
		"an abort":              func(http.ResponseWriter) { panic(http.ErrAbortHandler) },
		"a status that is none": func(w http.ResponseWriter) { w.WriteHeader(1000) },
		"less than it declared": func(w http.ResponseWriter) { w.Header().Set("Content-Length", "9"); write(w) },
	} {
		t.Run(name, func(t *testing.T) {
			w := wrap(t, "", func(w http.ResponseWriter, _ *http.Request, _ rig.Request) { handler(w) })
			first := w.refund().WantProblem(502, "outcome_unknown").WantOutcome("unknown")
			rig.Equal(t, "the agent sees the panic's value", strings.Contains(first.Body, "secret-of"), false)
			w.refund().WantProblem(409, "outcome_unknown")
			w.tool.WantEffects(1)
		})
	}
}

func TestHandlerThatIgnoresItsTimeout(t *testing.T) {
	held, release := rig.Held(t)
	w := wrap(t, "timeout: 200ms", held)
	w.refund().WantProblem(504, "outcome_unknown")
	w.tool.AwaitRequests(1)
	release()
	w.refund().WantProblem(409, "outcome_unknown")
	w.tool.WantEffects(1)
}

func TestHandlerStreams(t *testing.T) {
	for name, panics := range map[string]bool{"to its end": false, "and panics": true} {
		t.Run(name, func(t *testing.T) {
			heard := make(chan struct{})
			w := wrap(t, "", func(w http.ResponseWriter, _ *http.Request, _ rig.Request) {
				w.Header().Set("Content-Type", "text/event-stream")
				_, _ = io.WriteString(w, "data: 1\n\n")
				_ = http.NewResponseController(w).Flush()
				if <-heard; panics {
					panic("late")
				}
				_, _ = io.WriteString(w, strings.Repeat("data: 2\n\n", 1000))
			})
			response, err := rig.Client.Do(w.request(http.MethodPost, "/refunds"))
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = response.Body.Close() }()
			body := bufio.NewReader(response.Body)
			line, _ := body.ReadString('\n')
			close(heard)
			rest, err := io.ReadAll(body)
			rig.Equal(t, "the stream broke", err != nil, panics)
			if panics {
				w.refund().WantProblem(409, "outcome_unknown")
			} else {
				rig.Equal(t, "the stream", line+string(rest), "data: 1\n\n"+strings.Repeat("data: 2\n\n", 1000))
				w.refund().WantReplayOf(rig.Reply{Status: 200, Body: line + string(rest)})
			}
			w.tool.WantEffects(1)
		})
	}
}

func TestHandlerSeesTheAgentsRequest(t *testing.T) {
	w := wrap(t, "", func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
		peer, _, _ := net.SplitHostPort(r.RemoteAddr)
		_, _ = fmt.Fprintln(w, r.Context().Value(tenantKey{}), r.Host, peer, r.RequestURI, r.URL.Path, entry.Body, r.Header["Authorization"])
	})
	request := w.request(http.MethodPost, "/a%20b?c=d")
	request.Host = "shop.example"
	rig.Equal(t, "what it saw", rig.Send(t, request).WantFresh(200).Body, `acme shop.example 127.0.0.1 /a%20b?c=d /a b {"amount":40} []`+"\n")
}

func TestHandlerIsAskedToVerifyAndUndo(t *testing.T) {
	w := wrap(t, `tools: {refund: {match: POST /refunds, verify: {request: GET /refunds, done: "has(result.id)"},
undo: {request: "DELETE /refunds/{{ result.id }}"}}}`, nil)
	w.refund("Toolgw-Run: r1").WantFresh(201)
	progress := w.operate(http.MethodPost, "/v1/rollback", `{"run":"r1"}`).Body.String()
	rig.Equal(t, "undone in "+progress, strings.Contains(progress, `"state":"undone"`), true)
	w.tool.WantEffects(2)
	rig.Equal(t, "the undo", w.tool.Effects()[1].Method+" "+w.tool.Effects()[1].URI, "DELETE /refunds/obj_1")

	w.tool.Answer(func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
		if r.Method == http.MethodPost {
			panic("after the refund")
		}
		rig.Created(w, r, entry)
	})
	w.refund().WantProblem(502, "outcome_unknown")
	rig.Until(t, "the action is verified", func() bool { return w.refund().Problem.Outcome == "done" })
	w.tool.WantEffects(3)
}

func TestHandlerOfTheMCPSDK(t *testing.T) {
	for _, era := range []rig.Era{rig.Sessions, rig.Stateless} {
		t.Run(string(era), func(t *testing.T) {
			server := rig.NewMCPServer(t, era, nil)
			server.Add(&mcp.Tool{Name: "order"}, nil)
			w := wrap(t, "protocol: mcp, unlisted: allow, tools: {order: {undo: {tool: wipe}}}", server.Handler)
			agent := rig.Connect(t, w.url+"/api", era, nil, "Toolgw-Run: r1")
			rig.Equal(t, "tools", agent.ToolNames(), "order refund status wipe")
			agent.Call("order", rig.Args{"n": 1}).WantFresh("obj_1")
			agent.Call("order", rig.Args{"n": 1}).WantProblem("duplicate", "done")
			rig.Equal(t, "orders", len(server.Calls("order")), 1)
			progress := w.operate(http.MethodPost, "/v1/rollback", `{"run":"r1"}`).Body.String()
			rig.Equal(t, "undos after "+progress, len(server.Calls("wipe")), 1)
			rig.Equal(t, "requests over the network", len(server.HTTP.Requests()), 0)
		})
	}
}

func TestClosedGatewayRefuses(t *testing.T) {
	w := wrap(t, "", nil)
	rig.Equal(t, "the error of Close", w.Close(), nil)
	w.refund().WantProblem(503, "unavailable")
	w.tool.WantEffects(0)
	rig.Equal(t, "an operator's list", w.operate(http.MethodGet, "/v1/calls", "").Code, 503)
	rig.Equal(t, "Reload fails", w.Reload(t.Context()) != nil, true)
}
