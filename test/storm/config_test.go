package storm

import (
	"bytes"
	"os"
	"strings"
	"text/template"

	"github.com/toolgw/toolgw/test/rig"
)

// upstream is one of the upstreams in the config. All lead to the storm's one tool.
type upstream struct {
	name string
	mcp  bool
	// edited is set if the config's edits apply to it.
	edited bool
}

var (
	editedHTTP = upstream{name: "http", edited: true}
	editedMCP  = upstream{name: "mcp", mcp: true, edited: true}
	steadyHTTP = upstream{name: "steady-http"}
	steadyMCP  = upstream{name: "steady-mcp", mcp: true}
	// unreachable asks for TLS, which the tool does not speak. Its calls take all that they need,
	// are never sent, and have to give it all back.
	unreachable = upstream{name: "unreachable"}
)

// Each upstream has these tools, but an edited one lacks the last two. All but pay and notify have gates, which take a call down another path: the
// gateway first reserves the action, and records the intent to send in a later commit.
const (
	pay      = "pay"
	refund   = "refund"   // has a limit
	move     = "move"     // has a lock
	transfer = "transfer" // has both, and needs approval
	notify   = "notify"   // is queued while the tool is away
	payout   = "payout"   // is sent by the gateway once it is approved
)

const (
	credentialHeader = "X-Api-Key"
	tenantHeader     = "X-Tenant"
)

// edits are the settings that change how a gateway names an action. Each is on or off.
var edits = []string{"identity", "ignore", "headers", "keys", "name", "credential"}

// config is what one gateway's config is made from.
type config struct {
	Store, Tool string
	// Postgres is empty if the history stays in Redis.
	Postgres string
	// Version differs each time that the config is written. The gateway tells it to a call for /version.
	Version int
	On      map[string]bool // by edit
}

// Budget is the max of every limit, which is never reached.
func (c config) Budget() int { return 1_000_000 + c.Version }

// A lock lasts for its tool's timeout, so that is long enough for a forgotten lock to be found.
var configTemplate = template.Must(template.New("").Parse(`listen: 127.0.0.1:0
secret: ` + rig.Secret + `
admin: {listen: "127.0.0.1:0", operators: {oncall: {token: ` + rig.OperatorToken + `}}}
auth: {jwt: [{issuer: "` + rig.Issuer + `", audience: toolgw, hmac_secret: ` + rig.JWTSecret + `}]}
store: { {{- .Store -}} }
{{with .Postgres}}history: {postgres: "{{.}}"}{{end}}
rules: [{name: version, when: 'tool == "version"', then: deny, message: "(version {{.Version}})"}]
upstreams:
{{- range .Upstreams}}
  {{.Name}}:
    url: {{.URL}}
    {{if .MCP}}protocol: mcp{{end}}
    {{if .On.credential}}headers: {` + credentialHeader + `: credential-of-the-gateway}{{end}}
    hold: 200ms
    timeout: 10s
    breaker: {failures: 5, cooldown: 200ms}
    tools:
      {{- $limits := printf "limits: [{per: agent, window: 24h, max: %d, cost: args.amount}]" $.Budget}}
      {{- $lock := "lock: '{{ args.object }}', timeout: 6h"}}
      {{if and .On.name (not .MCP)}}renamed{{else}}pay{{end}}: { {{- .Tool "pay"}}}
      refund: { {{- .Tool "refund"}}, {{$limits}}}
      move: { {{- .Tool "move"}}, {{$lock}}}
      transfer: { {{- .Tool "transfer"}}, {{$limits}}, {{$lock}}, approval: {when: args.amount == 1}}
      {{- if not .Edited}}
      notify: { {{- .Tool "notify"}}, retries: 0, queue: {for: 24h}}
      payout: { {{- .Tool "payout"}}, approval: {send: true, expires: 24h}}
      {{- end}}
      version: { {{- .Tool "version"}}}
{{- end}}
`))

// upstreamConfig is what the template needs to know of an upstream.
type upstreamConfig struct {
	Name, URL   string
	MCP, Edited bool
	On          map[string]bool
}

func (c config) Upstreams() (all []upstreamConfig) {
	for _, u := range []upstream{editedHTTP, editedMCP, steadyHTTP, steadyMCP, unreachable} {
		next := upstreamConfig{Name: u.name, URL: c.Tool, MCP: u.mcp, Edited: u.edited}
		if u.edited {
			next.On = c.On
		}
		if u == unreachable {
			next.URL = strings.Replace(c.Tool, "http:", "https:", 1)
		}
		all = append(all, next)
	}
	return all
}

// Tool returns the settings that every tool has.
func (u upstreamConfig) Tool(name string) string {
	dedupe := "dedupe: {window: 24h"
	for _, setting := range []struct{ edit, text string }{
		{"identity", "'{{ args.action }}'"}, {"ignore", "[args.note]"}, {"headers", "[" + tenantHeader + "]"}, {"keys", "ignore"},
	} {
		if u.On[setting.edit] {
			dedupe += ", " + setting.edit + ": " + setting.text
		}
	}
	if u.MCP {
		return dedupe + "}, effect: write"
	}
	return dedupe + "}, match: POST /" + name
}

// write replaces a file in one step, because a gateway may read it at any moment.
func (c config) write(path string) error {
	var text bytes.Buffer
	if err := configTemplate.Execute(&text, c); err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", text.Bytes(), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
