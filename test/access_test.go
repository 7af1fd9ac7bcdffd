package test

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/test/rig"
)

func TestWhoIsCalling(t *testing.T) {
	t.Parallel()
	const agentKey = "key-of-the-support-bot"
	auth := func(more string) string {
		return "auth: {" + more + `api_keys: {support: {key: ` + agentKey + `}}, jwt: [{issuer: "` + rig.Issuer +
			`", audience: toolgw, hmac_secret: ` + rig.JWTSecret + "}]}"
	}
	closed := rig.NewFixture(t, rig.Config{Top: auth(""), Upstream: "headers: {X-Api-Key: the-tools-own}"})
	open := rig.NewFixture(t, rig.Config{Top: auth("anonymous: true, ")})

	bad := map[string]string{
		"expired":       rig.Token("bot", jwt.MapClaims{"exp": time.Now().Add(-time.Hour).Unix()}),
		"audience":      rig.Token("bot", jwt.MapClaims{"aud": "else"}),
		"issuer":        rig.Token("bot", jwt.MapClaims{"iss": "https://else.example"}),
		"signature":     rig.Token("bot") + "AAAA",
		"junk":          "junk",
		"an operator's": rig.OperatorToken,
	}
	for name, token := range bad {
		closed.Scenario("plain", "refused/"+name, func(s *rig.Scenario) {
			s.Post(refund, "Authorization: Bearer "+token).WantProblem(401, "unauthenticated")
			s.Post(refund, "Toolgw-Token: "+token).WantProblem(401, "unauthenticated")
			s.WantSent(0)
		})
	}
	closed.Scenario("plain", "refused/none", func(s *rig.Scenario) {
		s.Get("Authorization:").WantProblem(401, "unauthenticated")
		s.WantSent(0)
	})
	closed.Scenario("plain", "the tool gets its own credential and none of the gateway's headers", func(s *rig.Scenario) {
		s.Get("X-Api-Key: the-agents", "Toolgw-Run: r", "Toolgw-Model: m", "Toolgw-Other: x").WantFresh(200)
		header := s.WantSent(1)[0].Header
		rig.Equal(s.T, "X-Api-Key", strings.Join(header["X-Api-Key"], ","), "the-tools-own")
		for name := range header {
			rig.Equal(s.T, name+" is the gateway's", name == "Authorization" || strings.HasPrefix(name, "Toolgw-"), false)
		}
	})

	delegated := rig.As("ann", jwt.MapClaims{"act": map[string]string{"sub": "bot"}, "run_id": "claimed"})
	for name, c := range map[string]struct {
		headers           []string
		caller, forwarded string // agent/user/run, and the tool's Authorization
	}{
		"JWT":             {[]string{"Toolgw-Run: r"}, "bot//r", ""},
		"delegation":      {[]string{delegated, "Toolgw-Run: r"}, "bot/ann/claimed", ""},
		"API key":         {[]string{"Authorization: Bearer " + agentKey}, "support//", ""},
		"two credentials": {forwardedBearer("own"), "bot//", "Bearer own"},
		"anonymous":       {[]string{"Authorization: Bearer own"}, "anonymous//", "Bearer own"},
	} {
		open.Scenario("plain", name, func(s *rig.Scenario) {
			r := rig.Rows[audit.Record](s.Gateway, "calls", "show", s.Get(c.headers...).WantFresh(200).CallID())[0]
			rig.Equal(s.T, "the caller", r.Agent+"/"+r.User+"/"+r.Run, c.caller)
			rig.Equal(s.T, "Authorization", s.WantSent(1)[0].Header.Get("Authorization"), c.forwarded)
		})
	}
	open.Scenario("plain", "a bad credential is not anonymous", func(s *rig.Scenario) {
		s.Get("Toolgw-Token: junk").WantProblem(401, "unauthenticated")
		s.Get("Authorization: Bearer "+bad["expired"]).WantProblem(401, "unauthenticated")
		s.WantSent(0)
	})
}

// revokingPair returns the gateway on which the operator revokes, and the gateway that agents
// call. On Redis they are two replicas, and on the embedded store they are the same.
func revokingPair(t *testing.T, c rig.Config) (operated, called *rig.Gateway) {
	operated = rig.Start(t, c)
	if c.Store.Redis == nil {
		return operated, operated
	}
	return operated, rig.Start(t, c)
}

