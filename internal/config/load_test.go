package config

import (
	"encoding/base64"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/config/secret"
)

func TestDefaults(t *testing.T) {
	equal(t, parse(t, minimal), &Config{
		Listen:     "127.0.0.1:8080",
		Requests:   Requests{MaxBody: 10 << 20, MaxDepth: 200, ReadTimeout: 5 * time.Second, MaxStored: 1 << 20, MaxCalls: 4096, MaxBuffered: 256 << 20, MaxUpload: 1 << 30, MaxSpooled: 4 << 30, MaxConnections: 16384},
		Audit:      Audit{Retention: 30 * 24 * time.Hour, MaxPayload: 16 << 10},
		Admin:      Admin{Listen: "127.0.0.1:8081"},
		Store:      Store{Dir: "/etc/toolgw/toolgw-data", FollowReplicas: true, Lease: 10 * time.Second},
		Approvals:  Approvals{MaxPending: 100},
		Deliveries: Deliveries{MaxQueued: 250_000, MaxBytes: 512 << 20},
		Runs:       Runs{Keep: 7 * 24 * time.Hour, MaxKept: 256 << 20},
		Policy:     Policy{Version: "d506c572340c738d", Text: "upstreams:\n  a: {}\n"},
		Upstreams: []*Upstream{{
			Name: "a", URL: must(url.Parse("http://a.test")), Mount: "/a", LongestWindow: 24 * time.Hour, Concurrency: Concurrency{Queue: 100},
			Unlisted: &Tool{
				Timeout: time.Minute, Hold: 3 * time.Second, RetryHold: time.Minute, Guessed: true, Retries: 2, KeyLifetime: time.Hour, Loop: Loop{10, 5 * time.Minute},
				Breaker:  Breaker{Name: "a", Failures: 5, Cooldown: 10 * time.Second},
				Dedupe:   Dedupe{By: ByContent, Repeat: RepeatToken},
				Approval: Approval{Expires: 72 * time.Hour},
			},
		}},
	})
}

func TestTopLevelKeys(t *testing.T) {
	for _, name := range []string{"NEW", "OLD", "ONCALL", "VIEWER", "BOT", "HMAC"} {
		t.Setenv(name, long(name))
	}
	got := parse(t, oneUpstream+`
listen: localhost:1
hosts: GW.example
origins: [https://App.example:443/, "http://b.example:3000", "*"]
secret: ["${NEW}", "${OLD}"]
requests: {max_body: 1.5MB, max_depth: 9, read_timeout: 1m, max_stored: 2048}
audit: {retention: 1w, file: logs/audit.jsonl, mask: phones}
store: {redis: "redis://u:p%40ss@r.test/0?sentinel_password=watch", allow_eviction: true, lease: 100ms}
admin:
  listen: "[::1]:2"
  operators: {oncall: {token: "${ONCALL}"}, viewer: {token: "${VIEWER}", can: view}}
auth:
  anonymous: yes
  api_keys: {bot: {key: "${BOT}", scopes: [read:orders, a:b:c, v:1]}}
  jwt:
    - {issuer: i, audience: x, hmac_secret: "${HMAC}", claims: {agent: a, user: u, run: r, scopes: s}}
    - {issuer: j, audience: y, jwks_url: "https://j.test/keys/?p=1"}
`)
	got.Upstreams = nil
	variables := Variables{}
	for _, name := range []string{"BOT", "HMAC", "NEW", "OLD", "ONCALL", "VIEWER"} {
		variables[name] = secret.New(long(name))
	}
	equal(t, got, &Config{
		Variables:  variables,
		Listen:     "localhost:1",
		Hosts:      []string{"gw.example"},
		Origins:    []string{"https://app.example", "http://b.example:3000", "*"},
		Secrets:    secrets(long("NEW"), long("OLD")),
		Known:      secrets(long("BOT"), long("HMAC"), long("NEW"), long("OLD"), long("ONCALL"), long("VIEWER"), "p@ss", "watch"),
		Requests:   Requests{MaxBody: 1_500_000, MaxDepth: 9, ReadTimeout: time.Minute, MaxStored: 2048, MaxCalls: 4096, MaxBuffered: 256 << 20, MaxUpload: 1 << 30, MaxSpooled: 4 << 30, MaxConnections: 16384},
		Audit:      Audit{Retention: 7 * 24 * time.Hour, File: "/etc/toolgw/logs/audit.jsonl", MaskPhones: true, MaxPayload: 16 << 10},
		Store:      Store{Redis: secret.New("redis://u:p%40ss@r.test/0?sentinel_password=watch"), FollowReplicas: true, AllowEviction: true, Lease: 100 * time.Millisecond},
		Approvals:  Approvals{MaxPending: 100},
		Deliveries: Deliveries{MaxQueued: 250_000, MaxBytes: 512 << 20},
		Runs:       Runs{Keep: 7 * 24 * time.Hour, MaxKept: 256 << 20},
		Policy:     Policy{Version: "d506c572340c738d", Text: "upstreams:\n  a: {}\n"},
		Admin: Admin{Listen: "[::1]:2", Operators: []Operator{
			{Name: "oncall", Token: secret.New(long("ONCALL")), Can: []Permission{View, Approve, Operate}},
			{Name: "viewer", Token: secret.New(long("VIEWER")), Can: []Permission{View}},
		}},
		Auth: Auth{
			Anonymous: true,
			APIKeys:   []APIKey{{"bot", secret.New(long("BOT")), []string{"read:orders", "a:b:c", "v:1"}}},
			Issuers: []Issuer{
				{Issuer: "i", Audience: "x", HMACSecret: secret.New(long("HMAC")), Claims: Claims{"a", "u", "r", "s"}},
				{Issuer: "j", Audience: "y", JWKSURL: "https://j.test/keys/?p=1"},
			},
		},
	})
}

