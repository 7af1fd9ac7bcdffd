package test

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/cli/drill"
	"github.com/toolgw/toolgw/test/rig"
)

type drilled struct {
	findings map[string]drill.Finding
	output   string
	exit     int
}

// drillIn writes files to dir and drills the toolgw.yaml among them, with only the given
// environment. A drill starts its own program six times, so it runs without the race detector.
func drillIn(t *testing.T, dir string, files map[string]string, env []string, flags ...string) drilled {
	t.Helper()
	return drillWith(t, rig.CommandBinary(), dir, files, env, flags...)
}

func drillWith(t *testing.T, binary, dir string, files map[string]string, env []string, flags ...string) drilled {
	t.Helper()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.CommandContext(t.Context(), binary, append([]string{"drill", "--config", "toolgw.yaml"}, flags...)...)
	var stdout, stderr bytes.Buffer
	scratch := t.TempDir()
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, append(env, "TMPDIR="+scratch, rig.QuickExit), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Errorf("the drill left %s behind", left[0].Name())
	}
	d := drilled{findings: map[string]drill.Finding{}, output: stdout.String() + stderr.String(), exit: cmd.ProcessState.ExitCode()}
	for line := range bytes.Lines(stdout.Bytes()) {
		if f := (drill.Finding{}); json.Unmarshal(line, &f) == nil {
			d.findings[f.ID] = f
		}
	}
	return d
}

func drillConfig(t *testing.T, config string, flags ...string) drilled {
	t.Helper()
	return drillIn(t, t.TempDir(), map[string]string{"toolgw.yaml": config}, nil, flags...)
}

// expect checks the exit status and some findings. Each line is a finding's id, its verdict
// and, optionally, words that its reason or its fix must contain.
func (d drilled) expect(t *testing.T, exit int, lines ...string) {
	t.Helper()
	rig.Equal(t, "exit status", d.exit, exit)
	for _, line := range lines {
		id, rest, _ := strings.Cut(line, " ")
		verdict, words, _ := strings.Cut(rest, " ")
		if f := d.findings[id]; string(f.Verdict) != verdict || !strings.Contains(fmt.Sprint(f.Spots), words) {
			t.Errorf("want %s, got %+v", line, f)
		}
	}
	if t.Failed() {
		t.Log(d.output)
	}
}

func TestDrillFailsUntilTheNamedFixIsMade(t *testing.T) {
	t.Parallel()
	const config = `
auth: {}
upstreams:
  watched: {url: "http://127.0.0.1:1", mode: %s, tools: {pay: {match: POST /pay, approval: {}, schema: {args: {required: [amount]}}}}}
  api:
    url: http://127.0.0.1:1
    tools:
      charge: {match: POST /charges, dedupe: {by: %s}}
      refund: {match: POST /refunds, effect: %s, schema: {args: {required: [amount]}}}
      brief: {match: POST /briefs, dedupe: {window: %s}, schema: {args: {required: [amount]}}}
      send_draft: {match: "POST /drafts/{id}/send", approval: {%s}}
  mail:
    command: [mail-server]
    tools:
      post: {dedupe: {by: %[2]s}}
      send_draft: {approval: {%[6]s}}
`
	// Both drills try many tools at once, over HTTP and MCP, so they get the race detector.
	run := func(config string) drilled {
		d := drillWith(t, rig.Binary(), t.TempDir(), map[string]string{"toolgw.yaml": config}, nil, "--json")
		rig.Equal(t, "the drill reports a race", strings.Contains(d.output, "DATA RACE"), false)
		return d
	}
	run(fmt.Sprintf(config, "observe", "key", "read", "1ms", "", "")).expect(t, 1,
		"watched.pay/crash fails mode: enforce", "watched.pay/lost_response fails mode: enforce",
		"watched.pay/changed_draft fails mode: enforce", "watched.pay/revocation holds",
		"api.charge/crash fails required_key", "api.charge/lost_response fails required_key", "mail.post/lost_response fails required_key",
		"api.refund/lost_response fails effect: write", "api.brief/crash fails dedupe.window",
		"api.send_draft/changed_draft fails approval.watch", "mail.send_draft/changed_draft fails approval.watch")

	fixed := fmt.Sprintf(config, "enforce", "required_key", "write", "1h",
		`watch: {request: "GET /drafts/{{ params.id }}"}`, `watch: {tool: get_draft, args: {id: "{{ args.id }}"}}`)
	run(fixed).expect(t, 0,
		"watched.pay/lost_response holds", "watched.pay/changed_draft holds", "api.charge/lost_response holds", "mail.post/lost_response holds",
		"api.refund/lost_response holds", "api.brief/lost_response holds", "api.charge/crash weak add verify",
		"api.send_draft/changed_draft holds", "mail.send_draft/changed_draft holds", "mail.post/audit holds", "mail.post/revocation holds")
}

