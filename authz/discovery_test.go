package authz

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

// site serves documents by their URL, without a socket.
type site map[string]string

func (s site) RoundTrip(r *http.Request) (*http.Response, error) {
	var p provider
	if document, ok := s[r.URL.String()]; ok {
		p.document.Store(&document)
	}
	return p.RoundTrip(r)
}

func configuration(issuer, keys string) string {
	return fmt.Sprintf(`{"issuer":%q,"jwks_uri":%q}`, issuer, keys)
}

func TestDiscoveryDocuments(t *testing.T) {
	t.Parallel()
	const plain = "http://idp.example"
	for _, c := range []struct{ issuer, document, fault string }{
		{idp, configuration(idp, "https://keys.example/k"), ""},
		{idp + "/realm/", configuration(idp+"/realm/", idp), ""},
		{plain, configuration(plain, plain+":81/k"), ""},
		{idp, configuration(idp+"/", idp), "is for the issuer"},
		{idp, configuration(idp, plain), "not https"},
		{plain, configuration(plain, "http://keys.example"), "not https"},
		{idp, configuration(idp, "/k"), "no usable"},
		{idp, configuration(idp, "https://u@idp.example"), "no usable"},
		{idp, "<html>", "not an OpenID"},
		{idp, configuration(idp, idp) + strings.Repeat(" ", maxJWKS), "more than"},
	} {
		client := &http.Client{Transport: site{strings.TrimSuffix(c.issuer, "/") + discoveryPath: c.document}}
		_, err := discover(t.Context(), client, c.issuer)
		if (err == nil) != (c.fault == "") || !strings.Contains(fmt.Sprint(err), c.fault) {
			t.Errorf("%.100s: got %v, want %q", c.document, err, c.fault)
		}
	}
}

func TestDiscoveryFollowsKeysThatMove(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const home, first, second = idp + discoveryPath, `{"keys":[],"n":1}`, `{"keys":[],"n":2}`
		s, l := site{idp + "/1": first, idp + "/2": second}, locator{issuer: idp}
		want := func(when, document string) {
			t.Helper()
			if _, got, err := l.fetchKeys(t.Context(), &http.Client{Transport: s}); string(got) != document {
				t.Fatalf("%s: got %q, %v; want %q", when, got, err, document)
			}
		}
		want("no document", "")
		s[home] = configuration(idp, idp+"/1")
		want("retried", first)
		delete(s, home)
		time.Sleep(discoveryInterval)
		want("discovery is down", first)
		s[home] = configuration(idp, idp+"/2")
		want("moved", second)
		s[home] = configuration(idp, idp+"/1")
		want("within the hour", second)
		delete(s, idp+"/2")
		want("gone", "")
		want("after a failure", first)
	})
}

func TestHangingDiscoveryHoldsUpNoOtherIssuer(t *testing.T) {
	t.Parallel()
	asked, release := make(chan struct{}, 8), make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		asked <- struct{}{}
		<-release
		w.WriteHeader(http.StatusBadGateway)
	}))
	defer server.Close()
	a := trusting(t, config.Issuer{Issuer: server.URL, Audience: "gw"}, hmacIdP)
	<-asked
	wantPass(t, problemOf(t, a, hs256(nil, nil)))
	close(release)
	p := problemOf(t, a, sign(jwt.SigningMethodRS256, rsaKey, nil, object{"iss": server.URL}))
	wantProblem(t, p, 503, call.Unavailable, "no answer")
	if !strings.Contains(p.Cause.Error(), "discovery: it answered with status 502") {
		t.Error(p.Cause)
	}
}

func TestDiscoveryOfOAuthMetadata(t *testing.T) {
	t.Parallel()
	for address, issuer := range map[string]string{
		idp + "/.well-known/oauth-authorization-server":        idp,
		idp + "/.well-known/oauth-authorization-server/tenant": idp + "/tenant/",
		idp + "/.well-known/openid-configuration/tenant":       idp + "/tenant",
		idp + "/tenant/.well-known/oauth-authorization-server": idp + "/tenant",
	} {
		// A web app answers every unknown path with its page.
		s := site{strings.TrimSuffix(issuer, "/") + discoveryPath: "<html>", address: configuration(issuer, idp+"/k")}
		if keys, err := discover(t.Context(), &http.Client{Transport: s}, issuer); keys != idp+"/k" {
			t.Errorf("%s: got %q, %v", address, keys, err)
		}
	}
}
