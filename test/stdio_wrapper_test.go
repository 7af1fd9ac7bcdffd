package test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgw/toolgw/test/rig"
)

// desktop is a user's machine, on which a client launches `toolgw stdio`.
type desktop struct {
	stdioLedger
	t *testing.T
	// folder is where the client starts the wrapper, and flags go before its command.
	home, folder string
	flags        []string
	// env is added to the wrapper's environment. If remote is set, it is the wrapper's --url.
	env    []string
	remote string
}

func newDesktop(t *testing.T) desktop {
	return desktop{stdioLedger: newStdioLedger(t), t: t, home: t.TempDir(), folder: t.TempDir()}
}

func (d desktop) toolgw(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(d.t.Context(), 3*rig.Patience)
	d.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, rig.Binary(), args...)
	cmd.Dir = d.folder
	cmd.Env = []string{"HOME=" + d.home, "PATH=" + os.Getenv("PATH"), rig.QuickExit, "SHOP_KEY=" + stdioKey, "TOOLGW_ADMIN_LISTEN=127.0.0.1:0"}
	cmd.Env = append(cmd.Env, d.env...)
	return cmd
}

func (d desktop) wrap() *exec.Cmd {
	if d.remote != "" {
		return d.toolgw("stdio", "--url", d.remote)
	}
	return d.toolgw(slices.Concat([]string{"stdio"}, d.flags, []string{"--"}, d.command("stdio-server"))...)
}

// wrapper is one `toolgw stdio` process and, after connect, the MCP client that talks to it.
type wrapper struct {
	t       *testing.T
	cmd     *exec.Cmd
	in      io.WriteCloser
	out     io.ReadCloser
	logPath string
	session *mcp.ClientSession
}

func (d desktop) launch() *wrapper {
	d.t.Helper()
	w := &wrapper{t: d.t, cmd: d.wrap(), logPath: filepath.Join(d.t.TempDir(), "stderr")}
	log, err := os.Create(w.logPath)
	if err != nil {
		d.t.Fatal(err)
	}
	defer log.Close()
	w.cmd.Stderr = log
	w.in, _ = w.cmd.StdinPipe() // This fails only without free descriptors, and then Start fails too.
	w.out, _ = w.cmd.StdoutPipe()
	if err := w.cmd.Start(); err != nil {
		d.t.Fatal(err)
	}
	d.t.Cleanup(func() {
		w.kill()
		if d.t.Failed() || strings.Contains(w.log(), "DATA RACE") {
			d.t.Errorf("the wrapper's log:\n%s", w.log())
		}
	})
	return w
}

func (w *wrapper) connect(era rig.Era) *wrapper {
	w.t.Helper()
	var err error
	w.session, err = mcp.NewClient(&mcp.Implementation{Name: "desktop", Version: "1"}, nil).Connect(w.t.Context(),
		&mcp.IOTransport{Reader: w.out, Writer: w.in}, &mcp.ClientSessionOptions{ProtocolVersion: string(era)})
	if err != nil {
		w.t.Fatal(err)
	}
	return w
}

func (w *wrapper) call(tool string) rig.MCPResult {
	result, err := w.session.CallTool(w.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: stdioOrder})
	return rig.NewMCPResult(w.t, result, err)
}

func (w *wrapper) log() string {
	text, _ := os.ReadFile(w.logPath) // launch made it
	return string(text)
}

func (w *wrapper) hangUp() { rig.Equal(w.t, "closing stdin", w.in.Close(), nil) }

func (w *wrapper) quit() {
	w.hangUp()
	rig.Equal(w.t, "the wrapper's exit", w.cmd.Wait(), nil)
}

func (w *wrapper) kill() {
	_ = w.cmd.Process.Kill() // it may have exited
	_ = w.cmd.Wait()
}

func TestWrapperStopsADuplicateAcrossRestarts(t *testing.T) {
	t.Parallel()
	rig.InBothEras(t, func(t *testing.T, era rig.Era) {
		d := newDesktop(t)
		w := d.launch().connect(era)
		w.call("refund").WantFresh("obj_1")
		w.call("refund").WantProblem("duplicate", "done")
		for _, end := range []func(*wrapper){(*wrapper).quit, (*wrapper).kill} {
			end(w)
			d.awaitNoProcess(t)
			w = d.launch().connect(era)
			w.call("refund").WantProblem("duplicate", "done")
		}
		d.want(t, "refund", 1)
	})
}