func TestLoadStartsPathsAtTheFile(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	writeFile(t, "conf/c.yaml", minimal+"secret: ${file:s}\nstore: {dir: data}\naudit: {file: '-'}")
	writeFile(t, "conf/s", long("s")+"\n")
	c := must(Load(Input{File: "conf/c.yaml"}, Overrides{}))
	equal(t, c.Store.Dir, filepath.Join(dir, "conf/data"))
	equal(t, c.Secrets, secrets(long("s")))
	equal(t, c.Audit.File, "-")
	equal(t, must(Load(Input{File: "conf/c.yaml"}, Overrides{Dir: "d"})).Store.Dir, filepath.Join(dir, "d"))

	_, err := Load(Input{File: "none.yaml"}, Overrides{})
	equal(t, err.Error(), "cannot read none.yaml: no such file or directory")
}

func TestOverrides(t *testing.T) {
	c := parseIn(t, "/", minimal+"listen: :1\nadmin: {listen: ':2'}\nstore: {dir: d}",
		Overrides{Listen: "127.0.0.1:0", AdminListen: "127.0.0.1:0", Redis: "redis://r.test", Secret: long("env")})
	equal(t, []string{c.Listen, c.Admin.Listen, c.Store.Dir, c.Store.Redis.Reveal()}, []string{"127.0.0.1:0", "127.0.0.1:0", "", "redis://r.test"})
	equal(t, c.Secrets, secrets(long("env")))
	equal(t, c.Warnings, nil)

	c = parseIn(t, "/", minimal+"store: {redis: 'redis://r.test'}\nsecret: "+long("file"), Overrides{Dir: "/d", Secret: long("env")})
	equal(t, c.Store, Store{Dir: "/d", FollowReplicas: true, Lease: 10 * time.Second})
	equal(t, c.Secrets, secrets(long("file")))

	for want, o := range map[string]Overrides{
		"--listen: needs a host":              {Listen: "80"},
		"--admin-listen: agents (":            {AdminListen: ":8080"},
		"--redis: cannot stand beside --dir":  {Dir: "d", Redis: "redis://r.test"},
		"--redis: must be a URL":              {Redis: "r.test:6379", Secret: long("s")},
		"secret: is required with Redis":      {Redis: "redis://r.test"},
		"TOOLGW_SECRET: must be 32 bytes":     {Secret: "short"},
		"TOOLGW_SECRET: must be one secret w": {Secret: long("a") + "," + long("b")},
	} {
		wantError(t, "/", minimal, o, want)
	}
}

func TestForUpstream(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	c := must(ForUpstream("http://a.test/v1/", Overrides{}))
	want := parseIn(t, dir, "auth: {anonymous: true}\nupstreams: {default: {url: 'http://a.test/v1', path: /}}", Overrides{})
	equal(t, c, want)
	equal(t, c.Upstreams[0].Mount, "")

	c = must(ForUpstream("http://a.test", Overrides{Listen: ":9"}))
	equal(t, c.Warnings, []string{"--listen: anonymous callers are accepted on :9, which is not loopback: anyone who can reach it can use the upstreams"})

	_, err := ForUpstream("localhost:9000", Overrides{})
	equal(t, err.Error(), "--upstream: needs a scheme: start it with http:// or https://")
}

func TestWarnings(t *testing.T) {
	jwks := func(url string) string { return "auth: {jwt: {issuer: i, audience: a, jwks_url: '" + url + "'}}" }
	for text, want := range map[string]string{
		"listen: 0.0.0.0:1\nauth: {anonymous: true}": "c.yaml:2:9: listen: anonymous callers",
		"admin: {listen: ':1'}\nauth: {}":            "c.yaml:2:17: admin.listen: the admin API is on :1",
		jwks("http://idp.test/k"):                    "auth.jwt.jwks_url: is plain http",
		jwks("http://[::1]:1/k"):                     "",
		"listen: 0.0.0.0:1\nauth: {}":                "",
	} {
		got := strings.Join(parse(t, oneUpstream+text).Warnings, "\n")
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s\n got: %s\nwant: %s", text, got, want)
		}
	}
}

func TestKnownHeaderValues(t *testing.T) {
	t.Setenv("PIECE", "piece-1")
	basic := func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }
	for headers, want := range map[string][]string{
		"{Authorization: Bearer value-1}":                                             {"Bearer value-1", "value-1"},
		"{Cookie: 'a=${PIECE};b=2'}":                                                  {"a=piece-1;b=2", "piece-1"},
		"{X-A: Basic " + basic("me:pass:1") + "}":                                     {"Basic " + basic("me:pass:1"), basic("me:pass:1"), "pass:1"},
		"{X-A: Basic " + basic("user-key:") + "}":                                     {"Basic " + basic("user-key:"), basic("user-key:"), "user-key"},
		"{X-A: short, X-B: longer}":                                                   {"longer"},
		"{Accept-Language: '${PIECE}', Host: a.bc}":                                   nil,
		"{stripe-version: 2024-01-01, user-agent: agent/1, content-type: text/plain}": nil,
	} {
		equal(t, parse(t, inUpstream+"    headers: "+headers).Known, secrets(want...))
		equal(t, parse(t, inUpstream+"    fallback: {url: 'http://b.test', headers: "+headers+"}").Known, secrets(want...))
	}
}
