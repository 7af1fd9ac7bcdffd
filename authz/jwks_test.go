package authz

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/go-json-experiment/json"
	"github.com/golang-jwt/jwt/v5"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

// provider publishes a document, and fails while it has none.
type provider struct {
	document atomic.Pointer[string]
	fetches  atomic.Int32
}

func (p *provider) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	p.fetches.Add(1)
	if document := p.document.Load(); document != nil {
		_, _ = io.WriteString(w, *document)
		return
	}
	w.WriteHeader(http.StatusInternalServerError)
}

// RoundTrip serves without a socket, which a fake clock needs.
func (p *provider) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	p.ServeHTTP(w, r)
	return w.Result(), nil
}

func (p *provider) publish(keys ...string) {
	p.document.Store(new(`{"keys":[` + strings.Join(keys, ",") + `]}`))
}

func jwk(key any, meta jwkset.JWKMetadataOptions) string {
	k := must(jwkset.NewJWKFromKey(key, jwkset.JWKOptions{Metadata: meta, Marshal: jwkset.JWKMarshalOptions{Private: true}}))
	return string(must(json.Marshal(k.Marshal())))
}

func named(kid string) jwkset.JWKMetadataOptions { return jwkset.JWKMetadataOptions{KID: kid} }

// ecPair returns a published key and a token that it verifies.
func ecPair(kid string) (published, token string) {
	key, header := newEC(), object{}
	if kid != "" {
		header["kid"] = kid
	}
	return jwk(key.Public(), named(kid)), sign(jwt.SigningMethodES256, key, header, nil)
}

func serveKeys(t *testing.T, h http.Handler) *Authenticator {
	server := httptest.NewTLSServer(h)
	t.Cleanup(server.Close)
	trust := server.Client().Transport.(*http.Transport).TLSClientConfig
	return trusting(t, config.Issuer{Issuer: idp, Audience: "gw", JWKSURL: server.URL + "/?key=hidden", TLS: trust})
}

func TestRotation(t *testing.T) {
	t.Parallel()
	for _, kids := range [][2]string{{"old", "new"}, {"", ""}} {
		oldKey, oldToken := ecPair(kids[0])
		newKey, newToken := ecPair(kids[1])
		var p provider
		p.publish(oldKey)
		a := serveKeys(t, &p)
		wantPass(t, problemOf(t, a, oldToken))

		p.publish(newKey)
		before := p.fetches.Load()
		var calls sync.WaitGroup
		for range 32 {
			calls.Go(func() {
				// A call that lost the race for the first keys has used up this second's fetch.
				eventually(t, "the new key works", func() bool { return problemOf(t, a, newToken) == nil })
			})
		}
		calls.Wait()
		if n := p.fetches.Load() - before; n != 1 {
			t.Errorf("the rotation took %d fetches", n)
		}
		wantProblem(t, problemOf(t, a, oldToken), 401, call.Unauthenticated, "does not publish")
	}
}

func TestOnlyPublicSigningKeysCount(t *testing.T) {
	t.Parallel()
	ec, short := newEC(), must(rsa.GenerateKey(rand.Reader, 1024))
	var p provider
	p.publish(`{"kty":"future"}`, `{"kty":"RSA","n":"!"}`, `7`,
		jwk(hmacKey, named("secret")), jwk(ec, named("private")), jwk(short.Public(), named("short")),
		jwk(ec.Public(), jwkset.JWKMetadataOptions{KID: "enc", USE: jwkset.UseEnc}),
		jwk(rsaKey.Public(), jwkset.JWKMetadataOptions{KID: "good", ALG: jwkset.AlgRS256}))
	a := serveKeys(t, &p)
	wantPass(t, problemOf(t, a, sign(jwt.SigningMethodRS256, rsaKey, object{"kid": "good"}, nil)))
	for token, detail := range map[string]string{
		hs256(object{"kid": "secret"}, nil): "algorithm",
		sign(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, object{"kid": "good"}, nil): "algorithm",
		sign(jwt.SigningMethodPS256, rsaKey, object{"kid": "good"}, nil):                          "algorithm",
		sign(jwt.SigningMethodRS256, short, object{"kid": "good"}, nil):                           "signature",
		sign(jwt.SigningMethodRS256, rsaKey, object{"kid": 7}, nil):                               "well-formed",
		sign(jwt.SigningMethodRS256, short, object{"kid": "short"}, nil):                          "does not publish",
		sign(jwt.SigningMethodES256, ec, object{"kid": "private"}, nil):                           "does not publish",
		sign(jwt.SigningMethodES256, ec, object{"kid": "enc"}, nil):                               "does not publish",
	} {
		wantProblem(t, problemOf(t, a, token), 401, call.Unauthenticated, detail)
	}
}

