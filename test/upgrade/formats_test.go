package upgrade

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/testutil/pgtest"
	"github.com/toolgw/toolgw/test/rig"
)

const (
	format1    = "testdata/format-1"
	format2    = "testdata/format-2"
	fiftyYears = 2600 * 7 * 24 * time.Hour
	recovered  = `{"id":"found"}`
	payment    = `{"order":"ord_17","amount":40}`
)

// The fixtures were made under this config, which later versions must accept too.
const fixtureConfig = `
audit: {retention: 2600w}
approvals: {expires: 366d}
upstreams:
  api:
    url: %q
    retries: 0
    hold: 1ms
    unlisted: allow
    dedupe: {window: 3650d}
    tools:
      pay: {match: "POST /pay/{id}", approval: {}}
      spend: {match: "POST /spend/{id}", limits: [{per: agent, window: 366d, max: 100, cost: args.amount}]}
      make: {match: POST /make, undo: {request: "DELETE /make/{{ result.id }}"}}
  mcp: {url: %q, protocol: mcp, pin: true, dedupe: {window: 3650d}}
  tracker: {url: "https://tracker.test/mcp", protocol: mcp, tls: {ca_file: tracker.pem, server_name: example.com}}`

// facts is what the gateway that made a fixture told its agents and operators.
type facts struct {
	PublicKey string `json:"public_key"`
	Keyed     string `json:"keyed_call"`
	Unknown   string `json:"unknown_call"`
	Pending   string `json:"pending_approval"`
	ToSend    string `json:"approval_to_send"`
}

// workspace is a gateway that is not yet started, and tools with empty ledgers.
type workspace struct {
	*rig.Gateway
	t       *testing.T
	store   rig.Store
	tool    *rig.Tool
	server  *rig.MCPServer
	tracker *rig.Tool
	claims  *rig.Tool
}

func newWorkspace(t *testing.T, store rig.Store) *workspace {
	w := &workspace{Gateway: rig.New(t, "--config", "toolgw.yaml"), t: t, store: store, tool: rig.NewTool(t, nil), server: rig.NewMCPServer(t, rig.Stateless, nil)}
	w.startTracker()
	w.claims = rig.NewTool(t, nil)
	w.Configure(rig.Config{Store: store, Top: fmt.Sprintf(fixtureConfig+claimsConfig, w.tool.URL, w.server.URL, w.claims.URL)})
	return w
}

func (w *workspace) data() string { return filepath.Join(w.Dir, "data") }

// keyed posts the payment, with its path for a key.
func (w *workspace) keyed(path string) rig.Reply {
	return w.Call("POST", path, payment, "Idempotency-Key: "+path)
}

func (w *workspace) keyedRefund(agent *rig.MCPAgent) rig.MCPResult {
	return agent.Send(w.t.Context(), &mcp.CallToolParams{Name: "refund", Arguments: rig.Args{"n": 1}, Meta: mcp.Meta{"toolgw/idempotency-key": "m-1"}})
}

func embeddedFixture(t *testing.T, folder string) *workspace {
	w := newWorkspace(t, rig.Store{})
	must(t, os.CopyFS(w.data(), os.DirFS(folder+"/embedded")))
	return w
}

func TestFormat1(t *testing.T) {
	checkFormat(t, format1, func(w *workspace, _ facts) {
		w.WriteFile("case", w.Run("runs", "export", "task-1"))
		rig.Equal(w.t, "the case file of an old run warns", strings.Contains(w.Run("runs", "verify", "case"), "only in the audit log"), true)
	})
}

func TestFormat2(t *testing.T) {
	more := func(w *workspace, f facts) {
		w.checkAliases()
		w.checkRecovered()
		w.checkLogin()
		w.checkRuns(f)
	}
	checkFormat(t, format2, more)
	t.Run("redis and postgres", func(t *testing.T) {
		const folder = format2 + "/history"
		newWorkspace(t, rig.Store{Redis: redisFrom(t, folder), Postgres: postgresFrom(t, folder)}).check(folder, more)
	})
}

