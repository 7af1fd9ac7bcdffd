package config

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"
)

const keptSettings = " allow effect run retries key_header key_lifetime not_run_on is_error fallback dedupe redact"

// ProbeHeader tells the drill's servers which of its calls a request belongs to.
const ProbeHeader = "X-Drill-Probe"

// ToolHeader names the tool that a call of the drill is for. A StandIn has it in each upstream's
// dedupe.headers, so that the drill of delete_note does not take back the write of create_note.
const ToolHeader = "X-Drill-Tool"

// keptKeys lists the only keys that a StandIn copies from a config. A key that is added to
// the config later is left out until someone lists it here, so a drill cannot reach a real
// server by accident.
//
// Limits, locks, breakers, pins and waits would be safe to copy. They are left out because
// they only hold calls back, and the drill of one tool could then block another's.
var keptKeys = map[reflect.Type]string{
	reflect.TypeFor[file]():          "mode requests audit auth rules approvals upstreams",
	reflect.TypeFor[policyFile]():    "rules",
	reflect.TypeFor[fileRequests]():  "max_body max_depth max_stored",
	reflect.TypeFor[fileAudit]():     "retention mask",
	reflect.TypeFor[fileMask]():      "pattern",
	reflect.TypeFor[fileAuth]():      "anonymous",
	reflect.TypeFor[fileRule]():      "name when then stage message",
	reflect.TypeFor[fileApprovals](): "expires",
	reflect.TypeFor[fileUpstream]():  "protocol merge path mode unlisted tools drop_headers sigv4" + keptSettings,
	reflect.TypeFor[fileSigV4]():     "service",
	reflect.TypeFor[fileMember]():    "upstream prefix",
	reflect.TypeFor[fileTool]():      "match when schema approval verify undo" + keptSettings,
	reflect.TypeFor[fileSchema]():    "args result",
	reflect.TypeFor[fileApproval]():  "when expires watch",
	reflect.TypeFor[fileSideCall]():  "upstream request tool args",
	reflect.TypeFor[fileUndo]():      "upstream request tool args before",
	reflect.TypeFor[fileWatch]():     "upstream request tool args",
	reflect.TypeFor[fileVerify]():    "upstream request tool args done not_run after result tries",
	reflect.TypeFor[fileFallback]():  "tool upstream stale static",
	reflect.TypeFor[fileStatic]():    "status body content_type",
	reflect.TypeFor[fileDedupe]():    "window by keys ignore headers identity sets repeat answer",
}

// StandIn is a copy of a config for toolgw drill. It decides calls as the original does,
// but has none of its addresses, programs, credentials or output files. Its store is a
// folder beside the file that Text is saved in.
//
// It has one operator, and one JWT issuer whose tokens name their caller in the claims
// drill_agent, drill_user, drill_run and drill_scopes.
type StandIn struct {
	Config *Config
	Text   []byte
	// Canaries are the random values that replace credentials, so that a leak can be
	// found.
	Canaries []string
	// Notes say where the copy may decide differently from the original.
	Notes []string
	// Others is the original's proxy.others, or empty. The copy is never a proxy, because it could then
	// reach a real host. With pass or guard it has one more upstream, named OthersName, which stands for
	// those hosts. With guard that has the defaults, and with pass it denies every call.
	Others     Others
	OthersName string
}

// copier copies a config's nodes for a StandIn. The copies keep their positions, so that
// errors point into the original file.
type copier struct {
	report  *report
	out     *StandIn
	filler  filler
	base    string
	servers int
}

// LoadStandIn reads a config and returns its StandIn, whose servers are at base/1, base/2
// and so on. It reads no credential, so their variables need not be set.
func LoadStandIn(in Input, base string) (*StandIn, error) {
	data, home, err := in.read()
	if err != nil {
		return nil, err
	}
	r := newReport(in.Name())
	c := &copier{report: r, out: &StandIn{}, filler: filler{folder: home}, base: base}
	root := parseDocument(data, requiredKeys, r)
	if root == nil {
		return nil, r.err()
	}
	root = c.copy(root, reflect.TypeFor[file](), "")
	f := decodeFile(root, home, r)
	if f == nil {
		return nil, r.err()
	}
	c.out.Config, err = build(f, home, Overrides{}, r)
	if err != nil {
		return nil, err
	}
	c.out.Text = appendNode(nil, root)
	return c.out, nil
}