func TestRevocationOfEveryKind(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		tool := rig.NewTool(t, nil)
		operated, g := revokingPair(t, rig.Config{Store: store, URL: tool.URL, Upstream: "unlisted: allow, tools: {refund: {match: /refunds}}"})
		caller := rig.As("ann", jwt.MapClaims{"act": map[string]string{"sub": "bot"}, "run_id": "run-1", "jti": "jti-1"})
		first := g.Call("POST", "/refunds", refund, caller).WantFresh(201)

		for _, c := range []struct {
			party             string
			status, bystander int
		}{
			{"token jti-1", 401, 200}, {"agent bot", 403, 200}, {"user ann", 403, 200}, {"run run-1", 403, 200},
			{"tool api.refund", 403, 200}, {"upstream api", 403, 403}, {"all", 403, 403},
		} {
			operated.Run(strings.Fields("revoke " + c.party)...)
			sent := len(tool.Requests())
			g.Call("POST", "/refunds", refund, caller).WantProblem(c.status, "revoked")
			g.Call("POST", "/refunds", `{"new":true}`, caller).WantProblem(c.status, "revoked")
			g.Call("GET", "/refunds", "", caller).WantProblem(c.status, "revoked")
			rig.Equal(t, "requests after revoke "+c.party, len(tool.Requests()), sent)
			rig.Equal(t, "a bystander after revoke "+c.party, g.Call("GET", "/orders", "", rig.As("other")).Status, c.bystander)

			operated.Run(strings.Fields("restore " + c.party)...)
			g.Call("POST", "/refunds", refund, caller).WantReplayOf(first)
		}

		operated.Run("revoke", "agent", "bot")
		g.Crash()
		g.Call("POST", "/refunds", refund, caller).WantProblem(403, "revoked")
		tool.WantEffects(1)
	})
}

func TestRevocationOfCallsInFlight(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		held, release := rig.Held(t)
		events, finish := twoEvents()
		tool := rig.NewTool(t, held)
		operated, g := revokingPair(t, rig.Config{Store: store, URL: tool.URL, Upstream: "hold: 1m"})

		write, _ := g.Begin("POST", "/refunds", refund)
		read, _ := g.Begin("GET", "/orders", "")
		tool.AwaitRequests(2)
		twin, _ := g.Begin("POST", "/refunds", refund)
		tool.Answer(events)
		readStream, writeStream := openEvents(t, g, "GET", "/events"), openEvents(t, g, "POST", "/jobs")
		bystander := openEvents(t, g, "GET", "/events", rig.As("other"))

		operated.Run("revoke", "agent", "bot")
		rig.Receive(t, "the twin", twin).WantProblem(403, "revoked")
		rig.Receive(t, "the read", read).WantProblem(403, "revoked")
		wantCut(t, readStream)
		wantCut(t, writeStream)

		release()
		finish()
		written := rig.Receive(t, "the write", write).WantFresh(201)
		whole := rig.Receive(t, "the bystander's stream", bystander)
		rig.Equal(t, "the rest of the bystander's stream", whole.Body, "data: 2\n\n")

		operated.Run("restore", "agent", "bot")
		g.Call("POST", "/refunds", refund).WantReplayOf(written)
		g.Call("POST", "/jobs", "").WantReplayOf(rig.Reply{Status: 200, Body: "data: 1\n\ndata: 2\n\n"})
		tool.WantEffects(2)
	})
}

// openEvents calls a tool that answers with twoEvents, and returns once the first event has
// arrived. The rest of the stream arrives on the channel.
func openEvents(t *testing.T, g *rig.Gateway, method, path string, headers ...string) <-chan rig.Reply {
	t.Helper()
	response, err := rig.Client.Do(g.Request(t.Context(), method, path, "", headers...))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = response.Body.Close() })
	first := make([]byte, len("data: 1\n\n"))
	if _, err := io.ReadFull(response.Body, first); err != nil || string(first) != "data: 1\n\n" {
		t.Fatalf("the stream began with %q, %v", first, err)
	}
	rest := make(chan rig.Reply, 1)
	go func() {
		body, err := io.ReadAll(response.Body)
		rest <- rig.Reply{Body: string(body), Err: err}
	}()
	return rest
}

func wantCut(t *testing.T, stream <-chan rig.Reply) {
	t.Helper()
	if rest := rig.Receive(t, "the stream to be cut", stream); rest.Err == nil {
		t.Errorf("a stream ended as if whole, with %q", rest.Body)
	}
}
