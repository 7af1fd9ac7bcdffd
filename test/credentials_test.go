package test

import (
	"bufio"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/test/idp"
	"github.com/toolgw/toolgw/test/rig"
)

// mintToken answers a token request with a token that names its place in the ledger.
func mintToken(w http.ResponseWriter, _ *http.Request, entry rig.Request) {
	_, _ = fmt.Fprintf(w, `{"access_token":%q,"token_type":"bearer","expires_in":3600}`, mintedToken(entry.Number))
}

func mintedToken(n int) string { return fmt.Sprintf("minted.for.the.tool.%d.end", n) }

func oauthAt(tokenURL, more string) string {
	return fmt.Sprintf(`oauth: {token_url: %q, client_id: gateway, client_secret: words-of-the-client, %s}`, tokenURL, more)
}

func echoAuthorization(w http.ResponseWriter, r *http.Request, _ rig.Request) {
	w.Header().Set("X-Seen", r.Header.Get("Authorization"))
	_, _ = io.WriteString(w, r.Header.Get("Authorization"))
}

func stars(s string) string { return strings.Repeat("*", len(s)) }

func TestFetchedTokenStaysWithTheGateway(t *testing.T) {
	t.Parallel()
	provider := rig.NewTool(t, mintToken)
	stage := rig.NewStage(t, rig.Config{Upstream: oauthAt(provider.URL, "")})
	token := mintedToken(1)
	encoded := base64.StdEncoding.EncodeToString([]byte(token))

	stage.Scene("plain", "an echo is masked, and so is its replay", func(s *rig.Scene) {
		s.Answer(echoAuthorization)
		first := s.Post(`{}`).WantFresh(200).WantHeader("X-Seen", "Bearer "+stars(token))
		rig.Equal(s.T, "body", first.Body, "Bearer "+stars(token))
		s.Post(`{}`).WantReplayOf(first)
		rig.Equal(s.T, "Authorization", s.WantSent(1)[0].Header.Get("Authorization"), "Bearer "+token)
	})
	stage.Scene("plain", "the agent's Authorization is neither sent nor part of its caller", func(s *rig.Scene) {
		own := "Toolgw-Token: " + rig.Token("bot")
		first := s.Post(`{}`, own, "Authorization: Bearer first-of-the-agent").WantFresh(201)
		s.Post(`{}`, own, "Authorization: Bearer second-of-the-agent").WantReplayOf(first)
		rig.Equal(s.T, "Authorization", strings.Join(s.WantSent(1)[0].Header["Authorization"], ","), "Bearer "+token)
	})
	stage.Scene("plain", "the record hides what masking cannot", func(s *rig.Scene) {
		s.Answer(rig.JSON(200, `{"note":"seen `+encoded+`"}`))
		s.Get().WantFresh(200)
		export := s.Run("audit", "export")
		rig.Equal(s.T, "the result is recorded", strings.Contains(export, `"note":"seen `), true)
		rig.Equal(s.T, "the token is recorded", strings.Contains(export+s.Log(), token) || strings.Contains(export, encoded[:24]), false)
	})
	provider.WantEffects(1)
}

func TestUpstreamRejectsToken(t *testing.T) {
	t.Parallel()
	for method, sent := range map[string]int{"GET": 2, "POST": 1} {
		t.Run(method, func(t *testing.T) {
			provider := rig.NewTool(t, mintToken)
			tool := rig.NewTool(t, func(w http.ResponseWriter, r *http.Request, _ rig.Request) {
				if r.Header.Get("Authorization") != "Bearer "+mintedToken(2) {
					w.WriteHeader(http.StatusUnauthorized)
				}
			})
			g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: oauthAt(provider.URL, "")})
			reply := g.Call(method, "/x", "", "Idempotency-Key: k")
			rig.Equal(t, "requests", len(tool.Requests()), sent)
			if method == "POST" {
				reply.WantFresh(401)
				reply = g.Call(method, "/x", "", "Idempotency-Key: k")
			}
			reply.WantFresh(200)
			provider.WantEffects(2)
		})
	}
}

func TestTokenFailureIsNotRunAndSparesTheBreaker(t *testing.T) {
	t.Parallel()
	provider, tool := rig.NewTool(t, rig.JSON(500, `{"error":"server_error","error_description":"private words"}`)), rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: "breaker: {failures: 1, cooldown: 1h}, " + oauthAt(provider.URL, "")})
	for range 3 {
		g.Call("POST", "/x", `{}`).WantProblem(503, "unavailable").WantOutcome("not_run")
	}
	tool.WantEffects(0)
	export := g.Run("audit", "export")
	rig.Equal(t, "the cause is recorded", strings.Contains(export, "answered 500 server_error"), true)
	rig.Equal(t, "the description is recorded", strings.Contains(export, "private words"), false)

	provider.Answer(mintToken)
	rig.Until(t, "the failure is forgotten", func() bool { return g.Call("POST", "/x", `{}`).Status == 201 })
	tool.WantEffects(1)
}

