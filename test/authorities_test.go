package test

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/test/idp"
	"github.com/toolgw/toolgw/test/rig"
)

func bearer(token string) string { return "Authorization: Bearer " + token }

func introspectionAt(p *idp.Provider, secret string) string {
	return fmt.Sprintf("introspection: {url: %q, client_id: gateway, client_secret: %q, audience: toolgw, timeout: 20s}", p.URL+idp.IntrospectionPath, secret)
}

func TestSeveralRealIssuers(t *testing.T) {
	t.Parallel()
	bot := idp.Client{ID: "bot"}
	discovered := idp.Start(t, bot, idp.Client{ID: "stray", Audience: "else"})
	listed, stranger := idp.Start(t, bot), idp.Start(t, bot)
	tool := rig.NewTool(t, rig.Created)
	g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: `allow: '"billing" in scopes'`, Top: fmt.Sprintf(
		"auth: {jwt: [{issuer: %q, audience: toolgw}, {issuer: %q, audience: toolgw, jwks_url: %q}]}",
		discovered.URL, listed.URL, listed.URL+idp.KeysPath)})
	post := func(token string) rig.Reply { return g.Call("POST", "/refunds", refund, bearer(token)) }

	old := discovered.Token("bot", "billing")
	first := post(old).WantFresh(201)
	post(listed.Token("bot", "billing")).WantFresh(201) // The same name from another issuer is a different caller.
	post(stranger.Token("bot", "billing")).WantProblem(401, "unauthenticated")
	post(discovered.Token("stray", "billing")).WantProblem(401, "unauthenticated")
	post(discovered.Token("bot")).WantProblem(403, "denied")

	discovered.RotateKey()
	fresh := discovered.Token("bot", "billing")
	rig.Until(t, "the new key works", func() bool { return post(fresh).Status != 401 })
	post(fresh).WantReplayOf(first)
	post(old).WantProblem(401, "unauthenticated")
	tool.WantEffects(2)
}

func TestRevocationAtTheProvider(t *testing.T) {
	t.Parallel()
	p := idp.Start(t, idp.Client{ID: "gateway"}, idp.Client{ID: "opaque", Opaque: true}, idp.Client{ID: "jwt"},
		idp.Client{ID: "stray", Opaque: true, Audience: "else"})
	tool := rig.NewTool(t, rig.Created)
	g := rig.Start(t, rig.Config{URL: tool.URL, Top: "auth: {anonymous: true, " + introspectionAt(p, idp.Secret) + "}"})
	for _, client := range []string{"opaque", "jwt"} {
		token := p.Token(client)
		first := g.Call("POST", "/refunds", refund, bearer(token)).WantFresh(201)
		g.Call("POST", "/refunds", refund, bearer(token)).WantReplayOf(first)
		p.Revoke(client, token)
		g.Call("POST", "/refunds", refund, bearer(token)).WantProblem(401, "unauthenticated")
	}
	rig.Equal(t, "introspections", p.Requests(idp.IntrospectionPath), 6)
	g.Call("POST", "/refunds", refund, bearer(p.Token("stray"))).WantProblem(401, "unauthenticated")
	tool.WantEffects(2)
	for _, request := range tool.Requests() {
		rig.Equal(t, "the tool's Authorization", request.Header.Get("Authorization"), "")
	}

	delegated := p.Exchange("opaque", p.Token("jwt"))
	g.Call("GET", "/orders", "", bearer(delegated)).WantFresh(200)
	g.Run("revoke", "user", "jwt")
	g.Call("GET", "/orders", "", bearer(delegated)).WantProblem(403, "revoked")
}

