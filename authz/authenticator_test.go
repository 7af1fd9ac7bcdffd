package authz

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/golang-jwt/jwt/v5"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/store/memory"
)

const idp = "https://idp.example"

type object = map[string]any

var (
	hmacKey = []byte(strings.Repeat("h", 32))
	rsaKey  = must(rsa.GenerateKey(rand.Reader, 2048))
	hmacIdP = config.Issuer{Issuer: idp, Audience: "gw", HMACSecret: secret.New(string(hmacKey))}
)

func newEC() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

func newAuthenticator(t testing.TB, cfg config.Auth) *Authenticator {
	a := NewAuthenticator(cfg, openKeyring(t, memory.New(), "a"), quiet)
	t.Cleanup(a.Close)
	return a
}

func trusting(t testing.TB, issuers ...config.Issuer) *Authenticator {
	return newAuthenticator(t, config.Auth{Issuers: issuers})
}

func bearer(t testing.TB, a *Authenticator, token string) (call.Caller, *call.Problem) {
	return a.Authenticate(t.Context(), &config.Config{}, call.Credential{Token: token})
}

func problemOf(t testing.TB, a *Authenticator, token string) *call.Problem {
	_, p := bearer(t, a, token)
	return p
}

// sign makes a good token of idp, but for changes; nil removes a claim.
func sign(method jwt.SigningMethod, key any, header, changes object) string {
	c := object{"iss": idp, "aud": "gw", "sub": "bot", "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(c, changes)
	maps.DeleteFunc(c, func(_ string, v any) bool { return v == nil })
	return signText(method, key, header, string(must(json.Marshal(c))))
}

func signText(method jwt.SigningMethod, key any, header object, payload string) string {
	h := object{"alg": method.Alg()}
	maps.Copy(h, header)
	encode := base64.RawURLEncoding.EncodeToString
	text := encode(must(json.Marshal(h))) + "." + encode([]byte(payload))
	return text + "." + encode(must(method.Sign(text, key)))
}

func hs256(header, changes object) string {
	return sign(jwt.SigningMethodHS256, hmacKey, header, changes)
}

func nestedActors(n int) (act any) {
	for range n {
		act = object{"sub": "a", "act": act}
	}
	return act
}

func wantCaller(t *testing.T, a *Authenticator, token string, want call.Caller) {
	t.Helper()
	for range 2 { // the second answer comes from the cache
		got, p := bearer(t, a, token)
		wantPass(t, p)
		if want.TokenID == "" && strings.HasPrefix(got.TokenID, "hash_") { // see TestTokenWithNoID
			got.TokenID = ""
		}
		if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(call.Caller{}, "Claims")); diff != "" {
			t.Fatal(diff)
		}
	}
}

func TestClaims(t *testing.T) {
	for name, tc := range map[string]struct {
		names  config.Claims
		claims object
		want   call.Caller
	}{
		"sub alone": {want: call.Caller{Agent: "bot"}},
		"delegation": {
			claims: object{"sub": "ann", "act": object{"sub": "outer", "act": object{"sub": "inner"}}, "jti": "j", "run_id": "r"},
			want:   call.Caller{Agent: "outer", User: "ann", Chain: []string{"outer", "inner"}, TokenID: "j", Run: "r"},
		},
		"exact number":      {claims: object{"sub": uint64(9007199254740993)}, want: call.Caller{Agent: "9007199254740993"}},
		"scope string":      {claims: object{"scope": "a  b", "scp": "c"}, want: call.Caller{Agent: "bot", Scopes: []string{"a", "b"}}},
		"scp list":          {claims: object{"scp": []string{"a", "b"}}, want: call.Caller{Agent: "bot", Scopes: []string{"a", "b"}}},
		"audience list":     {claims: object{"aud": []string{"x", "gw"}}, want: call.Caller{Agent: "bot"}},
		"nbf within leeway": {claims: object{"nbf": time.Now().Unix() + 2}, want: call.Caller{Agent: "bot"}},
		"named claims": {
			names:  config.Claims{Agent: "https://x.example/agent", User: "ctx.user.id", Run: "task", Scopes: "roles"},
			claims: object{"https://x.example/agent": "a", "ctx": object{"user": object{"id": 7}}, "task": "r", "roles": []string{"s"}, "scope": "no"},
			want:   call.Caller{Agent: "a", User: "7", Run: "r", Scopes: []string{"s"}},
		},
		"a named agent keeps its users apart": {
			names: config.Claims{Agent: "azp"}, claims: object{"azp": "app", "sub": "ann"},
			want: call.Caller{Agent: "app", User: "ann"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			entry := hmacIdP
			entry.Claims, tc.want.Issuer = tc.names, idp
			wantCaller(t, trusting(t, entry), hs256(object{"typ": "application/AT+JWT"}, tc.claims), tc.want)
		})
	}
}

