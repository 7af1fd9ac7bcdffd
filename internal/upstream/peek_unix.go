//go:build unix

package upstream

import (
	"errors"
	"syscall"
)

const canPeek = true

// quiet reports whether a socket is open and has nothing to be read. If it had, that is lost.
func quiet(fd uintptr) bool {
	var b [1]byte
	_, err := syscall.Read(int(fd), b[:])
	return errors.Is(err, syscall.EAGAIN)
}