func TestOneProvidersTokensAreOneCaller(t *testing.T) {
	t.Parallel()
	p := idp.Start(t, idp.Client{ID: "gateway"}, idp.Client{ID: "ann"}, idp.Client{ID: "opaque", Opaque: true}, idp.Client{ID: "jwt"})
	tool := rig.NewTool(t, rig.Created)
	// Each client of this provider gets either JWTs or opaque tokens, so the two tokens come
	// from different clients. The config names the agent by the sub claim, which they share,
	// and not by act.
	introspection := strings.TrimSuffix(introspectionAt(p, idp.Secret), "}") + ", claims: {agent: sub}}"
	g := rig.Start(t, rig.Config{URL: tool.URL, Top: fmt.Sprintf("auth: {%s, jwt: [{issuer: %q, audience: toolgw, claims: {agent: sub}}]}", introspection, p.URL)})
	first := g.Call("POST", "/refunds", refund, bearer(p.Exchange("jwt", p.Token("ann")))).WantFresh(201)
	g.Call("POST", "/refunds", refund, bearer(p.Exchange("opaque", p.Token("ann")))).WantReplayOf(first)
	rig.Equal(t, "introspections", p.Requests(idp.IntrospectionPath), 1)
}

func TestProviderRefusesTheGateway(t *testing.T) {
	t.Parallel()
	p := idp.Start(t, idp.Client{ID: "gateway"}, idp.Client{ID: "bot", Opaque: true})
	tool := rig.NewTool(t, rig.Created)
	g := rig.Start(t, rig.Config{URL: tool.URL, Top: "auth: {" + introspectionAt(p, "not-the-right-one") + "}"})
	token := p.Token("bot")
	g.Call("POST", "/refunds", refund, bearer(token)).WantProblem(503, "unavailable")
	tool.WantEffects(0)
	records := g.Run("audit", "export") + g.Log()
	rig.Equal(t, "the cause is recorded", strings.Contains(records, "status 401"), true)
	rig.Equal(t, "the token is recorded", strings.Contains(records, token), false)
}

func TestDecisionPoint(t *testing.T) {
	t.Parallel()
	pdp, tool := rig.NewTool(t, rig.JSON(http.StatusOK, `{"decision":true}`)), rig.NewTool(t, rig.Created)
	g := rig.Start(t, rig.Config{URL: tool.URL, Top: fmt.Sprintf(
		"auth: {jwt: [{issuer: %q, audience: toolgw, hmac_secret: %s}], authzen: {url: %q, timeout: 20s, headers: {X-Api-Key: the-gateways-own}}}",
		rig.Issuer, rig.JWTSecret, pdp.URL+"/tenant/")})

	g.Call("POST", "/refunds", `{"amount":5,"password":"open-sesame"}`).WantFresh(201)
	asked := pdp.Requests()[0]
	rig.Equal(t, "URI", asked.URI, "/tenant/access/v1/evaluation")
	rig.Equal(t, "X-Api-Key", asked.Header.Get("X-Api-Key"), "the-gateways-own")
	rig.Equal(t, "args are sent", strings.Contains(asked.Body, `"args":{"amount":5,"password":"[redacted]"}`), true)
	g.Call("POST", "/refunds", `{"amount":5,"AMOUNT":5000}`).WantProblem(400, "bad_request")

	pdp.Answer(rig.JSON(http.StatusOK, `{"decision":false,"context":{"reason_user":"Ask Ann.","reason_admin":"policy-seven"}}`))
	denial := g.Call("POST", "/refunds", `{"amount":5,"password":"open-sesame"}`).WantProblem(403, "denied")
	rig.Equal(t, "the user's reason is shown", strings.Contains(denial.Body, "Ask Ann."), true)
	rig.Equal(t, "the admin's reason is shown", strings.Contains(denial.Body, "policy-seven"), false)
	records := g.Run("audit", "export")
	rig.Equal(t, "rule and reason are recorded", strings.Contains(records, `"rule":"authzen"`) && strings.Contains(records, "policy-seven"), true)

	pdp.Answer(rig.JSON(http.StatusInternalServerError, `{"decision":true}`))
	g.Call("POST", "/refunds", refund).WantProblem(503, "unavailable")
	tool.WantEffects(1)
}

func TestTheProviderIsNotInTheBinary(t *testing.T) {
	t.Parallel()
	modules, err := exec.CommandContext(t.Context(), "go", "version", "-m", rig.Binary()).Output()
	if err != nil || !strings.Contains(string(modules), "golang-jwt") || strings.Contains(string(modules), "zitadel") {
		t.Errorf("%v\n%s", err, modules)
	}
}