// checkFormat opens each store in a folder of fixtures. more checks what only that format has.
func checkFormat(t *testing.T, folder string, more func(*workspace, facts)) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) { embeddedFixture(t, folder).check(folder+"/embedded", more) })
	t.Run("embedded, forty years on", func(t *testing.T) {
		w := embeddedFixture(t, folder)
		w.putClockForward(fiftyYears / 5 * 4)
		w.check(folder+"/embedded", more)
	})
	t.Run("back-up", func(t *testing.T) {
		w := newWorkspace(t, rig.Store{})
		w.WriteFile("backup.tar", read(t, folder+"/backup.tar"))
		w.Run("backup", "restore", "backup.tar", "--dir", "data")
		w.Start()
		w.Run("store", "accept")
		w.Stop(syscall.SIGTERM)
		w.check(folder+"/embedded", more)
	})
	t.Run("redis", func(t *testing.T) {
		newWorkspace(t, rig.Store{Redis: redisFrom(t, folder+"/redis")}).check(folder+"/redis", more)
	})
	t.Run("redis, moved to a new postgres", func(t *testing.T) {
		newWorkspace(t, rig.Store{Redis: redisFrom(t, folder+"/redis"), Postgres: pgtest.Start(t)}).check(folder+"/redis", more)
	})
}

// putClockForward makes an embedded store older. The store's clock continues from the time of
// its last write, so this moves that time forward.
func (w *workspace) putClockForward(by time.Duration) {
	db, err := pebble.Open(filepath.Join(w.data(), "store"), &pebble.Options{})
	must(w.t, err)
	last, closer, err := db.Get([]byte("c"))
	must(w.t, err)
	later := binary.BigEndian.AppendUint64(nil, binary.BigEndian.Uint64(last)+uint64(by.Microseconds()))
	must(w.t, closer.Close())
	must(w.t, db.Set([]byte("c"), later, pebble.Sync))
	must(w.t, db.Close())
}

func (w *workspace) check(name string, more func(*workspace, facts)) {
	var f facts
	must(w.t, json.Unmarshal([]byte(read(w.t, name+".json")), &f))
	w.server.Add(&mcp.Tool{Name: "wipe", Description: "Not what was pinned."}, nil)
	w.Start()
	w.awaitMove()

	w.checkAudit(f, read(w.t, name+".jsonl"))
	w.checkSearch(f)
	w.checkDone()
	more(w, f)
	w.checkMCP()
	w.checkUnknown(f)
	w.checkAccess(f)

	w.Run("runs", "rollback", "task-1")
	rig.Equal(w.t, "the ledger", effects(w.tool),
		"POST /unknown, POST /revoked, POST /pay/approved, POST /pay/pending, POST /spend/3, DELETE /make/obj_3")
	w.Run("audit", "verify")
}

func (w *workspace) checkAudit(f facts, export string) {
	w.WriteFile("export.jsonl", export)
	w.Run("audit", "verify", "export.jsonl", "--public-key", f.PublicKey)
	rig.Equal(w.t, "the public key", strings.TrimSpace(w.Run("audit", "key")), f.PublicKey)
	w.Run("audit", "verify")

	lines, now := slices.Collect(strings.Lines(export)), w.Run("audit", "export")
	for _, line := range lines[1 : len(lines)-1] {
		if !strings.Contains(now, line) {
			w.t.Errorf("the log has lost %s", line)
		}
	}
	shown := rig.Rows[audit.Record](w.Gateway, "calls", "show", f.Keyed)[0]
	rig.Equal(w.t, "an old call", fmt.Sprintf("%s %s %s %s", shown.Agent, shown.Path, shown.Outcome, shown.Args), "bot /keyed done "+payment)
}

// checkSearch finds an old call by its id, and by its path, which is also its key.
func (w *workspace) checkSearch(f facts) {
	for _, value := range []string{f.Keyed, "keyed", "/keyed", "obj_1", "ord_17"} {
		found := rig.Rows[audit.Record](w.Gateway, "calls", "list", "--search", value)
		rig.Equal(w.t, "an old call is found by "+value, slices.ContainsFunc(found, func(r audit.Record) bool { return r.ID == f.Keyed }), true)
	}
}

func (w *workspace) checkDone() {
	w.keyed("/keyed").WantReplayOf(rig.Reply{Status: 201, Body: `{"id":"obj_1"}`}).WantHeader("Content-Type", "application/json")
	w.Call("POST", "/keyed", `{}`, "Idempotency-Key: /keyed").WantProblem(422, "key_reused")
	w.Call("POST", "/keyless", `{"amount":4e1, "order":"ord_17"}`).WantReplayOf(rig.Reply{Status: 201, Body: `{"id":"obj_2"}`})
	w.tool.WantEffects(0)
}

