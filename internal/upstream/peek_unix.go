//go:build unix

package upstream

import (
	"errors"
	"syscall"
)

const canPeek = true

// quiet reports whether a socket is open and has nothing to be read. It may consume a byte, so
// a socket that is not quiet must be closed.
func quiet(fd uintptr) bool {
	var b [1]byte
	_, err := syscall.Read(int(fd), b[:])
	return errors.Is(err, syscall.EAGAIN)
}
