package upgrade

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/redis/go-redis/v9"

	"github.com/toolgw/toolgw/test/rig"
)

var update = flag.String("update", "", "keep today's fixtures in this new `folder`, such as testdata/format-3")

// TestGenerate makes the fixtures on every run, so that it still works when new ones are
// needed. It keeps them only with -update.
func TestGenerate(t *testing.T) {
	if _, err := os.Lstat(*update); err == nil {
		t.Fatalf("%s exists. Users have stores like it, so it is never made again: name a new folder", *update)
	}
	out := t.TempDir()
	generateRedis(t, filepath.Join(out, "redis"), rig.Redis(t))
	generateRedis(t, filepath.Join(out, "history"), rig.History(t))
	generateEmbedded(t, out)
	if *update != "" && !t.Failed() {
		must(t, os.CopyFS(*update, os.DirFS(out)))
	}
}

func generateRedis(t *testing.T, folder string, shared rig.Store) {
	client := redis.NewClient(&redis.Options{Addr: shared.Redis.Addr})
	defer func() { must(t, client.Close()) }()

	w := newWorkspace(t, shared)
	w.fill(folder, func() { extendRedis(t, shared.Redis.URL, client) })
	w.Stop(os.Kill)

	// Delete what would soon expire, so that the dump loads the same on any day.
	keys, err := client.Keys(t.Context(), "*").Result()
	must(t, err)
	for _, key := range keys {
		if left := client.TTL(t.Context(), key).Val(); left >= 0 && left < fiftyYears/10*9 {
			t.Logf("left out, with %v to live: %s", left, key)
			must(t, client.Del(t.Context(), key).Err())
		}
	}
	must(t, client.Save(t.Context()).Err())
	must(t, os.Mkdir(folder, 0o700))
	must(t, os.Rename(filepath.Join(shared.Redis.Dir, "dump.rdb"), filepath.Join(folder, "dump.rdb")))
	if shared.Postgres != nil {
		dumpPostgres(t, shared.Postgres, folder)
	}
}

func generateEmbedded(t *testing.T, out string) {
	w := newWorkspace(t, rig.Store{})
	w.fill(filepath.Join(out, "embedded"), func() { extendEmbedded(t, w.data()) })
	w.Run("backup", filepath.Join(out, "backup.tar"))
	w.Stop(os.Kill)
	must(t, os.CopyFS(filepath.Join(out, "embedded", "store"), os.DirFS(filepath.Join(w.data(), "store"))))
}

// fill stores one record of every kind, writes name.json and name.jsonl, and leaves the
// gateway in the middle of a write. It restarts the gateway once, so that Pebble has tables as
// well as a log, and calls stopped while the gateway is down.
func (w *workspace) fill(name string, stopped func()) {
	w.Start()
	f := facts{PublicKey: strings.TrimSpace(w.Run("audit", "key")), Keyed: w.keyed("/keyed").WantFresh(201).CallID()}
	w.Call("POST", "/keyless", payment).WantFresh(201)
	w.Call("POST", "/make", payment, "Toolgw-Run: task-1").WantFresh(201)
	w.keyed("/spend/1").WantFresh(201)
	w.hangUpWithAliases()
	w.tool.Answer(rig.Drop)
	lost := w.Call("POST", "/recovered", payment, "Toolgw-Run: task-2", "Toolgw-Reason: it was due")
	w.Run("calls", "resolve", lost.CallID(), "--done", "--result", recovered, "--reason", "on the statement")
	agent := rig.Connect(w.t, w.URL+"/mcp", rig.Stateless, nil)
	w.keyedRefund(agent).WantFresh("obj_1")
	agent.Call("refund", rig.Args{"n": 2}).WantFresh("obj_2")
	f.Pending = approvalOf(w.keyed("/pay/pending"))
	w.Run("approvals", "approve", approvalOf(w.keyed("/pay/approved")))
	w.logIn()
	f.ToSend = w.fillRuns()
	w.Run("revoke", "agent", "rogue", "--reason", "its key leaked")
	w.awaitMove()
	rig.Equal(w.t, "the exit code", w.Stop(syscall.SIGTERM), 0)
	stopped()

	w.Start()
	w.tool.Answer(rig.Drop)
	f.Unknown = w.keyed("/unknown").WantProblem(502, "outcome_unknown").CallID()

	text, err := json.Marshal(f, jsontext.WithIndent("  "))
	must(w.t, err)
	must(w.t, os.WriteFile(name+".json", append(text, '\n'), 0o600))
	must(w.t, os.WriteFile(name+".jsonl", []byte(w.Run("audit", "export")), 0o600))

	held, _ := rig.Held(w.t)
	w.tool.Answer(held)
	w.Begin("POST", "/killed", payment, "Idempotency-Key: /killed")
	w.tool.AwaitRequests(8)
	rig.Equal(w.t, "the ledger", effects(w.tool), "POST /keyed, POST /keyless, POST /make, POST /spend/1, POST /aliased, POST /recovered, POST /unknown, POST /killed")
}

// hangUpWithAliases makes a write whose agent leaves before the tool answers.
func (w *workspace) hangUpWithAliases() {
	held, release := rig.Held(w.t)
	w.tool.Answer(held)
	reply, hangUp := w.Begin("POST", "/aliased", payment, aliased("first", "1")...)
	w.tool.AwaitRequests(5)
	hangUp()
	<-reply
	w.Run("calls", "list", "--outcome", "pending") // this gives the gateway time to see the hang-up
	release()
	w.tool.Answer(rig.Created)
}