func TestExchangeIsForEachCaller(t *testing.T) {
	t.Parallel()
	ann, bob, eve, key := rig.Token("ann"), rig.Token("bob"), rig.Token("eve"), rand.Text()
	provider := rig.NewTool(t, func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
		if form, _ := url.ParseQuery(entry.Body); form.Get("subject_token") == eve {
			rig.JSON(400, `{"error":"invalid_grant"}`)(w, r, entry)
			return
		}
		mintToken(w, r, entry)
	})
	tool := rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{
		URL: tool.URL, Upstream: oauthAt(provider.URL, "grant: token_exchange"),
		Top: fmt.Sprintf("auth: {anonymous: true, api_keys: {keyed: {key: %s}}, jwt: [{issuer: %q, audience: toolgw, hmac_secret: %s}]}",
			key, rig.Issuer, rig.JWTSecret),
	})
	for i, token := range []string{ann, bob, ann, bob} {
		g.Call("GET", "/x", "", "Authorization: Bearer "+token).WantFresh(200)
		rig.Equal(t, "Authorization", tool.Requests()[i].Header.Get("Authorization"), "Bearer "+mintedToken(i%2+1))
	}
	for _, header := range []string{"Authorization:", "Authorization: Bearer of-the-upstream", "Authorization: Bearer " + key} {
		g.Call("POST", "/x", `{}`, header).WantProblem(403, "denied").WantOutcome("not_run")
	}
	provider.WantEffects(2)
	g.Call("POST", "/x", `{}`, "Authorization: Bearer "+eve).WantProblem(403, "denied").WantOutcome("not_run")
	provider.WantEffects(3)
	tool.WantEffects(0)
}

func TestRevokedWhileWaitingForToken(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	defer close(release)
	provider, tool := rig.NewTool(t, func(http.ResponseWriter, *http.Request, rig.Request) { <-release }), rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: oauthAt(provider.URL, "timeout: 1m")})
	reply, _ := g.Begin("POST", "/x", `{}`)
	provider.AwaitRequests(1)
	g.Run("revoke", "agent", "bot")
	rig.Receive(t, "the answer", reply).WantProblem(403, "revoked").WantOutcome("not_run")
	tool.WantEffects(0)
}

func TestFallbackHasItsOwnCredential(t *testing.T) {
	t.Parallel()
	provider, tool := rig.NewTool(t, mintToken), rig.NewTool(t, rig.JSON(503, `{}`))
	inheriting := rig.NewTool(t, rig.JSON(503, `{}`))
	keyed := rig.NewTool(t, func(w http.ResponseWriter, r *http.Request, _ rig.Request) {
		_, _ = io.WriteString(w, r.Header.Get("X-Api-Key"))
	})
	g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: oauthAt(provider.URL, "") +
		fmt.Sprintf(`, retries: 0, fallback: [{url: %q}, {url: %q, headers: {X-Api-Key: spare-words}}]`, inheriting.URL, keyed.URL)})
	rig.Equal(t, "body", g.Call("GET", "/x", "").WantHeader("Toolgw-Fallback", "url").Body, stars("spare-words"))
	rig.Equal(t, "the upstream's token", tool.Requests()[0].Header.Get("Authorization"), "Bearer "+mintedToken(1))
	rig.Equal(t, "the first fallback's token", inheriting.Requests()[0].Header.Get("Authorization"), "Bearer "+mintedToken(2))
	rig.Equal(t, "the second fallback's token", keyed.Requests()[0].Header.Get("Authorization"), "")
}