// aliased returns the headers of a write whose action has each kind of alias: the request as it was
// sent, and those without the credential and without the made-up key.
func aliased(credential, key string) []string {
	return []string{
		"Toolgw-Token: " + rig.Token("bot"), "Authorization: Bearer " + credential,
		"X-Tenant: t1", "Idempotency-Key: stripe-node-retry-7f9c2d0e-5b1a-4c3d-9e8f-00000000000" + key,
	}
}

func (w *workspace) checkAliases() {
	first := rig.Reply{Status: 201, Body: `{"id":"obj_5"}`}
	w.Call("POST", "/aliased", payment, aliased("refreshed", "1")...).WantProblem(409, "duplicate")
	w.Call("POST", "/aliased", payment, aliased("first", "2")...).WantReplayOf(first) // its agent had hung up
	w.tool.WantEffects(0)
}

// checkRecovered covers an operator's result, and what a case file finds of it.
func (w *workspace) checkRecovered() {
	file := w.Run("runs", "export", "task-2")
	for _, fact := range []string{"it was due", "on the statement", `"result":` + recovered} {
		rig.Equal(w.t, "the case file has "+fact, strings.Contains(file, fact), true)
	}
	w.Call("POST", "/recovered", payment, "Toolgw-Run: task-2").WantReplayOf(rig.Reply{Status: 200, Body: recovered})
}

func (w *workspace) checkMCP() {
	agent := rig.Connect(w.t, w.URL+"/mcp", rig.Stateless, nil)
	w.keyedRefund(agent).WantReplay("obj_1")
	agent.Call("refund", rig.Args{"n": 2}).WantProblem("duplicate", "done")
	agent.Call("wipe", rig.Args{"n": 1}).WantProblem("tool_changed", "not_run")
	rig.Equal(w.t, "calls in the MCP ledger", len(w.server.Calls("refund"))+len(w.server.Calls("wipe")), 0)
	agent.Call("refund", rig.Args{"n": 3}).WantFresh("obj_1")
}

func (w *workspace) checkUnknown(f facts) {
	ids := map[string]string{}
	rig.Until(w.t, "the killed gateway's action is unknown too", func() bool {
		for _, r := range rig.Rows[audit.Record](w.Gateway, "calls", "list", "--outcome", "unknown") {
			ids[r.Path] = r.CallID
			rig.Equal(w.t, "the arguments of "+r.Path, string(r.Args), payment)
		}
		return len(ids) == 2
	})
	w.keyed("/unknown").WantProblem(409, "outcome_unknown")
	w.keyed("/killed").WantProblem(409, "outcome_unknown")
	w.tool.WantEffects(0)

	w.Run("calls", "resolve", ids["/killed"], "--done")
	w.keyed("/killed").WantProblem(409, "duplicate").WantOutcome("done")
	w.Run("calls", "resolve", ids["/killed"], "--done", "--result", recovered)
	w.keyed("/killed").WantReplayOf(rig.Reply{Status: 200, Body: recovered}).WantHeader("Toolgw-Recovered", "true")
	w.Run("calls", "resolve", f.Unknown, "--not-run")
	w.keyed("/unknown").WantFresh(201)
}

// checkAccess covers the revocation, the approvals and the limit.
func (w *workspace) checkAccess(f facts) {
	w.Call("POST", "/revoked", payment, rig.As("rogue")).WantProblem(403, "revoked")
	w.Run("restore", "agent", "rogue")
	w.Call("POST", "/revoked", payment, rig.As("rogue")).WantFresh(201)

	first := w.keyed("/pay/approved").WantFresh(201)
	w.keyed("/pay/approved").WantReplayOf(first)
	rig.Equal(w.t, "the pending approval", approvalOf(w.keyed("/pay/pending")), f.Pending)
	rig.Equal(w.t, "it is listed", strings.Contains(w.Run("approvals", "list"), f.Pending), true)
	if shown := w.Run("approvals", "show", f.Pending); !strings.Contains(shown, "ord_17") {
		w.t.Errorf("the approval has lost its content:\n%s", shown)
	}
	w.Run("approvals", "approve", f.Pending)
	w.keyed("/pay/pending").WantFresh(201)

	w.Call("POST", "/spend/2", `{"amount":61}`).WantProblem(429, "limit_exceeded")
	w.Call("POST", "/spend/3", `{"amount":60}`).WantFresh(201)
}
