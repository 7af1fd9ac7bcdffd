package authz

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/redact"
)

// fakeRemote gives a fixed answer and records the requests. It needs no socket, so it works
// under a fake clock.
type fakeRemote struct {
	mu        sync.Mutex
	answer    string
	questions []string
}

func (o *fakeRemote) RoundTrip(r *http.Request) (*http.Response, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.questions = append(o.questions, string(must(io.ReadAll(r.Body))))
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(o.answer))}, nil
}

func (o *fakeRemote) wantAsked(t *testing.T, n int) {
	t.Helper()
	if len(o.questions) != n {
		t.Fatalf("asked %d times, want %d", len(o.questions), n)
	}
}

func TestFaultyRemotes(t *testing.T) {
	t.Parallel()
	const token, yes = "opaque-0123456789", `{"active":true,"aud":"gw","sub":"bot","decision":true}`
	says := func(status int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status); _, _ = io.WriteString(w, body) }
	}
	hangs := func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body); <-r.Context().Done() }
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		cause   string
	}{
		"401":        {says(401, yes), "status 401"},
		"500":        {says(500, token), "status 500"},
		"201":        {says(201, yes), "status 201"},
		"html":       {says(200, "<p>"+token), "not JSON"},
		"empty":      {says(200, "{}"), "not JSON"},
		"null":       {says(200, `{"active":null,"decision":null}`), "not JSON"},
		"text":       {says(200, `{"active":"true","decision":"true"}`), "not JSON"},
		"other case": {says(200, `{"Active":true,"Decision":true}`), "not JSON"},
		"twice":      {says(200, `{"active":false,"decision":false,`+yes[1:]), "not JSON"},
		"trailing":   {says(200, yes+"{}"), "not JSON"},
		"huge":       {says(200, yes+strings.Repeat(" ", maxRemoteAnswer)), "more than"},
		"slow":       {hangs, "Timeout"},
		"slow body": {func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			says(200, yes)(w, r)
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}, "Timeout"},
		"redirect": {func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/else" {
				says(200, yes)(w, r)
				return
			}
			http.Redirect(w, r, "/else", http.StatusTemporaryRedirect)
		}, "status 307"},
		"not HTTP": {func(w http.ResponseWriter, r *http.Request) {
			question := must(io.ReadAll(r.Body))
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = fmt.Fprintf(conn, "%s\r\n\r\n", question)
			_ = conn.Close()
		}, "malformed HTTP"},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(c.handler)
			defer server.Close()
			timeout := waitLimit
			if c.cause == "Timeout" {
				timeout = 50 * time.Millisecond
			}
			a := newAuthenticator(t, config.Auth{Anonymous: true, Introspection: &config.Introspection{URL: server.URL + "?k=hidden", Audience: "gw", Timeout: timeout}})
			d := NewDecisionPoint(&config.AuthZEN{URL: server.URL, Timeout: timeout}, redact.New(redact.Options{}))
			defer d.Close()
			for _, p := range []*call.Problem{problemOf(t, a, token), d.Ask(t.Context(), refundOf(`{}`), plainTool)} {
				wantProblem(t, p, 503, call.Unavailable, "no answer")
				if cause := p.Cause.Error(); !strings.Contains(cause, c.cause) || strings.Contains(cause, token) || strings.Contains(cause, "hidden") {
					t.Errorf("the cause is %q, want %q and no secret", cause, c.cause)
				}
			}
		})
	}
}

func TestAClosedConnectionIsNoOutage(t *testing.T) {
	t.Parallel()
	var used sync.Map
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, again := used.LoadOrStore(r.RemoteAddr, true); again {
			panic(http.ErrAbortHandler)
		}
	}))
	defer server.Close()
	a := newRemote(server.URL, http.Header{}, nil, waitLimit)
	defer a.close()
	for range 3 {
		if _, err := a.ask(t.Context(), []byte("?")); err != nil {
			t.Fatal(err)
		}
	}
}
