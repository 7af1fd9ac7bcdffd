package config

import (
	"fmt"
	"testing"
)

func TestAuthorizationServers(t *testing.T) {
	t.Parallel()
	const (
		issuers    = "jwt: [{issuer: 'https://idp.example', audience: a}, {issuer: 'spiffe://example.org', audience: a, jwks_url: 'https://k.example'}]"
		introspect = "introspection: {client_id: c, client_secret: s, audience: a, url: 'https://sso.example%s'}"
	)
	for auth, want := range map[string]string{
		"":      "[]",
		issuers: "[https://idp.example]",
		issuers + ", authorization_servers: ['https://login.example']":                "[https://login.example]",
		fmt.Sprintf(introspect, "/oauth2/introspect"):                                 "[https://sso.example]",
		fmt.Sprintf(introspect, "/realms/r/protocol/openid-connect/token/introspect"): "[https://sso.example/realms/r]",
	} {
		cfg, err := Parse([]byte("auth: {"+auth+"}\nupstreams: {api: {url: 'https://api.example'}}"), "toolgw.yaml", t.TempDir(), Overrides{})
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(cfg.Auth.AuthorizationServers); got != want {
			t.Errorf("%s: got %s, want %s", auth, got, want)
		}
	}
}
