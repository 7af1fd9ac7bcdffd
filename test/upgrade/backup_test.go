package upgrade

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/toolgw/toolgw/internal/store/keyring"
	"github.com/toolgw/toolgw/test/rig"
)

// restored returns a gateway, not yet started, on one of g's back-ups.
func restored(t *testing.T, g *rig.Gateway, file string, c rig.Config) *rig.Gateway {
	next := rig.New(t, "--config", "toolgw.yaml")
	next.Configure(c)
	next.Run("backup", "restore", filepath.Join(g.Dir, file), "--dir", "data")
	return next
}

func TestBackupUnderWrites(t *testing.T) {
	const writers = 4
	// Answers this large make Pebble flush, and start a new write-ahead log, between the
	// back-ups.
	tool := rig.NewTool(t, func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
		rig.JSON(201, fmt.Sprintf(`{"n":%d,"pad":%q}`, entry.Number, strings.Repeat("x ", 32<<10)))(w, r, entry)
	})
	c := rig.Config{URL: tool.URL, Upstream: "retries: 0"}
	g := rig.Start(t, c)

	var (
		mu       sync.Mutex
		answered []rig.Reply
		paths    []string
		stop     atomic.Bool
		wg       sync.WaitGroup
	)
	count := func() int { mu.Lock(); defer mu.Unlock(); return len(answered) }
	halt := func() { stop.Store(true); wg.Wait() }
	defer halt()
	for writer := range writers {
		wg.Go(func() {
			for n := 0; !stop.Load(); n++ {
				path := fmt.Sprintf("/pay/%d/%d", writer, n)
				reply := g.Call("POST", path, payment)
				mu.Lock()
				answered, paths = append(answered, reply), append(paths, path)
				mu.Unlock()
			}
		})
	}
	var before [2]int
	for i := range before {
		next := count() + 40
		rig.Until(t, "more writes are answered", func() bool { return count() >= next })
		before[i] = count()
		g.Run("backup", fmt.Sprint(i, ".tar"))
	}
	halt()
	for _, reply := range answered {
		reply.WantFresh(201)
	}

	for i, n := range before {
		again := restored(t, g, fmt.Sprint(i, ".tar"), c)
		again.Start()
		again.Run("audit", "verify")
		log := again.Run("audit", "export")
		for j, first := range answered[:n] {
			again.Call("POST", paths[j], payment).WantReplayOf(first)
			rig.Equal(t, "the log has "+paths[j], strings.Contains(log, first.CallID()), true)
		}
	}
	tool.WantEffects(len(answered))
}

// docs/upgrades.md lists the same things that a restore forgets.
func TestWhatARestoreForgets(t *testing.T) {
	tool := rig.NewTool(t, nil)
	c := rig.Config{URL: tool.URL, Upstream: `retries: 0, hold: 1ms, unlisted: allow, tools: {
		pay: {match: "/pay/*", approval: {}},
		spend: {match: "/spend/*", limits: [{per: all, window: 1h, max: 1}]}}`}
	g := rig.Start(t, c)
	post := func(path string, headers ...string) rig.Reply { return g.Call("POST", path, payment, headers...) }

	early := post("/early").WantFresh(201)
	g.Run("revoke", "agent", "early")
	g.Run("approvals", "approve", approvalOf(post("/pay/used")))
	denied := approvalOf(post("/pay/denied"))
	held, release := rig.Held(t)
	tool.Answer(held)
	running, _ := g.Begin("POST", "/running", payment)
	tool.AwaitRequests(2)

	g.Run("backup", "b.tar", "--reason", "before the move")

	release()
	rig.Receive(t, "the running write", running).WantFresh(201)
	late := post("/late").WantFresh(201)
	post("/pay/used").WantFresh(201)
	post("/spend/1").WantFresh(201)
	post("/spend/2").WantProblem(429, "limit_exceeded")
	g.Run("approvals", "deny", denied)
	g.Run("revoke", "agent", "late")
	post("/revoked", rig.As("late")).WantProblem(403, "revoked")
	const sent = "POST /early, POST /running, POST /late, POST /pay/used, POST /spend/1"
	rig.Equal(t, "the ledger", effects(tool), sent)

	g = restored(t, g, "b.tar", c)
	g.Start()
	g.Run("audit", "verify")
	log := g.Run("audit", "export")
	for text, want := range map[string]bool{early.CallID(): true, "before the move": true, late.CallID(): false} {
		rig.Equal(t, "the log has "+text, strings.Contains(log, text), want)
	}
	post("/early").WantReplayOf(early)
	post("/revoked", rig.As("early")).WantProblem(403, "revoked")
	post("/running").WantProblem(409, "outcome_unknown")
	rig.Equal(t, "the request that was denied", approvalOf(post("/pay/denied")), denied)

	post("/late").WantProblem(503, "unavailable")
	post("/pay/used").WantProblem(503, "unavailable")
	rig.Equal(t, "the ledger until the loss is accepted", effects(tool), sent)
	g.Run("store", "accept")

	post("/late").WantFresh(201)
	post("/pay/used").WantFresh(201)
	post("/spend/2").WantFresh(201)
	post("/revoked", rig.As("late")).WantFresh(201)
	rig.Equal(t, "the ledger", effects(tool), sent+", POST /late, POST /pay/used, POST /spend/2, POST /revoked")
}