func TestPayloadIsKeptExactly(t *testing.T) {
	t.Parallel()
	payload := `{"iss":"` + idp + `", "aud":"gw","exp":99999999999,"sub":"bot","limit":1.10}`
	got, p := bearer(t, trusting(t, hmacIdP), signText(jwt.SigningMethodHS256, hmacKey, nil, payload))
	if p != nil || string(got.Claims) != payload {
		t.Fatalf("got %s, %+v", got.Claims, p)
	}
}

func TestBadTokensAreNeverAnonymous(t *testing.T) {
	t.Parallel()
	a := newAuthenticator(t, config.Auth{Anonymous: true, Issuers: []config.Issuer{hmacIdP}})
	now, good := time.Now().Unix(), hs256(nil, nil)
	twice := `{"iss":"` + idp + `","aud":"gw","exp":99999999999,"sub":"a","sub":"b"}`
	for name, tc := range map[string]struct{ token, detail string }{
		"expired":                {hs256(nil, object{"exp": now - 60}), "expired"},
		"no exp":                 {hs256(nil, object{"exp": nil}), "no exp"},
		"exp as text":            {hs256(nil, object{"exp": "never"}), "well-formed"},
		"early":                  {hs256(nil, object{"nbf": now + 600}), "not valid yet"},
		"audience":               {hs256(nil, object{"aud": "other"}), "wrong audience"},
		"no audience":            {hs256(nil, object{"aud": nil}), "wrong audience"},
		"no agent":               {hs256(nil, object{"sub": ""}), "no agent"},
		"long agent":             {hs256(nil, object{"sub": strings.Repeat("a", maxName+1)}), "sub claim is longer"},
		"long run":               {hs256(nil, object{"run_id": strings.Repeat("a", maxName+1)}), "run_id claim is longer"},
		"line break":             {hs256(nil, object{"sub": "a\nb"}), "printable"},
		"run as object":          {hs256(nil, object{"run_id": object{}}), "run_id claim is neither"},
		"act as text":            {hs256(nil, object{"act": "x"}), "act claim"},
		"empty act":              {hs256(nil, object{"act": object{}}), "act claim"},
		"long chain":             {hs256(nil, object{"act": nestedActors(maxChain + 1)}), "actors"},
		"scope number":           {hs256(nil, object{"scope": 1}), "scopes"},
		"bound to a key":         {hs256(nil, object{"cnf": object{"jkt": "x"}}), "bound to a key"},
		"bound to a certificate": {hs256(nil, object{"cnf": object{"x5t#S256": "x"}}), "bound to a key"},
		"space after the agent":  {hs256(nil, object{"sub": "bot "}), "white space"},
		"space before an actor":  {hs256(nil, object{"act": object{"sub": "\u00a0bot"}}), "white space"},
		"unseen mark in the run": {hs256(nil, object{"run_id": "r\u200b"}), "white space"},
		"crit":                   {hs256(object{"crit": []string{"b64"}}, nil), "crit"},
		"logout token":           {hs256(object{"typ": "logout+jwt"}, nil), "not an access token"},
		"id token":               {hs256(nil, object{"token_use": "id"}), "not an access token"},
		"huge":                   {hs256(nil, object{"pad": strings.Repeat("a", maxToken)}), "longer than"},
		"two subs":               {signText(jwt.SigningMethodHS256, hmacKey, nil, twice), "well-formed"},
		"cut short":              {good[:strings.LastIndex(good, ".")], "well-formed"},
		"other key":              {sign(jwt.SigningMethodHS256, []byte("other"), nil, nil), "signature"},
		"none":                   {sign(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, nil, nil), "algorithm"},
		"made-up alg":            {hs256(object{"alg": "XS256"}, nil), "algorithm"},
		"forged own":             {hs256(nil, object{"iss": "toolgw", "aud": "toolgw"}), "signature"},
	} {
		t.Run(name, func(t *testing.T) {
			p := problemOf(t, a, tc.token)
			wantProblem(t, p, 401, call.Unauthenticated, tc.detail)
			if strings.Contains(p.Detail, "eyJ") || p.Cause != nil {
				t.Errorf("the problem may hold the token: %+v", p)
			}
		})
	}
	wantPass(t, problemOf(t, a, hs256(nil, object{"act": nestedActors(maxChain)})))
}

func TestAPIKeysAndAnonymous(t *testing.T) {
	t.Parallel()
	cfg := config.Auth{APIKeys: []config.APIKey{{Agent: "bot", Key: secret.New("the key"), Scopes: []string{"s"}}}}
	closed := newAuthenticator(t, cfg)
	cfg.Anonymous = true
	open := newAuthenticator(t, cfg)
	for _, a := range []*Authenticator{closed, open} {
		wantCaller(t, a, "the key", call.Caller{Issuer: "toolgw:api-key", Agent: "bot", Scopes: []string{"s"}})
	}
	for _, token := range []string{"", "the ke", "a.b.c", hs256(nil, nil)} {
		wantProblem(t, problemOf(t, closed, token), 401, call.Unauthenticated, "credential")
		wantCaller(t, open, token, call.Caller{Agent: "anonymous", Anonymous: true})
		_, p := open.Authenticate(t.Context(), &config.Config{}, call.Credential{Token: token, Dedicated: true})
		wantProblem(t, p, 401, call.Unauthenticated, "credential")
	}
}

