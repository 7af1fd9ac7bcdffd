package test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

// workstation is a user's machine, on which `toolgw run` starts agents.
type workstation struct {
	t    *testing.T
	home string
	// env is all that toolgw inherits.
	env []string
}

func newWorkstation(t *testing.T, env ...string) *workstation {
	w := &workstation{t: t, home: t.TempDir()}
	w.env = append([]string{"HOME=" + w.home, "TMPDIR=" + t.TempDir(), "PATH=" + os.Getenv("PATH"), rig.QuickExit}, env...)
	// A gateway that is still stopping would write into the folders that the test removes.
	t.Cleanup(func() { awaitUnlocked(t, filepath.Join(w.store(), "gateway")) })
	return w
}

// workstationOf returns a machine whose `toolgw run` uses g.
func workstationOf(t *testing.T, g *rig.Gateway, env ...string) *workstation {
	return newWorkstation(t, append([]string{"TOOLGW_ADMIN=" + g.AdminURL, "TOOLGW_ADMIN_TOKEN=" + rig.OperatorToken}, env...)...)
}

// store is the folder of the store that `toolgw run` has with no config.
func (w *workstation) store() string {
	return filepath.Join(w.home, ".local", "state", "toolgw", "run")
}

// gatewayProcess returns the id of the first process that has served the store.
func (w *workstation) gatewayProcess() int {
	var pid []string
	rig.Until(w.t, "the log names the gateway's process", func() bool {
		log, _ := os.ReadFile(filepath.Join(w.store(), "gateway", "log"))
		pid = regexp.MustCompile(`pid=(\d+)\n`).FindStringSubmatch(string(log))
		return pid != nil
	})
	id, _ := strconv.Atoi(pid[1])
	return id
}

// job is one toolgw process, in a process group and a working folder of its own.
type job struct {
	t      *testing.T
	cmd    *exec.Cmd
	in     io.WriteCloser
	exited chan struct{}
}

func (w *workstation) start(args ...string) *job {
	w.t.Helper()
	j := w.prepare(args...)
	j.in, _ = j.cmd.StdinPipe() // This fails only without free descriptors, and then Start fails too.
	return j.start()
}

func (w *workstation) prepare(args ...string) *job {
	j := &job{t: w.t, cmd: exec.CommandContext(context.WithoutCancel(w.t.Context()), rig.CommandBinary(), args...), exited: make(chan struct{})}
	j.cmd.Dir, j.cmd.Env, j.cmd.SysProcAttr = w.t.TempDir(), w.env, &syscall.SysProcAttr{Setpgid: true}
	for name, to := range map[string]*io.Writer{"stdout": &j.cmd.Stdout, "stderr": &j.cmd.Stderr} {
		file, err := os.Create(filepath.Join(j.cmd.Dir, name))
		if err != nil {
			w.t.Fatal(err)
		}
		w.t.Cleanup(func() { _ = file.Close() })
		*to = file
	}
	return j
}

func awaitUnlocked(t *testing.T, folder string) {
	for _, name := range []string{"serving.lock", "changing.lock"} {
		if file, err := os.Open(filepath.Join(folder, name)); err == nil {
			rig.Until(t, "the gateway has exited", func() bool { return syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) == nil })
			_ = file.Close()
		}
	}
}

func (j *job) start() *job {
	j.t.Helper()
	if err := j.cmd.Start(); err != nil {
		j.t.Fatal(err)
	}
	go func() { _ = j.cmd.Wait(); close(j.exited) }()
	j.t.Cleanup(func() {
		if j.running() {
			j.signalGroup(syscall.SIGKILL)
			<-j.exited
		}
		if j.t.Failed() {
			j.t.Logf("stderr of %q:\n%s", j.cmd.Args[1:], j.read("stderr"))
		}
	})
	return j
}

func (j *job) running() bool {
	select {
	case <-j.exited:
		return false
	default:
		return true
	}
}

func (j *job) signalGroup(s syscall.Signal) { _ = syscall.Kill(-j.cmd.Process.Pid, s) }

// read returns a file of the job's working folder, such as stdout or stderr.
func (j *job) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(j.cmd.Dir, name)) // it may not exist yet
	return string(text)
}

func (j *job) await(name, text string) *job {
	j.t.Helper()
	rig.Until(j.t, fmt.Sprintf("%s has %q", name, text), func() bool { return strings.Contains(j.read(name), text) })
	return j
}

// wantEnd waits for the job, and checks how it ended, such as "exit status 7" or "signal: killed".
func (j *job) wantEnd(how string) *job {
	j.t.Helper()
	rig.Receive(j.t, "toolgw to exit", j.exited)
	rig.Equal(j.t, "the end of toolgw", j.cmd.ProcessState.String(), how)
	return j
}

func (j *job) wantSaid(text string) *job {
	j.t.Helper()
	if !strings.Contains(j.read("stderr"), text) {
		j.t.Errorf("stderr lacks %q", text)
	}
	return j
}

// do runs a toolgw command that must succeed, and returns its standard output.
func (w *workstation) do(args ...string) string {
	w.t.Helper()
	return w.start(args...).wantEnd("exit status 0").read("stdout")
}

// heldAgent is a launch whose command waits for its exit status on standard input. Meanwhile the test makes
// the agent's calls, with the environment that the command got.
type heldAgent struct {
	*job
	env map[string]string
}

func (w *workstation) hold(flags ...string) heldAgent {
	w.t.Helper()
	return awaitHeld(w.beginHold(flags...))
}

func (w *workstation) beginHold(flags ...string) *job {
	w.t.Helper()
	return w.start(slices.Concat([]string{"run"}, flags, []string{"--", "sh", "-c", "env > env; echo ready; read status; exit $status"})...)
}

func awaitHeld(j *job) heldAgent {
	j.t.Helper()
	a := heldAgent{job: j.await("stdout", "ready"), env: map[string]string{}}
	for line := range strings.Lines(j.read("env")) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
		a.env[name] = value
	}
	return a
}

func (a heldAgent) exit(status int) *job {
	a.t.Helper()
	_, _ = fmt.Fprintln(a.in, status) // if this fails, so does the wait
	return a.wantEnd(fmt.Sprint("exit status ", status))
}

func (a heldAgent) client() *http.Client {
	proxy, err := url.Parse(a.env["HTTP_PROXY"])
	if err != nil || proxy.Host == "" {
		a.t.Fatalf("HTTP_PROXY is %q", a.env["HTTP_PROXY"])
	}
	return &http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(proxy), DisableKeepAlives: true}, Timeout: rig.Patience}
}

// call sends a request through the agent's proxy. It returns the status and the body, or the error.
func (a heldAgent) call(method, url, body string) string {
	request, _ := http.NewRequestWithContext(a.t.Context(), method, url, strings.NewReader(body)) // the tests' URLs are valid
	request.Header.Set("Content-Type", "application/json")
	response, err := a.client().Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body) // a short body fails the comparison
	return fmt.Sprint(response.StatusCode, " ", string(text))
}

func wantWithin(t *testing.T, what, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%s lacks %q: %.1000s", what, part, got)
		}
	}
}
