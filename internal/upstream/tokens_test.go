package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/secret"
)

const clientWords = "words: of the client"

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func serve(t *testing.T, handler http.HandlerFunc) *url.URL {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	base, _ := url.Parse(server.URL)
	return base
}

func answering(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// minting counts its tokens, and gives each more fields.
func minting(count *atomic.Int32, more string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"access_token":"minted-%d."%s}`, count.Add(1), more)
	}
}

func withOAuth(t *testing.T, settings config.OAuth, provider, tool http.HandlerFunc) *Endpoint {
	t.Helper()
	settings.TokenURL, settings.ClientID, settings.ClientSecret = serve(t, provider).String(), "gate way", secret.New(clientWords)
	if settings.Timeout == 0 {
		settings.Timeout = time.Minute
	}
	return newEndpoint(serve(t, tool), nil, nil, &settings, nil)
}

func callWith(token string) *call.Call {
	return &call.Call{Credential: call.Credential{Token: token}, Caller: call.Caller{Claims: []byte("{}")}}
}

// read authorizes and sends a read. It is safe on any goroutine.
func read(t *testing.T, e *Endpoint, token string) (status int, body string) {
	t.Helper()
	grant, problem := e.Authorize(t.Context(), callWith(token))
	if problem != nil {
		t.Errorf("Authorize: %v", problem.Cause)
		return 0, ""
	}
	response, err := e.Do(t.Context(), Request{Method: "GET", Header: http.Header{}, Harmless: true, Grant: grant})
	if err != nil {
		t.Errorf("Do: %v", err)
		return 0, ""
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	equal(t, "read error", err, nil)
	return response.StatusCode, string(text)
}

func TestTokenRequest(t *testing.T) {
	for want, settings := range map[string]config.OAuth{
		"gate+way words%3A+of+the+client audience=tool&grant_type=client_credentials&resource=r&scope=a+b": {
			Scopes: []string{"a", "b"}, Audience: "tool", Resource: "r",
		},
		"  client_id=gate+way&client_secret=words%3A+of+the+client&grant_type=client_credentials": {SecretInBody: true},
	} {
		read(t, withOAuth(t, settings, func(w http.ResponseWriter, r *http.Request) {
			id, password, _ := r.BasicAuth()
			body, _ := io.ReadAll(r.Body)
			equal(t, "request", id+" "+password+" "+string(body), want)
			minting(new(atomic.Int32), "")(w, r)
		}, answering(200, "")), "of-the-caller")
	}
}

func TestOneFetchOutlivesTheCallThatBeganIt(t *testing.T) {
	var minted atomic.Int32
	first, leave := context.WithCancel(t.Context())
	defer leave()
	release := make(chan struct{})
	e := withOAuth(t, config.OAuth{}, func(w http.ResponseWriter, r *http.Request) {
		leave()
		<-release
		minting(&minted, "")(w, r)
	}, answering(200, ""))

	_, problem := e.Authorize(first, callWith(""))
	equal(t, "the first is refused", problem != nil, true)
	var calls sync.WaitGroup
	for range 32 {
		calls.Go(func() { read(t, e, "") })
	}
	close(release)
	calls.Wait()
	equal(t, "fetches", minted.Load(), 1)
}

func TestTokenLife(t *testing.T) {
	for field, want := range map[string]time.Duration{
		`,"expires_in":3600`: 3570 * time.Second, `,"expires_in":"40"`: 30 * time.Second, `,"expires_in":1`: 750 * time.Millisecond,
		``: time.Minute, `,"expires_in":null`: time.Minute, `,"expires_in":1e30`: 24*time.Hour - 30*time.Second,
		`,"expires_in":0`: 0, `,"expires_in":-5`: 0,
	} {
		var minted atomic.Int32
		e := withOAuth(t, config.OAuth{}, minting(&minted, field), answering(200, ""))
		before := time.Now()
		got, _, err := e.tokens.get(t.Context(), secret.New(""))
		if asked := got.until.Add(-want); err != nil || asked.Before(before) || asked.After(time.Now()) {
			t.Errorf("%s: used for %v (%v), want %v", field, got.until.Sub(before), err, want)
		}
		if want == 0 {
			read(t, e, "")
			equal(t, "fetches", minted.Load(), 2)
		}
	}
}

func TestFaultyProvider(t *testing.T) {
	const subject = "of-the-caller"
	for name, c := range map[string]struct {
		provider http.HandlerFunc
		code     call.Code
		cause    string
	}{
		"refused":      {answering(400, `{"error":"invalid_grant","error_description":"`+subject+`"}`), call.Denied, "400 invalid_grant"},
		"odd code":     {answering(403, `{"error":"`+subject+`"}`), call.Denied, "403"},
		"our client":   {answering(400, `{"error":"invalid_client"}`), call.Unavailable, "invalid_client"},
		"a proxy":      {answering(403, `<html>`), call.Unavailable, "403"},
		"not JSON":     {answering(200, subject), call.Unavailable, "JSON"},
		"no token":     {answering(200, `{}`), call.Unavailable, "no access_token"},
		"a line break": {answering(200, `{"access_token":"a\r\nb"}`), call.Unavailable, "no access_token"},
		"not bearer":   {answering(200, `{"access_token":"abcd","token_type":"N_A"}`), call.Unavailable, "Bearer"},
		"given back":   {answering(200, `{"access_token":"`+subject+`"}`), call.Unavailable, "caller's own"},
		"too large":    {answering(200, `{"access_token":"abcd"}`+strings.Repeat(" ", maxTokenAnswer)), call.Unavailable, "JSON"},
		"a redirect":   {http.RedirectHandler("/again", http.StatusTemporaryRedirect).ServeHTTP, call.Unavailable, "307"},
		"silent": {func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		}, call.Unavailable, "within 50ms"},
		"not HTTP": {func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(conn, subject+"\r\n\r\n")
			_ = conn.Close()
		}, call.Unavailable, "not HTTP"},
	} {
		t.Run(name, func(t *testing.T) {
			settings := config.OAuth{Exchange: true}
			if name == "silent" {
				settings.Timeout = 50 * time.Millisecond
			}
			e := withOAuth(t, settings, c.provider, answering(200, ""))
			for _, waited := range []bool{true, false} { // the failure is remembered
				grant, p := e.Authorize(t.Context(), callWith(subject))
				if p == nil || p.Code != c.code || !strings.Contains(p.Cause.Error(), c.cause) || strings.Contains(p.Cause.Error(), subject) {
					t.Fatalf("got %+v, want %s for %q", p, c.code, c.cause)
				}
				equal(t, "waited", grant.Waited, waited)
			}
		})
	}
}

func TestRejectedTokenIsReplacedOnce(t *testing.T) {
	const callers = 16
	var minted atomic.Int32
	var arrived, calls sync.WaitGroup
	arrived.Add(callers)
	e := withOAuth(t, config.OAuth{}, minting(&minted, ""), func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer minted-1." {
			arrived.Done()
			arrived.Wait()
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.WriteString(w, "minted-1. minted-2.")
	})
	for range callers {
		calls.Go(func() {
			status, body := read(t, e, "")
			equal(t, "status", status, 200)
			equal(t, "body", body, "tgwxx**** tgwxx****")
		})
	}
	calls.Wait()
	equal(t, "fetches", minted.Load(), 2)
}

func TestUpstreamThatRejectsEveryToken(t *testing.T) {
	var minted atomic.Int32
	e, began := withOAuth(t, config.OAuth{}, minting(&minted, ""), answering(401, "no")), time.Now()
	for range 50 {
		status, body := read(t, e, "")
		equal(t, "answer", fmt.Sprint(status, body), "401no")
	}
	if most := 2 + int32(time.Since(began)/fetchPause); minted.Load() > most {
		t.Errorf("%d fetches, want at most %d", minted.Load(), most)
	}
}

func TestGrantFitsOneEndpoint(t *testing.T) {
	never := func(http.ResponseWriter, *http.Request) { t.Error("the request was sent") }
	a, b := withOAuth(t, config.OAuth{}, minting(new(atomic.Int32), ""), never), withOAuth(t, config.OAuth{}, never, never)
	foreign, _ := a.Authorize(t.Context(), callWith(""))
	for _, grant := range []Grant{foreign, {}} {
		_, err := b.Do(t.Context(), Request{Method: "GET", Header: http.Header{}, Grant: grant}) //nolint:bodyclose // there is none
		equal(t, "sent", !IsNotSent(err), false)
		equal(t, "error", errors.Is(err, errNoGrant), true)
	}
}

func TestTokensAreBounded(t *testing.T) {
	e := withOAuth(t, config.OAuth{Exchange: true}, minting(new(atomic.Int32), ""), func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("Authorization"))
	})
	for i := range cachedTokens + 1 {
		_, _ = e.Authorize(t.Context(), callWith(fmt.Sprint(i)))
	}
	equal(t, "cached", e.tokens.tokens.Len(), cachedTokens)
	equal(t, "masked", len(e.tokens.masked()), maskedTokens)
	_, body := read(t, e, "1")
	equal(t, "the echo of an old token", body, "Bearer tgwxx****")
}