func TestDrillOfConditionsOnSteps(t *testing.T) {
	t.Parallel()
	d := drillConfig(t, `
auth: {}
upstreams:
  api:
    url: http://127.0.0.1:1
    unlisted: deny
    tools:
      pay: {match: POST /pay, allow: '!steps.exists(s, s.tool == "pay")'}
      close: {match: POST /close, allow: 'steps.exists(s, s.tool == "pay")'}
`, "--json")
	d.expect(t, 0, "api.pay/lost_response holds", "api.pay/crash weak add verify", "api.close/crash not_tried no earlier step")
	// The drill rewords a payout as soon as the gateway that died in the middle of it is back.
	rig.Equal(t, "a payout is made twice", strings.Contains(d.output, "done twice"), false)
}

func TestDrillNamesWeakSpots(t *testing.T) {
	t.Parallel()
	drillConfig(t, `
auth: {anonymous: true}
upstreams:
  open: {url: "http://127.0.0.1:1"}
  api:
    url: http://127.0.0.1:1
    tools:
      keyed: {match: POST /keyed, key_header: Idempotency-Key}
      busy: {match: POST /busy, not_run_on: [503], allow: agent != "anonymous"}
      ship: {match: "POST /orders/{id}/ship", approval: {}}
      hire: {match: POST /hires, schema: {args: {required: [address]}}}
      hire_quietly: {match: POST /quiet, schema: {args: {required: [address]}}, redact: [args.address, result.pay]}
      search: {match: POST /search, effect: read}
      send: {match: "POST /drafts/{id}", key_header: Idempotency-Key, approval: {watch: {request: GET /draft}}}
`, "--json", "--strict").expect(t, 1,
		"open.*/revocation weak unlisted", "api.keyed/lost_response weak key_header", "api.keyed/revocation weak auth.anonymous",
		"api.busy/lost_response weak not_run_on", "api.busy/revocation holds", "api.ship/changed_draft weak approval.watch",
		"api.hire/audit weak args.address", "api.hire_quietly/audit holds", "api.search/lost_response not_applicable",
		"api.send/crash weak key_header")
}

func TestDrillFindsCallsThatGetThrough(t *testing.T) {
	t.Parallel()
	files := map[string]string{"toolgw.yaml": `
auth: {}
policies: [rules.yaml]
upstreams:
  api:
    url: http://127.0.0.1:1
    allow: '"billing" in scopes && claims.org.tier == "gold"'
    tools:
      refund:
        match: POST /orders/{order}/refunds
        allow: >-
          agent in ["support-bot", "other"] && params.order.matches("^ord_[0-9]{4}$") && args.amount <= ${CAP} &&
          args.owner == user && headers["x-tenant"] == "acme" && args.items.all(i, i.count > 2) && !args.dry
        approval: {when: args.amount > 100}
        schema: {args: refund.json}
      riddle: {match: POST /riddles, allow: "args.a * args.b == 391"}
`,
		"rules.yaml": `rules: [{name: reasons, when: 'tool == "refund" && !has(args.reason)', then: deny}]`,
		"refund.json": `{"type": "object", "required": ["email", "to"], "$defs": {"to": {"enum": ["card", "bank"]}},
			"properties": {"email": {"type": "string", "format": "email"}, "to": {"$ref": "#/$defs/to"}}}`,
		"cases.yaml": `cases: [{name: solved, scopes: [billing], claims: {org: {tier: gold}}, request: POST /riddles, args: {a: 17, b: 23}, expect: allow}]`,
	}
	drillIn(t, t.TempDir(), files, nil, "--json").expect(t, 0,
		"api.refund/lost_response holds", "api.refund/changed_draft holds", "api.riddle/lost_response not_tried api.riddle.allow")
	drillIn(t, t.TempDir(), files, nil, "--json", "--cases", "cases.yaml").expect(t, 0, "api.riddle/lost_response holds")
}

