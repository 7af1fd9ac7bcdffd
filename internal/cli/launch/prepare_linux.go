package launch

import (
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// prepare makes the command die with this process, and hides this process's environment from it.
func prepare(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	HideEnvironment()
}

// HideEnvironment keeps every process but root's from reading this one's environment and memory in /proc.
// A command could otherwise find there the variables that it is not given.
func HideEnvironment() { _ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) } // a sandbox may forbid it
