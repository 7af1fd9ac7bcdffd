package authz

import (
	"crypto"
	"net/http/httptest"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

// The claims here have the shapes that each provider's documentation shows.
func TestTokensOfRealProviders(t *testing.T) {
	pod := object{"namespace": "shop", "pod": object{"name": "bot-7d9", "uid": "900f"}, "serviceaccount": object{"name": "bot"}}
	for name, tc := range map[string]struct {
		names  config.Claims
		claims object
		want   call.Caller
	}{
		"Cognito": {
			claims: object{"aud": nil, "client_id": "gw", "token_use": "access", "sub": "aaaa", "scope": "api/read", "jti": "j", "origin_jti": "o"},
			want:   call.Caller{Agent: "aaaa", TokenID: "j", Scopes: []string{"api/read"}},
		},
		"Cognito, another app client": {
			claims: object{"aud": nil, "client_id": "second", "token_use": "access", "sub": "second"},
			want:   call.Caller{Agent: "second"},
		},
		"Entra": {
			names:  config.Claims{Agent: "azp"},
			claims: object{"azp": "app", "sub": "ann", "uti": "AbC-1", "scp": "Files.Read Mail.Send", "ver": "2.0"},
			want:   call.Caller{Agent: "app", User: "ann", TokenID: "AbC-1", Scopes: []string{"Files.Read", "Mail.Send"}},
		},
		"Kubernetes": {
			names:  config.Claims{Run: "kubernetes.io.pod.name"},
			claims: object{"aud": []string{"gw"}, "sub": "system:serviceaccount:shop:bot", "kubernetes.io": pod},
			want:   call.Caller{Agent: "system:serviceaccount:shop:bot", Run: "bot-7d9"},
		},
		"Duende, delegation": {
			claims: object{"client_id": "front-end", "sub": "123", "act": object{"client_id": "api1", "act": object{"client_id": "api0"}}},
			want:   call.Caller{Agent: "api1", User: "123", Chain: []string{"api1", "api0"}},
		},
		"Duende, client credentials": {
			claims: object{"sub": nil, "client_id": "m2m", "scope": []string{"api"}},
			want:   call.Caller{Agent: "m2m", Scopes: []string{"api"}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			entry := hmacIdP
			entry.Claims, entry.ClientIDs, tc.want.Issuer = tc.names, []string{"second"}, idp
			wantCaller(t, trusting(t, entry), hs256(nil, tc.claims), tc.want)
		})
	}
}

func TestClientIDStandsForTheAudienceOnlyAsCognitoUsesIt(t *testing.T) {
	t.Parallel()
	a := trusting(t, hmacIdP)
	for _, claims := range []object{
		{"aud": nil, "client_id": "other", "token_use": "access"},
		{"aud": "other", "client_id": "gw", "token_use": "access"},
		{"aud": nil, "client_id": "gw"},
		{"aud": nil, "token_use": "access"},
	} {
		wantProblem(t, problemOf(t, a, hs256(nil, claims)), 401, call.Unauthenticated, "audience")
	}
}

func TestSPIFFE(t *testing.T) {
	t.Parallel()
	const domain = "spiffe://example.org"
	signer, authority, bundle := newEC(), newEC(), &provider{}
	usedFor := func(use, key string) string { return `{"use":"` + use + `",` + key[1:] }
	bundle.publish(usedFor("jwt-svid", jwk(signer.Public(), named("k"))), usedFor("x509-svid", jwk(authority.Public(), named("ca"))))
	server := httptest.NewServer(bundle)
	defer server.Close()
	a := trusting(t, config.Issuer{Issuer: domain, Audience: "gw", JWKSURL: server.URL})
	svid := func(key any, kid, subject string) string {
		return sign(jwt.SigningMethodES256, key, object{"kid": kid, "typ": "JWT"}, object{"iss": nil, "sub": subject, "aud": []string{"gw"}})
	}
	wantCaller(t, a, svid(signer, "k", domain+"/bot"), call.Caller{Issuer: domain, Agent: domain + "/bot"})
	wantProblem(t, problemOf(t, a, svid(authority, "ca", domain+"/bot")), 401, call.Unauthenticated, "does not publish")
	wantProblem(t, problemOf(t, a, svid(signer, "k", domain+".uk/bot")), 401, call.Unauthenticated, "issuer that it trusts")
}

func TestTokenWithNoID(t *testing.T) {
	t.Parallel()
	key := newEC()
	a := trusting(t, config.Issuer{Issuer: idp, Audience: "gw", PublicKeys: []crypto.PublicKey{key.Public()}})
	opaque, o := introspecting(t, 0)
	o.answer = `{"active":true,"aud":"gw","sub":"bot"}`
	id := func(a *Authenticator, token string) string {
		caller, p := bearer(t, a, token)
		wantPass(t, p)
		return caller.TokenID
	}
	const payload = `{"iss":"` + idp + `","aud":"gw","exp":99999999999,"sub":"bot"}`
	first, resigned := signText(jwt.SigningMethodES256, key, nil, payload), signText(jwt.SigningMethodES256, key, nil, payload)
	if first == resigned || id(a, first) == "" || id(a, first) != id(a, resigned) {
		t.Errorf("two signatures of one token have the ids %q and %q", id(a, first), id(a, resigned))
	}
	if id(a, first) == id(a, sign(jwt.SigningMethodES256, key, nil, nil)) || id(opaque, "v2.local.one") == id(opaque, "v2.local.two") {
		t.Error("two tokens share an id")
	}
}
