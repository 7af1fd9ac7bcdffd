package config

import (
	"strings"
	"testing"
)

func TestErrorsComeTogetherWithPositions(t *testing.T) {
	_, err := Parse([]byte(`listen: 8080
auth: {}
upstreams:
  billing:
    ulr: http://a.test
    timeout: 30
    tools:
      refund:
      search: {match: POST /s, not_run_on: [503, 404]}
`), "c.yaml", "/", Overrides{})
	equal(t, strings.Split(err.Error(), "\n"), []string{
		`c.yaml:1:9: listen: needs a host: write 127.0.0.1:8080 for this machine only, or ":8080" for every interface`,
		`c.yaml:5:5: upstreams.billing: unknown key "ulr"; did you mean "url"?`,
		`c.yaml:6:14: upstreams.billing.timeout: needs a unit, as in 30s; the units are ms, s, m, h, d and w`,
		`c.yaml:8:7: upstreams.billing.tools.refund.match: is required for an HTTP tool, as in "POST /orders/{id}/refunds"`,
		`c.yaml:9:50: upstreams.billing.tools.search.not_run_on[1]: must be from 500 to 599`,
	})
}

func TestEachMistakeGetsOneError(t *testing.T) {
	t.Setenv("EMPTY", "")
	key := long("k")
	up := func(keys string) string { return inUpstream + "    " + keys }
	at := func(url string) string { return "auth: {}\nupstreams: {a: {url: '" + url + "'}}" }
	auth := func(keys string) string { return oneUpstream + "auth: {" + keys + "}" }
	jwt := func(keys string) string { return auth("jwt: [{" + keys + "}]") }
	issuer := "{issuer: i, audience: a, hmac_secret: " + key + "}"
	for _, c := range [][2]string{
		{"", "c.yaml:1:1: the file is empty"},
		{minimal + "audit:\n  mask:\n    - emails\n    - pattern: 'EMP-(x'", "c.yaml:6:16: audit.mask[1].pattern: is not a regular expression in RE2's syntax: missing closing )"},
		{minimal + "audit: {mask: {pattern: '[0-9]*'}}", "audit.mask.pattern: matches the empty string"},
		{minimal + "audit: {mask: [{pattern: ''}]}", "audit.mask[0].pattern: "},
		{minimal + "audit: {mask: [{}]}", "audit.mask[0].pattern: is required"},
		{minimal + "audit: {mask: ['EMP-.+']}", "audit.mask[0]: must be"},
		{"# nothing\n---\n", "the file is empty"},
		{up("methods: [prompts/*]"), "methods: applies only with protocol: mcp"},
		{up("protocol: mcp\n    methods: [prompts/*]"), "methods: applies only where what is not listed is denied"},
		{up("protocol: mcp\n    unlisted: deny\n    methods: [prompts]"), "is not a method; write prompts/*"},
		{up("protocol: mcp\n    unlisted: deny\n    methods: ['*']"), "must be a method"},
		{up("protocol: mcp\n    unlisted: deny\n    methods: [tools/*]"), "allows no tool"},
		{"- a", "must be a mapping with the keys auth and upstreams"},
		{minimal + "---\nlisten: :1", "c.yaml:4:1: a second YAML document"},
		{minimal + "---\n---\nlisten: :1", "a second YAML document"},
		{minimal + "auth: {}", `c.yaml:3:1: duplicate key "auth", first on line 1`},
		{minimal + "store:\n\tdir: d", "c.yaml:4:1: not valid YAML: found character that cannot start any token; the line is indented with a tab"},
		{minimal + "store:\n\u00a0\u00a0dir: d", "c.yaml:4:1: the line is indented with a no-break space"},
		{minimal + "# caf\xe9", "c.yaml:3:6: this byte is not UTF-8, so the file may be Latin-1"},
		{minimal + "# caf\uFFFD", "c.yaml:3:6: this character is not text"},
		{minimal + "# caf\x1b", "c.yaml:3:6: this character is not text"},
		{minimal + "store: {dir: ${D}}", "needs quotes"},
		{up("tools: {t: {match: GET /a/{id}}}"), "needs quotes"},
		{minimal + `store: {dir: "C:\data"}`, "single quotes"},
		{minimal + "secret: !vault x", "YAML tags are not read"},
		{minimal + "secret: !x", "YAML tags are not read"},
		{"```yaml\n" + minimal + "```", "Markdown fence"},
		{"// c\n{\n\"auth\": {}\n}", "a comment starts with #"},
		{"listen:\u00a0a\n" + minimal, "no-break space"},
		{up("headers: {a: b\u00a0c}"), "no-break space"},
		{up("headers: {a: 'Bearer ${EMPTY}'}"), "no credential"},
		{minimal + "audit:\n  file: -", "write - or * in quotes"},
		{minimal + "hosts: *", "write - or * in quotes"},
		{up("headers:\n      a: b\tc"), "has a tab in it"},
		{minimal + "<<: 1", "<< takes a mapping"},
		{minimal + "retries: 1", "it belongs under upstreams.NAME.tools.NAME or under upstreams.NAME"},
		{minimal + "verbosity: high", `unknown key "verbosity"; the keys here are listen, mode, tls,`},
		{up("listen: :1"), "at the top level"},
		{up("keyHeader: K"), `did you mean "key_header"?`},
		{up("fallback: {stal: 1m}"), `did you mean "stale"?`},
		{up("tools:\n      match: /a"), "tools.match: stands where a name should"},
		{"x-d: &d {retries: 11}\nauth: {}\nupstreams: {a: {<<: *d, url: 'http://a'}, b: {<<: *d, url: 'http://b'}}", "c.yaml:1:19: upstreams.a.retries: must be from 0 to 10"},
		{oneUpstream, "auth: is required"},
		{"auth: {}", "upstreams: is required"},
		{"auth: {}\nupstreams: {}", "names no upstream"},
		{"auth: {}\nupstreams: [a]", "must be a mapping of names"},
		{"auth: {}\nupstreams: {a: 'http://a'}", "upstreams.a: must be a mapping, not a single value; its keys are url,"},
		{up("timeout: [1s]"), "must be a single value, not a list"},
		{up("timeout:"), "c.yaml:5:5: upstreams.a.timeout: has no value"},
		{up("timeout: 0"), "must be from 1ms to 1d"},
		{up("retries: 1.5"), "must be a whole number"},
		{up("effect: wirte"), `did you mean "write"?`},
		{up("protocol: grpc"), "must be http or mcp"},
		{auth("anonymous: 2"), "must be true or false"},
		{minimal + "requests: {max_body: 10M}", "must be a size"},
		{minimal + "requests: {max_body: 99999999999999999999999GB}", "must be from 1B to 1GiB"},
		{minimal + "secret: ${NEVER_SET}", "c.yaml:3:9: secret: the environment variable NEVER_SET is not set"},
		{minimal + "secret: ${A", "write $${"},
		{minimal + "secret: ${A:-${B}}", "write $${"},
		{minimal + "secret: ${file:none}", "cannot read /etc/toolgw/none: no such file"},
		{minimal + "secret: [" + key + ", short]", "secret[1]: must be 32 bytes or more"},
		{minimal + "secret: " + key + "\nstore: {redis: '${EMPTY}'}", "store.redis: is empty"},
		{minimal + "secret: " + key + "\nstore: {dir: d, redis: 'redis://r'}", "choose one store"},
		{minimal + "store: {redis: 'redis://r'}", "secret: is required with Redis"},
		{minimal + "secret: " + key + "\nstore: {redis: 'redis://r'}\nhistory: {postgres: 'postgres://u:12/ab@db/d'}", "percent-encoded"},
		{minimal + "secret: " + key + "\nstore: {redis: 'redis://r'}\nhistory: {postgres: 'postgres://u:12?ab@db/d'}", "percent-encoded"},
		{minimal + "store: {lease: 99ms}", "must be from 100ms"},
		{minimal + "listen: http://a:1", "must be HOST:PORT"},
		{minimal + "listen: a:65536", "must be HOST:PORT"},
		{minimal + "listen: localhost:8081", "need different ports"},
		{minimal + "hosts: https://a", "no scheme or path"},
		{minimal + "origins: a.example", "must be a scheme and a host"},
		{minimal + "admin: {operators: {}}", "names no operator"},
		{minimal + "admin: {operators: {o: {token: " + key + ", can: []}}}", "must list view"},
		{auth("api_keys: {a: {key: "+key+"}}") + "\nadmin: {operators: {o: {token: " + key + "}}}", "is the same as admin.operators.o.token"},
		{auth("api_keys: {a: {key: " + key[:15] + "}}"), "must be 16 bytes or more"},
		{auth("api_keys: {a: {key: '" + key + " '}}"), "cannot be sent in a header"},
		{auth("api_keys: {anonymous: {key: " + key + "}}"), "this name is kept"},
		{auth("jwt: [" + issuer + ", " + issuer + "]"), "list an issuer once"},
		{jwt("audience: a, hmac_secret: " + key), "auth.jwt[0].issuer: is required"},
		{jwt("issuer: i, hmac_secret: " + key), "audience: is required"},
		{jwt("issuer: toolgw, audience: a, hmac_secret: " + key), "the gateway's own"},
		{jwt("issuer: 'toolgw:key', audience: a, hmac_secret: " + key), "the gateway's own"},
		{jwt("issuer: i, audience: a"), "needs exactly one of"},
		{jwt("issuer: i, audience: a, jwks_url: 'https://a', hmac_secret: " + key), "needs exactly one of"},
		{jwt("issuer: i, audience: a, hmac_secret: " + key[:31]), "must be 32 bytes or more"},
		{jwt("issuer: i, audience: a, tls: {}, hmac_secret: " + key), "applies only to jwks_url"},
		{at("a.test:9000"), "needs a scheme"},
		{at("ftp://a.test"), "must be an http or https URL"},
		{at("http://a.test:99999"), "must be an http or https URL"},
		{at("http://u:p@a.test"), "use headers"},
		{at("http://a.test/?k=a b"), "has a space in its query"},
		{at("http://a.test/#f"), "#fragment"},
		{"auth: {}\nupstreams: {a.b: {url: 'http://a'}}", "an upstream's name"},
		{inUpstream + "  b: {url: 'http://b', path: /A/}", "is the same mount as that of upstreams.a"},
		{up("path: a"), "must be a plain path"},
		{up("path: /a/../b"), "must be a plain path"},
		{up("tools: {a b: {match: /a}}"), "a tool's name"},
		{up("tools: {t: {match: 'GET /a/:id'}}"), "write {id} in place of :id"},
		{up("tools: {t: {match: 'GET /{a}'}, u: {match: 'GET /{b}'}}"), `fits the same calls as the tool "t"`},
		{up("headers: {a b: c}"), "not a valid header name"},
		{up(`headers: {a: "b\nc"}`), "line break"},
		{up("headers: {x-a: b, X-A: c}"), "is set twice"},
		{up("headers: {connection: close}"), "cannot be set"},
		{up("headers: {content-length: 1}"), "cannot be set"},
		{up("key_header: toolgw-run\n    tools: {t: {match: /t}}"), "cannot be set"},
		{up("headers: {k: v}\n    key_header: K"), "has a fixed value"},
		{up("fallback: {url: 'http://b', stale: 1m}"), "needs exactly one of"},
		{up("fallback: {stale: 1m, headers: {a: b}}"), "applies only to a url fallback"},
		{up("fallback: {static: {body: [007]}}"), "JSON has no such number"},
		{up("fallback: {static: {status: 204, body: a}}"), "has no body"},
		{up("fallback: {static: {content_type: json}}"), "must be a media type"},
		{up("tools: {t: {match: /t, effect: write, fallback: {static: {}}}}"), "answer only reads"},
		{up("tools: {t: {match: /t, effect: idempotent, fallback: {stale: 1m}}}"), "answer only reads"},
		{up("redact: card"), "must be a path such as"},
		{up("redact: args..a"), "a dot with no name"},
		{up("redact: args.a, args.b"), "must be one path"},
		{up("redact: args.items[*].sku"), "passes through arrays"},
		{up("dedupe: {ignore: result.a}"), "must be a part of the call"},
		{up("dedupe: {ignore: headers.x-a, headers: X-A}"), "is also in dedupe.ignore"},
	} {
		wantError(t, "/etc/toolgw", c[0], Overrides{}, c[1])
	}
}

