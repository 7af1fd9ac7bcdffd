package config

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/internal/call"
)

func TestCounterpartOfAnMCPTool(t *testing.T) {
	t.Parallel()
	const text = `
auth: {}
upstreams:
  shop:
    url: https://shop.example
    protocol: mcp
    unlisted: allow
    concurrency: {max: 5}
    tools: {pay: {fallback: [{upstream: spare}]}, ship: {}}
  spare: {url: "https://spare.example", protocol: mcp}
  mail: {url: "https://mail.example", protocol: mcp}
  all: {merge: [{upstream: shop}, {upstream: mail}]}`
	parse := func(text string) *Config {
		cfg, err := Parse([]byte(text), "toolgw.yaml", t.TempDir(), Overrides{})
		if err != nil {
			t.Fatal(err)
		}
		return cfg
	}
	was := parse(text)
	for _, tc := range []struct {
		tool, via, old, replacement string
		found                       bool
	}{
		{"pay", "all", "mail.example", "post.example", true},
		{"pay", "", "ship: {}", "ship: {lock: a}", true},
		{"pay", "", "max: 5", "max: 6", true},
		{"Wipe", "", "ship: {}", "send: {}", true},
		{"pay", "", "{upstream: shop}, ", "", true},
		{"pay", "all", "{upstream: shop}, ", "", false},
		{"pay", "", "max: 5", "max: 4", false},
		{"pay", "", "spare.example", "other.example", false},
		{"pay", "", "unlisted: allow", "pin: true", false},
		{"ship", "", "ship: {}", "send: {}", false},
		{"ship", "", "ship: {}", "ship: {approval: {watch: {tool: look}}}", false},
		{"Wipe", "", "ship: {}", "wipe: {}", false},
	} {
		now := parse(strings.Replace(text, tc.old, tc.replacement, 1))
		var want *Tool
		if tc.found {
			want = now.Upstream("shop").Tool(tc.tool)
		}
		if now.Counterpart(was, was.Upstream("shop").Tool(tc.tool), &call.Call{Tool: tc.tool, Via: tc.via}) != want {
			t.Errorf("%+v: wrong counterpart", tc)
		}
	}
}

func TestCounterpartNeedsTheSameClientCertificate(t *testing.T) {
	t.Parallel()
	const text = `
auth: {}
upstreams:
  api:
    url: https://api.example
    tls: {cert_file: client.crt, key_file: client.key}
    tools:
      look: {match: GET /orders, fallback: [{static: {body: {orders: []}}}]}
      pay: {match: POST /pay, undo: {request: POST /refunds, args: {id: "{{ result.id }}"}}}`
	dir := t.TempDir()
	renew := func() *Config {
		cert, key := selfSigned()
		writeFile(t, filepath.Join(dir, "client.crt"), cert)
		writeFile(t, filepath.Join(dir, "client.key"), key)
		return parseIn(t, dir, text, Overrides{})
	}
	was, unchanged, renewed := renew(), parseIn(t, dir, text, Overrides{}), renew()
	for name, c := range map[string]*call.Call{"look": {Method: "GET", Path: "/orders"}, "pay": {Method: "POST", Path: "/pay"}} {
		tool := was.Upstreams[0].Listed(name)
		equal(t, unchanged.Counterpart(was, tool, c) != nil, true)
		equal(t, renewed.Counterpart(was, tool, c) != nil, false)
	}
}
