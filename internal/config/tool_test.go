package config

import (
	"net/url"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config/route"
	"github.com/toolgw/toolgw/internal/config/secret"
)

func TestToolsInherit(t *testing.T) {
	u := parse(t, inUpstream+`
    headers: {x-api-version: 2.10}
    effect: read
    timeout: 5s
    hold: 0
    retries: 1
    key_header: idempotency-key
    not_run_on: 503
    breaker: {failures: 3, cooldown: 1s}
    fallback: [{url: "http://b.test/"}, {stale: 5m}]
    dedupe: {window: 1h, by: key, ignore: [args.note, "query.a.b[]"], headers: x-tenant}
    redact: [args.a.*.b, headers.x-d]
    tools:
      inherits: {match: /*}
      writes: {match: POST /w, effect: write}
      overrides.all:
        match: GET /o/{id}
        timeout: 1s
        hold: 2s
        retries: 0
        key_header: ""
        not_run_on: []
        breaker: {failures: 0}
        fallback: [{url: "http://c.test", headers: {x-c: c}}, {url: "http://d.test", headers: {}}]
        dedupe: {window: 3d, repeat: never, answer: notice, ignore: []}
        redact: result
`).Upstreams[0]

	headers := map[string]secret.Text{"X-Api-Version": secret.New("2.10")}
	base := Tool{
		Effect: call.Read, Timeout: 5 * time.Second, Retries: 1, KeyHeader: "Idempotency-Key", KeyLifetime: time.Hour, NotRunOn: []int{503},
		Loop:      Loop{10, 5 * time.Minute},
		Breaker:   Breaker{"a", 3, time.Second},
		Fallbacks: []Fallback{{URL: must(url.Parse("http://b.test")), Headers: headers}, {Stale: 5 * time.Minute}},
		Dedupe: Dedupe{
			Window: time.Hour, By: ByKey, Repeat: RepeatToken, Headers: []string{"X-Tenant"},
			Ignore: Paths{Args: [][]string{{"note"}}, Query: []string{"a.b[]"}},
		},
		Redact:   Paths{Args: [][]string{{"a", "*", "b"}}, Headers: []string{"X-D"}},
		Approval: Approval{Expires: 72 * time.Hour},
	}
	inherits, writes := base, base
	inherits.Name, inherits.Match = "inherits", must(route.Parse("/*"))
	writes.Name, writes.Match = "writes", must(route.Parse("POST /w"))
	writes.Effect, writes.Fallbacks = call.Write, base.Fallbacks[:1]
	overrides := Tool{
		Name: "overrides.all", Match: must(route.Parse("GET /o/{id}")),
		Effect: call.Read, Timeout: time.Second, Hold: 2 * time.Second, RetryHold: 2 * time.Second, Loop: base.Loop, Approval: base.Approval,
		Breaker: Breaker{"a.overrides.all", 0, time.Second}, KeyLifetime: time.Hour,
		Fallbacks: []Fallback{
			{URL: must(url.Parse("http://c.test")), Headers: map[string]secret.Text{"X-C": secret.New("c")}},
			{URL: must(url.Parse("http://d.test"))},
		},
		Dedupe: Dedupe{Window: 72 * time.Hour, By: ByKey, Repeat: RepeatNever, Answer: AnswerNotice, Headers: []string{"X-Tenant"}},
		Redact: Paths{Args: base.Redact.Args, Headers: base.Redact.Headers, Result: [][]string{{}}},
	}
	base.Borrowed = overrides.Redact
	equal(t, u, &Upstream{
		Name: "a", URL: must(url.Parse("http://a.test")), Mount: "/a", Headers: headers,
		Tools: []*Tool{&overrides, &writes, &inherits}, Unlisted: &base, DenyUnlisted: true, LongestWindow: 72 * time.Hour,
		Concurrency: Concurrency{Queue: 100},
	})
	for _, tool := range append(u.Tools, u.Unlisted) {
		if tool.Upstream != u {
			t.Errorf("the tool %q does not point to its upstream", tool.Name)
		}
	}
}

func TestUnlisted(t *testing.T) {
	for keys, deny := range map[string]bool{
		"": false, "unlisted: deny": true, "tools: {}": true, "tools:": true, "tools: {t: {match: /t}}\n    unlisted: allow": false,
	} {
		if got := parse(t, inUpstream+"    "+keys).Upstreams[0].DenyUnlisted; got != deny {
			t.Errorf("with %q, DenyUnlisted = %v", keys, got)
		}
	}
}

func TestMountsAndBaseURLs(t *testing.T) {
	var got [][2]string
	for _, u := range parse(t, `
auth:
upstreams:
  root: {url: "HTTP://a.test/", path: /}
  v1: {url: "https://a.test:8443/api/v1//", protocol: http}
  deep: {url: "http://[::1]:1/a%2Fb%2F/", path: /v1/deep/}
`).Upstreams {
		got = append(got, [2]string{u.Mount, u.URL.String()})
	}
	equal(t, got, [][2]string{{"/v1/deep", "http://[::1]:1/a%2Fb%2F"}, {"/v1", "https://a.test:8443/api/v1"}, {"", "http://a.test"}})
}

func TestStatic(t *testing.T) {
	t.Setenv("WHO", `"me"`)
	const numbers = "[9007199254740993,123456789012345678901234567890,1.10,1e400,-0]"
	for text, want := range map[string]Static{
		"{status: 204}":                          {204, "", nil},
		"{status: 503, body: down}":              {503, "text/plain; charset=utf-8", []byte("down")},
		"{body: '12', content_type: text/csv}":   {200, "text/csv", []byte("12")},
		"{body: [a:b, c: d, {e: f}]}":            {200, "application/json", []byte(`["a:b",{"c":"d"},{"e":"f"}]`)},
		"{body: 12}":                             {200, "application/json", []byte("12")},
		"{body: " + numbers + "}":                {200, "application/json", []byte(numbers)},
		"{body: {z: [], a: {}, 1: '${WHO}'}}":    {200, "application/json", []byte(`{"z":[],"a":{},"1":"\"me\""}`)},
		"{body: [True, ~, no, '1', 2024-01-01]}": {200, "application/json", []byte(`[true,null,"no","1","2024-01-01"]`)},
	} {
		equal(t, parse(t, inUpstream+"    fallback: {static: "+text+"}").Upstreams[0].Unlisted.Fallbacks[0].Static, &want)
	}
}

func TestEachMistakeInAnOperationGetsOneError(t *testing.T) {
	two := func(a, b string) string {
		return inUpstream + "    tools:\n      a: {match: POST /rpc" + a + "}\n      b: {match: POST /rpc" + b + "}\n"
	}
	const stop = `, when: 'args.method == "stop"'`
	for _, c := range [][2]string{
		{two("", ""), "tell them apart with when"},
		{two(stop, stop), "tell them apart with when"},
		{two("", ", when: 'args.method =='"), "b.when: "},
		{withRefund("when: result.ok"), "no result yet"},
		{withRefund("when: agent"), "must give true or false"},
		{withRefund(`when: 'params.id == "1"'`), "has no {id}"},
		{withRefund(`when: 'tool == "t"'`), "cannot read tool or effect"},
		{withRefund("failed_when: status"), "must give true or false"},
		{withRefund("unknown_when: stauts == 202"), "undeclared"},
		{inUpstream + "    protocol: mcp\n    tools:\n      t: {when: 'true'}\n", "t.when: "},
	} {
		wantError(t, "/", c[0], Overrides{}, c[1])
	}
}