func TestAlgorithmsAreBoundToKeys(t *testing.T) {
	t.Parallel()
	ec, ed := newEC(), ed25519.NewKeyFromSeed(hmacKey)
	a := trusting(t, config.Issuer{Issuer: idp, Audience: "gw", PublicKeys: []crypto.PublicKey{rsaKey.Public(), ec.Public(), ed.Public()}})
	for method, key := range map[jwt.SigningMethod]any{
		jwt.SigningMethodRS256: rsaKey, jwt.SigningMethodPS384: rsaKey, jwt.SigningMethodES256: ec, jwt.SigningMethodEdDSA: ed,
	} {
		wantPass(t, problemOf(t, a, sign(method, key, nil, nil)))
	}
	der := must(x509.MarshalPKIXPublicKey(rsaKey.Public()))
	for _, public := range [][]byte{der, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}), ed.Public().(ed25519.PublicKey)} {
		wantProblem(t, problemOf(t, a, sign(jwt.SigningMethodHS256, public, nil, nil)), 401, call.Unauthenticated, "algorithm")
	}
	p384 := must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader))
	wantProblem(t, problemOf(t, a, sign(jwt.SigningMethodES384, p384, nil, nil)), 401, call.Unauthenticated, "algorithm")
	wantProblem(t, problemOf(t, a, sign(jwt.SigningMethodES256, newEC(), nil, nil)), 401, call.Unauthenticated, "signature")
}

func TestEntriesShareAnIssuer(t *testing.T) {
	t.Parallel()
	a := trusting(t, hmacIdP, config.Issuer{Issuer: idp, Audience: "second", PublicKeys: []crypto.PublicKey{rsaKey.Public()}})
	wantPass(t, problemOf(t, a, hs256(nil, nil)))
	wantPass(t, problemOf(t, a, sign(jwt.SigningMethodRS256, rsaKey, nil, object{"aud": "second"})))
	wantProblem(t, problemOf(t, a, sign(jwt.SigningMethodRS256, rsaKey, nil, nil)), 401, call.Unauthenticated, "audience")
	wantProblem(t, problemOf(t, a, hs256(nil, object{"aud": "second"})), 401, call.Unauthenticated, "audience")
}

func TestMint(t *testing.T) {
	t.Parallel()
	s := memory.New()
	k := openKeyring(t, s, "a")
	token, id, err := Mint(k, Grant{Agent: "bot", User: "ann", Run: "r", Scopes: []string{"a", "b"}})
	if err != nil || id == "" {
		t.Fatal(id, err)
	}
	rotating := NewAuthenticator(config.Auth{}, openKeyring(t, s, "b", "a"), quiet)
	defer rotating.Close()
	wantCaller(t, rotating, token, call.Caller{
		Issuer: "toolgw", Agent: "bot", User: "ann", Run: "r", TokenID: id, Scopes: []string{"a", "b"}, Chain: []string{"bot"},
	})
	rotated := NewAuthenticator(config.Auth{}, openKeyring(t, s, "b"), quiet)
	defer rotated.Close()
	wantProblem(t, problemOf(t, rotated, token), 401, call.Unauthenticated, "signature")

	for _, g := range []Grant{
		{}, {Agent: "a", TTL: -1}, {Agent: "a "}, {Agent: "a", User: "\xff"}, {Agent: "a", Scopes: []string{"a b"}},
		{Agent: strings.Repeat("a", maxName+1)}, {Agent: "a", Scopes: []string{strings.Repeat("s", maxToken)}},
	} {
		if _, _, err := Mint(k, g); err == nil {
			t.Errorf("minted %.40v", g)
		}
	}
}

func TestCachedTokenExpires(t *testing.T) {
	t.Parallel()
	k := openKeyring(t, memory.New(), "a")
	synctest.Test(t, func(t *testing.T) {
		a := NewAuthenticator(config.Auth{}, k, quiet)
		defer a.Close()
		token, id, _ := Mint(k, Grant{Agent: "bot", TTL: time.Minute})
		time.Sleep(time.Minute - time.Millisecond)
		wantCaller(t, a, token, call.Caller{Issuer: "toolgw", Agent: "bot", TokenID: id})
		time.Sleep(time.Millisecond)
		wantProblem(t, problemOf(t, a, token), 401, call.Unauthenticated, "expired")
	})
}

func BenchmarkAuthenticate(b *testing.B) {
	a := trusting(b, config.Issuer{Issuer: idp, Audience: "gw", PublicKeys: []crypto.PublicKey{rsaKey.Public()}})
	token := sign(jwt.SigningMethodRS256, rsaKey, nil, nil)
	for _, name := range []string{"cached", "first"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if name == "first" {
					a.cache.Purge()
				}
				if p := problemOf(b, a, token); p != nil {
					b.Fatal(p)
				}
			}
		})
	}
}
