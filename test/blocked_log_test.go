package test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

// logPipe is a pipe whose reader can stop reading, as a log shipper that hangs does.
type logPipe struct {
	t           *testing.T
	read, write *os.File
}

func newLogPipe(t *testing.T) logPipe {
	read, write, err := os.Pipe()
	rig.Equal(t, "making a pipe", err, nil)
	t.Cleanup(func() { _, _ = read.Close(), write.Close() })
	return logPipe{t, read, write}
}

// fill returns once the pipe is full. One write fills it before the reader sees any of that write.
func (p logPipe) fill() {
	go func() { _, _ = p.write.Write(make([]byte, 1<<20)) }()
	for b := []byte{1}; b[0] != 0; {
		_, err := p.read.Read(b)
		rig.Equal(p.t, "reading the log", err, nil)
	}
}

// run starts cmd with the pipe as its stderr, and returns the channel that gets its exit code.
func (p logPipe) run(cmd *exec.Cmd) <-chan int {
	cmd.Stderr = p.write
	rig.Equal(p.t, "starting", cmd.Start(), nil)
	p.t.Cleanup(func() { _ = cmd.Process.Kill() })
	exit := make(chan int, 1)
	go func() { _ = cmd.Wait(); exit <- cmd.ProcessState.ExitCode() }()
	return exit
}

func TestABlockedLogBlocksNothing(t *testing.T) {
	t.Parallel()
	store, tool, ledger, pipe := rig.Redis(t), rig.NewTool(t, nil), newStdioLedger(t), newLogPipe(t)
	g, c := rig.New(t), ledger.command("stdio-server")
	configure := func(name string) {
		g.Configure(rig.Config{Store: store, Top: fmt.Sprintf(`audit: {file: "-"}`+"\nupstreams: {api: {url: %q}, %s: {command: [%q, %q, %q]}}",
			tool.URL, name, c[0], c[1], c[2])})
	}
	configure("before")
	serve := exec.Command(rig.Binary(), "serve", "--config", "toolgw.yaml")
	serve.Dir, serve.Env, serve.Stdout = g.Dir, []string{rig.QuickExit}, pipe.write
	exit := pipe.run(serve)
	for lines := bufio.NewScanner(pipe.read); g.URL == "" && lines.Scan(); {
		if urls := regexp.MustCompile(`agents=(\S+) admin=(\S+)`).FindStringSubmatch(lines.Text()); urls != nil {
			g.URL, g.AdminURL = urls[1], urls[2]
		}
	}
	pipe.fill()

	store.Redis.Kill()
	g.Call("POST", "/refunds", refund).WantProblem(503, "unavailable")
	store.Redis.Restart()
	callWhenHealed(t, g, "/refunds").WantFresh(201)

	configure("after")
	rig.Equal(t, "signalling", serve.Process.Signal(syscall.SIGHUP), nil)
	rig.Until(t, "the reload is recorded", func() bool { return strings.Contains(g.Run("audit", "export"), `"command":"reload"`) })
	rig.Connect(t, g.URL+"/after", rig.Sessions, nil).Call("env", nil).WantFresh("obj_1") // it writes to its stderr

	rig.Equal(t, "signalling", serve.Process.Signal(syscall.SIGTERM), nil)
	rig.Equal(t, "the exit code", rig.Receive(t, "the exit", exit), 0)
	ledger.awaitNoProcess(t)
}

func TestABlockedLogDoesNotBlockTheWrapper(t *testing.T) {
	t.Parallel()
	d, pipe := newDesktop(t), newLogPipe(t)
	pipe.fill()
	w := &wrapper{t: t, cmd: d.wrap()}
	w.in, _ = w.cmd.StdinPipe() // This fails only without free descriptors, and then Start fails too.
	w.out, _ = w.cmd.StdoutPipe()
	exit := pipe.run(w.cmd)
	w.connect(rig.Sessions).call("env").WantFresh("obj_1")
	w.hangUp()
	rig.Equal(t, "the exit code", rig.Receive(t, "the exit", exit), 0)
}

func TestAGatewayThatCannotStartExitsWhateverItsLogDoes(t *testing.T) {
	t.Parallel()
	serve := func() *exec.Cmd { return newDesktop(t).toolgw("serve", "--config", "missing.yaml") }
	blocked, healthy := newLogPipe(t), newLogPipe(t)
	blocked.fill()
	for _, pipe := range []logPipe{blocked, healthy} {
		rig.Equal(t, "the exit code", rig.Receive(t, "the exit", pipe.run(serve())), 1)
	}
	_ = healthy.write.Close()
	log, _ := io.ReadAll(healthy.read)
	rig.Equal(t, "the log names the file", strings.Contains(string(log), "missing.yaml"), true)
}
