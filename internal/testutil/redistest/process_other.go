//go:build !linux

package redistest

import "os/exec"

// dieWithParent needs Linux. Elsewhere only the test's cleanup ends the server.
func dieWithParent(*exec.Cmd) {}