// copy copies a node that should hold a t. A node of the wrong shape is copied as it is,
// so that the decoder reports it.
func (c *copier) copy(n *node, t reflect.Type, tag reflect.StructTag) *node {
	out := *n
	out.items, out.entries = nil, nil
	shape, inner := shapeOf(t), t
	if shape == listShape || shape == namedShape {
		inner = valueType(t.Elem())
	}
	switch {
	case shape == listShape && n.kind != listKind:
		return c.copy(n, inner, tag)
	case shape == structShape && n.kind != scalarKind: // a single word may be its shorthand
		c.copyKeys(&out, n, t)
		return &out
	}
	out.text = c.fill(n, t, tag)
	for _, item := range n.items {
		out.items = append(out.items, c.copy(item, inner, tag))
	}
	for _, e := range n.entries {
		out.entries = append(out.entries, entry{e.position, e.key, c.copy(e.value, inner, tag)})
	}
	return &out
}

func (c *copier) copyKeys(out, n *node, t reflect.Type) {
	keys, kept := keysOf(t), strings.Fields(keptKeys[t])
	for _, e := range n.entries {
		switch i := slices.IndexFunc(keys, func(k key) bool { return k.name == e.key }); {
		case i < 0:
			out.entries = append(out.entries, e)
		case slices.Contains(kept, e.key):
			out.entries = append(out.entries, entry{e.position, e.key, c.copy(e.value, keys[i].typ, keys[i].tag)})
		}
	}
	switch t {
	case reflect.TypeFor[file]():
		c.replaceGateway(out, n)
		c.replaceProxy(out, n)
	case reflect.TypeFor[fileAuth]():
		c.replaceAuth(out, n)
	case reflect.TypeFor[fileUpstream]():
		c.replaceServer(out, n)
		if !out.has("merge") {
			out.put("hold", "0")
			out.put("breaker.failures", "0")
			out.at("dedupe").at("headers").add(&node{position: n.position, kind: scalarKind, text: ToolHeader})
		}
	case reflect.TypeFor[fileSigV4]():
		out.put("region", "drill")
		// Without keys of its own, the copy would take the real ones from the AWS variables.
		out.put("access_key_id", c.canary())
		out.put("secret_access_key", c.canary())
	case reflect.TypeFor[fileFallback]():
		c.replaceServer(out, n)
	case reflect.TypeFor[fileApproval](), reflect.TypeFor[fileRule]():
		if n.has("by") || n.has("count") {
			c.note("one operator approved in place of those that by and count ask for")
		}
	case reflect.TypeFor[fileWatch]():
		if n.has("upstream") { // it gets none of the agent's headers
			out.put("headers."+ProbeHeader, fmt.Sprintf("{{ headers[%q] }}", strings.ToLower(ProbeHeader)))
		}
		if n.has("select") {
			c.note("a watch was bound to all of its object; whether its select names the right part was not tried")
		}
	case reflect.TypeFor[fileSchema]():
		for _, e := range out.entries {
			if e.value.isString() && slices.Contains(kept, e.key) {
				e.value.text = inDir(escapeReferences(c.filler.folder.dir), e.value.text)
			}
		}
	}
}

var reference = regexp.MustCompile(`\$?\$\{[^}]*\}`)

// fill replaces each ${} now, because the gateway that runs the copy gets no environment
// variables.
func (c *copier) fill(n *node, t reflect.Type, tag reflect.StructTag) string {
	return reference.ReplaceAllStringFunc(n.text, func(text string) string {
		value, _, err := c.filler.fill(text)
		if inside := text[2 : len(text)-1]; err != nil && !variable.MatchString(inside) && !strings.HasPrefix(inside, "file:") {
			return text // it is malformed, and the decoder will say so
		}
		if err != nil {
			value = sampleValueFor(t, tag)
			c.note(fmt.Sprintf("%s has no value here, so %s stood for it; set it to drill the real setting", text, value))
		}
		return escapeReferences(value)
	})
}

// sampleValueFor returns a value that a key accepts, for a ${} that has none. The last
// resort is a number, because that is valid in CEL both inside and outside quotes.
func sampleValueFor(t reflect.Type, tag reflect.StructTag) string {
	word, _, _ := strings.Cut(tag.Get("enum"), ",")
	if t == reflect.TypeFor[time.Duration]() {
		word = "1h"
	}
	return cmp.Or(tag.Get("default"), word, "500")
}

func escapeReferences(text string) string { return strings.ReplaceAll(text, "${", "$${") }

func (c *copier) note(text string) {
	if !slices.Contains(c.out.Notes, text) {
		c.out.Notes = append(c.out.Notes, text)
	}
}

func (c *copier) canary() string {
	value := strings.ToLower("canary" + rand.Text())
	c.out.Canaries = append(c.out.Canaries, value)
	return value
}
