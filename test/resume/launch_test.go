//go:build resume

package resume

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/toolgw/toolgw/test/rig"
)

// launchTime is how long a launch may take to get to where it should. Python is slow to start on a
// busy machine.
const launchTime = 2 * time.Minute

// A moment is a time within a round.
type moment string

const (
	// waiting is while the model or the tools have the round's requests, and have not answered.
	waiting moment = "before the answer"
	// midway is when half of an answer has been sent, or one of two parallel calls is answered.
	midway moment = "in the middle of the answer"
	// answered is when the agent has printed the round's answers.
	answered moment = "after the answer"
)

var everyMoment = []moment{waiting, midway, answered}

// A point is where in the task an agent is killed.
type point struct {
	round  int
	moment moment
}

var never = point{round: len(task)}

// A launch is one `toolgw run` of an agent.
type launch struct {
	t    *testing.T
	kill point
	cmd  *exec.Cmd
	// dir holds the agent's process id, and what it and toolgw have printed.
	dir      string
	halfSent atomic.Bool
	// dead is closed when the agent has been killed or has ended, and exited when toolgw has.
	dead, exited chan struct{}
	markDead     func()
}

func newLaunch(t *testing.T, kill point) *launch {
	l := &launch{t: t, kill: kill, dir: t.TempDir(), dead: make(chan struct{}), exited: make(chan struct{})}
	l.markDead = sync.OnceFunc(func() { close(l.dead) })
	return l
}

// start runs `toolgw run FLAGS -- COMMAND` in dir. The shell notes its process id, and then
// becomes the agent.
func (l *launch) start(dir string, env, flags, command []string) {
	notePid := []string{"--", "sh", "-c", `echo $$ >"$0" && exec "$@"`, filepath.Join(l.dir, "pid")}
	l.cmd = exec.Command(rig.CommandBinary(), slices.Concat([]string{"run"}, flags, notePid, command)...)
	output, err := os.Create(filepath.Join(l.dir, "output"))
	must(l.t, err)
	defer output.Close()
	l.cmd.Dir, l.cmd.Env, l.cmd.Stdout, l.cmd.Stderr = dir, env, output, output
	must(l.t, l.cmd.Start())
	go func() { _ = l.cmd.Wait(); l.markDead(); close(l.exited) }()
	l.t.Cleanup(func() {
		if !isClosed(l.exited) {
			l.markDead()
			_ = l.cmd.Process.Signal(syscall.SIGTERM) // It passes the signal on to the agent.
			defer time.AfterFunc(rig.Patience, func() { _ = l.cmd.Process.Kill() }).Stop()
			<-l.exited
		}
	})
}

func (l *launch) output() string {
	text, _ := os.ReadFile(filepath.Join(l.dir, "output")) // It does not exist before the start.
	return string(text)
}

// awaitOutput returns when the agent has printed a text, or is dead.
func (l *launch) awaitOutput(text string) {
	for !strings.Contains(l.output(), text) && !isClosed(l.dead) {
		time.Sleep(5 * time.Millisecond)
	}
}

// until waits for a condition, and fails the test if the launch ends without it.
func (l *launch) until(what string, holds func() bool) {
	l.t.Helper()
	for deadline := time.Now().Add(launchTime); ; time.Sleep(5 * time.Millisecond) {
		over := isClosed(l.exited) || time.Now().After(deadline)
		if holds() {
			return
		}
		if over {
			l.t.Fatalf("the launch did not get to this: %s", what)
		}
	}
}

func (l *launch) agentPid() int {
	text, err := os.ReadFile(filepath.Join(l.dir, "pid"))
	must(l.t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	must(l.t, err)
	return pid
}

// killAgent sends SIGKILL to the agent alone, which may have ended already.
func (l *launch) killAgent() {
	if !isClosed(l.dead) {
		_ = syscall.Kill(l.agentPid(), syscall.SIGKILL)
	}
	l.markDead()
}

// killAll kills the agent, `toolgw run` and other processes. They are stopped first, so that none
// of them sees another die.
func (l *launch) killAll(others ...int) {
	l.t.Helper()
	pids := append(others, l.cmd.Process.Pid, l.agentPid())
	for _, pid := range pids {
		must(l.t, syscall.Kill(pid, syscall.SIGSTOP))
	}
	for _, pid := range slices.Backward(pids) {
		must(l.t, syscall.Kill(pid, syscall.SIGKILL))
	}
	l.status()
}

// status waits for toolgw to end, and returns its exit status as a shell would.
func (l *launch) status() int {
	l.t.Helper()
	l.until("toolgw run has ended", func() bool { return isClosed(l.exited) })
	if status := l.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return l.cmd.ProcessState.ExitCode()
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