func TestWrapperTakesALateCancellationForALostAnswer(t *testing.T) {
	t.Parallel()
	rig.InBothEras(t, func(t *testing.T, era rig.Era) {
		d := newDesktop(t)
		w := d.launch().connect(era)
		w.call("refund").WantFresh("obj_1")
		for id := range 4 { // the client does not say which id it gave the call
			fmt.Fprintf(w.in, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%d}}`+"\n", id)
		}
		w.call("refund").WantReplay("obj_1")
		d.want(t, "refund", 1)
	})
}

func TestWrapperWaitsForOneThatIsFinishingAWrite(t *testing.T) {
	t.Parallel()
	d := newDesktop(t)
	old := d.launch().connect(rig.Sessions)
	go old.call("slow")
	d.await(t, "slow")
	old.hangUp()
	rig.Until(t, "the old wrapper has seen its client leave", func() bool {
		addresses, _ := filepath.Glob(filepath.Join(old.store(), "*admin*"))
		return len(addresses) == 0
	})

	next := d.launch()
	rig.Until(t, "the new wrapper has looked for a store", func() bool { return next.log() != "" })
	d.release(t)
	next.connect(rig.Sessions).call("slow")
	d.want(t, "slow", 1)
	next.call("slow").WantProblem("duplicate", "done")
}

func TestWrappersRunSideBySide(t *testing.T) {
	t.Parallel()
	d := newDesktop(t)
	one, two := d.launch(), d.launch()
	one.connect(rig.Sessions).call("refund").WantFresh("obj_1")
	two.connect(rig.Stateless).call("env").WantFresh("obj_1")
	one.call("refund").WantProblem("duplicate", "done")
	two.call("env").WantProblem("duplicate", "done")
	d.want(t, "refund", 1)
	d.want(t, "env", 1)
	rig.Equal(t, "processes", d.running(), 2)
	d.wantEnvironment(t, map[string]bool{"SHOP_KEY=" + stdioKey: true, "TOOLGW_": false})
	two.quit()
	rig.Equal(t, "the log shows the key", strings.Contains(two.log(), stdioKey), false)
}

func TestWrapperKeepsFoldersApart(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"its own stores": nil, "one store": {"--dir", t.TempDir()}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			one := newDesktop(t)
			one.flags = flags
			two := one
			two.folder = t.TempDir()
			for i, d := range []desktop{one, two, two, one} {
				w := d.launch().connect(rig.Sessions)
				if result := w.call("refund"); i < 2 {
					result.WantFresh(fmt.Sprintf("obj_%d", i+1))
				} else {
					result.WantProblem("duplicate", "done")
				}
				w.quit()
			}
		})
	}
}

func TestWrapperTakesOverAStoreThatNamesNoFolder(t *testing.T) {
	t.Parallel()
	d := newDesktop(t)
	digest := sha256.Sum256(fmt.Appendf(nil, "%q", d.command("stdio-server")))
	earlier := d
	earlier.flags = []string{"--dir", filepath.Join(d.home, ".local/state/toolgw/stdio", fmt.Sprintf("%x", digest[:8]), "1")}
	w := earlier.launch().connect(rig.Sessions)
	w.call("refund").WantFresh("obj_1")
	w.quit()
	d.launch().connect(rig.Sessions).call("refund").WantProblem("duplicate", "done")
	d.folder = t.TempDir()
	d.launch().connect(rig.Sessions).call("refund").WantFresh("obj_2")
}

var storeHint = regexp.MustCompile(`toolgw calls list --dir '?([^'\n]+)`)

// store returns the store's folder, as the wrapper printed it for its operator.
func (w *wrapper) store() string {
	w.t.Helper()
	hint := storeHint.FindStringSubmatch(w.log())
	if hint == nil {
		w.t.Fatal("the wrapper has not said how to see its calls")
	}
	return hint[1]
}

func TestOperatorResolvesAWrappersUnknownCall(t *testing.T) {
	t.Parallel()
	d := newDesktop(t)
	w := d.launch().connect(rig.Sessions)
	w.call("crash").WantProblem("outcome_unknown", "unknown")
	w.quit()
	w = d.launch().connect(rig.Sessions)
	w.call("crash").WantProblem("outcome_unknown", "unknown")

	var row struct {
		ID string `json:"id"`
	}
	out, err := d.toolgw("calls", "list", "--outcome", "unknown", "--json", "--dir", w.store()).CombinedOutput()
	if err != nil || json.Unmarshal(out, &row) != nil {
		t.Fatalf("want one unknown call; got %v: %s", err, out)
	}
	if out, err := d.toolgw("calls", "resolve", row.ID, "--done", "--dir", w.store()).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	w.call("crash").WantProblem("duplicate", "done")
	d.want(t, "crash", 1)
}

func TestWrapperAnswersBadLines(t *testing.T) {
	t.Parallel()
	const call = `"method":"tools/call","params":{"name":"refund"`
	d := newDesktop(t)
	cmd := d.wrap()
	cmd.Stdin = strings.NewReader(strings.Join([]string{
		`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"c","version":"1"}}}`,
		`{"jsonrpc":"2.0","method":"notifications/initialized"}`,
		``, `not json`, "\xff", `{"jsonrpc":"2.0","id":2,` + call,
		`42`, `[]`, `{}`,
		`{"jsonrpc":"2.0",` + call + `}}`,
		`{"jsonrpc":"1.0","id":3,` + call + `}}`,
		`{"jsonrpc":"2.0","id":4,` + call + `,"arguments":{"a":"` + strings.Repeat("x", 11<<20) + `"}}}`,
		`{"jsonrpc":"2.0","id":5,"method":"ping"}`,
	}, "\n"))
	out, err := cmd.Output()
	rig.Equal(t, "the wrapper's exit", err, nil)

	var answers []string
	for line := range strings.Lines(string(out)) {
		var m struct {
			ID    jsontext.Value `json:"id"`
			Error struct {
				Code jsontext.Value `json:"code"`
			} `json:"error"`
		}
		rig.Equal(t, "reading "+line, json.Unmarshal([]byte(line), &m), nil)
		answers = append(answers, string(m.ID)+":"+string(m.Error.Code))
	}
	slices.Sort(answers)
	rig.Equal(t, "ids and error codes", strings.Join(answers, " "),
		"1: 3:-32600 4:-32600 5: "+strings.Repeat("null:-32600 ", 4)+"null:-32700 null:-32700 null:-32700")
	d.want(t, "refund", 0)
}

func TestWrapperNamesAMissingCommand(t *testing.T) {
	t.Parallel()
	out, err := newDesktop(t).toolgw("stdio", "--", "no-such-server").CombinedOutput()
	if err == nil || !strings.Contains(string(out), `"no-such-server": executable file not found`) {
		t.Fatalf("got %v: %s", err, out)
	}
}
