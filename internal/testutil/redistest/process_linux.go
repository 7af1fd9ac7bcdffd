package redistest

import (
	"os/exec"
	"syscall"
)

// dieWithParent covers a test that crashes or times out, and runs no cleanup.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