func TestConfiguredHeadersAreMasked(t *testing.T) {
	t.Parallel()
	const held = "words-of-the-tool"
	basic := base64.StdEncoding.EncodeToString([]byte("someone:inner-words"))
	headers := []struct{ name, value, echo, want string }{
		{"Authorization", "Bearer " + held, "Bearer " + held, "Bearer " + stars(held)},
		{"X-Api-Key", "sesame", "sesame", "******"},
		{"X-Other-Auth", "Basic " + basic, "someone:inner-words", "someone:***********"},
		{"X-Odd", "sixteen-or-longer", "sixteen-or-longer", "*****************"},
		{"X-Filled", "id ${UNSET_IN_TESTS:-nine-long}", "id nine-long", "id *********"},
		{"Cookie", "theme=dark; sid=a-long-session-name", "dark a-long-session-name", "dark *******************"},
		{"X-Shard", "europe-west", "europe-west", "europe-west"},
		{"X-Tenant-Id", "${UNSET_IN_TESTS:-acme-production-one}", "acme-production-one", "acme-production-one"},
		{"Stripe-Version", "2026-01-28.clover-beta", "2026-01-28.clover-beta", "2026-01-28.clover-beta"},
	}
	var entries []string
	for _, h := range headers {
		entries = append(entries, fmt.Sprintf("%s: %q", h.name, h.value))
	}
	stage := rig.NewStage(t, rig.Config{Upstream: "retries: 0, fallback: [{stale: 1h}], headers: {" + strings.Join(entries, ", ") + "}"})
	for _, h := range headers {
		stage.Scene("plain", h.name, func(s *rig.Scene) {
			s.Answer(rig.JSON(200, h.echo), rig.JSON(503, `{}`))
			rig.Equal(s.T, "body", s.Get().WantFresh(200).Body, h.want)
			rig.Equal(s.T, "stale body", s.Get().WantHeader("Toolgw-Fallback", "stale").Body, h.want)
		})
	}
	stage.Scene("plain", "a stream flows, and a credential split across its chunks is masked", func(s *rig.Scene) {
		heard := make(chan struct{}, 1)
		defer close(heard)
		s.Answer(func(w http.ResponseWriter, _ *http.Request, _ rig.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, "data: one\n\ndata: "+held[:9])
			_ = http.NewResponseController(w).Flush()
			<-heard
			_, _ = io.WriteString(w, held[9:]+"\n\n")
			w.Header().Set(http.TrailerPrefix+"X-Seen", held)
		})
		response, err := rig.Client.Do(s.Request(s.T.Context(), "GET", s.Path, ""))
		if err != nil {
			s.T.Fatal(err)
		}
		defer response.Body.Close()
		stream := bufio.NewReader(response.Body)
		first, _ := stream.ReadString('\n')
		heard <- struct{}{}
		rest, err := io.ReadAll(stream)
		rig.Equal(s.T, "error", err, nil)
		rig.Equal(s.T, "stream", first+string(rest), "data: one\n\ndata: "+stars(held)+"\n\n")
		rig.Equal(s.T, "trailer", response.Trailer.Get("X-Seen"), stars(held))
	})
}

func TestTokensOfARealProvider(t *testing.T) {
	t.Parallel()
	for grant, subjects := range map[string][]string{"client_credentials": {"gateway", "gateway"}, "token_exchange": {"ann", "bob"}} {
		for _, clientAuth := range []string{"basic", "body"} {
			if grant == "token_exchange" && clientAuth == "body" {
				continue // this provider reads an exchange's client from Basic only
			}
			t.Run(grant+"/"+clientAuth, func(t *testing.T) {
				provider := idp.Start(t, idp.Client{ID: "gateway", Audience: "billing"}, idp.Client{ID: "ann"}, idp.Client{ID: "bob"})
				callers, tool := []string{provider.Token("ann"), provider.Token("bob")}, rig.NewTool(t, echoAuthorization)
				g := rig.Start(t, rig.Config{
					URL: tool.URL,
					Upstream: fmt.Sprintf("oauth: {token_url: %q, client_id: gateway, client_secret: %q, grant: %s, client_auth: %s, audience: billing}",
						provider.URL+idp.TokenPath, idp.Secret, grant, clientAuth),
					Top: fmt.Sprintf("auth: {jwt: [{issuer: %q, audience: toolgw, jwks_url: %q}]}", provider.URL, provider.URL+idp.KeysPath),
				})
				before := provider.Requests(idp.TokenPath)
				for _, reply := range rig.Together(8, func(i int) rig.Reply {
					return g.Call("GET", fmt.Sprint("/", i%2), "", "Authorization: Bearer "+callers[i%2])
				}) {
					rig.Equal(t, "the echo, less its mask", strings.TrimRight(reply.WantFresh(200).Body, "*"), "Bearer ")
				}
				rig.Equal(t, "fetches", provider.Requests(idp.TokenPath)-before, len(slices.Compact(slices.Clone(subjects))))
				for _, request := range tool.Requests() {
					token := provider.Introspect("gateway", strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer "))
					rig.Equal(t, "active", token.Active, true)
					rig.Equal(t, "subject", token.Subject, subjects[request.URI[1]-'0'])
					rig.Equal(t, "audience", strings.Join(token.Audience, " "), "billing")
				}
				if grant == "token_exchange" {
					revoked := provider.Token("ann")
					provider.Revoke("ann", revoked)
					g.Call("POST", "/x", `{}`, "Authorization: Bearer "+revoked).WantProblem(403, "denied")
					tool.WantEffects(0)
				}
			})
		}
	}
}