func TestABackupHoldsNoSecret(t *testing.T) {
	tool := rig.NewTool(t, nil)
	args := []string{"--upstream", tool.URL, "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0", "--dir", "data"}
	g, again := rig.New(t, args...), rig.New(t, args...)
	g.Env = []string{"TOOLGW_ADMIN_TOKEN="}
	g.Start()
	first := g.Call("POST", "/pay", payment, "Authorization:").WantFresh(201)
	g.Run("backup", "b.tar", "--dir", "data")

	file, kept := filepath.Join(g.Dir, "b.tar"), read(t, keyring.SecretFile(filepath.Join(g.Dir, "data")))
	for _, private := range []string{strings.TrimSpace(kept), "ord_17", first.Body} {
		rig.Equal(t, "the back-up holds "+private, strings.Contains(read(t, file), private), false)
	}
	again.Run("backup", "restore", file, "--dir", "data")
	refused(t, again, "written with a secret that is neither", append([]string{"serve"}, args...)...)
	again.WriteFile(keyring.SecretFile("data"), kept)
	again.Start()
	again.Call("POST", "/pay", payment, "Authorization:").WantReplayOf(first)
	tool.WantEffects(1)
}

func TestBackupRefusals(t *testing.T) {
	const viewer = "viewer-token-0123456789"
	g := rig.Start(t, rig.Config{Store: rig.Redis(t), URL: rig.NewTool(t, nil).URL, Top: `admin: {listen: "127.0.0.1:0", operators: ` +
		`{oncall: {token: ` + rig.OperatorToken + `}, viewer: {token: ` + viewer + `, can: [view]}}}`})
	must(t, os.Mkdir(filepath.Join(g.Dir, "kept"), 0o700))
	g.WriteFile("kept/b.tar", "yesterday's")
	refused(t, g, "store is Redis", "backup", "kept/b.tar")
	refused(t, g, "lacks the permission operate", "backup", "kept/b.tar", "--token", viewer)
	refused(t, g, "not a regular file", "backup", "kept")

	whole := read(t, format1+"/backup.tar")
	for _, broken := range []bool{false, true} {
		cut := rig.NewTool(t, func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
			_, _ = io.WriteString(w, whole[:len(whole)/2])
			if broken {
				rig.Drop(w, r, entry)
			}
		})
		refused(t, g, "cut short", "backup", "kept/b.tar", "--admin", cut.URL)
	}
	left, err := os.ReadDir(filepath.Join(g.Dir, "kept"))
	must(t, err)
	rig.Equal(t, "files in the folder", len(left), 1)
	rig.Equal(t, "the earlier back-up", read(t, filepath.Join(g.Dir, "kept/b.tar")), "yesterday's")
}

func TestRestoreRefusals(t *testing.T) {
	g, whole := rig.New(t), read(t, format1+"/backup.tar")
	only := func(header tar.Header) string {
		var out bytes.Buffer
		archive := tar.NewWriter(&out)
		must(t, archive.WriteHeader(&header))
		must(t, archive.Close())
		return out.String()
	}
	for _, c := range []struct{ why, file string }{
		{"not a toolgw back-up", ""},
		{"not a toolgw back-up", payment},
		{"cut short", whole[:600]},
		{"has no SHA256SUMS", whole[:strings.LastIndex(whole, "SHA256SUMS")]},
		{"damaged", whole[:512] + string([]byte{whole[512] ^ 1}) + whole[513:]},
		{"it holds", only(tar.Header{Name: "store/../../beside"})},
		{"it holds", only(tar.Header{Name: "store/link", Typeflag: tar.TypeSymlink, Linkname: "../.."})},
	} {
		g.WriteFile("b.tar", c.file)
		refused(t, g, c.why, "backup", "restore", "b.tar", "--dir", "data")
	}
	g.WriteFile("b.tar", whole)
	refused(t, g, "give --dir", "backup", "restore", "b.tar")
	g.Run("backup", "restore", "b.tar", "--dir", "data") // This works only if the failures left the folder empty.
	refused(t, g, "not empty", "backup", "restore", "b.tar", "--dir", "data")
}