func TestMessagesHoldNoSecret(t *testing.T) {
	const word = "Hunter2Hunter2Hunter2"
	t.Setenv("S", word)
	texts := []string{
		minimal + "secret: [" + word,
		minimal + "secret: " + long(word) + "\nsecret: " + long(word),
		minimal + "store: {redis: 'redis://:" + word + "%zz@r'}",
		minimal + "tls: {cert_file: '${S}', key_file: '-----BEGIN " + word + "'}",
		oneUpstream + "auth: {api_keys: {a: {key=" + word + "}}}",
		oneUpstream + "auth: {api_keys: {a: {key: a," + word + "}}}",
		oneUpstream + "auth: {api_keys: {" + word + ": bot}}",
		inUpstream + "    headers: {Authorization Bearer " + word + "}",
		inUpstream + "    headers: ['Authorization: " + word + "']",
		inUpstream + "    headers: {A: \"" + word + "\\n" + word + "\"}",
		inUpstream + "    fallback: [{url: 'http://u:" + word + "@a'}, {url: 'http://a?k=" + word + "'}, {url: 'http://u:" + word + "'}]",
	}
	for _, start := range []string{"", "*", "&", "!", ">", "|", "@", "`", "%", `"`, `"\q`, "'", "{", "${", "${.", "a: ", "- ", "? "} {
		texts = append(texts, minimal+"secret: "+start+word)
	}
	for _, key := range []string{"url", "timeout", "retries", "effect", "path", "redact", "dedupe", "not_run_on", "tls", "secret"} {
		texts = append(texts, "auth: {}\nupstreams: {a: {"+key+": '${S}'}}")
	}
	for _, text := range texts {
		if _, err := Parse([]byte(text), "c.yaml", "/", Overrides{}); err == nil || strings.Contains(err.Error(), "unter2") {
			t.Errorf("for:\n%s\ngot: %v", text, err)
		}
	}
}
