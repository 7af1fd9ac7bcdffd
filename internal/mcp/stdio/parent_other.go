//go:build unix && !linux

package stdio

import "syscall"

// dieWithParent does nothing, because only Linux has a parent-death signal. The guard kills the
// child when the gateway dies.
func dieWithParent(*syscall.SysProcAttr) {}
