package scaffold

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	maxOperations = 100_000
	maxHops       = 32
)

var (
	methods    = []string{"get", "put", "post", "delete", "options", "head", "patch", "trace", "query"}
	pathFields = []string{"$ref", "summary", "description", "servers", "parameters"}
	methodName = regexp.MustCompile(`^[A-Z][A-Z-]{0,31}$`)
	keyHeader  = regexp.MustCompile(`(?i)^(x[-_])?([a-z]{1,20}[-_])?idempoten(cy|ce|t)[-_]?(key|token|id)$|^paypal-request-id$`)
	titleNoise = regexp.MustCompile(`(?i)'s\b|\b(the|official|spec|rest|restful|http|api|apis|openapi|swagger|specification|documentation|v?\d+(\.\d+)*)\b`)
)

// api is an OpenAPI or Swagger document that is being read into a plan.
type api struct {
	plan *plan
	root *node
	// brokenRefs holds the $refs that lead nowhere and have a note already.
	brokenRefs map[string]bool
}

// operation is one method of one path.
type operation struct {
	*node
	method, path string
	item         *node
}

func (o operation) String() string { return o.method + " " + o.path }

// FromOpenAPI writes a config for an OpenAPI 3 or Swagger 2 document. baseURL, if it is
// not empty, replaces the document's servers.
func FromOpenAPI(from io.Reader, baseURL string) (*Result, error) {
	a := &api{plan: newPlan(), brokenRefs: map[string]bool{}}
	var err error
	a.root, err = a.plan.read(from)
	if err != nil {
		return nil, err
	}
	if a.root.get("paths") == nil && serverList(a.root) != nil {
		return nil, errors.New("this is a list of MCP servers; use --mcp-config")
	}
	operations := a.operations()
	if len(operations) == 0 {
		return nil, a.plan.failure("found no operation under paths; is this an OpenAPI 3 or Swagger 2 document?")
	}
	if version := cmp.Or(a.root.get("openapi"), a.root.get("swagger")).String(); !strings.HasPrefix(version, "2") && !strings.HasPrefix(version, "3") {
		a.plan.note("the document does not say that it is OpenAPI 3 or Swagger 2; it was read as if it were")
	}
	if len(a.root.get("webhooks").fields()) > 0 {
		a.plan.note("webhooks were left out: they are calls from the API, not to it")
	}

	title := strings.Fields(titleNoise.ReplaceAllString(a.root.get("info", "title").String(), " "))
	name := upstreamName(strings.Join(title[:min(len(title), 2)], " "), "api")
	agent := "Then change these on the agent's side, and take the API's own credential away from it:\n\n"
	for _, s := range a.servers(operations, baseURL) {
		tools := a.tools(s.operations)
		if len(tools) == 0 {
			continue
		}
		u := &upstream{name: a.plan.upstreamNames.unique(name), tools: tools}
		if err := a.setURL(u, s.url, baseURL); err != nil {
			return nil, err
		}
		a.addCredentials(u, s.operations)
		a.plan.upstreams = append(a.plan.upstreams, u)
		agent += fmt.Sprintf("  base URL:  %s/%s   (in place of %s)\n", gatewayURL, u.name, u.url)
	}
	if len(a.plan.upstreams) == 0 {
		return nil, a.plan.failure("no operation has a path that can be matched")
	}
	a.shrinkToFit()
	return a.plan.result(agent + "  header:    Authorization: Bearer TOKEN   (or Toolgw-Token: TOKEN)\n")
}

func (a *api) operations() (all []operation) {
	for _, path := range a.root.get("paths").fields() {
		if strings.HasPrefix(path.name, "x-") {
			continue
		}
		if len(all) >= maxOperations {
			a.plan.note("%s and the paths after it were left out: there are over %d operations", path.name, maxOperations)
			break
		}
		item := a.resolve(path.node)
		if !item.is(objectKind) {
			a.plan.note("%s was left out: it is not a path item", path.name)
			continue
		}
		if item != path.node { // the fields beside a $ref count too
			item = &node{kind: objectKind, members: slices.Concat(item.members, path.members)}
		}
		all = append(all, a.operationsOf(path.name, item)...)
	}
	return all
}

func (a *api) operationsOf(path string, item *node) (all []operation) {
	add := func(m member) {
		o := operation{a.resolve(m.node), strings.ToUpper(m.name), path, item}
		if !o.is(objectKind) || !methodName.MatchString(o.method) {
			a.plan.note("%s was left out: it is not an operation", o)
			return
		}
		all = append(all, o)
	}
	for _, m := range item.fields() {
		switch {
		case item.get(m.name) != m.node:
			a.plan.note("%s has %s twice; the last was read", path, m.name)
		case slices.Contains(methods, strings.ToLower(m.name)):
			add(m)
		case m.name == "additionalOperations":
			for _, more := range m.fields() {
				add(more)
			}
		case !slices.Contains(pathFields, m.name) && !strings.HasPrefix(m.name, "x-"):
			a.plan.note("%s of %s was left out: it is not a method", m.name, path)
		}
	}
	return all
}

// resolve follows $refs within the document. For one that leads to another file, to
// nothing or in a circle, it adds a note and returns nil.
func (a *api) resolve(n *node) *node {
	var ref string
	for range maxHops {
		if !n.get("$ref").is(scalarKind) {
			return n
		}
		ref = n.get("$ref").text
		pointer, local := strings.CutPrefix(ref, "#")
		if !local {
			return a.noteBrokenRef(withoutCredentials(ref), "is in another file, which is never read; bundle the document into one")
		}
		n = a.at(pointer)
		if n == nil {
			return a.noteBrokenRef(ref, "points to nothing")
		}
	}
	return a.noteBrokenRef(ref, "goes round in a circle")
}

func (a *api) noteBrokenRef(ref, why string) *node {
	if !a.brokenRefs[ref] {
		a.brokenRefs[ref] = true
		a.plan.note("$ref %s %s", ref, why)
	}
	return nil
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// at returns the node that a JSON pointer names, or nil.
func (a *api) at(pointer string) *node {
	if decoded, err := url.PathUnescape(pointer); err == nil {
		pointer = decoded
	}
	if !strings.HasPrefix(pointer, "/") {
		return nil
	}
	n := a.root
	for step := range strings.SplitSeq(pointer[1:], "/") {
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(n.items()) {
			n = n.members[i].node
		} else {
			n = n.get(pointerEscapes.Replace(step))
		}
	}
	return n
}

// keyHeader returns the idempotency header that an operation declares, if any.
func (a *api) keyHeader(o operation) string {
	for _, owner := range []*node{o.node, o.item} {
		for _, item := range owner.get("parameters").items() {
			parameter := a.resolve(item.node)
			name := parameter.get("name").String()
			if parameter.get("in").String() == "header" && keyHeader.MatchString(name) && !strings.HasPrefix(strings.ToLower(name), "toolgw") {
				return name
			}
		}
	}
	return ""
}
