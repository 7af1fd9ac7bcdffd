//go:build unix

package owngateway

import (
	"errors"
	"os"
	"syscall"
)

func lockFile(file *os.File, mode lockMode) error {
	how := syscall.LOCK_SH
	if mode.exclusive {
		how = syscall.LOCK_EX
	}
	if !mode.wait {
		how |= syscall.LOCK_NB
	}
	for {
		switch err := syscall.Flock(int(file.Fd()), how); {
		case errors.Is(err, syscall.EINTR):
		case errors.Is(err, syscall.EWOULDBLOCK):
			return errHeld
		default:
			return os.NewSyscallError("flock", err)
		}
	}
}

// detached starts a process that the terminal's signals do not reach.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
