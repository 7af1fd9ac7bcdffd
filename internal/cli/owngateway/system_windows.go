package owngateway

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/windows"
)

func lockFile(file *os.File, mode lockMode) error {
	var flags uint32
	if mode.exclusive {
		flags = windows.LOCKFILE_EXCLUSIVE_LOCK
	}
	if !mode.wait {
		flags |= windows.LOCKFILE_FAIL_IMMEDIATELY
	}
	err := windows.LockFileEx(windows.Handle(file.Fd()), flags, 0, 1, 0, &windows.Overlapped{})
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return errHeld
	}
	return os.NewSyscallError("LockFileEx", err)
}

// detached starts a process that the console's Ctrl-C does not reach.
func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_NO_WINDOW}
}
