//go:build !linux

package daemon

import "os/exec"

// dieWithParent needs Linux. Elsewhere only the test's cleanup ends the server.
func dieWithParent(*exec.Cmd) {}
