package test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/upstream/signin"
	"github.com/toolgw/toolgw/test/idp"
	"github.com/toolgw/toolgw/test/rig"
)

// describedAPI checks a gateway's admin API against the OpenAPI description that it serves.
type describedAPI struct {
	t        *testing.T
	g        *rig.Gateway
	compiler *jsonschema.Compiler
	token    string
	// untried are the operations that have not yet succeeded, as METHOD PATH.
	untried map[string]bool
}

func newDescribedAPI(t *testing.T, g *rig.Gateway) *describedAPI {
	a := &describedAPI{t: t, g: g, compiler: jsonschema.NewCompiler(), token: rig.OperatorToken, untried: map[string]bool{}}
	document := a.parse(a.send("GET", "/v1/openapi.json", "").Body).(map[string]any)
	for path, operations := range document["paths"].(map[string]any) {
		for method := range operations.(map[string]any) {
			a.untried[strings.ToUpper(method)+" "+path] = true
		}
	}
	// The description lets answers gain new fields. This test is stricter, so that it fails
	// for a field that is not described.
	for _, schema := range document["components"].(map[string]any)["schemas"].(map[string]any) {
		schema.(map[string]any)["additionalProperties"] = schema.(map[string]any)["properties"] == nil
	}
	a.compiler.AssertFormat()
	rig.Equal(t, "adding the description", a.compiler.AddResource("urn:admin", document), nil)
	return a
}

func (a *describedAPI) parse(text string) any {
	a.t.Helper()
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if err != nil {
		a.t.Fatalf("%v in %.200s", err, text)
	}
	return value
}

func (a *describedAPI) send(method, path, body string) rig.Reply {
	request, err := http.NewRequestWithContext(a.t.Context(), method, a.g.AdminURL+path, strings.NewReader(body))
	if err != nil {
		a.t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+a.token)
	return rig.Send(a.t, request)
}

// schema returns the schema at a place in the description.
func (a *describedAPI) schema(place ...string) *jsonschema.Schema {
	a.t.Helper()
	pointer := "urn:admin#"
	for _, step := range place {
		pointer += "/" + strings.NewReplacer("/", "~1", "{", "%7B", "}", "%7D").Replace(step)
	}
	schema, err := a.compiler.Compile(pointer)
	if err != nil {
		a.t.Fatalf("%v is not described: %v", place, err)
	}
	return schema
}

func (a *describedAPI) validate(text string, place ...string) {
	a.t.Helper()
	if err := a.schema(place...).Validate(a.parse(text)); err != nil {
		a.t.Errorf("%v: %v\nin %.600s", place, err, text)
	}
}

// check makes a request that must succeed, and validates both the request and its answer. fill
// is the value of the path's parameter, or a query string.
func (a *describedAPI) check(operation, fill, body string) string {
	a.t.Helper()
	method, path, _ := strings.Cut(operation, " ")
	target := path + fill
	if strings.Contains(path, "{") {
		target = strings.NewReplacer("{id}", fill, "{version}", fill).Replace(path)
	}
	reply := a.send(method, target, body)
	if reply.Status/100 != 2 || strings.Contains(reply.Body, `"items":[]`) {
		a.t.Fatalf("%s: want something to validate; got %d %s", operation, reply.Status, reply.Body)
	}
	delete(a.untried, operation)
	at := []string{"paths", path, strings.ToLower(method)}
	if body != "" {
		a.validate(body, append(at, "requestBody", "content", "application/json", "schema")...)
	}
	mediaType := httpio.MediaType(reply.Header)
	at = append(at, "responses", strconv.Itoa(reply.Status))
	if mediaType == "application/json" {
		a.validate(reply.Body, append(at, "content", mediaType, "schema")...)
	} else if !strings.HasSuffix(path, "z") { // /healthz and /readyz refer to a shared response.
		a.schema(append(at, "content", mediaType)...)
	}
	return reply.Body
}

// first checks a list, and returns its first item's id.
func (a *describedAPI) first(operation, query string) string {
	a.t.Helper()
	var page admin.Page[admin.Resolution]
	if err := json.Unmarshal([]byte(a.check(operation, query, "")), &page); err != nil {
		a.t.Fatal(err)
	}
	return page.Items[0].ID
}

