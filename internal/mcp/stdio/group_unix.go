//go:build unix

package stdio

import (
	"io"
	"os/exec"
	"syscall"
)

// guardScript kills its own process group when its input ends. Only the gateway
// holds the other end, so that happens however the gateway dies.
const guardScript = `trap '' HUP INT TERM; read -r _; kill -s KILL 0`

// group is a child's process group. Its leader is a guard, a shell that runs guardScript. The
// guard is needed because the parent-death signal does not reach grandchildren, such as the
// server that npx starts. It also keeps the group's id from being reused until kill.
type group struct {
	id int
	// guard is nil where there is no shell.
	guard      *exec.Cmd
	guardInput io.Closer
}

func startGroup(cmd *exec.Cmd) (*group, error) {
	g := &group{}
	g.startGuard()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.id}
	dieWithParent(cmd.SysProcAttr)
	if err := cmd.Start(); err != nil {
		g.kill()
		return nil, err
	}
	if g.guard == nil {
		g.id = cmd.Process.Pid
	}
	return g, nil
}

func (g *group) startGuard() {
	guard := exec.Command("/bin/sh", "-c", guardScript, "toolgw-guard")
	guard.Env, guard.Dir, guard.SysProcAttr = []string{}, "/", &syscall.SysProcAttr{Setpgid: true}
	if guardInput, err := guard.StdinPipe(); err == nil && guard.Start() == nil {
		g.id, g.guard, g.guardInput = guard.Process.Pid, guard, guardInput
	}
}

func (g *group) terminate() { g.signal(syscall.SIGTERM) }

func (g *group) kill() {
	g.signal(syscall.SIGKILL)
	if g.guard != nil {
		_ = g.guardInput.Close()
		_ = g.guard.Wait() // it was killed
	}
}

func (g *group) signal(s syscall.Signal) {
	if g.id > 0 { // zero is the gateway's own group
		_ = syscall.Kill(-g.id, s) // it may be empty by now
	}
}