func TestDrillTouchesNothingReal(t *testing.T) {
	t.Parallel()
	canary, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer canary.Close()
	var touched atomic.Int64
	go func() {
		for conn, err := canary.Accept(); err == nil; conn, err = canary.Accept() {
			touched.Add(1)
			_ = conn.Close()
		}
	}()
	dir, at := t.TempDir(), canary.Addr().String()
	config := strings.NewReplacer("ADDR", at, "URL", `"http://`+at+`"`, "DIR", dir).Replace(`
listen: ADDR
proxy: {others: guard}
tls: {cert_file: absent.crt, key_file: absent.key}
secret: ${file:absent}
admin: {listen: ADDR, operators: {oncall: {token: "${UNSET}"}}}
store: {STORE}
audit: {file: DIR/audit.jsonl}
notify: [{url: URL}]
auth:
  token_from: [basic]
  api_keys: {bot: {key: "${UNSET}"}}
  jwt: [{issuer: URL, audience: a}, {issuer: other, audience: a, jwks_url: URL}]
  introspection: {url: URL, client_id: a, client_secret: "${REAL}", audience: a}
  authzen: {url: URL}
upstreams:
  api:
    url: URL
    oauth: {token_url: URL, client_id: a, client_secret: "${REAL}"}
    headers: {X-Api-Key: "${REAL}"}
    fallback: [{url: URL}]
    tools:
      refund:
        match: POST /refunds
        dedupe: {by: required_key}
        not_run_on: [503]
        fallback: [{url: URL, headers: {X-Key: "${UNSET}"}}]
        approval: {watch: {request: GET /order}}
        verify: {request: GET /refunds, done: size(result) > 0}
        undo: {request: DELETE /refunds}
  aws:
    url: URL
    sigv4: {service: sqs, region: eu-west-1}
    headers: {X-On-Behalf-Of: "{{ claims.org }} ${REAL}"}
    drop_headers: [Sudo]
  own_keys: {url: URL, sigv4: {service: s3, region: eu-west-1, access_key_id: "${UNSET}", secret_access_key: "${REAL}"}}
  local: {command: [/bin/sh, -c, ": > DIR/started"], env: {KEY: "${UNSET}"}, tools: {write: {dedupe: {by: required_key}}}}
  both: {merge: [{upstream: local}]}
`)
	env := []string{"REAL=a-real-secret-of-some-length", "AWS_ACCESS_KEY_ID=a-real-secret-id", "AWS_SECRET_ACCESS_KEY=a-real-secret-key",
		"AWS_SESSION_TOKEN=a-real-secret-token", "HTTP_PROXY=http://" + at, "TOOLGW_REDIS=redis://" + at, "TOOLGW_DIR=" + dir + "/data", "OTEL_EXPORTER_OTLP_ENDPOINT=http://" + at}
	for _, store := range []string{"dir: data", `redis: "redis://` + at + `"`} {
		d := drillIn(t, dir, map[string]string{"toolgw.yaml": strings.Replace(config, "STORE", store, 1)}, env, "--json")
		d.expect(t, 0, "api.refund/crash holds", "api.refund/changed_draft holds", "api.refund/audit holds", "local.write/lost_response holds",
			"aws.*/audit holds", "own_keys.*/audit holds", "other-hosts.*/audit holds")
		rig.Equal(t, "the real secret is in the output", strings.Contains(d.output, "a-real-secret"), false)
	}
	rig.Equal(t, "connections to real addresses", touched.Load(), 0)
	files, _ := filepath.Glob(filepath.Join(dir, "*"))
	rig.Equal(t, "files beside the config", fmt.Sprint(files), fmt.Sprint([]string{filepath.Join(dir, "toolgw.yaml")}))
}

func TestDrillOfOneToolTakesBackNoOtherToolsWrite(t *testing.T) {
	t.Parallel()
	d := drillConfig(t, `
auth: {}
upstreams:
  api:
    url: http://127.0.0.1:1
    dedupe: {headers: X-Tenant}
    tools:
      add: {match: POST /secrets}
      remove: {match: POST /secrets/delete}
      clear: {match: DELETE /secrets}
  mcp: {command: [server], tools: {create_note: {}, delete_note: {}}}
`, "--json")
	d.expect(t, 0, "api.add/crash weak", "api.remove/crash weak", "mcp.create_note/crash weak", "mcp.delete_note/crash weak")
}

