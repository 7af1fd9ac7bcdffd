package launch

import (
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// prepare makes the command die with this process. It also keeps the command from reading the operator's
// token out of this process's environment in /proc, which only root can do from then on.
func prepare(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) // a sandbox may forbid it
}
