package config

import "testing"

func TestReferencesBetweenUpstreams(t *testing.T) {
	const others = "auth: {}\nupstreams:\n  m: {url: 'http://m.test', protocol: mcp}\n  h: {url: 'http://h.test'}\n  all: {merge: [{upstream: m}]}\n  a: "
	const server = "{url: 'http://a.test', protocol: mcp, "
	for text, want := range map[string]string{
		"{merge: []}":                                               "lists no member",
		"{merge: [{upstream: x}]}":                                  "names no upstream",
		"{merge: [{upstream: h}]}":                                  "protocol: mcp",
		"{merge: [{upstream: all}]}":                                "names a merged upstream",
		"{merge: [{upstream: m}, {upstream: m}]}":                   "is a member already",
		"{merge: [{upstream: m, prefix: 'a b'}]}":                   "letters, digits",
		"{merge: [{upstream: m}], protocol: http}":                  "must be mcp",
		"{merge: [{upstream: m}], url: 'http://a.test'}":            "a.url: cannot stand beside merge",
		"{merge: [{upstream: m}], allow: 'false'}":                  "a.allow: cannot stand beside merge",
		server + "fallback: [{upstream: a}]}":                       "names its own upstream",
		server + "tools: {t: {fallback: [{upstream: all}]}}}":       "names a merged upstream",
		server + "fallback: [{upstream: m, url: 'http://b.test'}]}": "cannot stand beside upstream",
		"{url: 'http://a.test', fallback: [{upstream: m}]}":         "applies only with protocol: mcp",
	} {
		wantError(t, "/etc/toolgw", others+text, Overrides{}, want)
	}
}
