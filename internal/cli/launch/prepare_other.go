//go:build unix && !linux

package launch

import "os/exec"

// prepare does nothing, because only Linux has a parent-death signal. Elsewhere a command that outlives this
// process loses its token when the lease runs out.
func prepare(*exec.Cmd) {}

// HideEnvironment does nothing, because only Linux has a way to.
func HideEnvironment() {}