func TestKeysThatCannotBeHad(t *testing.T) {
	t.Parallel()
	_, token := ecPair("k")
	for cause, handler := range map[string]http.HandlerFunc{
		"status 500":  new(provider).ServeHTTP,
		"a JWK set":   func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"error":"no"}`) },
		"more than":   func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 2*maxJWKS)) },
		"too many":    func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/", http.StatusFound) },
		"leaves HTTP": func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "http://"+r.Host, http.StatusFound) },
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			p := problemOf(t, serveKeys(t, handler), token)
			wantProblem(t, p, 503, call.Unavailable, "issuer")
			if got := p.Cause.Error(); !strings.Contains(got, cause) || strings.Contains(got, "hidden") {
				t.Errorf("the cause is %q", got)
			}
		})
	}
}

// fetchingThrough returns an Authenticator that fetches idp's keys without a socket.
func fetchingThrough(t *testing.T, transport http.RoundTripper) *Authenticator {
	a := trusting(t)
	source := newJWKS(endpoint{url: idp + "/?key=hidden"}, a.cache.Purge, quiet)
	source.client.Transport = transport
	a.issuers[idp] = []*issuer{newIssuer(config.Issuer{Issuer: idp, Audience: "gw"}, source)}
	go source.run(t.Context())
	return a
}

// hanging is a server that never answers.
type hanging struct{}

func (hanging) RoundTrip(r *http.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, r.Context().Err()
}

func TestAFetchOfKeysTimesOut(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		_, token := ecPair("k")
		start := time.Now()
		p := problemOf(t, fetchingThrough(t, hanging{}), token)
		wantProblem(t, p, 503, call.Unavailable, "issuer")
		if waited := time.Since(start); waited != jwksTimeout || !errors.Is(p.Cause, context.DeadlineExceeded) || strings.Contains(p.Cause.Error(), "hidden") {
			t.Errorf("after %v the cause is %q", waited, p.Cause)
		}
	})
}

func TestFetchSchedule(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var p provider
		a := fetchingThrough(t, &p)

		key, token := ecPair("k")
		wantProblem(t, problemOf(t, a, token), 503, call.Unavailable, "issuer")
		p.publish(key)
		time.Sleep(jwksPause)
		wantPass(t, problemOf(t, a, token))

		before := p.fetches.Load()
		for i := range 50 {
			time.Sleep(100 * time.Millisecond)
			_, junk := ecPair(fmt.Sprint(i))
			wantProblem(t, problemOf(t, a, junk), 401, call.Unauthenticated, "does not publish")
		}
		if n := p.fetches.Load() - before; n != 5 {
			t.Errorf("five seconds of junk caused %d fetches", n)
		}

		p.document.Store(nil)
		time.Sleep(3 * jwksInterval)
		wantPass(t, problemOf(t, a, token))
		_, unknown := ecPair("unknown")
		wantProblem(t, problemOf(t, a, unknown), 503, call.Unavailable, "issuer")

		p.publish()
		time.Sleep(jwksInterval - time.Second) // past the next fetch, but not the cache's time
		wantProblem(t, problemOf(t, a, token), 401, call.Unauthenticated, "does not publish")
	})
}
