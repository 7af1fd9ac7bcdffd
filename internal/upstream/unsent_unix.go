//go:build linux || darwin

package upstream

import "golang.org/x/sys/unix"

// limitUnsent keeps the kernel from buffering megabytes of a body that it has not sent yet.
// The count of bytes written then shows an upload's real progress.
func limitUnsent(socket uintptr) {
	_ = unix.SetsockoptInt(int(socket), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, 128<<10) // if this fails, progress is only less exact
}
