package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/test/rig"
)

func TestHaltedAgentCannotGoOnUnderAnotherRun(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL, Top: `
auth: {anonymous: true, jwt: [{issuer: "` + rig.Issuer + `", audience: toolgw, hmac_secret: ` + rig.JWTSecret + `}]}
rules: [{name: tripwire, when: 'method == "DELETE"', then: halt}]`})
	for run, caller := range map[string]string{"with-id": rig.As("bot"), "no-id": rig.As("bot", jwt.MapClaims{"jti": nil})} {
		g.Call("DELETE", "/orders", "", caller, "Toolgw-Run: "+run).WantProblem(403, "denied")
		g.Call("GET", "/orders", "", caller, "Toolgw-Run: other").WantProblem(401, "revoked")
		g.Call("GET", "/orders", "", caller).WantProblem(401, "revoked")
		g.Call("GET", "/orders", "", "Toolgw-Run: "+run).WantProblem(403, "revoked")
		g.Call("GET", "/orders", "").WantFresh(200) // the agent's other tokens

		warning := strings.Fields(rig.Rows[admin.Revocation](g, "restore", "run", run)[0].Warning)
		g.Call("GET", "/orders", "", caller).WantProblem(401, "revoked")
		rig.Equal(t, "the last warning", rig.Rows[admin.Revocation](g, "restore", warning[0], warning[1])[0].Warning, "")
		g.Call("GET", "/orders", "", caller, "Toolgw-Run: "+run).WantFresh(200)
	}
	g.Call("DELETE", "/orders", "", "Authorization:", "Toolgw-Run: guest").WantProblem(403, "denied")
	g.Call("GET", "/orders", "", "Authorization:", "Toolgw-Run: guest").WantProblem(403, "revoked")
	g.Call("GET", "/orders", "", "Authorization:").WantFresh(200)
	tool.WantEffects(0)
}

func TestPastedAndMisspelledNames(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: "tools: {refund: {match: /refunds}}"})
	caller := rig.As("ann", jwt.MapClaims{"jti": "t1", "run_id": "r1", "act": jwt.MapClaims{"sub": "bot", "act": jwt.MapClaims{"sub": "boss"}}})
	g.Call("POST", "/refunds", refund, caller).WantFresh(201)
	for _, party := range [][2]string{
		{"agent", "bot "}, {"agent", "\u200bboss"}, {"user", "\tann\n"}, {"run", "r1\u00a0"}, {"token", " t1"}, {"tool", "api. refund "},
	} {
		rig.Equal(t, "the warning", rig.Rows[admin.Revocation](g, "revoke", party[0], party[1])[0].Warning, "")
		rig.Equal(t, party[1], g.Call("GET", "/refunds", "", caller).Problem.Code, "revoked")
		g.Run("restore", party[0], party[1])
	}
	g.Call("GET", "/refunds", "", caller).WantFresh(200)
	wantText(t, "the plan", g.Run("runs", "show", "r1 "), "refund")
	wantCommandFails(t, g, "needs a name", "revoke", "agent", " ")
	wantCommandFails(t, g, "white space", "token", "--agent", "bot ")

	for _, kind := range []string{"agent", "user", "run", "token"} {
		wantText(t, "the warning", rig.Rows[admin.Revocation](g, "revoke", kind, "bto")[0].Warning, kind+" bto has never called")
	}
	g.Call("GET", "/refunds", "", rig.As("bto")).WantProblem(403, "revoked")

	_, _ = g.Try("runs", "rollback", " r1") // it fails for want of an undo, once the run is revoked
	g.Call("GET", "/refunds", "", caller).WantProblem(403, "revoked")
}

func TestRevokingManyNamesSearchesForFew(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, rig.Config{URL: rig.NewTool(t, nil).URL})
	searched := 0
	for i := range 60 {
		r, err := admin.Post[admin.Revocation](t.Context(), g.Admin(), "/v1/revoke", admin.RevokeRequest{Kind: "agent", Name: fmt.Sprint("bot", i)})
		rig.Equal(t, "the error", err, nil)
		if strings.Contains(r.Warning, "has never called") {
			searched++
		} else {
			wantText(t, "the warning", r.Warning, "was not checked")
		}
	}
	if searched < 20 || searched > 30 {
		t.Errorf("%d names were searched for, want about 20", searched)
	}
	g.Call("GET", "/refunds", "", rig.As("bot59")).WantProblem(403, "revoked")
}
