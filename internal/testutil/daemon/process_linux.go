package daemon

import (
	"cmp"
	"os/exec"
	"syscall"
)

// dieWithParent kills the server if the test process dies without running its cleanups, as it
// does after a panic or a timeout.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
}