func TestDrillSaysWhatTheProxyLeavesUnprotected(t *testing.T) {
	t.Parallel()
	const config = `{auth: {}, proxy: {others: %s}, upstreams: {other-hosts: {url: "http://127.0.0.1:1", tools: {read: {match: GET /}}}}}`
	drillConfig(t, fmt.Sprintf(config, "pass"), "--json").expect(t, 0, "other-hosts.read/revocation holds",
		"other-hosts-proxied.*/crash weak proxy.others: pass", "other-hosts-proxied.*/lost_response weak done twice",
		"other-hosts-proxied.*/revocation weak proxy.others: pass", "other-hosts-proxied.*/audit weak proxy.others: pass")
	drillConfig(t, "{auth: {}, proxy: {others: pass}}", "--json", "--strict").expect(t, 1, "other-hosts.*/lost_response weak")
	drillIn(t, t.TempDir(), map[string]string{"toolgw.yaml": `{auth: {}, proxy: {others: "${OTHERS}"}}`}, []string{"OTHERS=guard"}, "--json").expect(t, 0,
		"other-hosts.*/lost_response weak list as upstreams", "other-hosts.*/revocation weak proxy.others: guard", "other-hosts.*/audit holds")
	drillConfig(t, fmt.Sprintf(config, "deny"), "--json", "--strict").expect(t, 0)
}

func TestDrillPrintsATable(t *testing.T) {
	t.Parallel()
	d := drillConfig(t, `{auth: {}, upstreams: {api: {url: "http://127.0.0.1:1", tools: {orders: {match: "GET /orders/*"}}}}}`, "--strict", "--evidence")
	d.expect(t, 0)
	for _, want := range []string{"api.orders not applicable not applicable holds not applicable holds", "the old call got revoked", "1 tool: 2 hold"} {
		if !strings.Contains(strings.Join(strings.Fields(d.output), " "), want) {
			t.Errorf("no %q in:\n%s", want, d.output)
		}
	}
}

func TestDrillPrintsFailuresFirstAndEachFixOnce(t *testing.T) {
	t.Parallel()
	d := drillConfig(t, `{auth: {}, upstreams: {api: {url: "http://127.0.0.1:1", tools: {
		bare: {match: POST /payouts}, refund: {match: "POST /orders/{id}/refunds", schema: {args: {required: [reason], properties: {reason: {type: string}}}}}}}}}`)
	d.expect(t, 1)
	for _, want := range []string{"stops?\n  fails: api.refund", "{ignore: [args.reason]}\n    or: have agents keep", "{by: required_key}"} {
		rig.Equal(t, "how often the output has "+want, strings.Count(d.output, want), 1)
	}
	rig.Equal(t, "the fixes that refer to an earlier question", strings.Count(d.output, "fix: as under CRASH"), 2)
}

func TestDrillRefusesWhatItCannotDrill(t *testing.T) {
	t.Parallel()
	for config, want := range map[string]string{
		"auth: {}\nupstreams:\n  a: {url: x, retrys: 1}":             `toolgw.yaml:3:15: upstreams.a: unknown key "retrys"`,
		"upstreams: {a: {url: x}}":                                   "auth: is required",
		"{auth: {}, proxy: {others: all}, upstreams: {a: {url: x}}}": "proxy.others: must be deny, pass or guard",
		"[1]":                            "must be a mapping",
		"{auth: {}, upstreams: {a: {}}}": "url: is required",
		"{auth: {}, upstreams: {a: {url: x, tools: {}}}}":        "nothing to drill",
		"{auth: {}, policies: absent, upstreams: {a: {url: x}}}": "cannot read",
		"{auth: {}, upstreams: {a: {url: x, allow: 'false'}}}":   "no tool could be tried",
	} {
		if d := drillConfig(t, config); d.exit != 1 || !strings.Contains(d.output, want) {
			t.Errorf("%s: want a failure with %q, got %d:\n%s", config, want, d.exit, d.output)
		}
	}
}
