//go:build unix && !linux

package stdio

import "syscall"

// dieWithParent leaves it to the guard.
func dieWithParent(*syscall.SysProcAttr) {}