func TestAdminAnswersFitTheirDescription(t *testing.T) {
	t.Parallel()
	tool, server := rig.NewTool(t, nil), rig.NewMCPServer(t, rig.Sessions, nil)
	hosted := newHostedServer(t, idp.MCP{})
	g := rig.Start(t, rig.Config{Top: fmt.Sprintf(`upstreams:
  tracker: {url: %[3]q, protocol: mcp}
  trial: {url: %[1]q, path: /api/trial, mode: observe, allow: "false"}
  shop: {url: %[2]q, protocol: mcp, pin: true}
  api:
    url: %[1]q
    hold: 10ms
    tools:
      refund: {match: POST /refunds, undo: {request: "DELETE /refunds/{{ result.id }}"}}
      mail: {match: POST /mail, queue: {for: 1h}}
      send: {match: POST /send, approval: {watch: {request: GET /draft}}}`, tool.URL, server.URL, hosted.URL)})
	rig.Equal(t, "the description without a token", adminStatus(t, g, "/v1/openapi.json", ""), 401)
	a := newDescribedAPI(t, g)

	done := g.Call("POST", "/refunds?a=b", refund, "Toolgw-Run: r1").WantFresh(201)
	g.Call("POST", "/unlisted", refund, "Toolgw-Run: r1").WantProblem(403, "denied")
	g.Call("POST", "/refunds", refund, "Authorization:").WantProblem(401, "unauthenticated")
	g.Call("POST", "/trial/x", refund).WantFresh(201)
	tool.Answer(rig.JSON(200, `{"text":"the same on every read"}`))
	for _, decision := range []string{"approve", "deny"} {
		g.Call("POST", "/send", `{"to":"`+decision+`"}`, "Toolgw-Run: r1", "Toolgw-Reason: asked to").WantProblem(428, "approval_pending")
		id := a.first("GET /v1/approvals", "")
		a.check("GET /v1/approvals/{id}", id, "")
		a.check("POST /v1/approvals/{id}/"+decision, id, `{"reason":"seen"}`)
	}
	a.check("GET /v1/calls/{id}", done.CallID(), "")
	a.check("GET /v1/journal", "?run=r1", "")
	journal, _, _ := strings.Cut(a.check("GET /v1/journal/snapshot", "?run=r1", ""), "\n")
	a.validate(journal, "components", "schemas", "CaseFile")
	for line := range strings.Lines(a.check("POST /v1/rollback", "", `{"run":"r1","dry_run":false}`)) {
		a.validate(line, "components", "schemas", "Progress")
	}

	tool.Answer(rig.JSON(429, `{}`))
	g.Call("POST", "/mail", refund).WantProblem(409, "queued")
	queued := a.first("GET /v1/deliveries", "")
	a.check("GET /v1/calls/{id}", queued, "")
	a.check("POST /v1/calls/{id}/cancel", queued, `{"reason":"test"}`)

	tool.Answer(rig.Drop)
	g.Call("POST", "/refunds", refund).WantProblem(502, "outcome_unknown")
	a.check("POST /v1/calls/{id}/resolve", a.first("GET /v1/calls", "?outcome=unknown"), `{"outcome":"done"}`)

	agent := rig.Connect(t, g.URL+"/shop", rig.Sessions, nil)
	agent.ToolNames()
	server.Add(&mcp.Tool{Name: "refund", Description: "Changed."}, nil)
	agent.ToolNames()
	a.check("GET /v1/pins/show", "?id=shop.refund", "")
	digest := rig.Rows[admin.Pin](g, "pins", "show", "shop.refund")[0].Offered.Digest
	a.check("POST /v1/pins/accept", "", fmt.Sprintf(`{"id":"shop.refund","digest":%q}`, digest))

	var attempt signin.Attempt
	begun := a.check("POST /v1/logins/{id}/begin", "tracker", `{"redirect_uri":"http://127.0.0.1:1/callback"}`)
	rig.Equal(t, "reading the attempt", json.Unmarshal([]byte(begun), &attempt), nil)
	a.check("POST /v1/logins/{id}/finish", "tracker", fmt.Sprintf(`{"ticket":%q,"query":%q}`, attempt.Ticket, hosted.provider.Login(attempt.URL, "ann").RawQuery))
	a.check("GET /v1/logins", "", "")
	a.check("POST /v1/logins/{id}/logout", "tracker", `{}`)

	a.check("POST /v1/tokens", "", `{"agent":"a","user":"u","run":"r","scopes":["s"],"ttl":"1h"}`)
	var launch admin.Launch
	rig.Equal(t, "reading the launch", json.Unmarshal([]byte(a.check("POST /v1/launches", "", `{"agent":"a","run":"r2","program":"p"}`)), &launch), nil)
	a.token = launch.LeaseKey
	a.check("POST /v1/launches/renew", "", `{"started":true}`)
	a.check("POST /v1/launches/end", "", `{"status":137,"signal":"SIGKILL"}`)
	a.token = rig.OperatorToken
	a.check("POST /v1/revoke", "", `{"kind":"agent","name":"a","reason":"test"}`)
	a.check("POST /v1/restore", "", `{"kind":"agent","name":"a"}`)
	a.check("POST /v1/console-links", "", `{}`)
	a.check("POST /v1/backup", "", `{}`)
	a.check("POST /v1/store/accept", "", `{}`)
	a.check("POST /v1/store/detach", "", `{}`)
	a.check("GET /v1/policies/{version}", "current", "")
	a.validate(a.send("GET", "/v1/calls/none", "").Body, "components", "responses", "Refusal", "content", "application/problem+json", "schema")
	for _, operation := range slices.Sorted(maps.Keys(a.untried)) { // these need no input
		a.check(operation, "", "")
	}
}
