package authz

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

func TestTokenForAResourceIsValidThereAndOnlyThere(t *testing.T) {
	t.Parallel()
	cfg := must(config.Parse([]byte(`
auth: {}
hosts: [gw.example, "edge.example:8443", "*"]
upstreams:
  shop: {url: "https://shop.example/v1/mcp", protocol: mcp}
  mail: {url: "https://mail.example", protocol: mcp}
  rest: {url: "https://rest.example", path: /shop/rest}`), "toolgw.yaml", t.TempDir(), config.Overrides{}))
	entry := hmacIdP
	entry.Audience = "https://apps.example/tools"
	jwts := trusting(t, entry)
	opaque, o := introspecting(t, 0)
	opaque.introspector.cfg.Audience = entry.Audience
	listener := net.TCPAddrFromAddrPort(netip.MustParseAddrPort("127.0.0.1:8080"))

	for aud, want := range map[string]string{
		"https://apps.example/tools":       "shop mail rest journal",
		"https://apps.example/tools/mail":  "mail",
		"https://apps.example/toolsy/mail": "",
		"https://apps.example/mail":        "",

		"http://127.0.0.1:8080/shop":     "shop",
		"http://localhost:8080/shop/":    "shop",
		"https://GW.example/shop/mcp":    "shop",
		"https://gw.example:443/shop?a":  "shop",
		"http://gw.example:8080/mail":    "mail",
		"https://edge.example:8443/mail": "mail",
		"https://gw.example/shop/rest":   "rest",
		"https://gw.example":             "shop mail",

		"http://127.0.0.1:8081/shop":            "",
		"https://other.example/shop":            "",
		"https://other.example":                 "",
		"https://gw.example:9443/shop":          "",
		"https://edge.example/shop":             "",
		"https://gw.example/other/shop":         "",
		"https://gw.example/shopping":           "",
		"https://gw.example/shop/../mail":       "",
		"https://gw.example/shop/rest/orders":   "",
		"https://gw.example@other.example/shop": "",
		"ftp://gw.example/shop":                 "",
		"/shop":                                 "",
	} {
		o.answer = fmt.Sprintf(`{"active":true,"sub":"bot","aud":%q}`, aud)
		for token, a := range map[string]*Authenticator{hs256(nil, object{"aud": []string{"other", aud}}): jwts, "opaque": opaque} {
			var valid []string
			for _, place := range []string{"shop", "mail", "rest", "journal"} {
				offered := call.Credential{Token: token, Upstream: strings.TrimPrefix(place, "journal"), Listener: listener}
				if _, p := a.Authenticate(t.Context(), cfg, offered); p != nil {
					wantProblem(t, p, 401, call.Unauthenticated, "wrong audience")
				} else {
					valid = append(valid, place)
				}
			}
			if got := strings.Join(valid, " "); got != want {
				t.Errorf("%.6s… for %s is valid at %q, want %q", token, aud, got, want)
			}
		}
	}
}
