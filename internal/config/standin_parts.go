package config

import (
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgw/toolgw/internal/redact"
)

// Each replace method reads the original node n, and adds to its copy, out, harmless
// settings in place of those that were left out.

func (c *copier) replaceGateway(out, n *node) {
	out.put("listen", "127.0.0.1:0")
	out.put("admin.listen", "127.0.0.1:0")
	out.put("admin.operators.drill-operator.token", c.canary())
	out.put("secret", c.canary())
	out.put("store.dir", "store")
	out.put("store.lease", "1s")
	out.put("approvals.max_pending", "10000")
	if n.has("store") && n.at("store").has("redis") {
		c.note("an embedded store stood for Redis; whether your Redis keeps what it acknowledged was not tried")
	}
	if paths, ok := n.find("policies"); ok {
		for _, path := range paths.value.asList() {
			out.at("rules").add(c.policyRules(path)...)
		}
	}
}

func (c *copier) replaceProxy(out, n *node) {
	if !n.has("proxy") || !n.at("proxy").has("others") {
		return
	}
	others := n.at("proxy").at("others")
	switch c.out.Others = Others(c.fill(others, reflect.TypeFor[string](), `default:"deny"`)); c.out.Others {
	case OthersDeny:
		return
	case OthersPass, OthersGuard:
	default:
		c.report.add(origin{position: others.position, path: "proxy.others"}, "must be deny, pass or guard")
		return
	}
	name := "other-hosts"
	for out.at("upstreams").has(name) {
		name += "-proxied"
	}
	c.out.OthersName = name
	given := &node{position: others.position, kind: mappingKind}
	given.put("url", c.base)
	if c.out.Others == OthersPass {
		given.put("unlisted", "deny")
	} else {
		c.note(name + " stood for the hosts that proxy.others: guard serves; a rule that names one of them was not tried")
	}
	*out.at("upstreams").at(name) = *c.copy(given, reflect.TypeFor[fileUpstream](), "")
}

// policyRules returns copies of the rules in a policy file. It reports their mistakes with
// positions in that file.
func (c *copier) policyRules(path *node) []*node {
	at, name := origin{position: path.position, path: "policies"}, c.fill(path, reflect.TypeFor[string](), "")
	full := c.filler.folder.path(name)
	data, err := readFile(full)
	if err != nil {
		c.report.add(at, "cannot read %s: %v", full, err)
		return nil
	}
	home := c.filler.folder.beside(full)
	inner := &copier{report: newReport(full), out: c.out, filler: filler{folder: home}}
	root := parseDocument(data, policyKeys, inner.report)
	if root != nil {
		root = inner.copy(root, reflect.TypeFor[policyFile](), "")
		if policy := decodeDocument[policyFile](newDecoder(home, inner.report), root, policyKeys); policy != nil {
			appendRules(inner.report, Admin{}, nil, policy.Rules) // only to report their mistakes
		}
	}
	if err := inner.report.err(); err != nil {
		c.report.add(at, "has mistakes:\n%v", err)
		return nil
	}
	return root.at("rules").asList()
}

func (c *copier) replaceAuth(out, n *node) {
	out.put("jwt.issuer", "drill")
	out.put("jwt.audience", "drill")
	out.put("jwt.hmac_secret", c.canary())
	for _, part := range []string{"agent", "user", "run", "scopes"} {
		out.put("jwt.claims."+part, "drill_"+part)
	}
	if n.has("authzen") {
		c.note("auth.authzen was not asked, and may deny calls that were let through here")
	}
}

// replaceServer replaces the address and the credentials of an upstream or a fallback.
func (c *copier) replaceServer(out, n *node) {
	if n.has("url") || n.has("command") || n.has("handler") {
		c.servers++
		out.put("url", c.base+"/"+strconv.Itoa(c.servers))
	}
	if n.has("command") {
		out.put("protocol", "mcp")
	}
	if headers, ok := n.find("headers"); ok {
		for _, h := range headers.value.entries {
			if publicHeader.MatchString(h.key) {
				continue
			}
			if strings.Contains(h.value.text, "{{") {
				c.note("headers with {{ }} had a fixed value; the real gateway denies a call whose caller leaves one empty")
			}
			scheme, _ := redact.CutScheme("", h.value.text)
			out.at("headers").at(h.key).set(strings.TrimSpace(scheme + " " + c.canary()))
		}
	}
	if n.has("oauth") {
		out.put("headers.Authorization", "Bearer "+c.canary())
	}
}

func (n *node) has(key string) bool {
	_, ok := n.find(key)
	return ok
}

// at returns the value of a key, and adds the key if it is missing.
func (n *node) at(key string) *node {
	if !n.has(key) {
		n.entries = append(slices.Clip(n.entries), entry{n.position, key, &node{position: n.position, kind: nullKind}})
	}
	if n.kind == nullKind {
		n.kind = mappingKind
	}
	e, _ := n.find(key)
	return e.value
}

func (n *node) set(text string) { *n = node{position: n.position, kind: scalarKind, text: text} }

// add appends items to a list, which may have been written as its one item.
func (n *node) add(items ...*node) {
	old := *n
	*n = node{position: n.position, kind: listKind, items: slices.Concat(old.asList(), items)}
}

// put sets the value at a dotted path.
func (n *node) put(path, text string) {
	for key := range strings.SplitSeq(path, ".") {
		n = n.at(key)
	}
	n.set(text)
}

// appendNode appends n as JSON, which the config loader reads back as the same value.
func appendNode(out []byte, n *node) []byte {
	switch n.kind {
	case nullKind:
		return append(out, "null"...)
	case listKind:
		out = append(out, '[')
		for i, item := range n.items {
			out = appendNode(appendComma(out, i), item)
		}
		return append(out, ']')
	case mappingKind:
		out = append(out, '{')
		for i, e := range n.entries {
			out = appendNode(append(appendString(appendComma(out, i), e.key), ": "...), e.value)
		}
		return append(out, '}')
	default:
		if n.isString() {
			return appendString(out, n.text)
		}
		return append(out, n.text...)
	}
}
